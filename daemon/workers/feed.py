"""The daemon's end of one camera's work: it feeds a worker, and keeps what another needs to take over."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, groupby
from typing import Any, Protocol

from sightd.daemon.workers import protocol
from sightd.daemon.workers.backlog import PacketBacklog
from sightd.daemon.workers.placement import load_of
from sightd.daemon.workers.router import AsyncRouter

INITIAL_COST = 0.05
COST_TIME_CONSTANT_S = 10.0
FALLING_BEHIND_S = 3.0
QUIET_AFTER_S = 2.5
"""A cut link silences all of a machine's workers, so a remote one that is silent this long is avoided."""
VIEW_TIMEOUT_S, LIVE_VIEW_TIMEOUT_S = 5.0, 1.0
MAX_OVERDUE_VIEWS = 16
"""No more are asked for until these have come, so that pictures don't pile up on a slow link."""
DRAIN_POLL_INTERVAL_S = 0.01

_streams, _requests = count(1), count(1)


class FeedListener(Protocol):
    """Called on the event loop."""

    def on_report(self, report: protocol.Report) -> None:
        """Raises ProtocolError, having used none of it, for one that the camera cannot have caused."""

    def on_worker_failure(self, failure: protocol.Failure) -> None: ...

    def on_worker_crash(self) -> None:
        """The camera's video is what crashed its worker, or made it hang."""

    def check(self) -> None:
        """Called about once a second."""


@dataclass(eq=False)
class WorkerHandle:
    """The daemon's record of one worker, and of the feeds that are attached to it."""

    router: AsyncRouter
    route: bytes
    local: bool
    heartbeat: protocol.Heartbeat
    """The latest, which lists the models that the worker holds."""
    feeds: dict[int, "CameraFeed"] = field(default_factory=dict)
    """By stream."""
    connected: bool = False
    is_gone: bool = False
    """A message could not be sent to it."""
    last_seen_at: float = 0.0
    avoid_until: float = 0.0
    """After it fell behind or sent a bad message, it gets cameras only if no other worker has room."""
    searched_frames: int = 0

    @property
    def kind(self) -> str:
        return "local" if self.local else "remote"

    @property
    def name(self) -> str:
        return str(self.heartbeat.pid) if self.local else f"{self.heartbeat.pid} on {self.heartbeat.host}"

    def cost(self) -> float:
        return sum(feed.cost for feed in self.feeds.values())

    def load(self) -> float:
        now = time.monotonic()
        is_avoided = now < self.avoid_until or (not self.local and now > self.last_seen_at + QUIET_AFTER_S)
        return load_of((feed.cost for feed in self.feeds.values()), is_avoided=is_avoided)

    def status(self) -> dict[str, Any]:
        process = {"kind": self.kind, "host": self.heartbeat.host, "pid": self.heartbeat.pid}
        return process | {
            "jobs": self.searched_frames,
            "cameras": len(self.feeds),
            "load": round(self.cost(), 3),
        }

    def send(self, message: protocol.FromDaemon, payload: bytes = b"") -> None:
        """From any thread."""
        if not self.router.send(self.route, message, payload):
            self.is_gone = True


class CameraFeed:
    """The capture thread calls `add`, and sends to the worker itself. The rest is for the event loop."""

    def __init__(self, setup: protocol.CameraSetup, listener: FeedListener) -> None:
        self.setup, self.listener = setup, listener
        self.backlog = PacketBacklog()
        self.worker: WorkerHandle | None = None
        self.is_active = False
        """Whether it has video for a worker."""
        self.is_open = False
        """Whether its worker has answered."""
        self.is_idle = False
        self.objects_ended = False
        """Set it, and the next worker goes on with the counts alone."""
        self.cost = INITIAL_COST
        """The fraction of a worker's time that it takes, or would take if no frame were dropped."""
        self.suspect_until = 0
        """Its last worker was lost for no known reason, having got the packets up to this number."""
        self.on_change: Callable[[], None] = lambda: None
        """Tells the pool to look at this feed and its worker."""
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        """For the backlog, and for all that decides where its packets go."""
        self._checkpoint: protocol.Checkpoint | None = None
        self._sent_setup, self._progress_at, self._least_lag = setup, 0.0, math.inf
        self._stream = self._sent_connection = self._sent_packet = self._processed = self._overdue_views = 0
        self._views: dict[int, tuple[protocol.GetView, asyncio.Future[protocol.View]]] = {}

    def add(self, packet: protocol.Packet) -> float | None:
        """While the worker is idle, returns when the next keyframe is due."""
        with self._lock:
            self.backlog.add(packet)
            self._send_packets()
            needs_pool, self.is_active = not self.is_active or (self.worker and self.worker.is_gone), True
        if needs_pool:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self.on_change)
        return self.backlog.keyframe_due_at if self.is_idle else None

    def configure(self, setup: protocol.CameraSetup) -> None:
        """It takes effect once the worker holds the models. No frame and no object is lost."""
        self.setup = setup
        if self.worker and self._sent_setup != setup and self.can_run_on(self.worker):
            self._sent_setup = setup
            self.worker.send(protocol.Configure(self._stream, setup))

    def stop(self, *, keep_counts: bool = True) -> int:
        """Leave the worker, and forget objects and packets. Returns how many packets no worker took."""
        self.detach()
        with self._lock:
            lost = self.backlog.count_waiting() + self.backlog.dropped
            self.backlog, self.is_active = PacketBacklog(), False
        self.suspect_until, self.objects_ended = 0, True
        self._checkpoint = self._checkpoint if keep_counts else None
        return lost

    async def drain(self, timeout_s: float) -> None:
        """Wait until a worker has reported on every packet."""
        deadline = time.monotonic() + timeout_s
        while self._delay() and time.monotonic() < deadline:
            await asyncio.sleep(DRAIN_POLL_INTERVAL_S)

    async def view(
        self, image_format: protocol.ImageFormat, width: int | None, after: int | None
    ) -> protocol.View | None:
        """None if no worker has such a frame in time."""
        if self._overdue_views >= MAX_OVERDUE_VIEWS:
            return None
        request = protocol.GetView(self._stream, next(_requests), image_format, width, after)
        answer: asyncio.Future[protocol.View] = self._loop.create_future()
        self._views[request.request] = request, answer
        try:
            if self.worker:
                self.worker.send(request)
            return await asyncio.wait_for(answer, VIEW_TIMEOUT_S if after is None else LIVE_VIEW_TIMEOUT_S)
        except TimeoutError:
            self._overdue_views += bool(self.worker)
            return None
        finally:
            del self._views[request.request]

    def take_dropped(self) -> int:
        """How many packets were dropped before they reached a worker, since the last call."""
        with self._lock:
            dropped, self.backlog.dropped = self.backlog.dropped, 0
        return dropped

    def lag(self) -> float:
        """Seconds by which detection is behind, beyond the usual wait for an acknowledgement."""
        return max(self._delay() - protocol.PROGRESS_INTERVAL_S - self.is_idle * self.setup.idle_interval, 0)

    # For the pool.

    def can_run_on(self, worker: WorkerHandle) -> bool:
        return all(digest in worker.heartbeat.models for digest, _ in self.setup.models)

    def is_falling_behind(self) -> bool:
        """Call it regularly. A worker that starts with a backlog is behind, but not falling."""
        self._least_lag = min(self._least_lag, lag := self.lag())
        return lag > self._least_lag + FALLING_BEHIND_S

    def attach(self, worker: WorkerHandle) -> None:
        self.detach()
        self.worker, self._stream, self._sent_setup = worker, next(_streams), self.setup
        self._progress_at, self._least_lag = time.monotonic(), math.inf
        worker.feeds[self._stream] = self
        worker.send(protocol.Open(self._stream, self.setup, self._checkpoint, self.objects_ended))
        for request, _ in self._views.values():
            request.stream = self._stream
            worker.send(request)

    def detach(self, *, is_suspect: bool = False) -> None:
        if not (worker := self.worker):
            return
        with self._lock:
            self.worker, self.is_open, self.is_idle = None, False, False
            self._sent_connection = self._overdue_views = 0
            self.backlog.rewind()
        if is_suspect:
            self.suspect_until = self._sent_packet
        del worker.feeds[self._stream]
        worker.send(protocol.Close(self._stream))

    def receive(self, message: protocol.Report | protocol.View | protocol.Failure) -> None:
        match message:
            case protocol.Report():
                self.listener.on_report(message)
                self._processed += len(message.arrivals)
                if self.worker and (message.progress or not self.is_open):
                    self._note_progress(message.progress or protocol.Progress(), message.checkpoint)
            case protocol.View():
                self._overdue_views = max(self._overdue_views - 1, 0)
                if message.request in self._views and not (answer := self._views[message.request][1]).done():
                    answer.set_result(message)
            case protocol.Failure():
                self.listener.on_worker_failure(message)

    def _delay(self) -> float:
        with self._lock:
            return self.backlog.delay(time.monotonic())

    def _note_progress(self, progress: protocol.Progress, checkpoint: protocol.Checkpoint | None) -> None:
        with self._lock:
            self.is_open, self.is_idle = True, progress.is_idle
            self.backlog.acknowledge(progress.packet)
            if checkpoint:
                self._checkpoint, self.objects_ended = checkpoint, False
                self.backlog.release(checkpoint.packet)
            self._send_packets()
        now = time.monotonic()
        elapsed, self._progress_at = max(now - self._progress_at, 0.001), now
        demand = progress.busy_seconds * (1 + progress.dropped / max(self._processed, 1))
        self.cost += (demand / elapsed - self.cost) * -math.expm1(-elapsed / COST_TIME_CONSTANT_S)
        self._processed = 0
        if progress.packet >= self.suspect_until > 0:
            self.suspect_until = 0
            self.on_change()

    def _send_packets(self) -> None:
        if not (self.worker and self.is_open):
            return
        taken = self.backlog.take(self.is_idle * self.setup.idle_interval)
        for connection, group in groupby(taken, lambda packet: packet.connection):
            headers, data, *_ = zip(*group, strict=True)
            new = connection if connection[0] != self._sent_connection else None
            message = protocol.Packets(self._stream, list(headers), time.time() - time.monotonic(), new)
            self.worker.send(message, b"".join(data))
            self._sent_connection, self._sent_packet = connection[0], headers[-1].number
