"""Store, then publish; but never wait long for the disk.

An event that isn't stored within `WRITE_DEADLINE_S` is published with a null `seq`, and waits in memory for
its place in the log. Once the disk has caught up, a `gap` event says how many were published that way, and
how many were lost.
"""

import asyncio
import logging
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

from sightd.daemon.events.counts import LineTotals
from sightd.daemon.events.database import error_code
from sightd.daemon.events.protocol import alert_moment, header, is_object_event
from sightd.daemon.events.retention import DAY_S, EventRetention
from sightd.daemon.events.settings import EventSettings
from sightd.daemon.events.snapshots import ObjectImage
from sightd.daemon.events.store import EventStore, PendingEvent
from sightd.daemon.events.supervisor import StoreSupervisor
from sightd.daemon.events.types import AlertEvent, GapEvent, StoredEvent
from sightd.models.errors import SightdError

WRITE_DEADLINE_S = 0.5
RETRY_INTERVAL_S = 1.0
PRUNE_INTERVAL_S = 1.0
PRUNE_RETRY_INTERVAL_S = 5.0
IDLE_PRUNE_INTERVAL_S = 5.0
"""While nothing is written, the log can't outgrow its limit."""
CLOSE_TIMEOUT_S = 2.0
BATCH_SIZE = 500
MAX_QUEUED_EVENTS = 20_000
MAX_QUEUED_IMAGES = 300
TEMPORARY_ERRORS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
STORAGE_ERRORS = (sqlite3.Error, OSError, SightdError)
MAX_CRASHES_PER_BATCH = 3
"""After this many, events are stored singly, and one that still raises an exception is dropped."""

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass
class _Outage:
    """One camera's events while the log could not be written."""

    since: float
    until: float
    unnumbered: int = 0
    lost: int = 0


class EventWriter:
    """Lives on the event loop. One thread of its own writes to the disk."""

    def __init__(
        self,
        state_dir: Path,
        settings: EventSettings,
        publish: Callable[[StoredEvent], None],
        cameras: Collection[str],
        count_error: Callable[[], None],
    ) -> None:
        self.settings = settings
        self.log_id: str | None = None
        self.seq = 0
        self.last_object_id = 0
        self.line_totals: LineTotals | None = None
        self.retention: EventRetention | None = None
        self.size_bytes = 0
        self.error: str | None = None
        """Why events are being published without a `seq`, while they are."""
        self.notice: str | None = None
        """What else the user should know: the log has lost events, or retention is waiting."""
        self.unnumbered = 0
        self.lost = 0
        self.outages_at_start: dict[str, float] = {}
        """Since when each camera had been offline, of those that were when the last run ended."""
        self._count_error = count_error
        self._crashes = 0
        """How often in a row writing has raised an unexpected exception."""
        self._logged_crashes: set[type[Exception]] = set()
        self._publish = publish
        self._cameras = cameras
        self._supervisor = StoreSupervisor(state_dir)
        self._disk_thread = ThreadPoolExecutor(1, "event-log")
        self._marker_thread = ThreadPoolExecutor(1, "event-log-marker")  # the other may be stuck in a write
        self._is_marked_unsaved = False
        self._queue: deque[PendingEvent] = deque()
        self._unpublished: deque[PendingEvent] = deque()
        """The newest part of the queue."""
        self._images: deque[ObjectImage] = deque()
        self._open_objects: set[int] = set()
        self._outages: dict[str, _Outage] = {}
        self._has_work = asyncio.Event()
        self._is_closing = False

    @property
    def backlog(self) -> int:
        return len(self._queue)

    @property
    def has_published_all(self) -> bool:
        return not self._unpublished

    def is_unpublished(self, pending: PendingEvent) -> bool:
        return any(each is pending for each in self._unpublished)

    def unsaved_images(self) -> list[ObjectImage]:
        """Those still waiting for the disk, oldest first. Any thread may ask."""
        return list(self._images)

    def unsaved_alert_image(self, alert: AlertEvent) -> bytes | None:
        """Its picture, while that is waiting for the disk. Any thread may ask."""
        for event, _, jpeg in self._queue.copy():
            if jpeg and event["type"] == "alert" and alert_moment(event) == alert_moment(alert):
                return jpeg
        return None

    def open(self) -> None:
        """Refuse a log that is out of reach or from a newer release, but start without one on a full disk."""
        path = self._supervisor.file.path
        try:
            self._supervisor.inspect()
            self._is_marked_unsaved = bool(self._supervisor.losses)
            store = self._supervisor.run(lambda store: store)
            self._copy_state(store)
            self.outages_at_start = store.outages_at_start
        except OSError as error:
            raise SightdError(f"cannot open {path}: {error.strerror}") from error
        except sqlite3.Error as error:
            if error_code(error) not in TEMPORARY_ERRORS:
                raise SightdError(f"cannot open {path}: {error}") from error
            self._begin_outage(str(error))
        self._supervisor.check_in_background()

    def add(self, pending: PendingEvent) -> None:
        is_queued = self._enqueue(pending)
        if not is_queued:
            self._begin_outage("too many events are waiting")
        if self.error:
            self._publish_unnumbered(pending.event, is_lost=not is_queued)
        else:
            self._unpublished.append(pending)
            asyncio.get_running_loop().call_later(WRITE_DEADLINE_S, self._on_deadline, pending)

    def add_images(self, images: Iterable[ObjectImage]) -> None:
        """Images that are added right after an event are stored with it, and so before it is published."""
        if len(self._images) < MAX_QUEUED_IMAGES:
            self._images.extend(images)
            self._has_work.set()

    async def run(self) -> None:
        """Write and prune until `close`."""
        loop = asyncio.get_running_loop()
        prune_at = 0.0
        while not self._is_closing or self._queue or self._images:
            self._has_work.clear()
            started = loop.time()
            try:
                has_written = bool(self._queue or self._images)
                await self._write_batch()
                if started >= prune_at and not self._is_closing:
                    prune_at = started + PRUNE_RETRY_INTERVAL_S  # should it fail, writing goes on
                    has_pruned = await self.on_disk(self._prune)
                    prune_at = 0 if has_pruned else started + PRUNE_INTERVAL_S
            except Exception as error:  # noqa: BLE001
                self._begin_outage(self._describe_failure(error))
                await asyncio.sleep(RETRY_INTERVAL_S)
                continue
            if self.error and len(self._queue) < BATCH_SIZE and loop.time() - started < WRITE_DEADLINE_S:
                self._end_outage()
            self._announce_losses()
            if not (self._queue or self._images or self._is_closing):
                timer = loop.call_at(self._next_prune_at(prune_at, has_written), self._has_work.set)
                await self._has_work.wait()
                timer.cancel()

    async def close(self, running: asyncio.Task[None]) -> None:
        """Let the task that runs `run` store what is queued, if it can do so soon."""
        self._is_closing = True
        self._has_work.set()
        await asyncio.wait([running], timeout=CLOSE_TIMEOUT_S)
        running.cancel()
        if self._queue:
            log.error("%d events are not in the log: %s", len(self._queue), self.error)
        is_loss_unreported = bool(self._supervisor.losses) or any(
            each.lost for each in self._outages.values()
        )
        marking = self._marker_thread.submit(
            self._supervisor.mark_unsaved, bool(self._queue) or is_loss_unreported
        )
        closing = self._disk_thread.submit(self._supervisor.close)
        await asyncio.wait(map(asyncio.wrap_future, [marking, closing]), timeout=WRITE_DEADLINE_S)
        self._disk_thread.shutdown(wait=False)
        self._marker_thread.shutdown(wait=False)

    def _next_prune_at(self, due_at: float, has_written: bool) -> float:
        is_idle = due_at and not (has_written or self.error or self._supervisor.losses)
        return due_at - PRUNE_INTERVAL_S + IDLE_PRUNE_INTERVAL_S if is_idle else due_at

    def _enqueue(self, pending: PendingEvent) -> bool:
        """Whether there was room. There always is for a `gap`, and for the `end` of a stored object."""
        event = pending.event
        ends_open_object = event["type"] == "end" and event["id"] in self._open_objects
        if len(self._queue) >= MAX_QUEUED_EVENTS and not (ends_open_object or event["type"] == "gap"):
            return False
        self._queue.append(pending)
        self._has_work.set()
        if event["type"] == "end":
            self._open_objects.discard(event["id"])
        elif is_object_event(event):
            self._open_objects.add(event["id"])
        return True

    async def _write_batch(self) -> None:
        is_suspect = self._crashes >= MAX_CRASHES_PER_BATCH
        batch = list(islice(self._queue, 1 if is_suspect else BATCH_SIZE))
        # An image can be stored only once its object is.
        images = list(self._images) if len(batch) == len(self._queue) and not (is_suspect and batch) else []
        if not (batch or images):
            if self.error:
                await self.on_disk(EventStore.probe)
            return
        try:
            stored = await self.on_disk(lambda store: store.append(batch, images))
        except Exception as error:
            if _is_storage_error(error):
                raise
            self._crashes += 1
            if not is_suspect:
                raise
            self._drop(batch, images, self._describe_failure(error))
            return
        self._crashes = self._crashes if is_suspect and len(self._queue) > len(batch) else 0
        for _ in images:
            self._images.popleft()
        for event in stored:
            pending = self._queue.popleft()
            if self._unpublished and self._unpublished[0] is pending:
                self._unpublished.popleft()
                self._publish(event)

    def _drop(self, batch: list[PendingEvent], images: list[ObjectImage], reason: str) -> None:
        """Give up what can't be stored, or it would block all that follows."""
        self._begin_outage(reason)
        for _ in images:
            self._images.popleft()
        for event, _, _ in batch:
            self._queue.popleft()
            log.error("dropping an event of type %s, which cannot be stored", event["type"])
            if event["type"] != "gap":
                self._note_outage(event).lost += 1
                self.lost += 1

    def _describe_failure(self, error: Exception) -> str:
        if _is_storage_error(error):
            return str(error)
        self._count_error()
        if type(error) not in self._logged_crashes:
            self._logged_crashes.add(type(error))
            log.error("internal error in the event log", exc_info=error)
        return f"internal error ({type(error).__name__}); the daemon's log has the details"

    def _prune(self, store: EventStore) -> bool:
        settings = self.settings
        has_pruned = store.retention.prune(settings.retention_days * DAY_S, settings.retention_gb * 1e9)
        self.size_bytes = store.retention.size()
        return has_pruned

    async def on_disk(self, action: Callable[[EventStore], T]) -> T:
        """Run something on the one thread and connection that write to the log."""
        running = self._disk_thread.submit(self._supervisor.run, lambda store: (action(store), store))
        result, store = await asyncio.wrap_future(running)
        self._copy_state(store)
        return result

    def _copy_state(self, store: EventStore) -> None:
        """Done on the event loop, so that a heartbeat never announces a `seq` before its event."""
        self.log_id = store.id
        self.seq = store.seq
        self.last_object_id = store.last_object_id
        self.line_totals = store.line_totals
        self.retention = store.retention
        self.notice = "; ".join(filter(None, [self._supervisor.last_loss, store.retention.notice])) or None

    def _on_deadline(self, pending: PendingEvent) -> None:
        if self._unpublished and self._unpublished[0] is pending:
            self._begin_outage("the disk is slow")

    def _begin_outage(self, reason: str) -> None:
        if reason != self.error:
            log.error("events are published without a seq until the event log can be written: %s", reason)
        self.error = reason
        self._mark_unsaved(True)
        while self._unpublished:
            self._publish_unnumbered(self._unpublished.popleft().event, is_lost=False)

    def _publish_unnumbered(self, event: StoredEvent, is_lost: bool) -> None:
        self._publish(event)
        if event["type"] != "gap":
            outage = self._note_outage(event)
            outage.unnumbered += 1
            outage.lost += is_lost
            self.unnumbered += 1
            self.lost += is_lost

    def _note_outage(self, event: StoredEvent) -> _Outage:
        outage = self._outages.setdefault(event["camera"], _Outage(event["time"], event["time"]))
        outage.until = max(outage.until, event["time"])
        return outage

    def _end_outage(self) -> None:
        reason = self.error or ""
        outages = self._outages
        self.error = None
        self._outages = {}
        log.warning(
            "the event log works again; %d events were published without a seq, and %d are lost",
            sum(outage.unnumbered for outage in outages.values()),
            sum(outage.lost for outage in outages.values()),
        )
        for camera, outage in outages.items():
            self._add_gap(camera, outage.since, outage.until, outage.unnumbered, outage.lost, reason)

    def _announce_losses(self) -> None:
        """Each camera gets a `gap`, so this waits until there are cameras."""
        if self.error:
            return
        while self._supervisor.losses and self._cameras:
            since, reason = self._supervisor.losses.popleft()
            for camera in self._cameras:
                self._add_gap(camera, since, round(time.time(), 6), None, None, reason)
        if not (self._queue or self._supervisor.losses):
            self._mark_unsaved(False)

    def _add_gap(
        self, camera: str, since: float, until: float, unnumbered: int | None, lost: int | None, reason: str
    ) -> None:
        event: GapEvent = {
            "type": "gap",
            **header(camera, time.time()),
            "since": since,
            "until": until,
            "unnumbered": unnumbered,
            "lost": lost,
            "reason": reason,
        }
        self.add(PendingEvent(event))

    def _mark_unsaved(self, is_unsaved: bool) -> None:
        if is_unsaved != self._is_marked_unsaved and not self._is_closing:
            self._is_marked_unsaved = is_unsaved
            self._marker_thread.submit(self._supervisor.mark_unsaved, is_unsaved)


def _is_storage_error(error: Exception) -> bool:
    """SQLite also raises these when it is given a wrong value, which no waiting will mend."""
    is_wrong_value = isinstance(error, sqlite3.IntegrityError | sqlite3.ProgrammingError | sqlite3.DataError)
    return isinstance(error, STORAGE_ERRORS) and not is_wrong_value
