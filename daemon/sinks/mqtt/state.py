"""What the retained topics should say."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import product

from sightd.daemon.events.counts import DIRECTIONS
from sightd.daemon.events.emitter import CameraEmitter
from sightd.daemon.events.types import ObjectEvent
from sightd.daemon.sinks.context import SinkContext
from sightd.daemon.sinks.mqtt.topics import Topics


def counts(
    topics: Topics, emitters: Iterable[CameraEmitter], objects: Iterable[ObjectEvent]
) -> dict[str, str]:
    """The number of `objects` in each camera's view and in each zone."""
    present = Counter(
        (event["camera"], event["label"], zone) for event in objects for zone in (None, *event["zones"])
    )
    states = {}
    for info in (emitter.info for emitter in emitters):
        for label, zone in product(info.labels, (None, *info.zones)):
            states[topics.count(info.name, label, zone)] = str(present[info.name, label, zone])
    return states


def crossings(topics: Topics, emitters: Iterable[CameraEmitter], context: SinkContext) -> dict[str, str]:
    totals = context.bus.writer.line_totals
    if totals is None:  # the log could not be opened yet, and zeros would be false
        return {}
    states = {}
    for info in (emitter.info for emitter in emitters):
        for line in info.lines:
            for (span, sums), direction in product(totals.of_line(*info.line_key(line)).items(), DIRECTIONS):
                states[topics.crossings(info.name, line, direction, span)] = str(sums[direction])
    return states


def switches(topics: Topics, emitters: Mapping[str, CameraEmitter], context: SinkContext) -> dict[str, str]:
    is_on = {topics.armed(name): rule.is_armed for name, rule in context.rules.items()}
    for name in emitters:
        camera = context.cameras.get(name)
        is_on[topics.paused(name)] = camera is not None and camera.state == "paused"
    states = {topic: "ON" if value else "OFF" for topic, value in is_on.items()}
    return states | {topics.mode(): context.modes.current}


def availability(topics: Topics, emitters: Mapping[str, CameraEmitter]) -> dict[str, str]:
    """Each camera's, then the daemon's."""
    states = {
        topics.camera_status(name): "online" if emitter.is_online else "offline"
        for name, emitter in emitters.items()
    }
    return states | {topics.daemon_status(): "online"}


def while_unused(topics: Topics, unused: Iterable[str]) -> dict[str, str]:
    """For the topics of a removed camera, label or zone, until they are cleared."""
    states = {}
    for topic in unused:
        if topics.is_of_kind(topic, "count"):
            states[topic] = "0"
        elif topics.is_of_kind(topic, "status"):
            states[topic] = "offline"
    return states


def image_topics(topics: Topics, emitters: Iterable[CameraEmitter], rules: Iterable[str]) -> set[str]:
    """The topics that may hold a retained image."""
    names = {topics.rule_image(rule) for rule in rules}
    for info in (emitter.info for emitter in emitters):
        names.update(topics.snapshot(info.name, label) for label in info.labels)
        names.update(topics.zone_image(info.name, zone) for zone in info.zones)
    return names
