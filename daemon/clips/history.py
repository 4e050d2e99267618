"""What each camera's recorder was doing at any time, which explains the video that there is not.

The segments don't depend on it. Without it gaps have no reason, and all video counts as that of objects.
"""

import math
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from sightd.daemon.events.database import DAMAGE_CODES, Database, error_code
from sightd.models.errors import SightdError

HEARTBEAT_S = 10
"""After a crash, periods end up to this much too early."""
MAX_CLOCK_STEP_S = 2.0
MAX_UNSAVED_PERIODS = 10_000

State = Literal["always", "events", "never", "offline", "failed", "clock", "object"]
"""The first three are the `record` setting, while video arrives; a paused camera is `never` too.

`object` lies on top of `always`.
"""

_creating = threading.Lock()
"""The writer and retention both start by opening the file, which may not exist yet."""

_LAYOUT_1 = """
    CREATE TABLE periods (
        camera TEXT NOT NULL, state TEXT NOT NULL, detail TEXT, since REAL NOT NULL, until REAL NOT NULL,
        UNIQUE (camera, state, since)
    );
    CREATE INDEX periods_by_end ON periods (camera, until);

    -- The end of the latest video that retention has deleted.
    CREATE TABLE expired (
        camera TEXT NOT NULL, is_continuous INTEGER NOT NULL, until REAL NOT NULL,
        PRIMARY KEY (camera, is_continuous)
    )
"""


class Period(NamedTuple):
    state: State
    detail: str | None
    since: float
    until: float


class Condition(NamedTuple):
    state: State
    detail: str | None = None
    object_since: float | None = None
    """While an object's video is wanted from a camera that always records: the Unix time of its start."""


class CameraHistory(NamedTuple):
    periods: list[Period]
    """Where they overlap, the later one holds."""
    first_seen: float = math.inf
    objects_expired_until: float = 0
    continuous_expired_until: float = 0


def history_database(clips_folder: Path) -> Database:
    return Database(clips_folder / "history.db", [_LAYOUT_1], {}, "the daemon starts a new one")


def read_history(clips_folder: Path, camera: str, since: float, until: float) -> CameraHistory:
    """Raises SightdError. A camera that has none has an empty one."""
    database = history_database(clips_folder)
    with _creating:
        if not database.path.exists():
            return CameraHistory([])
    with database.reading() as db:
        query = """
            SELECT state, detail, since, until FROM periods
            WHERE camera = ? AND until >= ? AND since < ? ORDER BY rowid
        """
        periods = [Period(*row) for row in db.execute(query, [camera, since, until])]
        first = db.execute("SELECT since FROM periods WHERE camera = ? ORDER BY until LIMIT 1", [camera])
        first_seen = next(first, [math.inf])[0]
        expired = dict(db.execute("SELECT is_continuous, until FROM expired WHERE camera = ?", [camera]))
    return CameraHistory(periods, first_seen, expired.get(False, 0), expired.get(True, 0))


class HistoryWriter:
    """For one thread. Raises SightdError."""

    def __init__(self, clips_folder: Path) -> None:
        self._database = history_database(clips_folder)
        self._db: sqlite3.Connection | None = None
        self._starts: dict[tuple[str, State, str | None], float] = {}
        """Of the periods that have not ended."""
        self._unsaved: deque[tuple[str, Period]] = deque(maxlen=MAX_UNSAVED_PERIODS)
        """They wait here while the disk is full, which is just when they matter."""
        self._saved_at = -math.inf
        self._to_wall = time.time() - time.monotonic()
        self._may_be_set_back = True

    def update(self, conditions: Mapping[str, Condition]) -> None:
        """What each camera is doing now. One that is left out has stopped."""
        monotonic, now = time.monotonic(), time.time()
        step, self._to_wall = now - monotonic - self._to_wall, now - monotonic
        if abs(step) > MAX_CLOCK_STEP_S:
            self._advance({}, now - step)
            self._may_be_set_back = True
            if step > 0:
                self._unsaved.extend(
                    (camera, Period("clock", None, now - step, now)) for camera in conditions
                )
        starts: dict[tuple[str, State, str | None], float] = {}
        for camera, (state, detail, object_since) in conditions.items():
            starts[camera, state, detail] = now
            if object_since is not None:
                starts[camera, "object", None] = object_since
        is_due = starts.keys() != self._starts.keys() or monotonic > self._saved_at + HEARTBEAT_S
        self._advance(starts, now)
        if is_due or self._unsaved:
            self._save(now)
            self._saved_at = monotonic

    def add(self, camera: str, period: Period) -> None:
        self._unsaved.append((camera, period))
        self._save(time.time())

    def note_expired(self, latest_ends: Mapping[tuple[str, bool], float]) -> None:
        """By camera, and whether the video had no object."""
        query = """
            INSERT INTO expired VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET until = max(until, excluded.until)
        """
        with self._transaction() as db:
            db.executemany(query, [(*key, min(end, time.time())) for key, end in latest_ends.items()])

    def forget(self, cutoff: float) -> None:
        """Remove the periods that ended before this Unix time."""
        with self._transaction() as db:
            db.execute("DELETE FROM periods WHERE until < ?", [cutoff])

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _advance(self, starts: Mapping[tuple[str, State, str | None], float], now: float) -> None:
        ended = {key: since for key, since in self._starts.items() if key not in starts}
        self._unsaved.extend(_periods(ended, now))
        self._starts = {key: self._starts.get(key, since) for key, since in starts.items()}

    def _save(self, now: float) -> None:
        periods = [*self._unsaved, *_periods(self._starts, now)]
        with self._transaction() as db:
            query = (
                "INSERT INTO periods VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET until = excluded.until"
            )
            db.executemany(query, [(camera, *period) for camera, period in periods])
            if self._may_be_set_back:  # then the time that it had jumped over is yet to come
                db.execute("UPDATE periods SET until = ?1 WHERE state = 'clock' AND until > ?1", [now])
        self._unsaved.clear()
        self._may_be_set_back = False

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        path = self._database.path
        try:
            if not self._db or not path.exists():
                self.close()
                with _creating:
                    self._db = self._database.open_to_write()
                self._db.execute("PRAGMA synchronous = NORMAL")  # a heartbeat needs no fsync
            with self._db:
                yield self._db
        except sqlite3.Error as error:
            self.close()
            if error_code(error) in DAMAGE_CODES:
                for each in path, *map(self._database.sidecar, ("-wal", "-shm")):
                    each.unlink(missing_ok=True)
            raise SightdError(f"cannot write {path}: {error}") from error


def _periods(starts: Mapping[tuple[str, State, str | None], float], until: float) -> list[tuple[str, Period]]:
    return [
        (camera, Period(state, detail, since, until)) for (camera, state, detail), since in starts.items()
    ]
