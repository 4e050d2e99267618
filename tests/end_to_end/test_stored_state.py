"""A state folder that the first release wrote opens whole. See tests/fixtures/state/README.md."""

import json
import socket
import tarfile
from collections import Counter
from pathlib import Path

import pytest

from sightd.daemon.events.client import Client
from sightd.daemon.events.counts import read_counts
from sightd.daemon.events.feedback import FeedbackStore
from sightd.daemon.events.objects import ObjectFilter, ObjectQueries
from sightd.daemon.events.query import EventFilter, EventQuery
from tests.support.event_bus import SCHEMA, take
from tests.support.servers import wait_until

FIXTURE = Path(__file__).parents[1] / "fixtures/state/0.1.tar.xz"
CAMERA_ADDRESS = ("127.0.0.89", 18989)
URL = "http://127.0.0.89:18989/user=admin_password=hunter2_channel=1_stream=0.sdp"


@pytest.fixture
def old_events(tmp_path):
    with tarfile.open(FIXTURE) as archive:
        archive.extractall(tmp_path, filter="data")
    return [json.loads(line) for line in (tmp_path / "events.jsonl").read_text().splitlines()]


def assert_whole(state_dir, old_events):
    assert list(EventQuery(state_dir).search(EventFilter()))[: len(old_events)] == old_events
    objects = ObjectQueries(state_dir)
    ends = {event["id"]: event for event in old_events if event["type"] == "end"}
    assert {record["event"]["id"]: record["event"] for record in objects.page(ObjectFilter())} == ends
    assert all(objects.snapshot(object_id).startswith(b"\xff\xd8") for object_id in ends)
    on_lawn = {object_id for object_id, end in ends.items() if "lawn" in end["dwell"]}
    assert (
        {record["event"]["id"] for record in objects.page(ObjectFilter(zones=["lawn"]))} == on_lawn != set()
    )
    assert sorted(record["right"] for record in objects.marked()) == [False, False, False, True]
    crossings = Counter(each["direction"] for event in old_events for each in event.get("crossed", ()))
    assert (
        {row["direction"]: row["count"] for row in read_counts(state_dir) if row["count"]} == crossings != {}
    )


def test_commands_read_it_without_changing_it(old_events, tmp_path):
    state_dir = tmp_path / "state"
    before = [(state_dir / name).read_bytes() for name in ("events.db", "marks.db")]
    assert_whole(state_dir, old_events)
    assert [(state_dir / name).read_bytes() for name in ("events.db", "marks.db")] == before
    for event in old_events:
        SCHEMA.validate(event)


def test_the_daemon_migrates_it_and_the_marks_and_model_stay_with_their_camera(
    old_events, tmp_path, cleanup, start_daemon
):
    cleanup.enter_context(socket.socket()).bind(CAMERA_ADDRESS)  # the camera refuses connections
    config = (tmp_path / "sightd.toml").read_text()
    other_channel = (
        f'[cameras.other]\nsource = "{URL.replace("channel=1", "channel=2")}"\nmodels = "walker.sightd"\n'
    )
    # Retention must not remove the fixture's events, however old they have become.
    settings = "[events]\nretention_days = 1e5\n[workers]\ncount = 0\n"
    daemon = start_daemon(config=config + other_channel + settings)

    cameras = wait_until(lambda: json.loads(daemon.ask("status", "--json").stdout or "{}").get("cameras"))
    assert {camera["name"]: camera["learned"] for camera in cameras} == {"Front lawn": True, "other": False}
    samples = FeedbackStore(daemon.state_dir).samples("Front lawn")
    assert [sample.right for sample in samples] == [False, False, False, True]
    assert all(sample.snapshots[-1].decode().size for sample in samples)
    with Client(daemon.events, since=0) as client:
        *replayed, first_new = take(client, len(old_events) + 1)
    assert replayed == old_events
    assert (first_new["log"], first_new["seq"]) == (old_events[-1]["log"], len(old_events) + 1)
    assert daemon.stop() == 0
    assert_whole(daemon.state_dir, old_events)
