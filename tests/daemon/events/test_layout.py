"""Each released layout of the event log reads the same before and after its migration."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from sightd.daemon.events.counts import read_counts
from sightd.daemon.events.heat import read_heat
from sightd.daemon.events.keep import kept_objects, set_kept
from sightd.daemon.events.layout import events_database
from sightd.daemon.events.objects import ObjectFilter, ObjectQueries
from sightd.daemon.events.protocol import encode
from sightd.daemon.events.query import EventFilter, EventQuery
from sightd.daemon.events.zones import read_zones
from tests.support.event_bus import object_event


def contents(folder):
    return {
        "events": list(EventQuery(folder).search(EventFilter())),
        "objects": ObjectQueries(folder).page(ObjectFilter()),
        "counts": read_counts(folder),
        "zones": read_zones(folder),
        "heat": read_heat(folder, "door", "person", 0, 2e9),
        "kept": kept_objects(folder),
    }


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_layout(tmp_path, version):
    file = events_database(tmp_path)
    crossing = object_event("update", 1, at=1.7e9, crossed=[("gate", "in")])
    with closing(sqlite3.connect(file.path)) as db, db:
        db.executescript(Path(__file__).with_name("events-layout-1.sql").read_text())
        row = [crossing["time"], encode(crossing)]
        db.execute("INSERT INTO events VALUES (NULL, ?, 'update', 'door', 'person', NULL, '', ?)", row)
    replace(file, migrations=file.migrations[:version]).open_to_write().close()

    before = contents(tmp_path)
    assert [(row["count"], row["incomplete"]) for row in before["counts"]] == [(1, None)]
    assert len(before["objects"]) == 1
    file.open_to_write().close()
    assert contents(tmp_path) == before
    set_kept(tmp_path, 1, True)
    assert [record["kept"] for record in kept_objects(tmp_path)] == [True]
