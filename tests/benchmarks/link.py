"""A TCP relay on loopback that stands for a network link."""

import math
import socket
import threading
import time
from contextlib import suppress

CHUNK_BYTES = 2000


class Link:
    """It listens on `port`, and connects to the port `target`. At 0 `bytes_per_s` it is as if unplugged."""

    def __init__(self, target):
        self.target, self.bytes_per_s = target, math.inf
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                threading.Thread(target=self._relay, args=[near], daemon=True).start()

    def _relay(self, near):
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
