"""Zone figures, heat maps, and the outages that mark them and the counts."""

import json
import time
from datetime import UTC, datetime

import numpy as np
import pytest
from typer.testing import CliRunner

from sightd.daemon.cli import app
from sightd.daemon.events.counts import read_counts
from sightd.daemon.events.coverage import CameraCoverage, Interval, ongoing_outages, save_intervals
from sightd.daemon.events.heat import read_heat
from sightd.daemon.events.keep import set_kept
from sightd.daemon.events.objects import ObjectFilter, ObjectQueries
from sightd.daemon.events.query import EventFilter, EventQuery
from sightd.daemon.events.store import EventStore, PendingEvent
from sightd.daemon.events.zones import read_zones
from sightd.daemon.identities import CameraIdentity, Identities
from tests.support.event_bus import object_event, store_object

NINE = datetime(2024, 3, 1, 9).timestamp()
"""A Friday."""
HOUR = 3600


def sightd(folder, *arguments):
    return CliRunner().invoke(app, [*arguments, "--state-dir", str(folder)], catch_exceptions=False).stdout


def stay(object_id, start, seconds, zone="till", **fields):
    return [
        object_event("new", object_id, at=start, zones=[zone], dwell={zone: 0}, **fields),
        object_event("update", object_id, at=start + seconds, dwell={zone: seconds}, **fields),
        object_event("end", object_id, at=start + seconds + 5, dwell={zone: seconds}, **fields),
    ]


def add(store, *stays):
    events = sorted((event for each in stays for event in each), key=lambda event: event["time"])
    store.append(map(PendingEvent, events))


def cover(store, *intervals, camera="door"):
    """Each is a start and an end in hours after nine, and a state."""
    with store.db:
        rows = [Interval(NINE + start * HOUR, NINE + end * HOUR, state) for start, end, state in intervals]
        save_intervals(store.db, camera, rows)


def figures(folder, by):
    keys = "period", "visits", "median_dwell", "longest_dwell", "peak_occupancy"
    return [tuple(row[key] for key in keys) for row in read_zones(folder, by)]


def test_zone_figures_by_hour_day_and_week_outlast_their_events(store, tmp_path):
    add(
        store,
        stay(1, NINE, 10),
        stay(2, NINE + 5, 20),
        stay(3, NINE + 100, 7500),
        stay(4, NINE + 72 * HOUR, 4),
    )
    while store.retention.prune(1, 1):
        pass
    assert figures(tmp_path, "hour") == [
        ("2024-03-01 09:00", 3, 20, 7500, 2),
        ("2024-03-01 10:00", 0, None, None, 1),
        ("2024-03-01 11:00", 0, None, None, 1),
        ("2024-03-04 09:00", 1, 4, 4, 1),
    ]
    assert figures(tmp_path, "week") == [("2024-02-26", 3, 20, 7500, 2), ("2024-03-04", 1, 4, 4, 1)]
    assert " ".join(sightd(tmp_path, "zones").splitlines()[1].split()) == (
        "2024-03-01 door till person 3 20 s 2 h 5 min 2"
    )
    assert (
        sightd(tmp_path, "zones", "--csv").splitlines()[1]
        == "2024-03-01,door,till,person,3,20.0,7500.0,2,0,0"
    )


def test_figures_agree_with_a_direct_count_of_random_visits(store, tmp_path):
    random = np.random.default_rng(0)
    starts, lengths = random.uniform(0, 6 * HOUR, 300), random.exponential(400, 300).round(1)
    add(store, *(stay(n + 1, NINE + starts[n], lengths[n]) for n in range(300)))
    for hour, row in enumerate(figures(tmp_path, "hour")[:6]):
        began = starts // HOUR == hour
        moments = [hour * HOUR, *starts[began]]
        peak = max(np.sum((starts <= moment) & (moment < starts + lengths)) for moment in moments)
        assert row[1:] == pytest.approx(
            (began.sum(), np.median(lengths[began]), lengths[began].max(), peak), abs=0.06
        )


def test_a_visit_counts_while_it_lasts_and_once_after_a_crash(store, tmp_path):
    now = time.time()
    add(store, stay(1, now - 30, 10)[:1])
    with store.db:
        save_intervals(store.db, "door", [Interval(now - 60, now, "watched")])
    [visit] = (row for row in read_zones(tmp_path) if row["visits"])
    assert 30 <= visit["longest_dwell"] < 60
    EventStore(tmp_path).close()
    assert sum(row["visits"] for row in read_zones(tmp_path)) == 1
    assert ObjectQueries(tmp_path).get(1)["cut_short"]


def test_outages_and_drops_are_marked_and_never_shown_as_zero(store, tmp_path):
    for hour in 0, 1, 4:
        add(store, stay(hour + 1, NINE + hour * HOUR, 10, crossed=[("gate", "in")]))
    cover(store, (-1, 0, "offline"), (0, 1.5, "watched"), (1.5, 3, "offline"), (3, 4, "watched"))
    cover(store, (4.25, 4.5, "overloaded"), (4.5, 5, "watched"))
    period = "--by", "hour", "--until", "2024-03-01 15:00"
    assert [" ".join(line.split()[1:]) for line in sightd(tmp_path, "counts", *period).splitlines()[1:]] == [
        "09:00 door gate person 3 0",
        "10:00 door gate person 3 ? not watched for 30 min 0 s",
        "11:00 door gate person ? ? not watched for 1 h 0 min",
        "13:00 door gate person 3 ? not watched for 15 min 0 s, frames dropped for 15 min 0 s",
        "14:00 door gate person ? ? not watched for 1 h 0 min",
    ]
    for command in "counts", "zones":
        rows = map(json.loads, sightd(tmp_path, command, *period, "--json").splitlines())
        marks = {row["period"][11:13]: (row["incomplete"], row["offline_seconds"]) for row in rows}
        assert marks == {
            "09": (False, 0),
            "10": (True, 1800),
            "11": (True, HOUR),
            "13": (True, 900),
            "14": (True, HOUR),
        }
    assert len(sightd(tmp_path, "counts", *period, "--csv").splitlines()) == 4


def test_a_removed_camera_has_no_endless_outage(store, tmp_path):
    add(store, stay(1, NINE, 10, crossed=[("gate", "in")]))
    cover(store, (0, 1, "watched"))
    cover(store, (0, 100, "watched"), camera="yard")
    assert [row["incomplete"] for row in read_counts(tmp_path, "hour")] == [False]


def test_samples_become_intervals_that_a_suspend_interrupts():
    coverage = CameraCoverage()
    for now, state in (0, "watched"), (1, "watched"), (2, "offline"), (3, "offline"), (900, "offline"):
        coverage.sample(now, state)
    assert coverage.intervals == [
        Interval(0, 2, "watched"),
        Interval(2, 3, "offline"),
        Interval(900, 900, "offline"),
    ]


def test_an_outage_keeps_its_start_across_restarts(store, start_bus):
    cover(store, (0, 1, "watched"), (1, 2, "offline"), (3, 4, "offline"))
    cover(store, (0, 1, "offline"), (1, 4, "watched"), (4, 4.0003, "offline"), camera="door2")
    assert ongoing_outages(store.db) == {"door": NINE + HOUR}
    running = start_bus()
    door = running.bus.emitters["door"]
    assert door.offline_since == NINE + HOUR
    running.call(door.online)
    assert door.offline_since is None


def test_the_daemon_samples_drops_and_where_people_stand(running, tmp_path):
    door = running.bus.emitters["door"]
    running.call(door.online)
    running.emit("update", running.emit("new"), crossed=[("gate", "in")])
    running.emit("new", box=[0, 0, 320, 240], triggered=True)
    door.overloaded(True)
    start = time.time() - 4
    running.call(lambda: [running.bus.sampler.sample(start + second) for second in range(4)])
    running.stop()
    assert sum(row["overloaded_seconds"] for row in read_counts(tmp_path) if row["direction"] == "in") >= 3
    seconds = np.array(read_heat(tmp_path, "door", "person", start, start + 60)["seconds"])
    assert seconds[32, 32] == seconds.sum() >= 4


def test_history_follows_a_rename_and_stays_apart_from_a_new_namesake(store, tmp_path):
    add(store, stay(1, NINE, 10, crossed=[("gate", "in")]), stay(2, NINE, 10, camera="yard"))
    front = CameraIdentity(id="door", name="front", zones={"desk": "till"}, lines={"entry": "gate"})
    Identities(cameras={"door": front, "door-2": CameraIdentity(id="door-2", name="door")}).write(tmp_path)
    add(store, stay(3, NINE, 10, "desk", camera="front", camera_id="door", crossed=[("entry", "in")]))
    add(store, stay(4, NINE, 10, camera="door", camera_id="door-2"))

    def ids(**wanted):
        found = [record["event"]["id"] for record in ObjectQueries(tmp_path).page(ObjectFilter(**wanted))]
        events = EventQuery(tmp_path).search(EventFilter(types=["new"], **wanted))
        assert [event["id"] for event in events] == found[::-1]
        return found

    assert ids(cameras=["front"]) == ids(zones=["desk"]) == [3, 1]
    assert (ids(cameras=["door"]), ids(zones=["till"])) == ([4], [4, 2])
    assert ObjectQueries(tmp_path).get(1)["event"]["camera"] == "front"
    assert EventQuery(tmp_path).names("camera") == ["door", "front", "yard"]
    assert [(row["camera"], row["line"], row["count"]) for row in read_counts(tmp_path, zone=UTC)] == [
        ("front", "entry", 6)
    ]
    assert [(row["zone"], row["visits"]) for row in read_zones(tmp_path, cameras=["front"])] == [("desk", 2)]


@pytest.mark.parametrize("limits", [(1, 1e9), (1e12, 1)], ids=["age", "size"])
def test_retention_leaves_a_kept_object_until_it_is_released(store, tmp_path, limits):
    for object_id in 1, 2:
        store_object(store, object_id, at=NINE)
    objects = ObjectQueries(tmp_path)
    for is_kept in True, False:
        set_kept(tmp_path, 1, is_kept)
        while store.retention.prune(*limits):
            pass
        assert [event["id"] for event in EventQuery(tmp_path).search(EventFilter())] == [1, 1] * is_kept
        assert (bool(objects.snapshot(1)), bool(objects.scene(1)), objects.get(2)) == (is_kept, is_kept, None)
