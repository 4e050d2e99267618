"""Events, counts and times as people read and write them."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING

from sightd.daemon.cli import format
from sightd.daemon.events.protocol import is_object_event
from sightd.models.errors import SightdError, suggest_from_part

if TYPE_CHECKING:
    from sightd.daemon.events.counts import CountRow
    from sightd.daemon.events.figures import PeriodRow
    from sightd.daemon.events.types import Event, ObjectEvent
    from sightd.daemon.events.zones import ZoneRow

HEADINGS = ("TIME", "SEQ", "CAMERA", "TYPE", "DETAILS")
COUNT_HEADINGS = ("PERIOD", "CAMERA", "LINE", "LABEL", "IN", "OUT")
ZONE_HEADINGS = ("PERIOD", "CAMERA", "ZONE", "LABEL", "VISITS", "MEDIAN DWELL", "LONGEST", "PEAK")
UNIT_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
DAYS_AGO = {"today": 0, "yesterday": 1}


def describe(event: Event) -> str:
    """One line."""
    return _line(_cells(event), camera_width=8)


def table(events: Iterable[Event]) -> list[str]:
    rows = [HEADINGS, *map(_cells, events)]
    camera_width = max(len(cells[2]) for cells in rows)
    return [_line(cells, camera_width) for cells in rows]


def count_table(rows: Iterable[CountRow]) -> str:
    """One line for both directions."""
    lines: dict[tuple[str, ...], tuple[CountRow, Counter[str]]] = {}
    for row in rows:
        names = row["period"], row["camera"], row["line"], row["label"]
        lines.setdefault(names, (row, Counter()))[1][row["direction"]] = row["count"]
    cells = [
        ((*names, *(_figure(counts[direction], row) for direction in ("in", "out"))), row)
        for names, (row, counts) in lines.items()
    ]
    return _figure_table(COUNT_HEADINGS, cells)


def zone_table(rows: Iterable[ZoneRow]) -> str:
    def cells(row: ZoneRow) -> tuple[str, ...]:
        dwells = (
            "-" if each is None else _duration(each) for each in (row["median_dwell"], row["longest_dwell"])
        )
        names = row["period"], row["camera"], row["zone"], row["label"]
        return *names, _figure(row["visits"], row), *dwells, _figure(row["peak_occupancy"], row)

    return _figure_table(ZONE_HEADINGS, [(cells(row), row) for row in rows])


def _figure_table(headings: Sequence[str], lines: Sequence[tuple[Sequence[str], PeriodRow]]) -> str:
    if any(row["incomplete"] for _, row in lines):
        headings = [*headings, "INCOMPLETE"]
    return format.table([headings, *([*map(_printable, cells), _outages(row)] for cells, row in lines)])


def _figure(value: int, row: PeriodRow) -> str:
    return "?" if row["incomplete"] and not value else str(value)


def _outages(row: PeriodRow) -> str:
    causes = {"not watched": row["offline_seconds"], "frames dropped": row["overloaded_seconds"]}
    return ", ".join(f"{cause} for {_duration(seconds)}" for cause, seconds in causes.items() if seconds)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:g} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _line(cells: tuple[str, ...], camera_width: int) -> str:
    """Laid out by hand, since `watch` prints each line before it knows the next."""
    moment, seq, camera, kind, details = cells
    return _printable(f"{moment:21}  {seq:>7}  {camera:{camera_width}}  {kind:7}  {details}".rstrip())


def _printable(text: str) -> str:
    """Names and reasons come from outside, and must not send control codes to the terminal."""
    return text if text.isprintable() else "".join(each if each.isprintable() else "?" for each in text)


def _cells(event: Event) -> tuple[str, ...]:
    moment = datetime.fromtimestamp(event["time"]).isoformat(" ", "milliseconds")[:-2]
    return moment, str(event.get("seq") or "-"), str(event.get("camera", "")), event["type"], _details(event)


def _details(event: Event) -> str:
    if is_object_event(event):
        return ", ".join(_object_details(event))
    if event["type"] == "frame":
        counts = Counter(found.get("identity") or found["label"] for found in event["detections"])
        return f"#{event['frame']}: " + ", ".join(f"{count} {name}" for name, count in counts.items())
    if event["type"] == "alert":
        subject = f", {event['object']['label']} {event['object']['id']}" if event["object"] else ""
        return f"rule {event['rule']}{subject}: {event['message']}"
    if event["type"] == "gap":
        if event["lost"] is None:
            return f"an unknown number of events are lost: {event['reason']}"
        return f"{event['unnumbered']} events had no seq, {event['lost']} are lost: {event['reason']}"
    return str(event.get("reason", ""))


def _object_details(event: ObjectEvent) -> list[str]:
    score = event["top_score" if event["type"] == "end" else "score"]
    details = [f"{event['label']} {event['id']}", f"score {score:.2f}"]
    if identity := event.get("identity"):
        details.append(identity)
    details += [f"in {zone}" for zone in event["zones"]]
    details += [f"crossed {crossing['line']} {crossing['direction']}" for crossing in event["crossed"]]
    details += [state for state in ("stationary", "approaching", "interrupted", "clip") if event.get(state)]
    if event["end_time"] is not None:
        at_least = "at least " if event.get("cut_short") or event.get("interrupted") else ""
        details.append(f"after {at_least}{event['end_time'] - event['start_time']:.1f} s")
    return details


def explain_unknown(kind: str, name: str, known: Sequence[str]) -> str:
    """That the log has no camera, label or zone of that name, and the nearest that it has."""
    suggestion = suggest_from_part(name, known)
    return f"the event log has no {kind} named {name}; it has: {', '.join(known) or 'none'}{suggestion}"


def parse_period(since: str | None, until: str | None) -> tuple[float | None, float | None]:
    start = None if since is None else parse_time(since)
    stop = None if until is None else parse_time(until)
    if start is not None and stop is not None and start > stop:
        raise SightdError(f"--since {since} is later than --until {until}")
    return start, stop


def parse_duration(text: str) -> float:
    """Seconds, from a length of time such as `90m`."""
    if (seconds := _duration_in(text.strip().lower())) is None:
        raise SightdError(f"cannot read {text!r} as a length of time: give one such as 30s, 90m, 2h or 7d")
    return seconds


def _duration_in(text: str) -> float | None:
    parts = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([a-z]+)", text)
    return float(parts[1]) * UNIT_SECONDS[parts[2]] if parts and parts[2] in UNIT_SECONDS else None


def parse_time(text: str) -> float:
    """From Unix seconds, an age such as `90m`, or an ISO date or time, local unless it has an offset."""
    text = text.strip().lower()
    if (age := _duration_in(text.removeprefix("-").removesuffix(" ago"))) is not None:
        return time.time() - age
    if re.fullmatch(r"(0|\d{9,10})(\.\d*)?", text):
        return float(text)
    full = f"today {text}" if re.match(r"\d\d?:", text) else text
    for word, days in DAYS_AGO.items():
        full = full.replace(word, str(date.today() - timedelta(days=days)))
    full = re.sub(r" +(\d\d?):", lambda hour: f" {hour[1]:0>2}:", full)
    try:
        return datetime.fromisoformat(full.upper()).timestamp()
    except (ValueError, OverflowError):
        examples = "an age such as 90m, 2h or 7d, a time such as 08:30 or '2027-01-31 08:30', or Unix seconds"
        raise SightdError(f"cannot read {text!r} as a time: give {examples}") from None
