"""What line counts and zone figures share: the question that is asked, outages, and CSV."""

import csv
import io
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo

from sightd.daemon.events.coverage import Completeness, completeness, read_gaps
from sightd.daemon.events.periods import Period, Span, periods_between
from sightd.daemon.events.protocol import MAX_UNIX_TIME
from sightd.daemon.identities import Identities

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
MAX_LISTED_GAP_S = 366 * 86400
"""A longer gap, which a wrong clock can cause, gets rows only for this much of its end."""


@dataclass(frozen=True)
class FigureQuery:
    by: Period
    cameras: Sequence[str]
    """Their ids."""
    since: float | None
    until: float | None
    """It is not included."""
    zone: tzinfo | None
    """None is the local one."""

    @property
    def span(self) -> tuple[float, float]:
        return self.since or 0, MAX_UNIX_TIME if self.until is None else self.until


class PeriodRow(Completeness):
    period: str
    """The local hour, `2027-01-31 14:00`, the day, `2027-01-31`, or the week's Monday."""
    start: float
    """The period's start in Unix seconds."""
    camera: str


def period_rows(
    db: sqlite3.Connection,
    camera: str,
    with_figures: Iterable[Span],
    query: FigureQuery,
    identities: Identities,
) -> Iterator[tuple[Span, PeriodRow]]:
    """A camera's periods that have figures or are incomplete, oldest first."""
    gaps = read_gaps(db, camera, *query.span, time.time())
    name = identities.camera_name(camera)
    wanted = set(with_figures)
    with_gaps: set[Span] = set()
    for gap in gaps:
        if gap["reason"] != "unknown":
            start = max(gap["start"], gap["end"] - MAX_LISTED_GAP_S)
            with_gaps.update(periods_between(start, gap["end"], query.by, query.zone))
    periods = sorted(wanted | with_gaps, key=lambda period: period.start)
    marks = completeness(gaps, [edge for period in periods for edge in (period.start, period.end)])[::2]
    for period, mark in zip(periods, marks, strict=True):
        if period in wanted or mark["incomplete"]:
            yield period, {"period": period.name, "start": float(period.start), "camera": name, **mark}


def to_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """CSV in which a spreadsheet finds no formula, and reads every name right."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_as_text(row[column]) for column in columns] for row in rows)
    # Excel reads UTF-8 only after a byte order mark, which other programs may take for part of a heading.
    return text.getvalue() if text.getvalue().isascii() else f"\ufeff{text.getvalue()}"


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_PREFIXES) else value
