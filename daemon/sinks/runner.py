"""The thread that feeds one sink from the event log, and restarts it when it fails."""

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from sightd.daemon.events.bus import EventBus
from sightd.daemon.events.follower import Cursor
from sightd.daemon.events.types import StoredEvent
from sightd.daemon.sinks.base import MAX_WAITING_EVENTS, DeliveryError, Sink
from sightd.daemon.sinks.checkpoint import CheckpointFile

FIRST_BACKOFF_S = 1.0
MAX_BACKOFF_S = 30.0
MAX_CRASHES_PER_BATCH = 10
"""After this many, the events that make the sink raise are dropped, or they would block it for ever."""
IDLE_CHECKPOINT_INTERVAL_S = 60.0
"""For a cursor that has moved only past events that the sink doesn't want."""
FINAL_READ_S = 1.0

log = logging.getLogger(__name__)


class _Queued(NamedTuple):
    event: StoredEvent
    cursor: Cursor | None
    """The position after it."""


class SinkRunner:
    def __init__(
        self, sink: Sink, bus: EventBus, start: Cursor | None, count_error: Callable[[], None]
    ) -> None:
        """`start` is for a sink that has no checkpoint yet."""
        self.sink = sink
        self.error: str | None = None
        """Why the last attempt failed, until one succeeds."""
        self._count_error = count_error
        self._checkpoint = CheckpointFile(bus.state_dir / f"{sink.name}.json")
        saved_cursor, sink.state = self._checkpoint.load()
        self._delivered = saved_cursor or start
        self._feed = bus.feed
        self._reader = bus.feed.subscribe(sink.wants, self._delivered)
        self._batch: list[_Queued] = []
        self._is_open = False
        self._is_abandoned = False
        self._read_until = math.inf
        self._crashes = 0
        self._saved_at = -math.inf
        self._saved_state = ""
        self._has_unsaved_deliveries = False
        self._thread = threading.Thread(target=self._run, name=f"sink-{sink.name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """A healthy sink first gets the events that are already published."""
        self._read_until = time.monotonic() + FINAL_READ_S
        self.sink.stopping.set()

    def abandon(self) -> None:
        """Keep a thread that outlasts `stop` from the checkpoint, which another may now own."""
        self._is_abandoned = True

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def status(self) -> dict[str, Any]:
        """While it fails, `waiting` counts the events that it owes, the first from `failing_since`."""
        status = {"name": self.sink.name, **self.sink.status()}
        error = self.error or status.get("error")
        oldest = self._batch[:1] if error else []
        return status | {
            "error": error,
            "waiting": self.sink.count_waiting(len(self._batch)) if oldest else 0,
            "failing_since": oldest[0].event["time"] if oldest else None,
        }

    def _run(self) -> None:
        backoff_s = FIRST_BACKOFF_S
        self._attempt(self._save)  # a new sink's starting point must survive a crash too
        while not self.sink.stopping.is_set():
            if self._attempt(self._step):
                backoff_s = FIRST_BACKOFF_S
            else:
                self._attempt(self._save_if_due, clears_error=False)
                self._back_off(backoff_s)
                backoff_s = min(2 * backoff_s, MAX_BACKOFF_S)
        if not self.error and not self._is_abandoned:
            self._attempt(self._drain)
        self._feed.unsubscribe(self._reader)
        self._attempt(self._save, clears_error=False)
        self._close()

    def _back_off(self, seconds: float) -> None:
        """Events are read meanwhile, so that the status says how many wait."""
        until = time.monotonic() + seconds
        while (left_s := until - time.monotonic()) > 0 and not self.sink.stopping.is_set():
            self._attempt(lambda: self._fill_batch(MAX_WAITING_EVENTS, wait_s=0), clears_error=False)
            self.sink.stopping.wait(min(left_s, self.sink.tick_interval_s))

    def _attempt(self, action: Callable[[], object], clears_error: bool = True) -> bool:
        try:
            action()
        except DeliveryError as error:
            self._advance(error.delivered)
            if str(error) != self.error and not self.sink.stopping.is_set():
                log.warning("%s: cannot deliver events, and will try again: %s", self.sink.name, error)
            self.error = str(error)
            return False
        except Exception as error:  # noqa: BLE001
            self._on_crash(error)
            self._close()
            return False
        if self.error and clears_error:
            log.info("%s: works again", self.sink.name)
            self.error = None
        return True

    def _drain(self) -> None:
        while self._step():
            pass

    def _step(self) -> bool:
        """Deliver one batch, and return whether there was any."""
        if not self._is_open:
            self._is_open = True
            self.sink.open()
        self._fill_batch(self.sink.batch_size, self.sink.tick_interval_s)
        has_events = bool(self._batch)
        if self._crashes >= MAX_CRASHES_PER_BATCH:
            self._deliver_singly()
        elif self._batch:
            events = [queued.event for queued in self._batch[: self.sink.batch_size]]
            self.sink.deliver(events)
            self._advance(len(events))
        self._crashes = 0
        if not self._batch:
            self._delivered = self._reader.cursor
        self._save_if_due()
        self.sink.tick()
        return has_events

    def _fill_batch(self, size: int, wait_s: float) -> None:
        """Wait that long for the first event, then take all that are there."""
        while len(self._batch) < size and time.monotonic() < self._read_until:
            is_waiting = not self._batch and not self.sink.stopping.is_set()
            if not (event := self._reader.receive(wait_s if is_waiting else 0)):
                return
            self._batch.append(_Queued(event, self._reader.cursor))

    def _deliver_singly(self) -> None:
        while self._batch:
            event = self._batch[0].event
            try:
                self.sink.deliver([event])
            except DeliveryError:
                raise
            except Exception:
                self._count_error()
                log.exception(
                    "%s: dropping the event with seq %s, which it cannot handle", self.sink.name, event["seq"]
                )
            self._advance(1)

    def _advance(self, count: int) -> None:
        if count and self._batch:
            self._delivered = self._batch[:count][-1].cursor
            self._has_unsaved_deliveries = True
            del self._batch[:count]

    def _save_if_due(self) -> None:
        since_saved_s = time.monotonic() - self._saved_at
        if since_saved_s < self.sink.checkpoint_interval_s:
            return
        has_changed = self._has_unsaved_deliveries or repr(self.sink.state) != self._saved_state
        if has_changed or since_saved_s > IDLE_CHECKPOINT_INTERVAL_S:
            self._save()

    def _save(self) -> None:
        if not self._is_abandoned:
            self._checkpoint.save(self._delivered, self.sink.state)
        self._saved_at = time.monotonic()
        self._saved_state = repr(self.sink.state)
        self._has_unsaved_deliveries = False

    def _on_crash(self, error: Exception) -> None:
        """The status names only the exception's type, since its message could quote a secret."""
        self._count_error()
        self._crashes += 1
        description = f"internal error ({type(error).__name__}); the daemon's log has the details"
        if description != self.error:
            log.error("%s: failed, and will restart", self.sink.name, exc_info=error)
        self.error = description

    def _close(self) -> None:
        if self._is_open:
            self._is_open = False
            try:
                self.sink.close()
            except Exception as error:  # noqa: BLE001
                self._on_crash(error)
