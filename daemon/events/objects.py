"""Reading objects, their images and their marks, in any thread or process. Every call may block."""

import math
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypedDict, TypeVar

import numpy as np

from sightd.daemon.events.database import DamagedFileError
from sightd.daemon.events.feedback import FeedbackStore
from sightd.daemon.events.layout import events_database, marks_database
from sightd.daemon.events.naming import camera_ids, read_identities, with_current_camera, zone_ids_by_camera
from sightd.daemon.events.protocol import MAX_INTEGER, encode
from sightd.daemon.events.query import Conditions
from sightd.daemon.events.schema import parse_box, parse_names, parse_object
from sightd.daemon.events.snapshots import ImageKind, SceneImage
from sightd.daemon.events.types import ObjectEvent
from sightd.models.errors import SightdError

MAX_TIMELINE_BINS = 10_000

T = TypeVar("T")


@dataclass(frozen=True)
class ObjectFilter:
    """Each list holds alternatives, and an empty one allows anything."""

    cameras: Sequence[str] = ()
    labels: Sequence[str] = ()
    zones: Sequence[str] = ()
    """Visited at any time."""
    rules: Sequence[str] = ()
    has_alert: bool = False
    kept: bool = False
    mark: Literal["right", "wrong", "none"] | None = None
    since: float | None = None
    until: float | None = None
    """With `since`, a period in some of which the object was present."""


class ImageInfo(TypedDict):
    number: int
    """It changes when the image does."""
    box: list[float]


class ObjectRecord(TypedDict):
    event: ObjectEvent
    """The latest."""
    source: str
    rules: list[str]
    """The alert rules that have fired for it."""
    right: bool | None
    """Its mark."""
    kept: bool
    """Whether retention leaves it alone."""
    cut_short: bool
    """Whether it ended only because the camera or the daemon stopped. It stayed at least this long."""
    expired: bool
    """Whether retention has removed it from the log, so that only its mark is left."""
    snapshot: ImageInfo | None
    """The box is in the snapshot's pixels."""
    scene: ImageInfo | None
    """The box is in fractions of the frame's width and height."""


class Activity(TypedDict):
    """One camera's timeline, with a number for each bin."""

    objects: list[int]
    alerts: list[int]
    """Those of the objects that set off an alert."""


class ObjectQueries:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._log = events_database(state_dir)
        self._marks = marks_database(state_dir)
        self._feedback = FeedbackStore(state_dir)

    def page(
        self, wanted: ObjectFilter, limit: int = 50, before: int | None = None, after: int | None = None
    ) -> list[ObjectRecord]:
        """The newest objects that match and whose ids lie between `after` and `before`, newest first."""
        where = self._conditions(wanted)
        where.add("id > ? AND id < ?", after or 0, MAX_INTEGER if before is None else before)
        with self._log.reading() as db:
            query = f"SELECT id FROM object_summaries WHERE {where} ORDER BY id DESC LIMIT ?"
            return self._records(
                db, [object_id for (object_id,) in db.execute(query, [*where.values, limit])]
            )

    def get(self, object_id: int) -> ObjectRecord | None:
        return next(iter(self.get_many([object_id])), None)

    def get_many(self, object_ids: Sequence[int]) -> list[ObjectRecord]:
        """Those that are in the log, or else marked, newest first."""
        with self._log.reading() as db:
            records = self._records(db, object_ids)
        if missing := set(object_ids) - {record["event"]["id"] for record in records}:
            where = Conditions()
            where.add("id IN (SELECT value FROM json_each(?))", encode(list(missing)))
            with suppress(DamagedFileError):
                records += self._marked(where, len(missing))
        return sorted(records, key=lambda record: record["event"]["id"], reverse=True)

    def marked(
        self, source: str | None = None, right: bool | None = None, limit: int = 50, before: int | None = None
    ) -> list[ObjectRecord]:
        """Marked objects as they were when marked, newest first, whatever retention has removed since."""
        where = Conditions()
        where.add("id < ?", MAX_INTEGER if before is None else before)
        where.add("source = coalesce(?, source) AND is_right = coalesce(?, is_right)", source, right)
        return self._marked(where, limit)

    def timeline(self, wanted: ObjectFilter, bin_s: float) -> dict[str, Activity]:
        """For each camera with any, the objects present in each bin from `wanted.since` to `wanted.until`."""
        if wanted.since is None or wanted.until is None or bin_s <= 0:
            raise SightdError("a timeline needs a start, an end and a length of bin")
        bins = math.ceil((wanted.until - wanted.since) / bin_s)
        if not 0 < bins <= MAX_TIMELINE_BINS:
            raise SightdError(f"a timeline has from 1 to {MAX_TIMELINE_BINS} bins, not {bins}")
        where = self._conditions(wanted)
        query = f"""
            SELECT camera, rules NOTNULL, CAST((start_time - ?1) / ?2 AS INTEGER),
                CAST((coalesce(end_time, max(?3, start_time)) - ?1) / ?2 AS INTEGER), count(*)
            FROM object_summaries WHERE {where} GROUP BY 1, 2, 3, 4
        """
        with self._log.reading() as db:
            spans = db.execute(query, [wanted.since, float(bin_s), time.time(), *where.values]).fetchall()
        # Each span adds its count at its first bin and takes it off after its last; a running sum fills in.
        steps = {camera: np.zeros((2, bins + 1), int) for camera in {span[0] for span in spans}}
        for camera, has_alert, first, last, count in spans:
            first = min(max(first, 0), bins - 1)
            last = min(max(last, first), bins - 1)
            steps[camera][has_alert, first] += count
            steps[camera][has_alert, last + 1] -= count
        identities = read_identities(self._state_dir)
        timelines = {}
        for camera in sorted(steps):
            without_alert, with_alert = steps[camera][:, :bins].cumsum(axis=1)
            timelines[identities.camera_name(camera)] = Activity(
                objects=(without_alert + with_alert).tolist(), alerts=with_alert.tolist()
            )
        return timelines

    def snapshot(self, object_id: int) -> bytes | None:
        """The JPEG of the object's best shot, cropped."""

        def read(db: sqlite3.Connection) -> bytes | None:
            query = "SELECT jpeg FROM pictures WHERE object = ? ORDER BY number DESC LIMIT 1"
            row = db.execute(query, [object_id]).fetchone()
            return row[0] if row else None

        return self._image(object_id, read)

    def scene(self, object_id: int, prefer: ImageKind = "best") -> SceneImage | None:
        """The object in its whole frame."""

        def read(db: sqlite3.Connection) -> SceneImage | None:
            query = "SELECT jpeg, box, width, height FROM scenes WHERE object = ? ORDER BY kind != ? LIMIT 1"
            for jpeg, text, width, height in db.execute(query, [object_id, prefer]):
                if box := parse_box(text):
                    return SceneImage(jpeg, box, (width, height))
            return None

        return self._image(object_id, read)

    def _image(self, object_id: int, read: Callable[[sqlite3.Connection], T | None]) -> T | None:
        """From the log, or else from the object's mark."""
        if not 0 <= object_id <= MAX_INTEGER:
            return None
        with self._log.reading() as db:
            image = read(db)
        if image is None and self._feedback.exists():
            with suppress(DamagedFileError), self._marks.reading() as db:
                return read(db)
        return image

    def _conditions(self, wanted: ObjectFilter) -> Conditions:
        where = Conditions()
        if wanted.since is not None:
            where.add("end_time ISNULL OR end_time >= ?", wanted.since)
            if wanted.since > time.time():  # nobody knows that what is in view will stay
                where.add("coalesce(end_time, start_time) >= ?", wanted.since)
        if wanted.until is not None:
            where.add("start_time < ?", wanted.until)
        identities = read_identities(self._state_dir)
        where.add_one_of("camera", camera_ids(identities, wanted.cameras))
        where.add_one_of("label COLLATE NOCASE", wanted.labels)
        if wanted.has_alert:
            where.add("rules NOTNULL")
        if wanted.kept:
            where.add("id IN kept")
        zone_ids = {*wanted.zones}.union(*zone_ids_by_camera(identities, wanted.zones))
        for column, names in ("zones", zone_ids), ("rules", wanted.rules):
            if names:  # a text search rules out most rows many times quicker than parsing their lists
                where.add(" OR ".join([f"instr({column}, json_quote(?))"] * len(names)), *names)
        where.add_zones(wanted.zones, identities)
        where.add_list_has_any("rules", wanted.rules)
        if wanted.mark:
            marks = self._feedback.verdicts()
            ids = [
                each
                for each, right in marks.items()
                if wanted.mark in ("none", "right" if right else "wrong")
            ]
            operator = "NOT IN" if wanted.mark == "none" else "IN"
            where.add(f"id {operator} (SELECT value FROM json_each(?))", encode(ids))
        return where

    def _records(self, db: sqlite3.Connection, object_ids: Sequence[int]) -> list[ObjectRecord]:
        marks: dict[int, bool] = {}
        with suppress(DamagedFileError):  # the log is still worth showing, and marking reports the damage
            marks = self._feedback.verdicts(object_ids)
        query = """
            SELECT id, source, body, rules, id IN kept FROM objects JOIN object_summaries USING (id)
            WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id DESC
        """
        identities = read_identities(self._state_dir)
        return [
            _record(
                db,
                with_current_camera(event, identities),
                source,
                parse_names(rules),
                marks.get(object_id),
                bool(kept),
            )
            for object_id, source, body, rules, kept in db.execute(
                query, [encode(list(object_ids))]
            ).fetchall()
            if (event := parse_object(body))
        ]

    def _marked(self, where: Conditions, limit: int) -> list[ObjectRecord]:
        if not self._feedback.exists():
            return []
        identities = read_identities(self._state_dir)
        with self._marks.reading() as db:
            query = f"SELECT source, body, is_right FROM marks WHERE {where} ORDER BY id DESC LIMIT ?"
            records = [
                _record(db, with_current_camera(event, identities), source, [], bool(right), kept=False)
                for source, body, right in db.execute(query, [*where.values, limit]).fetchall()
                if (event := parse_object(body))
            ]
        with self._log.reading() as db:
            for record in records:
                query = "SELECT id IN kept FROM objects WHERE id = ?"
                logged = db.execute(query, [record["event"]["id"]]).fetchone()
                record["expired"] = not logged
                record["kept"] = bool(logged and logged[0])
        return records


def _record(
    db: sqlite3.Connection, event: ObjectEvent, source: str, rules: list[str], right: bool | None, kept: bool
) -> ObjectRecord:
    record = ObjectRecord(
        event=event,
        source=source,
        rules=rules,
        right=right,
        kept=kept,
        cut_short=bool(event.get("cut_short") or event.get("interrupted")),
        expired=False,
        snapshot=None,
        scene=None,
    )
    query = "SELECT number, box FROM pictures WHERE object = ? ORDER BY number DESC LIMIT 1"
    for number, text in db.execute(query, [event["id"]]):
        if box := parse_box(text):
            record["snapshot"] = ImageInfo(number=number, box=list(box))
    query = "SELECT number, box, width, height FROM scenes WHERE object = ? ORDER BY kind != 'best' LIMIT 1"
    for number, text, width, height in db.execute(query, [event["id"]]):
        if box := parse_box(text):
            fractions = np.divide(box, [width, height, width, height])
            record["scene"] = ImageInfo(number=number, box=fractions.round(4).tolist())
    return record
