import json
import re
import subprocess
import time

import pytest
from pydantic import ValidationError

from sightd.daemon.events.protocol import alert_event
from sightd.daemon.sinks.mqtt.settings import MqttSettings
from sightd.daemon.sinks.mqtt.sink import MqttSink
from tests.daemon.sinks.mqtt_client import mqtt
from tests.support.event_bus import BLUE, GREEN, RED, SCHEMA, FakeRule, colour_in_box
from tests.support.servers import MqttBroker, need, wait_until


@pytest.fixture(scope="module")
def credentials(tmp_path_factory):
    folder = tmp_path_factory.mktemp("credentials")
    certify = [need("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=broker"]
    certify += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "certificate.pem"]
    for command in certify, [need("mosquitto_passwd"), "-b", "-c", "passwords", "a.b", "p@ss w/o#rd"]:
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def secure_broker(credentials, tmp_path, cleanup):
    files = {"password_file": "passwords", "certfile": "certificate.pem", "keyfile": "key.pem"}
    settings = "".join(f"{key} {credentials / name}\n" for key, name in files.items())
    return cleanup.enter_context(MqttBroker(tmp_path, settings)).start()


def test_events_counts_snapshots_and_availability(start_bus, mqtt_broker, listen):
    listener = listen(mqtt_broker)
    running = start_bus(sinks=mqtt(url=mqtt_broker.url))
    running.call(running.bus.emitters["door"].online)
    running.emit("new")
    inside = running.emit("new", zones=["drive"])
    wait_until(lambda: len(listener.events) == 3, "the events")
    for event in listener.events:
        SCHEMA.validate(event)
    assert json.loads(listener.states["sightd/object/door/person"])["id"] == inside

    latecomer = listen(mqtt_broker)
    latecomer.wait_for(
        {
            "sightd/status": b"online",
            "sightd/status/door": b"online",
            "sightd/status/door2": b"offline",
            "sightd/count/door/person": b"2",
            "sightd/count/door/person/drive": b"1",
            "sightd/count/door/face": b"0",
            "sightd/snapshot/door/person": running.bus.objects.snapshot(inside),
        }
    )
    assert not latecomer.events
    running.emit("end", inside, zones=["drive"])
    listener.wait_for({"sightd/count/door/person": b"1", "sightd/count/door/person/drive": b"0"})
    running.stop()
    listener.wait_for({"sightd/status": b"offline", "sightd/count/door/person": b"0"})
    assert [event["seq"] for event in listener.events] == [1, 2, 3, 4, 5]


def test_each_visitors_images_precede_the_count(start_bus, mqtt_broker, listen, monkeypatch):
    monkeypatch.setattr(MqttSink, "tick_interval_s", 0.01)
    listener = listen(mqtt_broker)
    running = start_bus(sinks=mqtt(url=mqtt_broker.url))
    for colour in RED, GREEN, BLUE:
        object_id = running.emit("new", colour=colour)
        assert colour_in_box(listener.states_at("count/door/person", b"1")["snapshot/door/person"]) == colour
        running.emit("update", object_id, zones=["drive"], colour=colour)
        states = listener.states_at("count/door/person/drive", b"1")
        assert colour_in_box(states["image/zone/door/drive"]) == colour
        running.emit("update", object_id, label="face")
        assert colour_in_box(listener.states_at("count/door/face", b"1")["snapshot/door/face"]) == colour
        running.emit("end", object_id, label="face")
        listener.states_at("count/door/face", b"0")


def test_a_visitor_without_a_snapshot_is_not_shown_as_the_one_before(start_bus, mqtt_broker, listen):
    listener = listen(mqtt_broker)
    running = start_bus(sinks=mqtt(url=mqtt_broker.url))
    running.emit("new")
    assert "snapshot/door/person" in listener.states_at("count/door/person", b"1")
    running.emit("new", is_best=False)
    assert "snapshot/door/person" not in listener.states_at("count/door/person", b"2")


def test_after_a_crash_no_stale_count_is_left_when_online_is_published(
    start_bus, mqtt_broker, listen, tmp_path
):
    left = {"status/door": "online", "count/door/person": "1", "count/door/person/drive": "1"}
    left |= {"status/removed": "online", "count/removed/person": "1", "status": "offline"}
    (tmp_path / "mqtt.json").write_text(
        json.dumps({"v": 1, "retained": [f"sightd/{topic}" for topic in left]})
    )
    listener = listen(mqtt_broker)
    for topic, payload in left.items():
        listener.publish(topic, payload, retain=True)
    listener.states_at("status", b"offline")
    start_bus(sinks=mqtt(url=mqtt_broker.url))
    states = listener.states_at("status", b"online")
    assert {payload for topic, payload in states.items() if topic.startswith("count/")} == {b"0"}
    assert states["status/door"] == states["status/removed"] == b"offline"


def test_line_counts_alerts_and_views(start_bus, mqtt_broker, listen):
    listener = listen(mqtt_broker)
    running = start_bus(sinks=mqtt(url=mqtt_broker.url))
    running.sinks.context.rules = {"night": FakeRule()}
    running.call(running.bus.emitters["door"].online)
    running.emit("update", running.emit("new"), colour=GREEN, crossed=[("gate", "in")])
    lines = {"in/today": b"1", "in/total": b"1", "out/today": b"0", "out/total": b"0"}
    listener.wait_for({f"sightd/line/door/gate/{topic}": count for topic, count in lines.items()})

    running.call(
        running.bus.publish, alert_event("night", "door", time.time(), "Someone.", running.stored()[-1])
    )
    states = listener.states_at("alert/door/night")
    SCHEMA.validate(json.loads(states["alert/door/night"]))
    assert colour_in_box(states["image/rule/night"]) == GREEN
    assert colour_in_box(wait_until(lambda: listener.states.get("sightd/view/door"), "the view")) == BLUE
    assert "sightd/view/door2" not in listener.states, "it is offline"


@pytest.mark.parametrize("are_allowed", [False, True])
def test_commands_work_only_if_the_config_allows_them(start_bus, mqtt_broker, listen, caplog, are_allowed):
    listener = listen(mqtt_broker)
    listener.publish("paused/door2/set", "ON", retain=True)
    running = start_bus(sinks=mqtt(url=mqtt_broker.url, **{"commands": True} if are_allowed else {}))
    running.sinks.context.rules = {"at/night": FakeRule()}
    listener.wait_for({"sightd/armed/at%2Fnight": b"ON", "sightd/paused/door": b"OFF"})
    for topic, payload in (
        ("paused/nowhere", "ON"),
        ("paused/door2", b"\xff"),
        ("armed/at%2Fnight", "off"),
        ("mode", "holiday"),
        ("mode", "Home"),
        ("paused/door", "ON"),
    ):
        listener.publish(f"{topic}/set", payload)
    if are_allowed:
        listener.wait_for({"sightd/armed/at%2Fnight": b"OFF", "sightd/paused/door": b"ON"})
        listener.wait_for({"sightd/mode": b"home"})
        for reason in (
            "no mode is named",
            "it is retained",
            "no rule or camera has that name",
            "expected ON or OFF",
        ):
            assert reason in caplog.text
        listener.publish("paused/door/set", "OFF")
        listener.wait_for({"sightd/paused/door": b"OFF"})
    else:
        running.visit()
        wait_until(lambda: len(listener.events) == 2, "a round trip through the broker")
        assert running.sinks.context.rules["at/night"].is_armed
        listener.wait_for({"sightd/mode": b"away"})
    running.stop()
    assert {camera.state for camera in running.controls.values()} == {"online"}


def test_an_exception_in_the_sink_loses_no_event(start_bus, mqtt_broker, listen, monkeypatch):
    listener = listen(mqtt_broker)
    running = start_bus(sinks=mqtt(url=mqtt_broker.url))
    listener.wait_for({"sightd/status": b"online"})
    with monkeypatch.context() as patch:
        patch.setattr("sightd.daemon.sinks.mqtt.sink.event_images", lambda *_: 1 / 0)
        running.visit()
        wait_until(lambda: running.errors("sink"), "the exception")
    wait_until(lambda: len(listener.events) == 2, "the events")
    listener.wait_for({"sightd/status": b"online"})


def test_a_broker_restart_loses_no_event(start_bus, tmp_path, cleanup, listen, monkeypatch):
    monkeypatch.setattr("sightd.daemon.sinks.mqtt.sink.RESUBSCRIBE_DELAY_S", 0.5)
    settings = (
        f"allow_anonymous true\npersistence true\npersistence_location {tmp_path}/\nmax_queued_messages 0"
    )
    broker = cleanup.enter_context(MqttBroker(tmp_path, settings)).start()
    listener = listen(broker, "lasting")
    running = start_bus(sinks=mqtt(url=broker.url))
    listener.wait_for({"sightd/status": b"online"})
    running.flood(200)
    broker.stop()
    running.flood(1300)  # more than the queue to the sink holds
    wait_until(lambda: running.sink_status("mqtt")["error"], "the outage to be noticed")
    broker.start()
    running.visit()
    wait_until(lambda: listener.events and listener.events[-1]["seq"] == 3002, "the last event")
    assert list(dict.fromkeys(event["seq"] for event in listener.events)) == list(range(1, 3003))


def test_events_missed_before_the_daemon_stopped_are_delivered_by_the_next(start_bus, mqtt_broker, listen):
    mqtt_broker.stop()
    running = start_bus(sinks=mqtt(url=mqtt_broker.url))
    running.visit()
    running.stop()
    listener = listen(mqtt_broker.start())
    for count in 4, 6:
        running.start().visit()
        wait_until(lambda count=count: len(listener.events) >= count, "the events")
        running.stop()
    assert [event["seq"] for event in listener.events] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("login", "settings", "error"),
    [
        ("mqtts://a.b:p%40ss%20w%2Fo%23rd@", {}, None),
        ("mqtts://", {"username": "a.b", "password": "p@ss w/o#rd"}, None),
        ("mqtts://a.b:rd@", {}, "refuses the connection: Not authorized"),
        ("mqtts://", {"ca_file": None}, "certificate verify failed"),
        ("mqtt://", {}, "mqtts://"),
    ],
)
def test_tls_and_credentials(start_bus, secure_broker, credentials, caplog, login, settings, error):
    url = f"{login}127.0.0.1:{secure_broker.port}"
    running = start_bus(sinks=mqtt(**{"url": url, "ca_file": credentials / "certificate.pem"} | settings))
    wait_until(lambda: running.sink_status("mqtt")["error"] != "connecting", "an answer")
    status = running.sink_status("mqtt")
    assert error in status["error"] if error else status["error"] is None
    assert not re.search("rd@|p@ss|p%40", f"{status} {caplog.text} {running.sinks.sinks['mqtt'].settings}")


def test_a_missing_certificate_file_is_refused(tmp_path):
    with pytest.raises(ValidationError, match=r"none\.pem.*No such file"):
        MqttSettings(url="mqtts://broker", ca_file=tmp_path / "none.pem")


@pytest.mark.parametrize(
    "url", ["broker", "http://broker", "mqtt://", "mqtt://u:sec/ret@h", "mqtt://h:0", "mqtt://a..b"]
)
def test_bad_urls_are_refused_without_being_quoted(url):
    with pytest.raises(ValidationError, match="expected mqtt://HOST") as refusal:
        MqttSettings(url=url)
    assert "sec" not in str(refusal.value)
