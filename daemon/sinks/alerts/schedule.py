"""The hours and days in which a rule applies, by the local wall clock."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, Self

DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MINUTES_PER_DAY = 24 * 60

_DASH = r"\s*[-\N{EN DASH}\N{EM DASH}]\s*"
_TIME = r"([0-9]{1,2})[:.]([0-5][0-9])"


class DailyPeriod(NamedTuple):
    """In minutes from midnight. It includes its start and not its end, which may be on the next day."""

    start: int
    length: int

    @classmethod
    def parse(cls, text: object) -> Self:
        if parts := re.fullmatch(_TIME + _DASH + _TIME, str(text).strip()):
            start = 60 * int(parts[1]) + int(parts[2])
            end = 60 * int(parts[3]) + int(parts[4])
            if start < MINUTES_PER_DAY and end <= MINUTES_PER_DAY:
                return cls(start, (end - start) % MINUTES_PER_DAY or MINUTES_PER_DAY)
        raise ValueError('expected a start and an end on the 24-hour clock, such as "22:00-06:00"')

    def __str__(self) -> str:
        end = (self.start + self.length) % MINUTES_PER_DAY
        return "-".join(f"{minute // 60:02}:{minute % 60:02}" for minute in (self.start, end))


WHOLE_DAY = DailyPeriod(0, MINUTES_PER_DAY)


def parse_days(entries: Sequence[str]) -> frozenset[int]:
    """Names such as "mon" or "Monday", and ranges such as "fri-sun". Monday is 0."""
    days: set[int] = set()
    for entry in (part for text in entries for part in text.split(",")):
        ends = [_parse_day(name) for name in re.split(_DASH, entry.strip(), maxsplit=1)]
        count = (ends[-1] - ends[0]) % 7 + 1
        days.update((ends[0] + offset) % 7 for offset in range(count))
    return frozenset(days)


def is_scheduled(hours: Sequence[DailyPeriod], days: frozenset[int], time: float) -> bool:
    """A period that runs past midnight belongs to the day on which it starts."""
    local = datetime.fromtimestamp(time)
    minute = 60 * local.hour + local.minute
    for period in hours or [WHOLE_DAY]:
        start_day = local.weekday() if minute >= period.start else (local.weekday() - 1) % 7
        if (minute - period.start) % MINUTES_PER_DAY < period.length and (not days or start_day in days):
            return True
    return False


def _parse_day(name: str) -> int:
    for day, full_name in enumerate(DAY_NAMES):
        if len(name) >= 3 and full_name.lower().startswith(name.lower()):
            return day
    raise ValueError('expected days such as ["sat", "sun"], or a range such as "mon-fri"')
