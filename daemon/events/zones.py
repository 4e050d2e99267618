"""Visits to zones, their dwell, and peak occupancy: recorded with their events, and kept for ever.

A visit is one object in one zone, however often it steps out. It belongs to the period in which it began.
"""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path

import numpy as np

from sightd.daemon.events.coverage import UNSAVED_S
from sightd.daemon.events.figures import FigureQuery, PeriodRow, period_rows, to_csv
from sightd.daemon.events.layout import COUNT_PERIOD_S, events_database
from sightd.daemon.events.naming import camera_ids, read_identities
from sightd.daemon.events.periods import Period, Span, period_at, quarter_start
from sightd.daemon.events.query import Conditions
from sightd.daemon.events.types import ObjectEvent

CSV_COLUMNS = (
    *("period", "camera", "zone", "label", "visits", "median_dwell", "longest_dwell", "peak_occupancy"),
    *("offline_seconds", "overloaded_seconds"),
)
DWELL_TYPE = np.dtype("<f4")
MAX_STAY_S = 92 * 86400
"""Occupancy is filled in for at most this long, so that a step of the clock can't write years of it."""

Place = tuple[str, str, str]
"""Camera, zone and label."""


class ZoneRow(PeriodRow):
    zone: str
    label: str
    visits: int
    median_dwell: float | None
    """Seconds. Null without a visit."""
    longest_dwell: float | None
    peak_occupancy: int
    """The most objects that were in the zone at once."""


def record_visits(db: sqlite3.Connection, event: ObjectEvent) -> None:
    now, camera = event["time"], event["camera"]
    query = "SELECT zone, label, entered, inside_since FROM open_visits WHERE object = ?"
    visits = {zone: rest for zone, *rest in db.execute(query, [event["id"]])}
    for zone in {*visits, *event["zones"]}:
        # A zone's own `dwell` setting delays the event, and the visit began that much earlier.
        dwell = event["dwell"].get(zone, 0.0)
        label, entered, inside_since = visits.get(zone, (event["label"], now - dwell, None))
        place = camera, zone, event["label"]
        if event["type"] == "end":
            now = min(now, event["end_time"] or now)
        for each in {place, (camera, zone, label)}:
            _record_peaks(db, each, now)
        inside_since = (inside_since or now) if zone in event["zones"] else None
        if event["type"] == "end":
            db.execute("DELETE FROM open_visits WHERE object = ? AND zone = ?", [event["id"], zone])
            _add_dwell(db, quarter_start(entered), place, dwell)
        else:
            values = [event["id"], *place, entered, inside_since, dwell, now]
            db.execute("REPLACE INTO open_visits VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)
            _record_peaks(db, place, now)


def _record_peaks(db: sqlite3.Connection, place: Place, now: float) -> None:
    db.executemany(
        "INSERT INTO zone_figures VALUES (?, ?, ?, ?, ?, x'') "
        "ON CONFLICT (period, camera, zone, label) DO UPDATE SET peak = max(peak, excluded.peak)",
        [(quarter, *place, count) for quarter, count in _occupancy(db, place, now)],
    )


def _occupancy(db: sqlite3.Connection, place: Place, now: float) -> Iterator[tuple[int, int]]:
    """Each quarter of an hour since the last of the present occupants came in, with their number."""
    query = """
        SELECT count(inside_since), max(inside_since) FROM open_visits
        WHERE camera = ? AND zone = ? AND label = ?
    """
    count, since = db.execute(query, place).fetchone()
    if count:
        for quarter in range(quarter_start(max(since, now - MAX_STAY_S)), int(now) + 1, COUNT_PERIOD_S):
            yield quarter, count


def _add_dwell(db: sqlite3.Connection, quarter: int, place: Place, dwell: float) -> None:
    query = "SELECT peak, dwells FROM zone_figures WHERE period = ? AND camera = ? AND zone = ? AND label = ?"
    peak, dwells = db.execute(query, [quarter, *place]).fetchone() or (1, b"")
    dwells += np.array(dwell, DWELL_TYPE).tobytes()
    db.execute("REPLACE INTO zone_figures VALUES (?, ?, ?, ?, ?, ?)", [quarter, *place, peak, dwells])


@dataclass(slots=True)
class _Figures:
    peak: int = 0
    dwells: list[bytes] = field(default_factory=list)


def read_zones(
    state_dir: Path,
    by: Period = "day",
    cameras: Sequence[str] = (),
    since: float | None = None,
    until: float | None = None,
    zone: tzinfo | None = None,
) -> list[ZoneRow]:
    """Oldest first. A quarter of an hour that `since` or `until` cuts is counted whole.

    A visit that is going on counts, with its dwell so far. An incomplete period has a row for each zone and
    label of its camera.
    """
    identities = read_identities(state_dir)
    query = FigureQuery(by, camera_ids(identities, cameras), since, until, zone)
    since, until = query.span
    found: defaultdict[str, defaultdict[Span, defaultdict[tuple[str, str], _Figures]]]
    found = defaultdict(lambda: defaultdict(lambda: defaultdict(_Figures)))
    rows: list[ZoneRow] = []
    with events_database(state_dir).reading() as db:
        where = Conditions()
        where.add_one_of("camera", query.cameras)
        known = _known_zones(db, where)
        ongoing = [row for row in _ongoing(db, where) if quarter_start(since) <= row[0] < until]
        where.add("period >= ? AND period < ?", quarter_start(since), until)
        stored = db.execute(f"SELECT * FROM zone_figures WHERE {where} ORDER BY period", where.values)
        period = Span("", 0, 0)
        for source in stored, ongoing:
            for quarter, camera, zone_id, label, peak, dwells in source:
                if not period.start <= quarter < period.end:
                    period = period_at(quarter, query.by, query.zone)
                figures = found[camera][period][zone_id, label]
                figures.peak = max(figures.peak, peak)
                figures.dwells.append(dwells)
        for camera, zones in known.items():
            for period, row in period_rows(db, camera, found[camera], query, identities):
                by_zone = found[camera][period]
                keys = {*by_zone, *(zones if row["incomplete"] else ())}
                rows += (
                    _row(row, identities.shape_name("zone", camera, zone_id), label, by_zone[zone_id, label])
                    for zone_id, label in sorted(keys)
                )
    return sorted(rows, key=lambda row: (row["start"], row["camera"]))


def zones_csv(rows: Iterable[ZoneRow]) -> str:
    return to_csv(CSV_COLUMNS, rows)


def _known_zones(db: sqlite3.Connection, where: Conditions) -> dict[str, list[tuple[str, str]]]:
    known = defaultdict(list)
    query = f"SELECT DISTINCT camera, zone, label FROM zone_figures WHERE {where}"
    for camera, zone, label in db.execute(query, where.values):
        known[camera].append((zone, label))
    return known


def _ongoing(db: sqlite3.Connection, where: Conditions) -> Iterator[tuple[int, str, str, str, int, bytes]]:
    """The open visits, as rows of `zone_figures`."""
    (recorded_until,) = db.execute("SELECT coalesce(max(until), 0) FROM coverage").fetchone()
    now = time.time()
    if now - recorded_until > UNSAVED_S:  # a crash has left them open
        now = recorded_until
    query = (
        f"SELECT camera, zone, label, entered, inside_since, dwell, updated FROM open_visits WHERE {where}"
    )
    for camera, zone, label, entered, inside_since, dwell, updated in db.execute(query, where.values):
        so_far = dwell + (max(now - updated, 0) if inside_since else 0)
        yield quarter_start(entered), camera, zone, label, 1, np.array(so_far, DWELL_TYPE).tobytes()
        for quarter, count in _occupancy(db, (camera, zone, label), now):
            yield quarter, camera, zone, label, count, b""


def _row(row: PeriodRow, zone: str, label: str, figures: _Figures) -> ZoneRow:
    dwells = np.sort(np.frombuffer(b"".join(figures.dwells), DWELL_TYPE))
    visits = len(dwells)
    return {
        **row,
        "zone": zone,
        "label": label,
        "visits": visits,
        "median_dwell": round(float(dwells[(visits - 1) // 2] + dwells[visits // 2]) / 2, 1)
        if visits
        else None,
        "longest_dwell": round(float(dwells[-1]), 1) if visits else None,
        "peak_occupancy": figures.peak,
    }
