import json
import sqlite3
from contextlib import closing

import pytest
import zmq

from sightd.daemon.events.client import Client
from sightd.daemon.events.emitter import CameraInfo
from sightd.daemon.events.protocol import MAX_REQUEST_BYTES, alert_event
from sightd.daemon.events.query import EventQuery
from sightd.daemon.events.schema import SCHEMA_FILE, json_schema
from sightd.daemon.transport.context import connect
from sightd.daemon.transport.keys import DaemonKey, make_keys
from sightd.daemon.transport.page_token import read_token
from sightd.models.errors import SightdError
from tests.support.event_bus import SCHEMA
from tests.support.servers import free_port


def request(address, *frames, timeout=20):
    with zmq.Context.instance().socket(zmq.REQ) as socket:
        socket.linger = 0
        socket.connect(address)
        socket.send_multipart(frames)
        return socket.recv_multipart() if socket.poll(timeout * 1000) else None


def test_events_have_their_topics_fit_the_schema_and_are_stored_first(running, subscribe):
    running.call(running.bus.add_camera, CameraInfo("a/b", "source-3", ("stop #1",)))
    everything, door = subscribe(running.address), subscribe(running.address, "object/door/", "heartbeat/")
    everything.wait_for(type="heartbeat")
    door.wait_for(type="heartbeat")
    running.call(running.bus.emitters["door"].online)
    running.visit(camera="door2")
    running.emit("new", camera="a/b", label="stop #1")
    running.settle()
    object_id = running.emit("new")

    new = everything.wait_for(type="new", id=object_id)
    assert json.loads(running.bus.query.after(new["seq"] - 1).events[0][1]) == new
    running.settle()
    assert running.bus.objects.snapshot(object_id).startswith(b"\xff\xd8")
    assert everything.wait_for(type="heartbeat", seq=5)
    assert set(everything.topics) == {
        *("heartbeat/", "camera/door/", "frame/door/", "frame/door2/", "frame/a%2Fb/"),
        *("object/door/person/", "object/door2/person/", "object/a%2Fb/stop %231/"),
    }
    for event in everything.events:
        SCHEMA.validate(event)
    assert not SCHEMA.is_valid(new | {"box": [1, 2, 3]})
    assert not SCHEMA.is_valid(new | {"type": "end"})
    assert door.wait_for(type="new")["id"] == object_id


def test_seq_and_ids_go_on_after_a_restart_and_stopping_ends_objects(running):
    first = running.emit("new")
    log = running.status()["log"]
    running.stop()
    assert running.start().emit("new") > first
    running.settle()
    batch = running.bus.query.after(0)
    events = [json.loads(body) for _, body in batch.events]
    assert batch.log == log
    assert [(event["seq"], event["type"]) for event in events] == [(1, "new"), (2, "end"), (3, "new")]
    SCHEMA.validate(events[1])


def test_a_removed_camera_ends_its_objects_and_leaves_the_metrics(running):
    def series():
        families = running.bus.metrics.collect()
        samples = (sample for family in families for sample in family.samples)
        return {(one.name, *one.labels.values()): one.value for one in samples if one.labels}

    running.visit(camera="door2")
    object_id = running.emit("new", camera="door2")
    assert series()["sightd_objects_total", "door2", "person"] == 2
    assert series()["sightd_objects_present", "door2", "person"] == 1
    running.call(running.bus.remove_camera, "door2")
    running.settle()
    assert {camera for _, camera, *_ in series()} == {"door"}
    assert running.bus.objects.get(object_id)["event"].items() >= {"id": object_id, "type": "end"}.items()


def test_replay_answers_plain_requests(running):
    running.visit()
    running.settle()
    running.visit(camera="door2")
    running.settle()
    header, *frames = request(running.replay, b'{"after": 1, "topics": ["object/door/"]}')
    assert json.loads(header) == {
        "v": 1,
        "log": running.status()["log"],
        "first": 1,
        "through": 4,
        "latest": 4,
    }
    assert (frames[0], json.loads(frames[1])["seq"], len(frames)) == (b"object/door/person/", 2, 2)


def test_a_snapshot_needs_the_token(running, tmp_path):
    object_id = running.visit()
    running.settle()

    def ask_with(**token):
        return request(running.replay, json.dumps({"snapshot": object_id, **token}).encode())

    for token in {}, {"token": ""}, {"token": "x" * 24}:
        (header,) = ask_with(**token)
        assert "page.token" in json.loads(header)["error"]
        assert "events.public" in json.loads(header)["error"]
    assert ask_with(token=read_token(tmp_path))[1] == running.bus.objects.snapshot(object_id)


def test_a_public_socket_serves_snapshots_without_a_token(start_bus):
    running = start_bus(public=True)
    object_id = running.visit()
    running.settle()
    assert request(running.replay, b'{"snapshot": %d}' % object_id)[1].startswith(b"\xff\xd8")


def test_an_alert_is_stored_published_and_noted_on_its_object(running, subscribe):
    subscriber = subscribe(running.address, "alert/", "heartbeat/")
    subscriber.wait_for(type="heartbeat")
    object_id = running.emit("new", zones=["drive"])
    (new,) = running.stored()
    running.call(running.bus.publish, alert_event("at/night", "door", new["time"], "A person is here.", new))
    running.call(running.bus.publish, alert_event("down", "door", new["time"], "It is offline.", None))
    alerts = [subscriber.wait_for(type="alert") for _ in range(2)]
    assert [topic for topic in subscriber.topics if topic != "heartbeat/"] == [
        "alert/door/at%2Fnight/",
        "alert/door/down/",
    ]
    for alert in alerts:
        SCHEMA.validate(alert)
    assert alerts[0]["object"].items() < new.items()
    assert [event["rule"] for event in running.stored()[1:]] == ["at/night", "down"]
    assert running.bus.objects.get(object_id)["rules"] == ["at/night"]


def test_the_shipped_schema_is_the_one_that_the_types_give():
    assert json.loads(SCHEMA_FILE.read_text()) == json_schema(), "run python -m sightd.daemon.events.schema"


def test_replay_refuses_bad_requests_and_goes_on(running):
    bad = [b"", b"\xff", b"[]", b"{}", b'{"after": -1}', b'{"after": "1"}', b'{"after": 1e30}', b"[" * 4000]
    bad += [b'{"after": %d}' % 2**63, b'{"snapshot": %d}' % 2**63, b'{"snapshot": 7}', b'{"since": 1}']
    bad += [b'{"time": NaN}', b'{"time": 1, "after": 1}', '{"snapshot": 7, "token": "é"}'.encode()]
    for frames in [*([request] for request in bad), [b'{"after": 0}'] * 2]:
        assert "error" in json.loads(request(running.replay, *frames)[0]), frames
    assert request(running.replay, b'{"after": 0}'.ljust(MAX_REQUEST_BYTES + 1), timeout=0.3) is None
    assert json.loads(request(running.replay, b'{"after": 0}')[0])["latest"] == 0


def test_a_client_that_never_reads_its_replies_delays_no_other(running):
    running.flood(500)
    with zmq.Context.instance().socket(zmq.DEALER) as greedy:
        greedy.linger, greedy.rcvhwm = 0, 1
        greedy.connect(running.replay)
        for _ in range(100):
            greedy.send_multipart([b"", b'{"after": 0}'])
        assert len(request(running.replay, b'{"after": 999}')) == 3


@pytest.mark.parametrize("setting", ["address", "replay"])
def test_off_loopback_needs_keys(start_bus, setting):
    with pytest.raises(SightdError, match="open to the network"):
        start_bus(**{setting: f"tcp://0.0.0.0:{free_port()}"})


@pytest.mark.parametrize("public", [False, True])
def test_off_loopback_admits_only_the_allow_list_unless_public(start_bus, tmp_path, monkeypatch, public):
    # Tests listen on loopback only, so it stands in for the network.
    for module in "transport.context", "events.bus":
        monkeypatch.setattr(f"sightd.daemon.{module}.is_local", lambda address: False)
    daemon_key, friend, stranger = make_keys(tmp_path / "keys", ["friend", "stranger"], "subscriber")
    key = DaemonKey.read(daemon_key)
    del key.subscribers["stranger"]
    running = start_bus(key=key, public=public)
    with (
        Client(running.address, key_file=stranger) as refused,
        Client(running.address, key_file=friend if public else None) as also_refused,
    ):
        object_id = running.emit("new")
        with Client(running.address, since=0, key_file=None if public else friend) as admitted:
            assert admitted.receive(20)["id"] == object_id
        assert refused.receive(0) is also_refused.receive(0) is None
        assert not refused.has_received
        assert not also_refused.has_received
    running.settle()
    with zmq.Context.instance().socket(zmq.REQ) as socket:  # a key stands in for the token
        socket.linger, socket.rcvtimeo = 0, 20_000
        connect(socket, running.replay, None if public else friend)
        socket.send_json({"snapshot": object_id})
        assert len(socket.recv_multipart()) == 2
    assert bool(request(running.replay, b'{"after": 0}', timeout=20 if public else 0.3)) == public


def test_a_port_in_use_is_refused(running, start_bus):
    with pytest.raises(SightdError, match=r"replay on .*in use"):
        start_bus(replay=running.replay)


def test_a_log_from_a_newer_release_is_refused_and_left_alone(start_bus, tmp_path):
    path = tmp_path / "events.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    for attempt in start_bus, lambda: EventQuery(tmp_path).after(0):
        with pytest.raises(SightdError, match="newer sightd"):
            attempt()
    assert path.read_bytes() == before
