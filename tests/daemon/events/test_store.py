import json
import sqlite3
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pytest

from sightd.daemon.events.feedback import FeedbackStore, reassign_source
from sightd.daemon.events.objects import ObjectFilter, ObjectQueries
from sightd.daemon.events.query import EventFilter, EventQuery
from sightd.daemon.events.store import EventStore
from sightd.models.errors import SightdError
from tests.support.event_bus import BOX, SCHEMA, store_object


def search(folder, limit=None, **conditions):
    events = EventQuery(folder).search(EventFilter(**conditions), limit)
    return [(event["id"], event["type"]) for event in events]


def test_objects_left_open_are_ended_once_at_the_next_start(store, tmp_path):
    store_object(store, 1)
    store_object(store, 2, ["new", "update"], zones=["drive"])
    for _ in range(2):
        EventStore(tmp_path).close()
    *_, update, end = (json.loads(body) for _, body in EventQuery(tmp_path).after(0).events)
    assert end == update | {
        "type": "end",
        "seq": 5,
        "end_time": update["time"],
        "interrupted": True,
        "cut_short": True,
    }
    SCHEMA.validate(end)


def test_search(store, tmp_path):
    now = time.time()
    store_object(store, 1, ["end"], at=now - 300, zones=["drive way", "lawn"])
    store_object(store, 2, ["end"], at=now - 200, camera="door2", label="face", zones=["drive"])
    store_object(store, 3, ["new", "end"], at=now - 100, zones=['é"%'])

    def ids(limit=None, **conditions):
        return [object_id for object_id, _ in search(tmp_path, limit, **conditions)]

    assert ids() == [1, 2, 3, 3]
    assert ids(limit=3) == [2, 3, 3]
    assert ids(cameras=["door"], types=["end"]) == [1, 3]
    assert ids(labels=["Face", "x' OR 1 --"]) == [2]
    assert ids(zones=["drive"]) == [2]
    assert ids(zones=["lawn", 'é"%']) == [1, 3, 3]
    assert ids(since=now - 250, until=now - 150) == [2]


def test_a_period_shows_the_objects_that_were_present_without_an_event(store, tmp_path):
    def add(object_id, kind, at, **fields):
        store_object(store, object_id, [kind], at=at, start_time=100 * object_id, **fields)

    add(1, "new", 100)
    add(2, "new", 200)
    add(3, "new", 300, zones=["drive"])
    add(4, "new", 400, camera="door2")
    add(1, "update", 450, zones=["drive"])
    add(2, "end", 460)
    add(3, "update", 550)  # it leaves the zone during the period
    add(1, "end", 900)
    period = {"since": 500, "until": 600}
    assert search(tmp_path, **period) == [(4, "new"), (1, "update"), (3, "update")]
    assert search(tmp_path, limit=2, **period) == [(1, "update"), (3, "update")]
    assert search(tmp_path, zones=["drive"], **period) == [(3, "new"), (1, "update")]
    assert search(tmp_path, cameras=["door2"], since=1000) == [(4, "new")]
    assert search(tmp_path, types=["new"], **period) == []


def test_the_newest_events_are_the_last_stored_whatever_their_times(store, tmp_path):
    store_object(store, 1, ["end"], at=time.time() + 6e7)
    store_object(store, 2, ["end"])
    for conditions in {}, {"cameras": ["door"]}, {"since": 0}:
        assert search(tmp_path, limit=1, **conditions) == [(2, "end")]


def test_marks_can_be_changed_and_taken_away(store, tmp_path):
    feedback = FeedbackStore(tmp_path)
    versions = [feedback.version()]
    feedback.on_change.append(lambda: versions.append(feedback.version()))
    store_object(store, 1, box=[0, 0, 1, 1])
    assert (feedback.verdicts(), feedback.samples("source")) == ({}, [])
    feedback.mark(1, True)
    assert feedback.samples("source", right=False) == []
    feedback.mark(1, False)
    (sample,) = feedback.samples("source", right=False)
    assert (sample.label, sample.box, len(sample.snapshots)) == ("person", BOX, 1)
    assert feedback.samples("other") == []
    feedback.mark(1, None)
    assert feedback.verdicts() == {}
    assert len(versions) == 4
    assert all(before != after for before, after in pairwise(versions))
    for unknown in 2, -1, 2**70:
        with pytest.raises(SightdError, match=f"no object {unknown}"):
            feedback.mark(unknown, True)


def test_unmarked_samples_are_the_newest_of_their_source(store, tmp_path):
    feedback = FeedbackStore(tmp_path)
    for object_id in 1, 2, 3, 4:
        store_object(store, object_id)
    store_object(store, 5, source="other")
    feedback.mark(3, False)
    samples = feedback.unmarked_samples("source", limit=2)
    assert [(object_id, label, len(snapshots)) for object_id, label, snapshots in samples] == [
        (4, "person", 1),
        (2, "person", 1),
    ]
    assert FeedbackStore(tmp_path / "none").unmarked_samples("source", limit=2) == []


def test_a_shared_source_id_is_split_by_camera(store, tmp_path):
    feedback = FeedbackStore(tmp_path)
    store_object(store, 1, camera="door")
    store_object(store, 2, camera="yard")
    store_object(store, 3, camera="yard")
    feedback.mark(1, False)
    feedback.mark(2, False)
    assert reassign_source(tmp_path, "source", "new", camera="yard") == 3
    feedback.mark(3, False)
    assert [sample.id for sample in feedback.samples("source")] == [1]
    assert [sample.id for sample in feedback.samples("new")] == [2, 3]


@pytest.mark.parametrize("is_migrated", [False, True])
def test_an_open_object_in_the_first_layout(tmp_path, is_migrated):
    for name in "events", "marks":
        with closing(sqlite3.connect(tmp_path / f"{name}.db")) as db:
            db.executescript(Path(__file__).with_name(f"{name}-layout-1.sql").read_text())
    if is_migrated:
        EventStore(tmp_path).close()
        FeedbackStore(tmp_path).create()
    (record,) = ObjectQueries(tmp_path).page(ObjectFilter(labels=["person"], mark="wrong"))
    assert record["event"]["type"] == ("end" if is_migrated else "new")
    assert ObjectQueries(tmp_path).snapshot(1) == b"jpeg"
    assert FeedbackStore(tmp_path).samples("source")[0].snapshots[0].jpeg == b"jpeg"
