"""A subscriber that misses nothing: it notices gaps in `seq` and fills them from the daemon's log."""

from __future__ import annotations

import json
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import zmq

from sightd.daemon.events.follower import Cursor, LogExtent, LogFollower
from sightd.daemon.events.protocol import (
    EVENTS_ADDRESS,
    MAX_MESSAGE_BYTES,
    STORED_TOPICS,
    VERSION,
    encode,
    topic_of,
)
from sightd.daemon.transport.context import connect
from sightd.models.errors import SightdError

if TYPE_CHECKING:
    from sightd.daemon.events.types import Event

__all__ = ["Client", "Cursor"]

REPLY_TIMEOUT_S = 2.0

log = logging.getLogger(__name__)


class _Replay(NamedTuple):
    """A request that awaits its reply."""

    socket: zmq.Socket[bytes]
    sent_at: float
    after: int


class Client:
    """Iterate over it for each event once, stored ones in the order of the log. Use it from one thread.

    `topics` are prefixes. `since` is a `cursor` saved earlier, a `seq` or a time; without it, events start
    from now. `key_file` is for a daemon that asks for CURVE. `on_loss` gets a sentence when events are gone.
    """

    def __init__(
        self,
        address: str = EVENTS_ADDRESS,
        topics: Iterable[str] = STORED_TOPICS,
        since: tuple[int, str | None] | int | datetime | None = None,
        *,
        replay: str | None = None,
        key_file: Path | None = None,
        on_loss: Callable[[str], object] = log.warning,
        context: zmq.Context[zmq.Socket[bytes]] | None = None,
    ) -> None:
        self.has_received = False
        """Whether the daemon has sent anything yet."""
        self._start_time = since.timestamp() if isinstance(since, datetime) else None
        self._address = address
        self._replay_address = replay
        self._announced_replay_address: str | None = None
        self._key_file = key_file
        self._topics = (topics,) if isinstance(topics, str) else tuple(topics)
        self._context = context or zmq.Context.instance()
        self._follower = LogFollower(_start_cursor(since), self._wants, on_loss)
        self._replay: _Replay | None = None
        self._last_warning = ""
        self._live = self._connect(zmq.SUB, address)
        # All stored events, wanted or not, since only then does a jump in `seq` mean that one was missed.
        for prefix in {*self._topics, *STORED_TOPICS, "heartbeat/"}:
            self._live.subscribe(prefix)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Event]:
        while True:
            if event := self.receive():
                yield event

    @property
    def cursor(self) -> Cursor | None:
        """Just after the last event that was returned. Save it once that event is dealt with."""
        return self._follower.cursor

    def receive(self, timeout: float = math.inf) -> Event | None:
        """The next event, or None after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while True:
            if event := self._follower.take():
                return event
            self._request_replay()
            sockets = [self._live, self._replay.socket] if self._replay else [self._live]
            wait_s = min(max(deadline - time.monotonic(), 0), REPLY_TIMEOUT_S)
            readable = zmq.select(sockets, [], [], wait_s)[0]
            if self._replay and self._replay.socket in readable:
                self._read_reply(self._replay)
            elif readable:
                self._read_live(self._parse(self._live.recv_multipart()[-1]))
            if time.monotonic() >= deadline and not self._follower.has_events:
                return None

    def close(self) -> None:
        self._live.close()
        self._end_replay()

    def _wants(self, event: Event) -> bool:
        return topic_of(event).startswith(self._topics)

    def _connect(self, kind: int, address: str) -> zmq.Socket[bytes]:
        socket = self._context.socket(kind)
        socket.linger = 0
        socket.maxmsgsize = MAX_MESSAGE_BYTES
        # A subscriber only reads, so it would never notice that the daemon's machine had been restarted.
        socket.tcp_keepalive = 1
        socket.tcp_keepalive_idle = 5
        socket.tcp_keepalive_intvl = 2
        try:
            connect(socket, address, self._key_file)
        except SightdError:
            socket.close()
            raise
        return socket

    def _parse(self, frame: bytes) -> Any:
        try:
            message = json.loads(frame)
            if message["v"] == VERSION:
                return message
        except (ValueError, TypeError, KeyError):
            pass
        raise SightdError(f"{self._address} does not speak version {VERSION} of sightd's event protocol")

    def _read_live(self, event: Event) -> None:
        self.has_received = True
        if event["type"] == "heartbeat":
            self._announced_replay_address = f"{self._address.rpartition(':')[0]}:{event['replay_port']}"
        if self._follower.add_live(event):
            self._start_time = None

    def _request_replay(self) -> None:
        replay = self._replay
        if replay and time.monotonic() > replay.sent_at + REPLY_TIMEOUT_S and not replay.socket.poll(0):
            self._end_replay()  # the next heartbeat will show whether there is still reason to ask
            self._warn("it does not answer")
        address = self._replay_address or self._announced_replay_address
        if self._follower.needs_replay and self.cursor and address and not self._replay:
            self._follower.needs_replay = False
            self._replay = _Replay(self._connect(zmq.REQ, address), time.monotonic(), self.cursor.seq)
            request = {"after": self.cursor.seq} if self._start_time is None else {"time": self._start_time}
            self._replay.socket.send_string(encode(request))

    def _end_replay(self) -> None:
        if self._replay:
            self._replay.socket.close()
            self._replay = None

    def _warn(self, reason: str) -> None:
        if reason != self._last_warning:
            address = self._replay_address or self._announced_replay_address
            log.warning("waiting to replay events from %s: %s", address, reason)
        self._last_warning = reason

    def _read_reply(self, replay: _Replay) -> None:
        frames = replay.socket.recv_multipart()
        self._end_replay()
        header = self._parse(frames[0])
        if "error" in header or self.cursor is None:
            self._warn(header["error"])
            return
        self._last_warning = ""
        self._start_time = None
        extent = LogExtent(*(header[field] for field in LogExtent._fields))
        events = [self._parse(frame) for frame in frames[2::2]]
        self._follower.add_replayed(header.get("after", replay.after), extent, events)


def _start_cursor(since: tuple[int, str | None] | int | datetime | None) -> Cursor | None:
    if isinstance(since, datetime):
        return Cursor(0)
    if isinstance(since, int):
        return Cursor(since)
    return Cursor(*since) if since else None
