"""Appending to the event log. Every call may block."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sightd.daemon.events.counts import LineTotals, record_crossings
from sightd.daemon.events.coverage import ongoing_outages, record_loss
from sightd.daemon.events.layout import LATEST_SEQ, events_database
from sightd.daemon.events.naming import camera_id_of, read_identities, with_ids
from sightd.daemon.events.protocol import alert_moment, encode, is_object_event, topic_of
from sightd.daemon.events.retention import EventRetention
from sightd.daemon.events.schema import parse_object
from sightd.daemon.events.snapshots import ObjectImage
from sightd.daemon.events.types import ObjectEvent, StoredEvent
from sightd.daemon.events.zones import record_visits
from sightd.daemon.identities import Identities

SNAPSHOTS_PER_OBJECT = 4

log = logging.getLogger(__name__)


class PendingEvent(NamedTuple):
    event: StoredEvent
    source: str = ""
    """For object events, the id of the camera's source, which outlasts its name."""
    jpeg: bytes | None = None
    """For an alert, its picture."""


class EventStore:
    """The daemon's connection to the log."""

    def __init__(self, state_dir: Path, is_reopening: bool = False) -> None:
        """Ends the objects that a crash left open, unless this run has had the log open before."""
        self._file = events_database(state_dir)
        self.db = self._file.open_to_write()
        try:
            self.id: str = self.db.execute("SELECT id FROM log").fetchone()[0]
            self.seq: int = self.db.execute(LATEST_SEQ).fetchone()[0]
            self.last_object_id: int = self.db.execute("SELECT max(id) FROM objects").fetchone()[0] or 0
            self.line_totals = LineTotals.load(self.db)
            self.retention = EventRetention(self.db)
            self.outages_at_start = ongoing_outages(self.db)
            if not is_reopening:
                self._end_open_objects()
        except BaseException:
            self.db.close()
            raise

    def append(
        self, pending: Iterable[PendingEvent], images: Iterable[ObjectImage] = ()
    ) -> list[StoredEvent]:
        """Store events and images, all or none, and return the events with their `log` and `seq`."""
        stored: list[StoredEvent] = []
        identities = read_identities(self._file.path.parent)
        with self.db:
            for event, source, jpeg in pending:
                numbered = event.copy()
                numbered["log"] = self.id
                numbered["seq"] = self.seq + len(stored) + 1
                camera_id = identities.camera_id(event["camera"])
                if event["type"] in ("alert", "gap", "tamper") and camera_id != event["camera"]:
                    numbered.setdefault("camera_id", camera_id)  # a camera's own events have it already
                self._insert_event(numbered, source, identities)
                if jpeg and numbered["type"] == "alert":
                    self.db.execute(
                        "INSERT INTO alert_images VALUES (?, ?, ?) "
                        "ON CONFLICT (moment) DO UPDATE SET seq = excluded.seq",
                        [alert_moment(numbered), numbered["seq"], jpeg],
                    )
                stored.append(numbered)
            for image in images:
                self._insert_image(image)
        self.seq += len(stored)
        for event in filter(is_object_event, stored):
            self.line_totals.add(with_ids(event, identities))
        return stored

    def probe(self) -> None:
        """A write that changes nothing, to find out whether the disk works."""
        with self.db:
            self.db.execute("REPLACE INTO log (rowid, id) SELECT rowid, id FROM log")

    def close(self) -> None:
        self.db.close()

    def _end_open_objects(self) -> None:
        """Each ends as it was last reported, since nothing later is known."""
        rows = self.db.execute("SELECT id, source, body FROM objects WHERE open = 1 ORDER BY id").fetchall()
        ends = []
        for object_id, source, body in rows:
            last = parse_object(body)
            if last and last["id"] == object_id:
                end: ObjectEvent = {**last, "type": "end", "end_time": last["time"], "crossed": []}
                end["interrupted"] = end["cut_short"] = True
                ends.append(PendingEvent(end, source))
            else:
                log.error("%s: object %d is damaged, so it gets no `end` event", self._file.path, object_id)
                self.db.execute("DELETE FROM objects WHERE id = ?", [object_id])
                self.db.execute("DELETE FROM open_visits WHERE object = ?", [object_id])
        self.append(ends)

    def _insert_event(self, event: StoredEvent, source: str, identities: Identities) -> None:
        camera = camera_id_of(event)
        body = encode(event)
        state = event if is_object_event(event) else event["object"] if event["type"] == "alert" else None
        label = state["label"] if state else None
        zone_ids = [identities.shape_id("zone", camera, zone) for zone in state["zones"]] if state else []
        zones = encode(zone_ids) if zone_ids else None
        self.db.execute(
            "INSERT INTO events VALUES (:seq, :time, :type, :camera, :label, :zones, :topic, :body)",
            {
                **event,
                "camera": camera,
                "label": label,
                "zones": zones,
                "topic": topic_of(event),
                "body": body,
            },
        )
        names = [("camera", camera)]
        if is_object_event(event):
            event = with_ids(event, identities)
            visited_zones = sorted({*event["dwell"], *event["zones"]})
            self._update_object(event, source, body, visited_zones)
            record_crossings(self.db, event)
            record_visits(self.db, event)
            names += [("label", event["label"]), *(("zone", zone) for zone in visited_zones)]
        elif event["type"] == "alert":
            names.append(("rule", event["rule"]))
            if state:
                self._add_rule(state["id"], event["rule"])
        elif event["type"] == "gap" and event["lost"] != 0:
            record_loss(self.db, camera, event["since"], event["until"])
        self.db.executemany("INSERT OR IGNORE INTO names VALUES (?, ?)", names)

    def _update_object(self, event: ObjectEvent, source: str, body: str, visited_zones: list[str]) -> None:
        values = {**event, "source": source, "body": body, "zones": encode(visited_zones)}
        self.db.execute(
            "REPLACE INTO objects VALUES (:id, :source, :camera, :type != 'end', :seq, :body)", values
        )
        # SQLite writes the list again, so that its quoting is the one that searches use.
        self.db.execute(
            """
            INSERT INTO object_summaries VALUES (
                :id, :camera, :label, :start_time, :end_time,
                (SELECT json_group_array(value) FROM json_each(:zones)), NULL
            )
            ON CONFLICT (id) DO UPDATE
            SET label = :label, start_time = :start_time, end_time = :end_time, zones = excluded.zones
            """,
            values,
        )

    def _add_rule(self, object_id: int, rule: str) -> None:
        with_rule = "json_insert(iif(json_valid(rules), rules, '[]'), '$[#]', ?)"
        self.db.execute(f"UPDATE object_summaries SET rules = {with_rule} WHERE id = ?", [rule, object_id])

    def _insert_image(self, image: ObjectImage) -> None:
        """An image whose object is not in the log is dropped."""
        object_id, kind, scene, snapshot = image
        self.db.execute(
            "REPLACE INTO scenes SELECT NULL, id, ?, ?, ?, ?, ? FROM objects WHERE id = ?",
            [kind, encode(scene.box), *scene.source_size, scene.jpeg, object_id],
        )
        if snapshot:
            self.db.execute(
                "INSERT INTO pictures SELECT NULL, id, ?, ? FROM objects WHERE id = ?",
                [encode(snapshot.box), snapshot.jpeg, object_id],
            )
            self.db.execute(
                "DELETE FROM pictures WHERE number IN "
                "(SELECT number FROM pictures WHERE object = ? ORDER BY number DESC LIMIT -1 OFFSET ?)",
                [object_id, SNAPSHOTS_PER_OBJECT],
            )
