"""Joining live events and replayed ones into one sequence. There is no I/O here."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from sightd.daemon.events.protocol import topic_of

if TYPE_CHECKING:
    from sightd.daemon.events.types import Event, StoredEvent

MAX_REMEMBERED_EVENTS = 25_000


class Cursor(NamedTuple):
    """A position in an event log: after `seq`. With no `log`, in whichever log the daemon has."""

    seq: int
    log: str | None = None


class LogExtent(NamedTuple):
    """What a batch of replayed events covers."""

    log: str
    first: int
    """The oldest `seq` that retention has left; past `latest` if it has left none."""
    through: int
    """The batch covers every `seq` up to this one."""
    latest: int


class LogFollower:
    """Give it live events, and a batch of the log when it `needs_replay`. It returns each event once."""

    def __init__(
        self, cursor: Cursor | None, wants: Callable[[Event], bool], on_loss: Callable[[str], object]
    ) -> None:
        self.cursor = cursor
        """Just after the last event that `take` has returned."""
        self.needs_replay = False
        self._wants = wants
        self._on_loss = on_loss
        self._ready: deque[tuple[Event | None, Cursor | None]] = deque()
        """Events to return, each with the cursor that follows it."""
        self._recent: OrderedDict[int, None] = OrderedDict()

    @property
    def has_events(self) -> bool:
        return bool(self._ready)

    def take(self) -> Event | None:
        """The next wanted event. Add more only once this has returned None."""
        while self._ready:
            event, self.cursor = self._ready.popleft()
            if event and self._accept(event):
                return event
        return None

    def add_live(self, event: Event) -> bool:
        """Returns whether the event shows that the cursor is at the end of the log."""
        if event["type"] == "frame" or (seq := event.get("seq")) is None:
            self._ready.append((event, self.cursor))
            return False
        is_heartbeat = event["type"] == "heartbeat"
        position = Cursor(seq, event["log"])
        expected = position if is_heartbeat else Cursor(seq - 1, position.log)
        if self.cursor in (None, expected, Cursor(expected.seq)):
            self._ready.append((event, position))
            return True
        if is_heartbeat:
            self.needs_replay = True
            self._ready.append((event, self.cursor))
        elif self.cursor and (position.log != self.cursor.log or position.seq > self.cursor.seq):
            self.needs_replay = True
        return False

    def add_replayed(self, after: int, extent: LogExtent, events: Sequence[StoredEvent]) -> None:
        """`after` is the `seq` that the batch starts after."""
        assert self.cursor
        seq = max(self.cursor.seq, after)
        if self.cursor.log not in (None, extent.log):
            self._on_loss(f"the daemon has a new event log; anything after seq {seq} in the old one is gone")
            seq = 0
        elif extent.latest < after:
            self._on_loss(f"the event log ends at seq {extent.latest}, before {seq}; going on from its end")
            seq = extent.latest
        else:
            self._queue_replayed(extent, events, seq)
            seq = max(seq, extent.first - 1, extent.through)
        self._ready.append((None, Cursor(seq, extent.log)))
        self.needs_replay |= seq < extent.latest

    def _queue_replayed(self, extent: LogExtent, events: Sequence[StoredEvent], seq: int) -> None:
        """Queue the events after `seq`, and report those that are missing."""
        if extent.first > seq + 1:
            self._on_loss(f"retention has removed the events from seq {seq + 1} to {extent.first - 1}")
            seq = extent.first - 1
        later = [
            (event, Cursor(number, extent.log)) for event in events if (number := event["seq"] or 0) > seq
        ]
        if (missing := extent.through - seq - len(later)) > 0:
            self._on_loss(f"{missing} events from seq {seq + 1} to {extent.through} are no longer in the log")
        self._ready += later

    def _accept(self, event: Event) -> bool:
        """Whether to return the event. Reports the loss that a `gap` announces, wanted or not."""
        is_wanted = self._wants(event)
        if event["type"] == "frame" or event["type"] == "heartbeat":
            return is_wanted
        if (is_wanted or event["type"] == "gap") and self._is_duplicate(event):
            return False
        if event["type"] == "gap" and event["lost"] is None:
            self._on_loss(f"an unknown number of events of {event['camera']} are lost: {event['reason']}")
        elif event["type"] == "gap" and event["lost"]:
            self._on_loss(f"{event['lost']} events of {event['camera']} were never stored: {event['reason']}")
        return is_wanted

    def _is_duplicate(self, event: StoredEvent) -> bool:
        """With a slow disk, an event comes twice: live without a `seq`, and replayed with one."""
        state = event["object"] if event["type"] == "alert" else event
        identity = hash((event["type"], topic_of(event), state and state.get("id"), event["time"]))
        if identity in self._recent:
            return True
        self._recent[identity] = None
        if len(self._recent) > MAX_REMEMBERED_EVENTS:
            self._recent.popitem(last=False)
        return False
