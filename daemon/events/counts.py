"""Line crossings: summed in the same transaction as their events, and kept for ever."""

import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, tzinfo
from itertools import product
from pathlib import Path
from typing import Self

from sightd.daemon.events.figures import FigureQuery, PeriodRow, period_rows, to_csv
from sightd.daemon.events.layout import COUNT_PERIOD_S, events_database, prepare_crossings
from sightd.daemon.events.naming import camera_ids, read_identities
from sightd.daemon.events.periods import Period, Span, period_at, quarter_start
from sightd.daemon.events.query import Conditions
from sightd.daemon.events.schema import parse_object
from sightd.daemon.events.types import ObjectEvent

CSV_COLUMNS = ("period", "camera", "line", "label", "direction", "count")
DIRECTIONS = ("in", "out")

CountKey = tuple[str, str, str, str]
"""Camera, line, label and direction."""


class CountRow(PeriodRow):
    line: str
    label: str
    direction: str
    count: int
    """0 only in an incomplete period, where it means that none was seen."""


def record_crossings(db: sqlite3.Connection, event: ObjectEvent) -> None:
    for key in _crossings(event):
        db.execute(
            "INSERT INTO crossings VALUES (?, ?, ?, ?, ?, 1) "
            "ON CONFLICT (period, camera, line, label, direction) DO UPDATE SET count = count + 1",
            [quarter_start(event["time"]), *key],
        )


@dataclass
class LineTotals:
    """Running totals, so that metrics, status and sinks need not read the disk. One thread may add."""

    _all_time: dict[tuple[str, str], Counter[tuple[str, str]]]
    """By camera and line, then by label and direction."""
    _on_day: dict[tuple[str, str], Counter[tuple[str, str]]]
    _day: date

    @classmethod
    def load(cls, db: sqlite3.Connection) -> Self:
        totals = cls({}, {}, date.today())
        query = """
            SELECT camera, line, label, direction, sum(count), sum(iif(period BETWEEN ? AND ?, count, 0))
            FROM crossings GROUP BY 1, 2, 3, 4
        """
        today = [datetime.combine(totals._day, moment).timestamp() for moment in (time.min, time.max)]
        for camera, line, label, direction, all_time, on_day in db.execute(query, today):
            totals._add((camera, line, label, direction), all_time, on_day)
        return totals

    def add(self, event: ObjectEvent) -> None:
        for key in _crossings(event):
            day = date.fromtimestamp(event["time"])
            if day != self._day and day == date.today():
                self._on_day = {}
                self._day = day
            self._add(key, 1, int(day == self._day))

    def all_time(self, camera: str, line: str) -> Counter[tuple[str, str]]:
        """By label and direction."""
        return Counter(self._all_time.get((camera, line)))

    def today(self, camera: str, line: str) -> Counter[tuple[str, str]]:
        """By label and direction, since local midnight."""
        return Counter(self._on_day.get((camera, line)) if self._day == date.today() else None)

    def of_line(self, camera: str, line: str) -> dict[str, dict[str, int]]:
        """`today` and `total`, each by direction, with all labels together."""
        sums = {"today": {"in": 0, "out": 0}, "total": {"in": 0, "out": 0}}
        for span, counts in ("today", self.today(camera, line)), ("total", self.all_time(camera, line)):
            for (_, direction), count in counts.items():
                sums[span][direction] = sums[span].get(direction, 0) + count
        return sums

    def _add(self, key: CountKey, all_time: int, on_day: int) -> None:
        camera, line, label, direction = key
        self._all_time.setdefault((camera, line), Counter())[label, direction] += all_time
        self._on_day.setdefault((camera, line), Counter())[label, direction] += on_day


def read_counts(
    state_dir: Path,
    by: Period = "day",
    cameras: Sequence[str] = (),
    since: float | None = None,
    until: float | None = None,
    zone: tzinfo | None = None,
) -> list[CountRow]:
    """Crossings from `since` to just before `until`, oldest first, by periods in `zone` (default: local).

    An incomplete period in which a line has no crossings gets rows with a count of 0.
    A quarter of an hour that `since` or `until` cuts is counted whole once retention has removed its events.
    """
    identities = read_identities(state_dir)
    query = FigureQuery(by, camera_ids(identities, cameras), since, until, zone)
    rows: list[CountRow] = []
    with events_database(state_dir).reading() as db:
        prepare_crossings(db)
        found: defaultdict[str, defaultdict[Span, dict[tuple[str, ...], int]]]
        found = defaultdict(lambda: defaultdict(dict))
        for period, counts in _count_by_period(db, query):
            for (camera, *key), count in counts.items():
                found[camera][period][tuple(key)] = count
        for camera, usual_labels in _known_lines(db, query.cameras).items():
            for period, row in period_rows(db, camera, found[camera], query, identities):
                counted = found[camera][period]
                if row["incomplete"]:
                    uncrossed = usual_labels.keys() - {line for line, _, _ in counted}
                    counted |= {
                        (line, usual_labels[line], way): 0 for line, way in product(uncrossed, DIRECTIONS)
                    }
                rows += (
                    {
                        **row,
                        "line": identities.shape_name("line", camera, line),
                        "label": label,
                        "direction": direction,
                        "count": count,
                    }
                    for (line, label, direction), count in sorted(counted.items())
                )
    return sorted(rows, key=lambda row: (row["start"], row["camera"]))


def counts_csv(rows: Iterable[CountRow]) -> str:
    """It has no column that could mark an outage, so it leaves out the rows that only do that."""
    return to_csv(CSV_COLUMNS, (row for row in rows if row["count"]))


def _crossings(event: ObjectEvent) -> Iterator[CountKey]:
    for crossing in event["crossed"]:
        yield event["camera"], crossing["line"], event["label"], crossing["direction"]


def _crossings_between(db: sqlite3.Connection, since: float, until: float) -> Counter[CountKey]:
    query = """SELECT body FROM events WHERE time >= ? AND time < ? AND instr(body, '"direction"')"""
    events = (parse_object(body) for (body,) in db.execute(query, [since, until]))
    return Counter(key for event in events if event for key in _crossings(event))


def _count_by_period(db: sqlite3.Connection, query: FigureQuery) -> Iterator[tuple[Span, Counter[CountKey]]]:
    """Each period that has crossings."""
    since, until = query.span
    next_quarter = "SELECT min(period) FROM crossings WHERE period >= ? AND period < ?"
    end = quarter_start(since)
    while (start := db.execute(next_quarter, [end, until]).fetchone()[0]) is not None:
        period = period_at(start, query.by, query.zone)
        end = period.end
        counts = _sum_quarters(db, start, min(end, until), query.cameras)
        if start < since:
            counts -= _crossings_between(db, start, since)
        if until < end:
            counts -= _crossings_between(db, until, math.ceil(until / COUNT_PERIOD_S) * COUNT_PERIOD_S)
        yield period, counts


def _known_lines(db: sqlite3.Connection, cameras: Sequence[str]) -> dict[str, dict[str, str]]:
    """By camera and line, the label that has crossed it most."""
    where = Conditions()
    where.add_one_of("camera", cameras)
    query = f"SELECT camera, line, label FROM crossings WHERE {where} GROUP BY 1, 2, 3 ORDER BY sum(count)"
    known: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for camera, line, label in db.execute(query, where.values):
        known[camera][line] = label
    return known


def _sum_quarters(
    db: sqlite3.Connection, start: float, stop: float, cameras: Sequence[str]
) -> Counter[CountKey]:
    where = Conditions()
    where.add("period >= ? AND period < ?", start, stop)
    where.add_one_of("camera", cameras)
    query = (
        f"SELECT camera, line, label, direction, sum(count) FROM crossings WHERE {where} GROUP BY 1, 2, 3, 4"
    )
    return Counter({row[:-1]: row[-1] for row in db.execute(query, where.values)})
