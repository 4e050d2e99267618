"""A TCP relay on loopback that stands for a network link."""

import math
import socket
import threading
import time
from contextlib import suppress
from socketserver import ThreadingTCPServer

CHUNK_BYTES = 2000


class Link(ThreadingTCPServer):
    """It listens on `port`, and connects to the port `target`. At 0 `bytes_per_s` it is as if unplugged."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.port, self.bytes_per_s = target, self.server_address[1], math.inf
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, near, _):
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", self.target)) as far:
            threading.Thread(target=self._copy, args=[far, near], daemon=True).start()
            self._copy(near, far)

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16 if self.bytes_per_s == math.inf else CHUNK_BYTES):
                while not (rate := self.bytes_per_s):
                    time.sleep(0.05)
                time.sleep(min(len(data) / rate, 1))
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
