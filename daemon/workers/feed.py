"""The daemon's end of one camera's work: it feeds a worker, and keeps what another needs to take over."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count, groupby
from typing import Protocol

import msgspec

from sightd.daemon.workers.backlog import Packet, PacketBacklog
from sightd.daemon.workers.handle import WorkerHandle
from sightd.daemon.workers.protocol import (
    PROGRESS_INTERVAL_S,
    CameraSetup,
    Checkpoint,
    Close,
    Configure,
    Failure,
    GetView,
    ImageFormat,
    Open,
    Packets,
    Progress,
    Report,
    View,
)

INITIAL_COST = 0.05
COST_TIME_CONSTANT_S = 10.0
FALLING_BEHIND_S = 3.0
VIEW_TIMEOUT_S, LIVE_VIEW_TIMEOUT_S = 5.0, 1.0
MAX_OVERDUE_VIEWS = 16
"""No more are asked for until these have come, so that pictures don't pile up on a slow link."""
DRAIN_POLL_INTERVAL_S = 0.01

_numbers = count(1)
"""Of streams and of requests."""


class FeedListener(Protocol):
    """Called on the event loop."""

    @property
    def next_id(self) -> int:
        """Above every object id that a worker has used for this camera."""

    def on_report(self, report: Report) -> None:
        """Raises ProtocolError, having used none of it, for one that the camera cannot have caused."""

    def on_worker_failure(self, failure: Failure) -> None: ...

    def on_worker_crash(self) -> None:
        """The camera's video is what crashed its worker, or made it hang."""

    def check(self) -> None:
        """Called about once a second."""


class CameraFeed:
    """The capture thread calls `add`, and sends to the worker itself. The rest is for the event loop."""

    def __init__(self, setup: CameraSetup, listener: FeedListener) -> None:
        self.setup, self.listener = setup, listener
        self.backlog = PacketBacklog()
        self.worker: WorkerHandle | None = None
        self.stream = 0
        self.is_active = False
        """Whether it has video for a worker."""
        self.is_open = False
        """Whether its worker has answered."""
        self.is_idle = False
        self.cost = INITIAL_COST
        """The fraction of a worker's time that it takes, or would take if no frame were dropped."""
        self.suspect_until = 0
        """Its last worker was lost for no known reason, having got the packets up to this number."""
        self.on_change: Callable[[], None] = lambda: None
        """Tells the pool to look at this feed and its worker."""
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        """For the backlog, and for all that decides where its packets go."""
        self._checkpoint: Checkpoint | None = None
        self._objects_ended = False
        self._sent_setup: CameraSetup | None = None
        self._sent_connection = self._sent_packet = self._processed = self._overdue_views = 0
        self._progress_at = 0.0
        self._least_lag = math.inf
        self._views: dict[int, tuple[GetView, asyncio.Future[View]]] = {}

    def add(self, packet: Packet) -> None:
        with self._lock:
            self.backlog.add(packet)
            self._send_packets()
            needs_pool = not self.is_active or (self.worker and self.worker.is_gone)
            self.is_active = True
        if needs_pool:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(lambda: self.on_change())

    def configure(self, setup: CameraSetup) -> None:
        """It takes effect once the worker holds the models. No frame and no object is lost."""
        self.setup = setup
        self.send_setup()

    def stop(self, *, keep_counts: bool = True) -> int:
        """Leave the worker, and forget objects and packets. Returns how many packets were waiting."""
        self.detach()
        with self._lock:
            lost = self.backlog.count_waiting()
            self.backlog.clear()
            self.is_active = False
        self.suspect_until, self._objects_ended = 0, True
        self._checkpoint = self._checkpoint if keep_counts else None
        return lost

    def forget_objects(self) -> None:
        """While there is no worker: the next one is not to go on with them."""
        self._objects_ended = True

    async def drain(self, timeout_s: float) -> None:
        """Wait until the worker has reported on every packet."""
        deadline = time.monotonic() + timeout_s
        while not self.backlog.is_drained and time.monotonic() < deadline:
            await asyncio.sleep(DRAIN_POLL_INTERVAL_S)

    async def view(self, image_format: ImageFormat, width: int | None, after: int | None) -> View | None:
        """None if no worker has such a frame in time."""
        if self._overdue_views >= MAX_OVERDUE_VIEWS:
            return None
        request = GetView(self.stream, next(_numbers), image_format, width, after)
        answer: asyncio.Future[View] = self._loop.create_future()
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
        with self._lock:
            usual = PROGRESS_INTERVAL_S + (self.setup.idle_interval if self.is_idle else 0)
            return max(self.backlog.delay(time.monotonic()) - usual, 0)

    # For the pool.

    def can_run_on(self, worker: WorkerHandle) -> bool:
        return all(digest in worker.heartbeat.models for digest, _ in self.setup.models)

    def is_falling_behind(self) -> bool:
        """Call it regularly. A worker that starts with a backlog is behind, but not falling."""
        lag = self.lag()
        self._least_lag = min(self._least_lag, lag)
        return lag > self._least_lag + FALLING_BEHIND_S

    def attach(self, worker: WorkerHandle) -> None:
        self.worker, self.stream, self._sent_setup = worker, next(_numbers), self.setup
        self._progress_at, self._least_lag = time.monotonic(), math.inf
        worker.send(
            Open(self.stream, self.setup, self.listener.next_id, self._checkpoint, self._objects_ended)
        )
        for request, _ in self._views.values():
            worker.send(msgspec.structs.replace(request, stream=self.stream))

    def detach(self, *, is_suspect: bool = False) -> None:
        with self._lock:
            worker, self.worker = self.worker, None
            self.is_open = self.is_idle = False
            self._sent_connection = self._overdue_views = 0
            self.backlog.rewind()
        if is_suspect:
            self.suspect_until = self._sent_packet
        if worker:
            worker.send(Close(self.stream))

    def send_setup(self) -> None:
        if self.worker and self._sent_setup != self.setup and self.can_run_on(self.worker):
            self._sent_setup = self.setup
            self.worker.send(Configure(self.stream, self.setup))

    def on_report(self, report: Report) -> None:
        self.listener.on_report(report)
        self._processed += len(report.arrivals)
        if not self.worker or (self.is_open and not report.progress):
            return
        with self._lock:
            self.is_open = True
            if report.progress:
                self._note_progress(report.progress)
            if report.checkpoint:
                self._checkpoint, self._objects_ended = report.checkpoint, False
                self.backlog.release(report.checkpoint.packet)
            self._send_packets()
        if self.suspect_until and report.progress and report.progress.packet >= self.suspect_until:
            self.suspect_until = 0
            self.on_change()

    def on_view(self, view: View) -> None:
        self._overdue_views = max(self._overdue_views - 1, 0)
        if view.request in self._views and not (answer := self._views[view.request][1]).done():
            answer.set_result(view)

    def _note_progress(self, progress: Progress) -> None:
        self.backlog.acknowledge(progress.packet)
        self.is_idle = progress.is_idle
        now = time.monotonic()
        elapsed, self._progress_at = max(now - self._progress_at, 0.001), now
        demand = progress.busy_seconds * (1 + progress.dropped / max(self._processed, 1))
        self.cost += (demand / elapsed - self.cost) * -math.expm1(-elapsed / COST_TIME_CONSTANT_S)
        self._processed = 0

    def _send_packets(self) -> None:
        if not (self.worker and self.is_open):
            return
        taken = self.backlog.take(self.setup.idle_interval if self.is_idle else 0)
        for connection, group in groupby(taken, lambda packet: packet.connection):
            packets = list(group)
            headers = [packet.header for packet in packets]
            is_first = connection[0] != self._sent_connection
            message = Packets(
                self.stream, headers, time.time() - time.monotonic(), connection if is_first else None
            )
            self.worker.send(message, b"".join(packet.data for packet in packets))
            self._sent_connection, self._sent_packet = connection[0], headers[-1].number
