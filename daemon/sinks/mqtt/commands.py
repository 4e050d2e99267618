"""Commands from the broker's clients: switching the mode, arming rules, pausing and triggering cameras."""

import logging

from paho.mqtt.client import MQTTMessage

from sightd.daemon.sinks.context import SinkContext
from sightd.daemon.sinks.mqtt.topics import Topics
from sightd.models.errors import SightdError

PAYLOADS = {b"ON": True, b"OFF": False}

log = logging.getLogger(__name__)


def run_command(message: MQTTMessage, topics: Topics, context: SinkContext) -> None:
    try:
        _run(message, topics, context)
    except SightdError as error:
        log.warning("ignoring the MQTT command on %r: %s", message.topic[:200], error)


def _run(message: MQTTMessage, topics: Topics, context: SinkContext) -> None:
    if message.retain:
        raise SightdError("it is retained, so it would be repeated at every start")
    if message.topic == topics.command(topics.mode()):
        context.modes.switch(bytes(message.payload).decode(errors="replace"))
        return
    for name in context.emitters():
        if message.topic == topics.command(topics.trigger(name)):
            context.trigger(name, bytes(message.payload))
            return
    if topics.is_of_kind(message.topic, "trigger"):
        raise SightdError("no camera has that name")
    is_on = PAYLOADS.get(bytes(message.payload).strip().upper())
    if is_on is None:
        raise SightdError("expected ON or OFF")
    for name, rule in context.rules.items():
        if message.topic == topics.command(topics.armed(name)):
            log.info("MQTT command: %s the rule %s", "arm" if is_on else "disarm", name)
            rule.set_armed(is_on)
            return
    for name in context.emitters():
        if message.topic == topics.command(topics.paused(name)):
            log.info("MQTT command: %s %s", "pause" if is_on else "resume", name)
            context.set_paused(name, is_on)
            return
    raise SightdError("no rule or camera has that name")
