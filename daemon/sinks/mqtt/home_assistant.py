"""Home Assistant's MQTT discovery: a device for each camera, one for mode and rules, and their entities.

Users' automations depend on entity ids. Home Assistant ties an id to the entity's `unique_id`, which is made
from its platform and topic, so neither may change.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.metadata import version
from itertools import product
from typing import NamedTuple

from sightd.daemon.events.counts import DIRECTIONS
from sightd.daemon.events.emitter import CameraInfo
from sightd.daemon.events.protocol import encode
from sightd.daemon.sinks.mqtt.settings import MqttSettings
from sightd.daemon.sinks.mqtt.topics import Topics

OCCUPIED = "{{ 'ON' if value | int(0) > 0 else 'OFF' }}"
TOPIC_KEYS = {"camera": "topic", "image": "image_topic"}


class _Area(NamedTuple):
    kind: str
    name: str


@dataclass(frozen=True)
class _Entity:
    platform: str
    name: str
    topic: str
    options: dict[str, object] = field(default_factory=dict)
    needs_stream: bool = False
    """Whether it is unavailable while its camera is offline."""
    area: _Area | None = None
    """The zone or line that it is about, which comes first in its name."""


@lru_cache(maxsize=1)
def discovery(
    settings: MqttSettings, cameras: tuple[CameraInfo, ...], rules: tuple[str, ...], modes: tuple[str, ...]
) -> dict[str, str]:
    """Topics and payloads, to be retained."""
    topics = Topics(settings.prefix)
    messages = {}
    for camera in cameras:
        status = topics.camera_status(camera.name)
        for entity in _camera_entities(settings, topics, camera):
            messages.update(_message(topics, entity, camera.name, "sightd camera", status))
    device = settings.prefix.replace("/", " ")
    of_rules = (entity for rule in rules for entity in _rule_entities(settings, topics, rule))
    for entity in _mode_entity(settings, topics, modes), *of_rules:
        messages.update(_message(topics, entity, device, "sightd alerts", topics.daemon_status()))
    return messages


def _camera_entities(settings: MqttSettings, topics: Topics, camera: CameraInfo) -> Iterator[_Entity]:
    connection: dict[str, object] = {
        "device_class": "connectivity",
        "entity_category": "diagnostic",
        "payload_on": "online",
        "payload_off": "offline",
    }
    yield _Entity("binary_sensor", "connection", topics.camera_status(camera.name), connection)
    for label in camera.labels:
        yield _Entity("camera", f"last {label}", topics.snapshot(camera.name, label))
        for zone in None, *camera.zones:
            area = _Area("zone", zone) if zone else None
            topic = topics.count(camera.name, label, zone)
            occupancy: dict[str, object] = {"device_class": "occupancy", "value_template": OCCUPIED}
            yield _Entity(
                "binary_sensor", f"{label} occupancy", topic, occupancy, needs_stream=True, area=area
            )
            count: dict[str, object] = {"state_class": "measurement"}
            yield _Entity("sensor", f"{label} count", topic, count, needs_stream=True, area=area)
    for zone in camera.zones:
        yield _Entity("image", "last entry", topics.zone_image(camera.name, zone), area=_Area("zone", zone))
    for line, direction, span in product(camera.lines, DIRECTIONS, ("today", "total")):
        topic = topics.crossings(camera.name, line, direction, span)
        # `total_increasing` takes the drop at midnight for the start of a new cycle.
        options: dict[str, object] = {"state_class": "total_increasing", "icon": "mdi:counter"}
        yield _Entity("sensor", f"{direction} {span}", topic, options, area=_Area("line", line))
    if settings.sends_views:
        yield _Entity("camera", "view", topics.view(camera.name), needs_stream=True)
    if settings.commands:
        yield _switch(topics, "paused", topics.paused(camera.name))


def _rule_entities(settings: MqttSettings, topics: Topics, rule: str) -> Iterator[_Entity]:
    yield _Entity("image", f"{rule} alert", topics.rule_image(rule))
    if settings.commands:
        yield _switch(topics, f"{rule} armed", topics.armed(rule))
    else:
        yield _Entity("binary_sensor", f"{rule} armed", topics.armed(rule))


def _mode_entity(settings: MqttSettings, topics: Topics, modes: tuple[str, ...]) -> _Entity:
    options: dict[str, object] = {"options": modes, "icon": "mdi:shield-home"}
    if settings.commands:
        return _Entity(
            "select", "mode", topics.mode(), options | {"command_topic": topics.command(topics.mode())}
        )
    return _Entity("sensor", "mode", topics.mode(), options | {"device_class": "enum"})


def _switch(topics: Topics, name: str, topic: str) -> _Entity:
    return _Entity("switch", name, topic, {"command_topic": topics.command(topic)})


def _message(topics: Topics, entity: _Entity, device: str, model: str, device_status: str) -> dict[str, str]:
    unique_id = _id(f"{entity.platform} {entity.topic}")
    availability = (
        [topics.daemon_status(), device_status] if entity.needs_stream else [topics.daemon_status()]
    )
    full_name = shown_name = f"{entity.area.name} {entity.name}" if entity.area else entity.name
    if entity.area and entity.area.name.casefold() == device.casefold():
        shown_name = f"{entity.area.kind} {entity.name}"  # it is shown after the device's name
    config = {
        "name": _capitalised(shown_name),
        "unique_id": unique_id,
        "default_entity_id": f"{entity.platform}.{device} {full_name}",  # Home Assistant makes it a slug
        TOPIC_KEYS.get(entity.platform, "state_topic"): entity.topic,
        **entity.options,
        "availability": [{"topic": topic} for topic in availability],
        "availability_mode": "all",
        "device": {"identifiers": [_id(device_status)], "name": _capitalised(device), "model": model},
        "origin": {"name": "sightd", "sw_version": _version()},
    }
    return {f"homeassistant/{entity.platform}/{unique_id}/config": encode(config)}


def _capitalised(name: str) -> str:
    return name[:1].upper() + name[1:]


@cache
def _version() -> str:
    return version("sightd")


def _id(text: str) -> str:
    """Discovery topics allow only ASCII letters, digits, `_` and `-`, whatever the user's names hold."""
    return f"sightd_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
