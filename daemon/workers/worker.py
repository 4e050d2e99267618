"""A worker's connection to the daemon: connect, fetch models, run jobs, and reconnect when it is lost."""

import logging
import os
import re
import socket
import struct
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import zmq

from sightd.daemon.transport.context import connect, enable_heartbeats
from sightd.daemon.workers import protocol
from sightd.daemon.workers.pixels import SharedFrame
from sightd.daemon.workers.protocol import Bye, Fetch, Heartbeat, Job, ModelFile, ProtocolError, SetModels
from sightd.daemon.workers.runner import JobRunner
from sightd.models.errors import SightdError

log = logging.getLogger(__name__)

RECONNECT_DELAY_S = 0.5
LOADING_POLL_INTERVAL_S = 0.01
BYE_LINGER_MS = 200
LOCAL_HEARTBEAT_INTERVAL_S = 5.0
"""A local worker has no link that could be cut, and each heartbeat wakes an idle daemon."""
_HEADER_FLAGS = zmq.SNDMORE | zmq.NOBLOCK


class Worker:
    def __init__(
        self, address: str, key_file: Path | None = None, shared_frame: SharedFrame | None = None
    ) -> None:
        self._address = address
        self._key_file = key_file
        self._runner = JobRunner(shared_frame)
        self._host = re.sub(r"[^\w.-]", "", socket.gethostname(), flags=re.ASCII)[:64]
        self._heartbeat_interval_s = (
            LOCAL_HEARTBEAT_INTERVAL_S if shared_frame else protocol.HEARTBEAT_INTERVAL_S
        )
        self._heartbeat_due_at = 0.0
        self._last_logged = ""

    def serve(self) -> NoReturn:
        with zmq.Context[zmq.Socket[bytes]]() as context:
            while True:
                # ZeroMQ does not reconnect after an oversize message, so make a new socket each time.
                with context.socket(zmq.DEALER) as self._socket, self._socket.get_monitor_socket() as monitor:
                    try:
                        self._connect()
                        self._run_connection(monitor)
                    except ProtocolError as error:
                        self._log_once(f"{self._address} sent a bad message: {error}")
                    except (KeyboardInterrupt, SystemExit):
                        self._socket.linger = BYE_LINGER_MS
                        self._send(Bye())
                        raise
                    finally:
                        self._socket.disable_monitor()
                time.sleep(RECONNECT_DELAY_S)

    def _connect(self) -> None:
        self._socket.linger = 0
        self._socket.maxmsgsize = protocol.MAX_PAYLOAD_BYTES
        if self._address.startswith("tcp://"):
            enable_heartbeats(self._socket)
        connect(self._socket, self._address, self._key_file)

    def _run_connection(self, monitor: zmq.Socket[bytes]) -> None:
        """Returns when the connection has ended."""
        poller = zmq.Poller()
        poller.register(self._socket, zmq.POLLIN)
        poller.register(monitor, zmq.POLLIN)
        connected = False
        while True:
            timeout_s = LOADING_POLL_INTERVAL_S if self._runner.loading else self._heartbeat_interval_s
            readable = dict(poller.poll(int(timeout_s * 1000)))
            if self._socket in readable:
                self._handle(*protocol.decode(self._socket.recv_multipart()))
            elif monitor in readable:
                event = _receive_event(monitor)
                if self._ends_connection(event, connected):
                    return
                if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                    connected = True
                    self._heartbeat_due_at = 0.0
            if connected and (self._runner.collect_loaded() or time.monotonic() > self._heartbeat_due_at):
                models = frozenset(self._runner.models)
                self._send(
                    Heartbeat(version=protocol.VERSION, host=self._host, pid=os.getpid(), models=models)
                )

    def _handle(self, message: protocol.Message, payload: bytes) -> None:
        match message:
            case Job():
                self._send(self._runner.run(message, payload))
            case SetModels(version=protocol.VERSION):
                self._log_once(f"working for {self._address}")
                self._runner.keep_only(message.models)
                for digest in message.models - self._runner.models.keys() - self._runner.loading.keys():
                    self._send(Fetch(model=digest))
            case SetModels():
                raise SightdError(
                    f"{self._address} runs another version of sightd; install the same one here"
                )
            case ModelFile():
                self._runner.load(message.name, payload)
            case _:
                raise ProtocolError(f"only a worker sends {type(message).__name__}")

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
        with suppress(zmq.Again):
            self._socket.send(protocol.encode(message), _HEADER_FLAGS)
            self._socket.send(b"")
        self._heartbeat_due_at = time.monotonic() + self._heartbeat_interval_s

    def _log_once(self, text: str) -> None:
        if text != self._last_logged:
            self._last_logged = text
            log.info("%s", text)


def _receive_event(monitor: zmq.Socket[bytes]) -> int:
    """See zmq_socket_monitor(3). pyzmq's helper would bring asyncio and ssl into every worker: 5 MB."""
    event: int = struct.unpack_from("=H", monitor.recv_multipart()[0])[0]
    return event
