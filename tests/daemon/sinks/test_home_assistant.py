"""Discovery as the broker sees it. tests/home_assistant checks it against Home Assistant itself."""

import json
import re

from sightd.daemon.events.emitter import CameraInfo
from sightd.daemon.sinks.mqtt.home_assistant import discovery
from sightd.daemon.sinks.mqtt.settings import MqttSettings
from tests.daemon.sinks.mqtt_client import mqtt
from tests.support.servers import wait_until

PORCH = CameraInfo("porch", "source", ("person",), ("porch", "drive"), ("gate",))


def entities(*cameras, rules=(), **settings):
    messages = discovery(MqttSettings(url="mqtt://broker", **settings), cameras, rules, ("home", "away"))
    return {topic: json.loads(payload) for topic, payload in messages.items()}


def test_names_are_in_sentence_case_and_never_repeat_the_device():
    found = entities(PORCH, rules=("night",), commands=True).values()
    assert {f"{each['device']['name']}: {each['name']}" for each in found} == {
        *(f"Porch: {name}" for name in ("Connection", "View", "Paused", "Last person")),
        *(
            f"Porch: {who} {what}"
            for who in ("Person", "Zone person", "Drive person")
            for what in ("occupancy", "count")
        ),
        "Sightd: Mode",
        *("Porch: Zone last entry", "Porch: Drive last entry"),
        *(f"Porch: Gate {way} {span}" for way in ("in", "out") for span in ("today", "total")),
        *("Sightd: Night alert", "Sightd: Night armed"),
    }


def test_the_entities_of_the_first_release_keep_their_ids():
    """These are what that release announced for the camera in tests/fixtures/state."""
    found = entities(CameraInfo("Front lawn", "source", ("person",), ("lawn",)))
    released = {
        "binary_sensor/sightd_cb4f859485517066",
        "binary_sensor/sightd_5de6f66108b1e7d9",
        "binary_sensor/sightd_e5ddf6627e8087f3",
        "sensor/sightd_3634403802b4fdbe",
        "sensor/sightd_8e5f961805ba5639",
        "camera/sightd_524195ed68d43618",
    }
    for name in released:
        assert found[f"homeassistant/{name}/config"]["unique_id"] == name.partition("/")[2]


def test_there_is_no_switch_without_commands_and_no_view_without_an_interval():
    found = entities(PORCH, rules=("night",), view_interval=0).values()
    assert not any("command_topic" in each or each["name"] == "View" for each in found)
    assert "binary_sensor.sightd night armed" in {each["default_entity_id"] for each in found}


def test_every_entity_has_its_state_and_removed_ones_are_cleared(start_bus, mqtt_broker, listen, monkeypatch):
    def announced(device=None):
        states = dict(listener.states)
        configs = {topic: json.loads(body) for topic, body in states.items() if topic.startswith("homea")}
        return {topic: each for topic, each in configs.items() if device in (None, each["device"]["name"])}

    listener = listen(mqtt_broker)
    running = start_bus(sinks=mqtt(url=mqtt_broker.url, prefix="sightd/barn"))
    running.call(running.bus.add_camera, CameraInfo("tür", "source-3", ("a+b",), ("{{ x }}/#",)))
    running.visit(camera="tür", label="a+b")
    listener.wait_for({"sightd/barn/status/tür": b"offline", "sightd/barn/status": b"online"})
    for topic, entity in announced().items():
        assert re.fullmatch(
            r"homeassistant/(binary_sensor|sensor|camera|image)/[\w-]+/config", topic, re.ASCII
        )
        for state in [entity.get("state_topic"), *(each["topic"] for each in entity["availability"])]:
            assert state is None or state in listener.states
    total = len(announced())
    assert len({entity["unique_id"] for entity in announced().values()}) == total == 17 + 5 + 8 + 1
    assert len({entity["device"]["identifiers"][0] for entity in announced().values()}) == 4
    named = {entity["name"]: entity for entity in announced("Tür").values()}
    assert named["{{ x }}/# a+b occupancy"]["state_topic"] == "sightd/barn/count/tür/a%2Bb/{{ x }}%2F%23"
    wait_until(lambda: named["Last a+b"]["topic"] in listener.states, "the snapshot")

    running.emit("new")
    listener.wait_for({"sightd/barn/count/door/person": b"1"})
    running.call(running.bus.remove_camera, "door")  # as the daemon does when it stops
    listener.wait_for({"sightd/barn/count/door/person": b"0", "sightd/barn/status/door": b"offline"})
    running.stop()
    assert len(announced()) == total
    monkeypatch.setattr("sightd.daemon.sinks.mqtt.sink.REMOVAL_DELAY_S", 0.5)
    running.start()
    wait_until(lambda: not any("tür" in topic for topic in dict(listener.states) if "object" not in topic))
    wait_until(lambda: len(announced()) == total - 8, "the removed camera's entities to go")
