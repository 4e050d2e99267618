"""The one object through which the daemon publishes."""

import asyncio
import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import prometheus_client
import zmq
import zmq.asyncio

from sightd.daemon.events.emitter import CameraEmitter, CameraInfo
from sightd.daemon.events.feed import EventFeed
from sightd.daemon.events.feedback import FeedbackStore
from sightd.daemon.events.follower import Cursor
from sightd.daemon.events.metrics import EventMetrics
from sightd.daemon.events.objects import ObjectQueries
from sightd.daemon.events.protocol import HEARTBEAT_INTERVAL_S, MAX_REQUEST_BYTES, VERSION, encode, topic_of
from sightd.daemon.events.query import EventQuery
from sightd.daemon.events.replay import ReplayServer
from sightd.daemon.events.retention import DAY_S
from sightd.daemon.events.sampler import CameraSampler
from sightd.daemon.events.settings import EventSettings
from sightd.daemon.events.store import PendingEvent
from sightd.daemon.events.types import Event, StoredEvent
from sightd.daemon.events.writer import WRITE_DEADLINE_S, EventWriter
from sightd.daemon.transport.context import SecureContext, is_local
from sightd.daemon.transport.page_token import PageToken
from sightd.models.errors import SightdError

LINGER_MS = 500
MAX_QUEUED_REPLIES = 4
FLUSH_TIMEOUT_S = 1.0
POLL_INTERVAL_S = 0.005

log = logging.getLogger(__name__)


class EventBus:
    """Enter it on the event loop, with the state folder locked. Leaving it ends every open object.

    An exception in one of its tasks is raised in the task that entered it. `errors` counts, by part, the
    exceptions that it confines.
    """

    ids: Iterator[int]
    """Object ids, for every scene to draw from."""

    def __init__(
        self,
        settings: EventSettings,
        state_dir: Path,
        context: SecureContext,
        errors: prometheus_client.Counter,
    ) -> None:
        self.state_dir = state_dir
        self.addresses: dict[str, str] = {}
        """Of `events` and `replay`, with their real ports."""
        self.emitters: dict[str, CameraEmitter] = {}
        self.query = EventQuery(state_dir)
        self.feed = EventFeed(self.query, lambda: self.cursor)
        self.objects = ObjectQueries(state_dir)
        self.feedback = FeedbackStore(state_dir)
        self.writer = EventWriter(
            state_dir, settings, self._send_stored, self.emitters, errors.labels("events").inc
        )
        self.sampler = CameraSampler(self.emitters, self.writer, errors.labels("events").inc)
        self.metrics = EventMetrics(state_dir, self.emitters, self.writer)
        self._settings = settings
        self._context = context
        self._tasks = asyncio.TaskGroup()

    async def __aenter__(self) -> Self:
        self._event_socket = self._context.context.socket(zmq.PUB)
        self._replay_socket = zmq.asyncio.Context.shadow(self._context.context).socket(zmq.REP)
        self._replay_socket.hwm = MAX_QUEUED_REPLIES
        with ExitStack() as on_failure:
            on_failure.callback(self._close_sockets)
            self._listen(self._event_socket, "events", self._settings.address)
            self._listen(self._replay_socket, "replay", self._settings.replay)
            self.writer.open()
            on_failure.pop_all()
        needs_token = not (self._settings.public or self._replay_socket.curve_server)
        self._create_files(needs_token)
        # Counting from the time in milliseconds keeps ids unique without the disk's help, even across logs.
        self.ids = itertools.count(max(self.writer.last_object_id + 1, int(time.time() * 1000)))
        await self._tasks.__aenter__()
        self._writing = self._tasks.create_task(self.writer.run())
        self._serving = [
            self._tasks.create_task(ReplayServer(self.state_dir, needs_token).serve(self._replay_socket)),
            self._tasks.create_task(self._send_heartbeats()),
            self._tasks.create_task(self.sampler.sample_periodically()),
            self._tasks.create_task(self.sampler.save_periodically()),
        ]
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.finish()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.sampler.save(), WRITE_DEADLINE_S)
            await self.writer.close(self._writing)
            self._send_heartbeat()
        finally:
            for task in self._writing, *self._serving:
                task.cancel()
            self._close_sockets()
            await self._tasks.__aexit__(None, None, None)

    @property
    def cursor(self) -> Cursor | None:
        """The end of the log, unless the log could not be opened yet."""
        return Cursor(self.writer.seq, self.writer.log_id) if self.writer.log_id else None

    def add_camera(self, info: CameraInfo) -> CameraEmitter:
        self.emitters[info.name] = CameraEmitter(info, self._send, self.writer)
        self.emitters[info.name].offline_since = self.writer.outages_at_start.pop(info.id, None)
        return self.emitters[info.name]

    def remove_camera(self, name: str) -> None:
        self.emitters.pop(name).close()

    async def publish(self, event: StoredEvent, jpeg: bytes | None = None) -> None:
        """Store and publish an event that no camera emits, such as an alert with its picture.

        Returns once it has been published.
        """
        pending = PendingEvent(event, jpeg=jpeg)
        self.writer.add(pending)
        while self.writer.is_unpublished(pending):  # for no longer than the writer's deadline
            await asyncio.sleep(POLL_INTERVAL_S)

    async def finish(self) -> None:
        """End every open object, and wait briefly until all events are published."""
        for emitter in self.emitters.values():
            emitter.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(FLUSH_TIMEOUT_S):
                while not self.writer.has_published_all:
                    await asyncio.sleep(POLL_INTERVAL_S)

    def age_cutoff(self, days: float) -> float | None:
        """The Unix time `days` ago, or None while the clock is not trusted. Any thread may ask."""
        now = self.writer.retention.trusted_time() if self.writer.retention else None
        return None if now is None else now - days * DAY_S

    def status(self) -> dict[str, Any]:
        """Ready for JSON. `error` and `notice` are sentences, or None while all is well."""
        writer = self.writer
        return {
            "log": writer.log_id,
            "seq": writer.seq,
            "bytes": writer.size_bytes,
            "error": writer.error,
            "notice": writer.notice,
            "waiting": writer.backlog,
            "unnumbered": writer.unnumbered,
            "lost": writer.lost,
            "lines": [
                {"camera": camera, "line": line, **writer.line_totals.of_line(*emitter.info.line_key(line))}
                for camera, emitter in self.emitters.items()
                for line in emitter.info.lines
                if writer.line_totals
            ],
        }

    def _listen(self, socket: zmq.Socket[Any], purpose: str, address: str) -> None:
        socket.maxmsgsize = MAX_REQUEST_BYTES
        socket.linger = LINGER_MS
        socket.tcp_keepalive = 1
        socket.tcp_keepalive_idle = 60
        key, public = self._context.key, self._settings.public
        # A client has one key for both sockets, so both ask for it or neither does.
        if key and not public and not (is_local(self._settings.address) and is_local(self._settings.replay)):
            self._context.require_key(socket, "subscriber")
        self.addresses[purpose] = self._context.bind(socket, address, purpose, public=public)

    def _create_files(self, needs_token: bool) -> None:
        """The daemon can watch its cameras without either of these."""
        try:
            self.feedback.create()
        except SightdError as error:
            log.error("objects cannot be marked: %s", error)
        try:
            if needs_token:
                PageToken(self.state_dir)
        except SightdError as error:
            log.error("the replay socket cannot serve snapshots: %s", error)

    def _close_sockets(self) -> None:
        self._event_socket.close()
        self._replay_socket.close(linger=0)

    def _send_stored(self, event: StoredEvent) -> None:
        self._send(event)
        self.feed.add(event)

    def _send(self, event: Event) -> None:
        self._event_socket.send(topic_of(event).encode(), zmq.SNDMORE)
        self._event_socket.send(encode(event).encode())

    async def _send_heartbeats(self) -> None:
        while True:
            self._send_heartbeat()
            await asyncio.sleep(HEARTBEAT_INTERVAL_S)

    def _send_heartbeat(self) -> None:
        log_id = self.writer.log_id
        self._send(
            {
                "v": VERSION,
                "type": "heartbeat",
                "time": round(time.time(), 6),
                "log": log_id,
                "seq": self.writer.seq if log_id else None,
                "replay_port": int(self.addresses["replay"].rpartition(":")[2]),
            }
        )
