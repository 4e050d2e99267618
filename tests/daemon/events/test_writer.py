"""A slow disk is one whose write lock the test holds; a full disk is a real one."""

import sqlite3
import subprocess
import time
from contextlib import suppress

import pytest

from sightd.daemon.events.client import Client
from tests.support.event_bus import SCHEMA, RunningBus, stalled, take
from tests.support.servers import need, wait_until


@pytest.fixture
def small_disk(tmp_path, cleanup):
    if subprocess.run([need("mount"), "-t", "tmpfs", "-o", "size=2m", "none", tmp_path]).returncode:
        pytest.skip("mounting a small disk needs root")
    cleanup.callback(subprocess.run, ["umount", "--lazy", tmp_path], check=True)
    return tmp_path


def fill(folder):
    with suppress(OSError):
        (folder / "filler").write_bytes(bytes(4 * 2**20))


def test_a_slow_disk_delays_no_event_and_loses_nothing(running, tmp_path, caplog):
    running.visit()
    with Client(running.address, since=0) as client:
        take(client, 2)
        with stalled(tmp_path):
            object_id = running.visit()
            live = take(client, 2)
            assert [(event["type"], event["seq"]) for event in live] == [("new", None), ("end", None)]
            assert running.status()["error"]
        (gap,) = take(client, 1)
    assert gap.items() >= {"type": "gap", "seq": 5, "camera": "door", "unnumbered": 2, "lost": 0}.items()
    assert (gap["since"], gap["until"]) == (live[0]["time"], live[1]["time"])
    for event in *live, gap:
        SCHEMA.validate(event)
    assert [event["type"] for event in running.stored()] == ["new", "end", "new", "end", "gap"]
    assert running.bus.objects.snapshot(object_id)
    assert "without a seq" in caplog.text


@pytest.mark.parametrize("error", [KeyError("hush"), sqlite3.IntegrityError("NOT NULL")])
def test_an_event_that_raises_an_exception_costs_only_itself(running, monkeypatch, caplog, error):
    def fail_for_faces(db, event):
        if event["label"] == "face":
            raise error

    monkeypatch.setattr("sightd.daemon.events.store.record_crossings", fail_for_faces)
    monkeypatch.setattr("sightd.daemon.events.writer.RETRY_INTERVAL_S", 0.01)
    running.emit("new", label="face")
    person = running.visit()
    wait_until(lambda: any(event["type"] == "gap" for event in running.stored()), "the gap")
    stored = running.stored()
    assert [event["id"] for event in stored if "id" in event] == [person, person]
    assert [event["lost"] for event in stored if event["type"] == "gap"] == [1]
    assert running.bus.objects.snapshot(person)
    assert (running.status()["lost"], caplog.text.count("internal error in the event log")) == (1, 1)
    assert running.errors("events") > 0


def test_an_exception_in_retention_stops_no_event(running, monkeypatch):
    monkeypatch.setattr("sightd.daemon.events.retention.EventRetention.prune", lambda *_: 1 / 0)
    monkeypatch.setattr("sightd.daemon.events.writer.RETRY_INTERVAL_S", 0.01)
    wait_until(lambda: running.visit() and running.errors("events"), "the exception")
    visitor = running.visit()
    assert visitor in [event.get("id") for event in running.stored()]


def test_one_slow_write_gets_its_gap_without_waiting_for_another_event(running, tmp_path, subscribe):
    subscriber = subscribe(running.address)
    subscriber.wait_for(type="heartbeat")
    with Client(running.address, since=0) as late_reader:
        with stalled(tmp_path):
            running.emit("new")
            assert subscriber.wait_for(type="new")["seq"] is None
        assert subscriber.wait_for(type="gap")["seq"] == 2
        assert [event["type"] for event in take(late_reader, 2)] == ["new", "gap"]
        assert late_reader.receive(0.3) is None


def test_a_long_stall_takes_bounded_memory_and_still_ends_every_stored_object(running, tmp_path, monkeypatch):
    monkeypatch.setattr("sightd.daemon.events.writer.MAX_QUEUED_EVENTS", 3)
    early = running.emit("new")
    running.settle()
    with stalled(tmp_path):
        for _ in range(5):
            running.visit()
        running.emit("end", early)
        wait_until(lambda: running.status()["unnumbered"] == 11, "the events")
        assert running.status().items() >= {"waiting": 5, "lost": 6}.items()
    losses = []
    with Client(running.address, since=0, on_loss=losses.append) as client:
        events = take(client, 7)
    begun, ended = ({event["id"] for event in events if event["type"] == kind} for kind in ("new", "end"))
    assert begun == ended
    assert losses[0].startswith("6 events of door were never stored")


@pytest.mark.parametrize("full_at_start", [False, True])
def test_a_full_disk(small_disk, cleanup, subscribe, full_at_start):
    running = RunningBus(small_disk)
    cleanup.callback(running.stop)
    if full_at_start:
        fill(small_disk)
    subscriber = subscribe(running.start().address)
    SCHEMA.validate(subscriber.wait_for(type="heartbeat"))
    fill(small_disk)
    object_id = running.visit()
    assert subscriber.wait_for(type="end", id=object_id)["seq"] is None
    wait_until(lambda: "slow" not in running.status()["error"], "the true reason")
    assert running.status()["error"] in ("database or disk is full", "disk I/O error")

    (small_disk / "filler").unlink()
    assert subscriber.wait_for(type="gap")["seq"] == 3
    assert [event["type"] for event in running.stored()] == ["new", "end", "gap"]


def test_stopping_does_not_wait_for_a_stalled_disk(running, tmp_path, caplog):
    with stalled(tmp_path):
        running.visit()
        running.stop()
        assert "2 events are not in the log" in caplog.text


@pytest.mark.parametrize("restarts", [1, 2])
def test_a_restart_on_a_full_disk_leaves_a_gap_of_unknown_size(small_disk, cleanup, restarts):
    running = RunningBus(small_disk)
    cleanup.callback(running.stop)
    running.start().visit()
    running.settle()
    fill(small_disk)
    filled_at = time.time()
    running.visit()
    wait_until((small_disk / "events.unsaved").exists, "the marker, which a kill would also leave")
    for _ in range(restarts - 1):
        running.stop()
        fill(small_disk)
        running.start()
    running.stop()
    (small_disk / "filler").unlink()

    losses = []
    with Client(running.start().address, ["gap/door/"], since=0, on_loss=losses.append) as client:
        (gap,) = take(client, 1)
    SCHEMA.validate(gap)
    assert gap["lost"] is None
    assert gap["since"] == pytest.approx(filled_at, abs=30)
    assert losses[0].startswith("an unknown number of events of door are lost: the daemon stopped while")
    running.settle()
    count = len(running.stored())
    running.stop()
    assert len(running.start().stored()) == count, "the gap is reported once"
