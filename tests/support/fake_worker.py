"""A worker that implements the protocol of docs/architecture.md, and can fall silent or send nonsense."""

import json
import threading

import zmq


def acknowledge(message):
    return {"type": "report", "stream": message["stream"], "progress": {"packet": message["packets"][-1][0]}}


class FakeWorker(threading.Thread):
    """It claims to hold every model. `answer` turns a `packets` message into a header.

    After an answer of None or `bye`, or once the event `cut` is set, it sends nothing at all.
    """

    def __init__(self, address, answer=acknowledge, cut=None):
        super().__init__(daemon=True)
        self.address = address
        self.answer = answer
        self.cut = cut or threading.Event()
        self.received = []
        """The frames of each message."""
        self._stopping = False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._stopping = True
        self.join()

    def messages(self, kind):
        headers = (json.loads(header) for header, _ in list(self.received))
        return [header for header in headers if header["type"] == kind]

    def run(self):
        heartbeat = {"type": "hello", "version": 3, "host": "fake", "pid": self.native_id, "models": []}
        with zmq.Context.instance().socket(zmq.DEALER) as socket:
            socket.linger = 0
            socket.connect(self.address)
            while not self._stopping:
                reply = heartbeat
                if socket.poll(100):
                    self.received.append(socket.recv_multipart())
                    message = json.loads(self.received[-1][0])
                    if message["type"] == "wanted":
                        heartbeat["models"] = message["models"]
                    elif message["type"] == "open":
                        reply = {"type": "report", "stream": message["stream"]}
                    elif message["type"] == "packets":
                        reply = self.answer(message)
                if reply and not self.cut.is_set():
                    socket.send_multipart([json.dumps(reply).encode(), b""])
                if reply in (None, {"type": "bye"}):
                    self.cut.set()  # its next heartbeat would make it join again
