"""Visits: objects that overlap in time on one camera, and whether the user has seen them. Calls may block."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sightd.daemon.events.layout import events_database
from sightd.daemon.events.naming import camera_ids, read_identities
from sightd.daemon.events.protocol import MAX_INTEGER
from sightd.daemon.events.query import Conditions
from sightd.daemon.events.schema import parse_names

MAX_STAY_S = 300
"""Of an object's stay, only this much counts, or a parked car would make one visit of the whole night."""
MAX_VISIT_S = 1800
"""A camera that is never empty starts a new visit after this long."""
MAX_OBJECTS = 50_000
"""Read for one list."""

# An object is new again when another rule fires for it.
_IS_SEEN = "EXISTS (SELECT 1 FROM seen WHERE object = id AND seen.rules IS object_summaries.rules)"


@dataclass(frozen=True)
class VisitFilter:
    camera: str | None = None
    since: float | None = None
    until: float | None = None
    """With `since`, the period in which the objects appeared."""
    first: int = 0
    last: int = MAX_INTEGER
    """With `first`, the range of the objects' ids."""
    only_new: bool = False


class Member(NamedTuple):
    id: int
    label: str
    start: float
    end: float
    """So far, and at most `MAX_STAY_S` after `start`."""
    is_open: bool
    rules: list[str]
    is_seen: bool

    @property
    def is_capped(self) -> bool:
        return self.end >= self.start + MAX_STAY_S


@dataclass
class Visit:
    camera: str
    members: list[Member]
    """By id. No other visit of the camera has an id between theirs."""
    start: float
    end: float

    @property
    def rules(self) -> list[str]:
        return sorted({rule for member in self.members for rule in member.rules})

    @property
    def labels(self) -> dict[str, int]:
        return dict(Counter(member.label for member in self.members).most_common())

    @property
    def rank(self) -> tuple[bool, int]:
        """Higher for visits with an alert, and then for newer ones."""
        return any(member.rules for member in self.members), self.members[0].id


class VisitList(NamedTuple):
    visits: list[Visit]
    """Highest rank first."""
    is_complete: bool
    """False if older objects were left out, past `MAX_OBJECTS`."""


def read_visits(state_dir: Path, wanted: VisitFilter) -> VisitList:
    where = _conditions(state_dir, wanted)
    query = f"""
        SELECT camera, id, label, start_time, end_time, rules, {_IS_SEEN} FROM object_summaries
        WHERE {where} ORDER BY id DESC LIMIT {MAX_OBJECTS + 1}
    """
    with events_database(state_dir).reading() as db:
        rows = db.execute(query, where.values).fetchall()
    now = time.time()
    by_camera: defaultdict[str, list[Member]] = defaultdict(list)
    for camera, object_id, label, start, end, rules, is_seen in reversed(rows[:MAX_OBJECTS]):
        counted_end = min(max(now if end is None else end, start), start + MAX_STAY_S)
        names = parse_names(rules) if rules else []
        by_camera[camera].append(
            Member(object_id, label, start, counted_end, end is None, names, bool(is_seen))
        )
    identities = read_identities(state_dir)
    visits = [
        visit
        for camera, members in by_camera.items()
        for visit in _group(identities.camera_name(camera), members)
    ]
    return VisitList(sorted(visits, key=lambda visit: visit.rank, reverse=True), len(rows) <= MAX_OBJECTS)


def set_seen(state_dir: Path, wanted: VisitFilter, is_seen: bool) -> None:
    where = _conditions(state_dir, wanted)
    if is_seen:
        statement = f"REPLACE INTO seen SELECT id, rules FROM object_summaries WHERE {where}"
    else:
        statement = f"DELETE FROM seen WHERE object IN (SELECT id FROM object_summaries WHERE {where})"
    with events_database(state_dir).writing() as db:
        db.execute(statement, where.values)


def _group(camera: str, members: Iterable[Member]) -> list[Visit]:
    """Ids are given on confirmation, so a later member may have started earlier, and join two visits."""
    visits: list[Visit] = []
    for member in members:
        visits.append(Visit(camera, [member], member.start, member.end))
        while len(visits) > 1 and _belong_together(*visits[-2:]):
            later, earlier = visits.pop(), visits[-1]
            earlier.members += later.members
            earlier.start, earlier.end = min(earlier.start, later.start), max(earlier.end, later.end)
    return visits


def _belong_together(a: Visit, b: Visit) -> bool:
    return max(a.start, b.start) <= min(a.end, b.end) and abs(b.start - a.start) < MAX_VISIT_S


def _conditions(state_dir: Path, wanted: VisitFilter) -> Conditions:
    where = Conditions()
    where.add("id BETWEEN ? AND ?", wanted.first, wanted.last)
    if wanted.camera:
        where.add_one_of("camera", camera_ids(read_identities(state_dir), [wanted.camera]))
    if wanted.since is not None:
        where.add("start_time >= ?", wanted.since)
    if wanted.until is not None:
        where.add("start_time < ?", wanted.until)
    if wanted.only_new:
        where.add(f"NOT {_IS_SEEN}")
    return where
