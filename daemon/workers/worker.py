"""A worker's connection to the daemon: connect, fetch models, run cameras in turn, and reconnect."""

import logging
import math
import os
import re
import socket
import struct
import time
import traceback
from collections.abc import Callable
from mmap import mmap
from pathlib import Path
from typing import Any, NoReturn

import cv2
import zmq

from sightd.daemon import memory
from sightd.daemon.transport.context import connect, enable_heartbeats
from sightd.daemon.workers import protocol
from sightd.daemon.workers.library import ModelLibrary
from sightd.daemon.workers.runner import CameraRunner
from sightd.models.errors import SightdError

log = logging.getLogger(__name__)

RECONNECT_DELAY_S = 0.5
LOADING_POLL_INTERVAL_S = 0.01
BYE_LINGER_MS = 200
LOCAL_HEARTBEAT_INTERVAL_S = 5.0
"""A local worker has no link that could be cut, and each heartbeat wakes an idle daemon."""
TRIM_INTERVAL_S = 10.0
_MORE, _EVENTS, _POLLIN = int(zmq.SNDMORE), int(zmq.EVENTS), int(zmq.POLLIN)


class Worker:
    """`note` is the descriptor of the file from which a daemon learns what its worker crashed on."""

    def __init__(self, address: str, key_file: Path | None = None, note: int = -1) -> None:
        self._address, self._key_file = address, key_file
        self._note = mmap(note, 8)
        self._library = ModelLibrary()
        self._cameras: dict[int, CameraRunner] = {}
        host = re.sub(r"[^\w.-]", "", socket.gethostname(), flags=re.ASCII)[:64]
        self._heartbeat = protocol.Heartbeat(protocol.VERSION, host, os.getpid(), frozenset())
        self._heartbeat_interval_s = protocol.HEARTBEAT_INTERVAL_S if note < 0 else LOCAL_HEARTBEAT_INTERVAL_S
        self._heartbeat_due_at = self._trim_due_at = self._rested_at = 0.0
        self._last_logged = ""
        cv2.setNumThreads(1)

    def serve(self) -> NoReturn:
        with zmq.Context[zmq.Socket[bytes]]() as context:
            while True:
                # ZeroMQ does not reconnect after an oversize message, so make a new socket each time.
                with context.socket(zmq.DEALER) as self._socket, self._socket.get_monitor_socket() as monitor:
                    try:
                        self._connect()
                        self._run_connection(monitor)
                    except protocol.ProtocolError as error:
                        self._log_once(f"{self._address} sent a bad message: {error}")
                    except (KeyboardInterrupt, SystemExit):
                        self._socket.linger = BYE_LINGER_MS
                        self._send(protocol.Bye())
                        raise
                    finally:
                        self._socket.disable_monitor()
                        self._cameras.clear()
                time.sleep(RECONNECT_DELAY_S)

    def _connect(self) -> None:
        self._socket.linger = 0
        self._socket.maxmsgsize = protocol.MAX_PART_BYTES
        self._socket.sndhwm = 0  # no report may be lost, and there are no more of them than packets
        if self._address.startswith("tcp://"):
            enable_heartbeats(self._socket)
        connect(self._socket, self._address, self._key_file)

    def _run_connection(self, monitor: zmq.Socket[bytes]) -> None:
        """Returns when the connection has ended."""
        poller = zmq.Poller()
        poller.register(self._socket, zmq.POLLIN)
        poller.register(monitor, zmq.POLLIN)
        connected = False
        self._heartbeat_due_at = math.inf
        while True:
            idle_seconds = self._idle_seconds()
            if idle_seconds and not self._has_message():
                self._rested_at = time.monotonic()
            readable = dict(poller.poll(math.ceil(idle_seconds * 1000)))
            if self._socket in readable:  # first, so that each camera knows how much waits for it
                self._handle(*protocol.decode(self._socket.recv_multipart()))
                if self._has_message():
                    continue
            elif monitor in readable:
                event = _receive_event(monitor)
                if self._ends_connection(event, connected):
                    return
                if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                    connected = True
                    self._heartbeat_due_at = 0.0
            if connected:
                self._do_what_is_due()

    def _has_message(self) -> bool:
        return bool(self._socket.get(_EVENTS) & _POLLIN)  # type: ignore[operator]

    @property
    def _is_loading(self) -> bool:
        return self._library.models.keys() != self._heartbeat.models

    def _idle_seconds(self) -> float:
        """Until there is something to do, if no message comes."""
        due_at = min([self._heartbeat_due_at, *(camera.due_at for camera in self._cameras.values())])
        longest = LOADING_POLL_INTERVAL_S if self._is_loading else self._heartbeat_interval_s
        return min(max(due_at - time.monotonic(), 0), longest)

    def _do_what_is_due(self) -> None:
        now = time.monotonic()
        for stream, camera in list(self._cameras.items()):
            if now >= camera.due_at:
                self._confine(stream, camera.take_turn, self._rested_at)
        if now > self._heartbeat_due_at or (
            self._is_loading and self._library.loaded() != self._heartbeat.models
        ):
            self._heartbeat.models = self._library.loaded()
            self._heartbeat_due_at = now + self._heartbeat_interval_s
            self._send(self._heartbeat)
        if now > self._trim_due_at:
            self._trim_due_at = now + TRIM_INTERVAL_S
            memory.trim()

    def _handle(self, message: protocol.Message, payload: bytes) -> None:
        match message:
            case protocol.Packets() | protocol.GetView() | protocol.Configure():
                if camera := self._cameras.get(message.stream):
                    self._confine(message.stream, camera.receive, message, payload)
            case protocol.Open():
                self._confine(message.stream, self._open, message)
            case protocol.Close():
                self._cameras.pop(message.stream, None)
            case protocol.SetModels(version=protocol.VERSION):
                self._log_once(f"working for {self._address}")
                self._library.keep_only(message.models)
                self._heartbeat_due_at = 0.0
                for digest in message.models - self._library.models.keys():
                    self._send(protocol.Fetch(model=digest))
            case protocol.SetModels():
                raise SightdError(
                    f"{self._address} runs another version of sightd; install the same one here"
                )
            case protocol.ModelFile():
                self._library.load(message.name, payload)
            case _:
                raise protocol.ProtocolError(f"only a worker sends {type(message).__name__}")

    def _open(self, message: protocol.Open) -> None:
        self._cameras[message.stream] = CameraRunner(message, self._library, self._send)

    def _confine(self, stream: int, work: Callable[..., None], *arguments: Any) -> None:
        """Do a camera's work, so that an exception ends only its stream, and a crash is traced to it."""
        self._note[:] = stream.to_bytes(8)
        try:
            work(*arguments)
        except Exception as error:  # noqa: BLE001 (the daemon logs it)
            self._cameras.pop(stream, None)
            if isinstance(error, SightdError):
                self._send(protocol.Failure(stream, re.sub(r"[\x00-\x20]+", " ", str(error))[:500]))
            else:
                text = re.sub(r"[\x00-\x09\x0b-\x1f]", " ", traceback.format_exc().rstrip()[-20_000:])
                self._send(protocol.Failure(stream, f"internal error ({type(error).__name__})", text))
        self._note[:] = protocol.NO_STREAM.to_bytes(8)

    def _ends_connection(self, event: int, connected: bool) -> bool:
        if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
            raise SightdError(
                f"{self._address} refused this key: it is not on the daemon's allow-list, or not as a worker"
            )
        if event in (zmq.EVENT_DISCONNECTED, zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL) and not connected:
            self._log_once(f"{self._address} hung up at once; are its port and both keys right?")
            return True
        if event in (zmq.EVENT_DISCONNECTED, zmq.EVENT_CONNECT_RETRIED):
            self._log_once(f"waiting for the daemon at {self._address}")
            return True
        return False

    def _send(self, message: protocol.FromWorker) -> None:
        self._socket.send(protocol.encode(message), _MORE)
        self._socket.send(b"")

    def _log_once(self, text: str) -> None:
        if text != self._last_logged:
            self._last_logged = text
            log.info("%s", text)


def _receive_event(monitor: zmq.Socket[bytes]) -> int:
    """See zmq_socket_monitor(3). pyzmq's helper would bring asyncio and ssl into every worker: 5 MB."""
    event: int = struct.unpack_from("=H", monitor.recv_multipart()[0])[0]
    return event
