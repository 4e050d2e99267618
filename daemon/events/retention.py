"""Removing the oldest events, by age and by size, without trusting the system clock."""

import logging
import sqlite3
import time
from dataclasses import astuple, dataclass

from sightd.daemon.events.database import WAL_BYTES
from sightd.daemon.events.protocol import encode

DAY_S = 86400
EARLIEST_REAL_TIME = 1_577_836_800
"""2020. A machine that has no battery-backed clock starts long before this."""
CLOCK_SAVE_INTERVAL_S = 600
EVENTS_PER_PASS = 100
SCENES_PER_PASS = 20
MAX_SCENE_FRACTION = 0.5
"""Of the size limit. Scenes are many times larger than everything else, and would crowd out the events."""
NOT_KEPT = """
    iif(json_valid(body), coalesce(json_extract(body, '$.id'), json_extract(body, '$.object.id'), 0), 0)
    NOT IN kept
"""
"""Holds for an event that is not about a kept object."""

log = logging.getLogger(__name__)


@dataclass
class ClockState:
    """Whether the clock can be trusted to say what is old. It is stored, so that it spans restarts."""

    last_seen: float
    jump_s: float = 0
    """How far the clock has jumped forward since it was last trusted."""
    wait_s: float = 0
    """Running time left until it is trusted again."""

    def advance(self, now: float, running_s: float) -> None:
        step_s = now - self.last_seen - running_s
        self.last_seen = now
        if abs(step_s) > DAY_S:
            self.jump_s += step_s
            self.wait_s = DAY_S if self.jump_s > DAY_S else 0
        else:
            self.wait_s = max(0, self.wait_s - running_s)
        if not self.wait_s:
            self.jump_s = 0


class EventRetention:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        row = db.execute("SELECT last_seen, jump_s, wait_s FROM clock").fetchone()
        self._clock = ClockState(*row) if row else ClockState(time.time())
        self._checked_at = time.monotonic()
        self._saved_at = -float("inf")
        self._logged_jump_s = 0.0
        self._trusted_offset_s: float | None = None

    @property
    def notice(self) -> str | None:
        """Why nothing is removed by age, if that is so."""
        if not self._clock.wait_s:
            return None
        return (
            f"the clock has jumped {self._clock.jump_s / DAY_S:.1f} days forward, or the daemon was stopped "
            "for that long; in case the clock is wrong, retention by age waits for "
            f"{self._clock.wait_s / 3600:.1f} hours of running time"
        )

    def trusted_time(self) -> float | None:
        """The Unix time, unaffected by a jump since the last check; None while waiting. For any thread."""
        offset_s = self._trusted_offset_s
        return None if offset_s is None else time.monotonic() + offset_s

    def size(self) -> int:
        """Bytes on disk, with the room that the write-ahead log takes."""
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self._db.execute(query).fetchone()[0]) + WAL_BYTES

    def prune(self, max_age_s: float, max_bytes: float) -> bool:
        """Remove a little if a limit is passed, and return whether anything was removed."""
        self._check_clock()
        if self.size() > max_bytes:
            return self._remove_scenes(MAX_SCENE_FRACTION * max_bytes) or self._remove_events(self._oldest())
        return not self._clock.wait_s and self._remove_events(self._expired(max_age_s))

    def _check_clock(self) -> None:
        running_s = time.monotonic() - self._checked_at
        self._checked_at += running_s
        self._clock.advance(time.time(), running_s)
        self._trusted_offset_s = None if self._clock.wait_s else self._clock.last_seen - self._checked_at
        if self._clock.jump_s != self._logged_jump_s:
            log.warning("%s", self.notice or "retention by age resumes")
            self._logged_jump_s = self._clock.jump_s
            self._saved_at = -float("inf")
        if self._checked_at > self._saved_at + CLOCK_SAVE_INTERVAL_S:
            with self._db:
                query = "REPLACE INTO clock (rowid, last_seen, jump_s, wait_s) VALUES (1, ?, ?, ?)"
                self._db.execute(query, astuple(self._clock))
            self._saved_at = self._checked_at

    def _oldest(self) -> list[int]:
        return self._select(f"SELECT seq FROM events WHERE {NOT_KEPT} ORDER BY seq")

    def _expired(self, max_age_s: float) -> list[int]:
        """An event stamped by an unset clock, or in the future, is as old as the events that follow it."""
        now = self._clock.last_seen
        expired = self._select(
            f"SELECT seq FROM events WHERE time >= ? AND time < ? AND {NOT_KEPT} ORDER BY time",
            EARLIEST_REAL_TIME,
            now - max_age_s,
        )
        if not expired:
            return []
        misdated = self._select(
            # `+` makes it search by time.
            f"SELECT seq FROM events WHERE (time < ? OR time > ?) AND +seq < ? AND {NOT_KEPT}",
            EARLIEST_REAL_TIME,
            now + DAY_S,
            max(expired),
        )
        return misdated or expired

    def _select(self, query: str, *values: float) -> list[int]:
        return [seq for (seq,) in self._db.execute(f"{query} LIMIT {EVENTS_PER_PASS}", values)]

    def _remove_events(self, seqs: list[int]) -> bool:
        """An object and its images go with its last event."""
        if not seqs:
            return False
        selected = "seq IN (SELECT value FROM json_each(?))"
        with self._db:
            self._db.execute(f"DELETE FROM events WHERE {selected}", [encode(seqs)])
            self._db.execute(f"DELETE FROM objects WHERE open = 0 AND {selected}", [encode(seqs)])
            self._db.execute(f"DELETE FROM alert_images WHERE {selected}", [encode(seqs)])
            # What belongs to events that were lost to damage.
            is_orphan = "seq < (SELECT min(seq) FROM events)"
            self._db.execute(f"DELETE FROM objects WHERE open = 0 AND {is_orphan} AND id NOT IN kept")
            self._db.execute(f"DELETE FROM alert_images WHERE {is_orphan}")
        self._db.executescript("PRAGMA incremental_vacuum")
        return True

    def _remove_scenes(self, max_bytes: float) -> bool:
        """The oldest scenes of objects, or the oldest pictures of alerts if those take more room."""
        scene_bytes, alert_bytes = (
            self._db.execute(f"SELECT total(length(jpeg)) FROM {table} INDEXED BY {index}").fetchone()[0]
            for table, index in (("scenes", "scene_sizes"), ("alert_images", "alert_image_sizes"))
        )
        if scene_bytes + alert_bytes <= max_bytes:
            return False
        if scene_bytes >= alert_bytes:
            oldest = "SELECT number FROM scenes WHERE object NOT IN kept ORDER BY number LIMIT ?"
            query = f"DELETE FROM scenes WHERE number IN ({oldest})"
        else:
            oldest = (
                f"SELECT seq FROM alert_images JOIN events USING (seq) WHERE {NOT_KEPT} ORDER BY 1 LIMIT ?"
            )
            query = f"DELETE FROM alert_images WHERE seq IN ({oldest})"
        with self._db:
            removed = self._db.execute(query, [SCENES_PER_PASS]).rowcount
        self._db.executescript("PRAGMA incremental_vacuum")
        return removed > 0
