"""Reading events from the log, in any thread or process, whether or not the daemon runs. Calls may block."""

import json
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from sightd.daemon.events.follower import LogExtent
from sightd.daemon.events.layout import LATEST_SEQ, events_database
from sightd.daemon.events.naming import (
    camera_id_of,
    camera_ids,
    read_identities,
    with_current_camera,
    zone_ids_by_camera,
)
from sightd.daemon.events.protocol import MAX_INTEGER, alert_moment, encode, is_object_event, topic_of
from sightd.daemon.events.schema import known_fields
from sightd.daemon.events.types import AlertEvent, ObjectEvent, StoredEvent
from sightd.daemon.identities import Identities

EVENTS_PER_READ = 1000
"""In one transaction: a long one would keep the write-ahead log from being reused."""
MAX_DISORDER_S = 60

NameKind = Literal["camera", "label", "zone", "rule"]

log = logging.getLogger(__name__)


class ReplayBatch(NamedTuple):
    """Its first four fields are a `LogExtent`."""

    log: str
    first: int
    through: int
    latest: int
    events: list[tuple[str, str]]
    """Topic and JSON."""

    @property
    def extent(self) -> LogExtent:
        return LogExtent(self.log, self.first, self.through, self.latest)

    def parsed(self) -> list[StoredEvent]:
        return [json.loads(body) for _, body in self.events]


@dataclass(frozen=True)
class EventFilter:
    """Each list holds alternatives, and an empty one allows anything."""

    cameras: Sequence[str] = ()
    labels: Sequence[str] = ()
    zones: Sequence[str] = ()
    types: Sequence[str] = ()
    since: float | None = None
    until: float | None = None


class Conditions:
    """A WHERE clause and its parameters."""

    def __init__(self) -> None:
        self.values: list[object] = []
        self._tests: list[str] = []

    def __str__(self) -> str:
        return " AND ".join(self._tests) or "1"

    def add(self, test: str, *values: object) -> None:
        self._tests.append(f"({test})")
        self.values += values

    def add_one_of(self, column: str, names: Sequence[object]) -> None:
        if names:
            self.add(f"{column} IN ({', '.join('?' * len(names))})", *names)

    def add_list_has_any(self, column: str, names: Sequence[str]) -> None:
        """For a column of JSON lists. A damaged one matches nothing."""
        if names:
            among = ", ".join("?" * len(names))
            has_any = f"EXISTS (SELECT 1 FROM json_each({column}) WHERE value IN ({among}))"
            self.add(f"{column} NOTNULL AND json_valid({column}) AND {has_any}", *names)

    def add_zones(self, names: Sequence[str], identities: Identities) -> None:
        """The column `zones` has the id of one of these. It depends on the camera which id that is."""
        groups = zone_ids_by_camera(identities, names)
        others = Conditions()
        others.add_list_has_any("zones", names)
        tests = [others]
        for ids, cameras in groups.items():
            others.add(f"camera NOT IN ({', '.join('?' * len(cameras))})", *cameras)
            if ids:
                tests.append(Conditions())
                tests[-1].add_one_of("camera", cameras)
                tests[-1].add_list_has_any("zones", ids)
        if names:
            self.add(
                " OR ".join(f"({test})" for test in tests),
                *(value for test in tests for value in test.values),
            )


class EventQuery:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._file = events_database(state_dir)

    def after(self, seq: int) -> ReplayBatch:
        with self._file.reading() as db:
            log_id = db.execute("SELECT id FROM log").fetchone()[0]
            latest = db.execute(LATEST_SEQ).fetchone()[0]
            first = db.execute("SELECT min(seq) FROM events").fetchone()[0] or latest + 1
            query = "SELECT seq, body FROM events WHERE seq > ? ORDER BY seq LIMIT ?"
            rows = db.execute(query, [seq, EVENTS_PER_READ]).fetchall()
        through = rows[-1][0] if len(rows) == EVENTS_PER_READ else latest
        events = [(topic_of(event), body) for event, body in self._intact(rows)]
        return ReplayBatch(log_id, first, through, latest, events)

    def seq_before(self, time: float) -> int:
        """The `seq` just before the first event at or after `time`."""
        # Cameras' events are not quite in the order of their times, and one far in the future says nothing.
        query = f"""
            SELECT coalesce(min(+seq) - 1, ({LATEST_SEQ})) FROM events
            WHERE time >= ?1 AND time < (SELECT min(time) FROM events WHERE time >= ?1) + {MAX_DISORDER_S}
        """
        with self._file.reading() as db:
            seq: int = db.execute(query, [time]).fetchone()[0]
        return seq

    def names(self, kind: NameKind) -> list[str]:
        """Of all things of that kind that an event has named, the current names, sorted."""
        identities = read_identities(self._state_dir)
        with self._file.reading() as db:
            stored = {name for (name,) in db.execute("SELECT name FROM names WHERE kind = ?", [kind])}
        if kind == "camera":
            return sorted(set(map(identities.camera_name, stored)))
        if kind == "zone":
            known = [pair for camera in identities.cameras.values() for pair in camera.zones.items()]
            current = {name for name, zone_id in known if zone_id in stored}
            return sorted(current | stored.difference(zone_id for _, zone_id in known))
        return sorted(stored)

    def alert(self, seq: int) -> AlertEvent | None:
        """As it was stored, with the names of that time."""
        with self._file.reading() as db:
            return next((event for event, _ in self._read(db, [seq]) if event["type"] == "alert"), None)

    def onset(self, alert: AlertEvent) -> float:
        """For an alert about a camera, when the outage or the tampering that it reports began or ended."""
        query = """
            SELECT seq, body FROM events WHERE time <= ? AND camera = ? AND seq < ?
            AND type IN ('offline', 'online', 'tamper') ORDER BY time DESC LIMIT 1
        """
        with self._file.reading() as db:
            rows = db.execute(query, [alert["time"], alert.get("camera_id", alert["camera"]), alert["seq"]])
            cause = next((event for event, _ in self._intact(rows)), alert)
        return cause["since"] if cause["type"] == "tamper" else cause["time"]

    def alert_image(self, alert: AlertEvent) -> bytes | None:
        """The JPEG of the moment at which it fired."""
        with self._file.reading() as db:
            row = db.execute(
                "SELECT jpeg FROM alert_images WHERE moment = ?", [alert_moment(alert)]
            ).fetchone()
        return row[0] if row else None

    def camera_alerts(self, wanted: EventFilter, rule: str | None, limit: int) -> list[AlertEvent]:
        """The newest alerts that are about a camera and no object, such as outages, newest first."""
        identities = read_identities(self._state_dir)
        where = _camera_and_label(replace(wanted, cameras=camera_ids(identities, wanted.cameras)))
        where.add("type = 'alert' AND label ISNULL")
        where.add("time >= ? AND time < ?", wanted.since or 0, wanted.until or MAX_INTEGER)
        if rule:
            where.add("iif(json_valid(body), json_extract(body, '$.rule'), '') = ?", rule)
        query = f"SELECT seq, body FROM events WHERE {where} ORDER BY time DESC LIMIT ?"
        with self._file.reading() as db:
            rows = db.execute(query, [*where.values, limit])
            alerts = [event for event, _ in self._intact(rows) if event["type"] == "alert"]
        return [with_current_camera(alert, identities) for alert in alerts]

    def search(self, wanted: EventFilter, limit: int | None = None) -> Iterator[StoredEvent]:
        """The events of `search_json`, parsed."""
        return map(json.loads, self.search_json(wanted, limit))

    def search_json(self, wanted: EventFilter, limit: int | None = None) -> Iterator[str]:
        """The last `limit` events that match, in the order of the log.

        Unless types are given, an object that was already there at `since` is never left out: if none of its
        events in the period matches, the one that gave its state at `since` does.
        """
        identities = read_identities(self._state_dir)
        wanted = replace(wanted, cameras=camera_ids(identities, wanted.cameras))
        with self._file.reading() as db:
            seqs = _matching_seqs(db, wanted, limit, identities)
            room = limit - len(seqs) if limit else MAX_INTEGER
            earlier: dict[int, str] = {}
            if wanted.since is not None and not wanted.types and room:
                earlier = self._states_at(db, wanted.since, wanted, identities)
            if earlier:
                matched = {event["id"] for event, _ in self._read(db, seqs) if is_object_event(event)}
                earlier = {object_id: body for object_id, body in earlier.items() if object_id not in matched}
        yield from list(earlier.values())[-room:]
        for start in range(0, len(seqs), EVENTS_PER_READ):
            with self._file.reading() as db:
                bodies = [
                    _renamed(*row, identities)
                    for row in self._read(db, seqs[start : start + EVENTS_PER_READ])
                ]
            yield from bodies

    def _read(self, db: sqlite3.Connection, seqs: list[int]) -> Iterator[tuple[StoredEvent, str]]:
        query = "SELECT seq, body FROM events WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq"
        return self._intact(db.execute(query, [encode(seqs)]))

    def _states_at(
        self, db: sqlite3.Connection, time: float, wanted: EventFilter, identities: Identities
    ) -> dict[int, str]:
        """The last event before `time` of each object that was present then, where it matches, by its id."""
        where = _camera_and_label(wanted)
        where.add("start_time < ? AND (end_time ISNULL OR end_time >= ?)", time, time)
        starts = dict(db.execute(f"SELECT id, start_time FROM object_summaries WHERE {where}", where.values))
        if not starts:
            return {}
        where = _camera_and_label(wanted)
        where.add("time >= ? AND time < ? AND type IN ('new', 'update')", min(starts.values()), time)
        where.add(
            "iif(json_valid(body), json_extract(body, '$.id'), 0) IN (SELECT value FROM json_each(?))",
            encode(list(starts)),
        )
        query = f"SELECT seq, body FROM events WHERE {where} ORDER BY time DESC"
        states: dict[int, tuple[ObjectEvent, str]] = {}
        for event, body in self._intact(db.execute(query, where.values)):
            if is_object_event(event):
                states.setdefault(event["id"], (event, body))
            if len(states) == len(starts):
                break
        return {
            state["id"]: _renamed(state, body, identities)
            for state, body in sorted(states.values(), key=lambda each: each[0]["seq"] or 0)
            if not wanted.zones or _is_in_one_of(state, wanted.zones, identities)
        }

    def _intact(self, rows: Iterable[tuple[int, str]]) -> Iterator[tuple[StoredEvent, str]]:
        for seq, body in rows:
            if event := known_fields(body):
                yield event, body
            else:
                log.warning("%s: skipping the event with seq %d, which is damaged", self._file.path, seq)


def _renamed(event: StoredEvent, body: str, identities: Identities) -> str:
    """The event's JSON, with its camera's current name."""
    if with_current_camera(event, identities) is event:
        return body
    return encode(with_current_camera(json.loads(body), identities))


def _is_in_one_of(event: ObjectEvent, zones: Sequence[str], identities: Identities) -> bool:
    zone_id = partial(identities.shape_id, "zone", camera_id_of(event))
    return not set(map(zone_id, zones)).isdisjoint(map(zone_id, event["zones"]))


def _camera_and_label(wanted: EventFilter) -> Conditions:
    where = Conditions()
    where.add_one_of("camera", wanted.cameras)
    where.add_one_of("label COLLATE NOCASE", wanted.labels)
    return where


def _matching_seqs(
    db: sqlite3.Connection, wanted: EventFilter, limit: int | None, identities: Identities
) -> list[int]:
    where = _camera_and_label(wanted)
    where.add_one_of("type", wanted.types)
    where.add_zones(wanted.zones, identities)
    if wanted.since is not None or wanted.until is not None:
        where.add(
            "time >= ? AND time < ?", wanted.since or 0, MAX_INTEGER if wanted.until is None else wanted.until
        )
    if not where.values:
        rows = db.execute("SELECT seq FROM events ORDER BY seq DESC LIMIT ?", [limit or -1])
    else:
        # The index is far smaller than the table. Read backwards, it is nearly in the wanted order already.
        newest_first = (
            f"SELECT seq FROM events INDEXED BY events_searched WHERE {where} ORDER BY time DESC LIMIT -1"
        )
        rows = db.execute(
            f"SELECT seq FROM ({newest_first}) ORDER BY seq DESC LIMIT ?", [*where.values, limit or -1]
        )
    return sorted(seq for (seq,) in rows)
