"""The daemon's end of the workers' sockets, on the event loop."""

import asyncio
import threading
from collections.abc import Callable

import zmq

from sightd.daemon.workers import protocol

MAX_MESSAGES_PER_CALLBACK = 64
"""So that a flood from one peer can't starve the event loop."""
MAX_QUEUED_MESSAGES = 100_000
"""For one worker. Each camera's window bounds its packets long before this."""
_MORE = int(zmq.SNDMORE)
_ROUTE_FLAGS = _MORE | int(zmq.NOBLOCK)
_POLLIN = int(zmq.POLLIN)


class AsyncRouter:
    """A ROUTER that calls `on_message` for each message, which is cheaper than zmq.asyncio's futures."""

    def __init__(
        self, socket: zmq.Socket[bytes], on_message: Callable[["AsyncRouter", bytes, list[bytes]], None]
    ) -> None:
        self.socket = socket
        socket.router_mandatory = True
        socket.maxmsgsize = protocol.MAX_PART_BYTES
        socket.sndhwm = MAX_QUEUED_MESSAGES
        socket.rcvhwm = MAX_MESSAGES_PER_CALLBACK
        self._on_message = on_message
        self._is_open = True
        self._lock = threading.Lock()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(socket.fileno(), self.drain)

    def send(self, route: bytes, message: protocol.FromDaemon, payload: bytes = b"") -> bool:
        """False if the worker is gone. Capture threads call this too, which spares the event loop a turn."""
        header = protocol.encode(message)
        with self._lock:
            try:
                self.socket.send(route, _ROUTE_FLAGS)
            except zmq.ZMQError:
                return False
            else:
                self.socket.send(header, _MORE)
                self.socket.send(payload)
                return True
            finally:
                # The descriptor is edge-triggered, and sending may have consumed the edge.
                if self._is_readable():
                    self._loop.call_soon_threadsafe(self.drain)

    def drain(self) -> None:
        for _ in range(MAX_MESSAGES_PER_CALLBACK):
            with self._lock:
                if not self._is_readable():
                    return
                route, *frames = self.socket.recv_multipart()
            self._on_message(self, route, frames)
        self._loop.call_soon(self.drain)

    def close(self) -> None:
        with self._lock:
            self._is_open = False
            self._loop.remove_reader(self.socket.fileno())
            self.socket.close()

    def _is_readable(self) -> bool:
        return self._is_open and bool(self.socket.get(zmq.EVENTS) & _POLLIN)  # type: ignore[operator]
