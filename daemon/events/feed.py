"""Following the event log from within the daemon, which takes no socket."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import cast

from sightd.daemon.events.follower import Cursor, LogFollower
from sightd.daemon.events.query import EventQuery
from sightd.daemon.events.types import Event, StoredEvent
from sightd.models.errors import SightdError

RECENT_EVENTS = 1000
"""A reader that is further behind reads the log's file."""

log = logging.getLogger(__name__)


class EventFeed:
    """The latest stored events, in memory. The event loop adds to it, and any thread may read."""

    def __init__(self, query: EventQuery, end_of_log: Callable[[], Cursor | None]) -> None:
        self.query = query
        self.end_of_log = end_of_log
        self.readers: frozenset[FeedReader] = frozenset()
        self._recent: deque[StoredEvent] = deque(maxlen=RECENT_EVENTS)
        self._count = 0
        self._lock = threading.Lock()

    def add(self, event: StoredEvent) -> None:
        with self._lock:
            self._recent.append(event)
            self._count += 1
        for reader in self.readers:
            reader.notify(event)

    def after(self, count: int | None) -> tuple[list[StoredEvent], int]:
        """Those still held of the events after the first `count`, or none, and the count now."""
        with self._lock:
            unread = 0 if count is None else self._count - count
            return list(islice(reversed(self._recent), unread))[::-1], self._count

    def subscribe(self, wants: Callable[[StoredEvent], bool], since: Cursor | None) -> "FeedReader":
        reader = FeedReader(self, wants, since)
        with self._lock:
            self.readers |= {reader}
        return reader

    def unsubscribe(self, reader: "FeedReader") -> None:
        with self._lock:
            self.readers -= {reader}


class FeedReader:
    """Returns each wanted event once and in order, as `Client` does. Read it from one thread."""

    def __init__(self, feed: EventFeed, wants: Callable[[StoredEvent], bool], since: Cursor | None) -> None:
        self._feed = feed
        self._wants = wants
        self._follower = LogFollower(since, cast(Callable[[Event], bool], wants), log.warning)
        self._live: deque[StoredEvent] = deque()
        self._count = feed.after(None)[1]
        self._has_news = threading.Event()
        self._error = ""

    @property
    def cursor(self) -> Cursor | None:
        return self._follower.cursor

    def notify(self, event: StoredEvent) -> None:
        if self._wants(event):
            self._has_news.set()

    def receive(self, timeout_s: float) -> StoredEvent | None:
        """The next event, or None if there is none after waiting that long."""
        deadline = time.monotonic() + timeout_s
        while True:
            self._has_news.clear()
            if event := self._next():
                return event
            if not self._has_news.wait(max(deadline - time.monotonic(), 0)):
                return None

    def _next(self) -> StoredEvent | None:
        follower = self._follower
        has_looked = False
        while not (event := follower.take()):
            if follower.needs_replay:
                self._replay()
            elif self._live:
                follower.add_live(self._live.popleft())
            elif has_looked:
                return None
            else:
                has_looked = True
                end = self._feed.end_of_log()
                live, self._count = self._feed.after(self._count)
                self._live += live
                # Events that were stored before this reader began, or after an outage of the disk.
                follower.needs_replay = bool(end and not live and self.cursor not in (None, end))
        return cast(StoredEvent, event)

    def _replay(self) -> None:
        assert self.cursor
        self._follower.needs_replay = False
        try:
            batch = self._feed.query.after(self.cursor.seq)
        except SightdError as error:
            if str(error) != self._error:
                log.warning("waiting to read the event log: %s", error)
            self._error = str(error)
        else:
            self._error = ""
            self._follower.add_replayed(self.cursor.seq, batch.extent, batch.parsed())
