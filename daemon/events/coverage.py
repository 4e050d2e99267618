"""When each camera was being watched, and from that the gaps in its figures.

The daemon records what it did watch, so that a crash or a power cut leaves a gap without anyone noting it.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

SAVE_INTERVAL_S = 60.0
UNSAVED_S = SAVE_INTERVAL_S + 30
"""The record of a running daemon ends at most this long ago."""
MAX_SAMPLE_INTERVAL_S = 5.0
"""Samples further apart, as after a suspend or a step of the clock, say nothing of the time between."""

State = Literal["watched", "overloaded", "offline"]
GapReason = Literal["offline", "stopped", "overloaded", "lost", "unknown"]
"""The camera was offline or paused; the daemon was stopped; it dropped many frames; it lost events; or the
time lies before the record began."""


class Gap(TypedDict):
    start: float
    end: float
    reason: GapReason


class Completeness(TypedDict):
    incomplete: bool | None
    """Whether the camera was not fully watched in the period. Null if that is not known."""
    offline_seconds: int
    """For which nothing was counted, whatever the reason."""
    overloaded_seconds: int


@dataclass
class Interval:
    since: float
    until: float
    state: State


class CameraCoverage:
    """Turns one camera's samples into intervals."""

    def __init__(self) -> None:
        self.intervals: list[Interval] = []
        """Those that are not saved yet, or still growing."""

    def sample(self, now: float, state: State) -> bool:
        """Returns whether a new interval has begun."""
        last = self.intervals[-1] if self.intervals else None
        if last and 0 <= now - last.until <= MAX_SAMPLE_INTERVAL_S:
            last.until = now
            if last.state == state:
                return False
        self.intervals.append(Interval(now, now, state))
        return True


def save_intervals(db: sqlite3.Connection, camera: str, intervals: Iterable[Interval]) -> None:
    rows = [(camera, each.since, each.state, each.until) for each in intervals]
    db.executemany("REPLACE INTO coverage VALUES (?, ?, ?, ?)", rows)


def record_loss(db: sqlite3.Connection, camera: str, since: float, until: float) -> None:
    """Events are missing from the log. With a `since` of 0, they may be of any age."""
    state = "lost" if since else "unknown"
    db.execute("REPLACE INTO coverage VALUES (?, ?, ?, ?)", [camera, since, state, until])


def ongoing_outages(db: sqlite3.Connection) -> dict[str, float]:
    """Since when each camera had been offline, of those that were when the daemon last stopped."""
    query = """
        WITH last_online AS (
            SELECT camera, max(since) AS time FROM coverage
            WHERE state IN ('watched', 'overloaded') GROUP BY camera
        )
        SELECT camera, min(since), max(until - since) FROM coverage LEFT JOIN last_online USING (camera)
        WHERE state = 'offline' AND since >= coalesce(time, 0) GROUP BY camera
    """
    # Every camera is offline for a moment while the daemon stops.
    return {
        camera: since for camera, since, length_s in db.execute(query) if length_s > MAX_SAMPLE_INTERVAL_S
    }


def first_watched(db: sqlite3.Connection) -> dict[str, float]:
    """By camera. It is 0 for one that is older than the record."""
    return dict(
        db.execute("SELECT camera, min(since) FROM coverage WHERE state != 'offline' GROUP BY camera")
    )


def read_gaps(db: sqlite3.Connection, camera: str, since: float, until: float, now: float) -> list[Gap]:
    """In order, and cut to the period. There are none before the camera was first watched."""
    query = "SELECT since, until, state FROM coverage WHERE camera = ? ORDER BY since, until"
    spans: list[tuple[float, float, GapReason]] = []
    covered_until = None
    for start, end, state in db.execute(query, [camera]):
        if state in ("lost", "unknown"):
            spans.append((start, end, state))
            if state == "unknown" and covered_until is None:
                covered_until = end
        elif covered_until is not None or state != "offline":
            if covered_until is not None:
                spans.append((covered_until, start, "stopped"))
            if state != "watched":
                spans.append((start, end, state))
            covered_until = max(end, covered_until or end)
    if covered_until and now - covered_until > UNSAVED_S:
        # A camera that was removed from a daemon that ran on has no gap at its end.
        (latest,) = db.execute("SELECT max(until) FROM coverage").fetchone()
        if latest - covered_until <= UNSAVED_S:
            spans.append((covered_until, now, "stopped"))
    return [
        Gap(start=max(start, since), end=min(end, until), reason=reason)
        for start, end, reason in sorted(spans)
        if max(start, since) < min(end, until)
    ]


class _CumulativeGaps(NamedTuple):
    """The running total of the seconds that some gaps cover, at each of their edges."""

    edges: list[float]
    totals: list[float]

    @classmethod
    def of(cls, gaps: Iterable[Gap]) -> "_CumulativeGaps":
        edges, totals = [0.0], [0.0]
        for gap in gaps:
            start = max(gap["start"], edges[-1])
            if gap["end"] > start:
                edges += [start, gap["end"]]
                totals += [totals[-1], totals[-1] + gap["end"] - start]
        return cls(edges, totals)

    def seconds_between(self, times: Sequence[float]) -> list[int]:
        seconds: list[int] = np.diff(np.interp(times, self.edges, self.totals)).round().astype(int).tolist()
        return seconds


def completeness(gaps: Sequence[Gap], edges: Sequence[float]) -> list[Completeness]:
    """Of each period from one edge to the next."""
    offline, overloaded, unknown = (
        _CumulativeGaps.of(gap for gap in gaps if gap["reason"] in reasons).seconds_between(edges)
        for reasons in (("offline", "stopped", "lost"), ("overloaded",), ("unknown",))
    )
    return [
        Completeness(
            incomplete=True if offline_s or overloaded_s else None if unknown_s else False,
            offline_seconds=offline_s,
            overloaded_seconds=overloaded_s,
        )
        for offline_s, overloaded_s, unknown_s in zip(offline, overloaded, unknown, strict=True)
    ]
