"""The local hours, days and weeks by which figures are reported."""

from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from typing import Literal, NamedTuple

from sightd.daemon.events.layout import COUNT_PERIOD_S

Period = Literal["hour", "day", "week"]


class Span(NamedTuple):
    name: str
    """`2027-01-31 14:00` for an hour, `2027-01-31` for a day, and the date of its Monday for a week."""
    start: int
    end: int


def quarter_start(moment: float) -> int:
    return int(moment // COUNT_PERIOD_S) * COUNT_PERIOD_S


def period_at(moment: float, by: Period, zone: tzinfo | None) -> Span:
    """The hour that is repeated when summer time ends is one period, like a day of 25 hours."""
    start = datetime.fromtimestamp(moment, zone).replace(minute=0, second=0, microsecond=0, fold=0)
    if by != "hour":
        start = start.replace(hour=0) - timedelta(days=start.weekday() if by == "week" else 0)
    end = start + {"hour": timedelta(hours=1), "day": timedelta(days=1), "week": timedelta(weeks=1)}[by]
    name = start.strftime("%Y-%m-%d %H:%M" if by == "hour" else "%Y-%m-%d")
    # Where summer time moves the clock by half an hour, the hour is irregular.
    quarter = quarter_start(moment)
    return Span(
        name, min(int(start.timestamp()), quarter), max(int(end.timestamp()), quarter + COUNT_PERIOD_S)
    )


def periods_between(since: float, until: float, by: Period, zone: tzinfo | None) -> Iterator[Span]:
    """Each that has some of the time from `since` to just before `until`."""
    while since < until:
        period = period_at(since, by, zone)
        yield period
        since = period.end
