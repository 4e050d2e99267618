"""Forwards events to the broker, and keeps its retained topics current."""

import hashlib
import math
import socket
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from sightd.daemon.events.emitter import CameraEmitter
from sightd.daemon.events.protocol import encode, is_object_event
from sightd.daemon.events.types import ObjectEvent, StoredEvent
from sightd.daemon.sinks.base import DeliveryError, Sink
from sightd.daemon.sinks.context import SinkContext
from sightd.daemon.sinks.mqtt import state
from sightd.daemon.sinks.mqtt.commands import run_command
from sightd.daemon.sinks.mqtt.connection import MqttConnection
from sightd.daemon.sinks.mqtt.home_assistant import discovery
from sightd.daemon.sinks.mqtt.images import ViewSchedule, event_images
from sightd.daemon.sinks.mqtt.settings import MqttSettings
from sightd.daemon.sinks.mqtt.topics import Topics

POLL_INTERVAL_S = 0.05
FINAL_ACK_TIMEOUT_S = 0.4
REMOVAL_DELAY_S = 10.0
"""Cameras and rules also come and go as the daemon starts, reloads and stops; after this long it is final."""
RESUBSCRIBE_DELAY_S = 3.0
"""After an outage, the broker's other clients get this long to subscribe again before the backlog is sent."""


class MqttSink(Sink):
    checkpoint_interval_s = 2.0

    def __init__(self, settings: MqttSettings, context: SinkContext) -> None:
        super().__init__("mqtt", settings)
        self._settings = settings
        self._context = context
        self._topics = Topics(settings.prefix)
        self._views = ViewSchedule(context, settings.view_interval)
        self._connection: MqttConnection | None = None
        self._announced: dict[int, ObjectEvent] = {}
        """Each open object's last delivered event. Counting only these keeps counts behind images."""
        for emitter in context.emitters().values():
            self._announced |= emitter.objects
        self._published: dict[str, str] = {}
        self._published_on_connection = 0
        self._unused_since: dict[str, float] = {}

    def open(self) -> None:
        # The same id on every run, so that a stale session's last will can't follow our `online`.
        origin = f"{socket.gethostname()} {self._settings.prefix} {self._context.state_dir.resolve()}"
        client_id = f"sightd{hashlib.sha256(origin.encode()).hexdigest()[:16]}"
        subscriptions = self._topics.all_commands() if self._settings.commands else []
        self._connection = MqttConnection(
            self._settings, client_id, self._topics.daemon_status(), subscriptions
        )
        self._published_on_connection = 0

    def deliver(self, events: Sequence[StoredEvent]) -> None:
        """Images first, then states, then events, so that whatever each one triggers finds the others."""
        connection = self._connection
        assert connection
        self._wait_until(lambda: self._is_ready(connection))
        emitters = self._context.emitters()
        image_topics = state.image_topics(self._topics, emitters.values(), self._context.rules)
        image_topics.update(self.state.get("retained", ()))  # as the daemon stops, its cameras go first
        for topic, jpeg in event_images(self._topics, self._context, events, self._announced):
            if topic in image_topics:
                connection.publish(topic, jpeg, retain=True)
        self._announced |= {event["id"]: event for event in filter(is_object_event, events)}
        self._publish_states(connection, emitters)
        for event in events:
            link = self._context.share_link(event) if event["type"] == "alert" else None
            connection.publish(self._topics.event(event), encode({**event, "link": link} if link else event))
        self._wait_until(lambda: connection.wait_for_acks(POLL_INTERVAL_S))

    def tick(self) -> None:
        connection = self._connection
        assert connection
        while not connection.received.empty():
            run_command(connection.received.get(), self._topics, self._context)
        if connection.error or not connection.wait_for_acks(0):
            return
        self._publish_states(connection, self._context.emitters())
        if self._settings.sends_views and (view := self._views.next_due()):
            camera, jpeg = view
            connection.publish(self._topics.view(camera), jpeg)

    def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            if not connection.error:
                connection.publish(self._topics.daemon_status(), "offline", retain=True)
                connection.wait_for_acks(FINAL_ACK_TIMEOUT_S)
            connection.close()

    def status(self) -> Mapping[str, Any]:
        connection = self._connection
        return {
            "target": self._settings.redacted_url,
            "error": connection.error if connection else "connecting",
        }

    def metrics(self) -> Iterable[Metric]:
        yield GaugeMetricFamily(
            "sightd_mqtt_up", "Whether the broker is connected.", not self.status()["error"]
        )

    def _is_ready(self, connection: MqttConnection) -> bool:
        is_first = connection.connections == 1
        has_waited = time.monotonic() > connection.connected_at + RESUBSCRIBE_DELAY_S
        return not connection.error and (is_first or has_waited)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        """paho reconnects and resends by itself, so wait out an outage, unless the daemon is stopping."""
        give_up_at = math.inf
        while not condition():
            if self.stopping.is_set():
                give_up_at = min(give_up_at, time.monotonic() + FINAL_ACK_TIMEOUT_S)
            if time.monotonic() > give_up_at:
                raise DeliveryError("the broker does not answer")
            time.sleep(POLL_INTERVAL_S)

    def _publish_states(self, connection: MqttConnection, emitters: dict[str, CameraEmitter]) -> None:
        """The states as they are now, so that a backlog of events doesn't replay old occupancy.

        Availability goes last: until then, Home Assistant ignores the counts that a crash left on the broker.
        """
        if self._published_on_connection != connection.connections:
            self._published_on_connection = connection.connections
            self._published = {}
        self._announced = {
            object_id: event
            for object_id, event in self._announced.items()
            if event["camera"] in emitters and object_id in emitters[event["camera"]].objects
        }
        topics, context = self._topics, self._context
        states = state.counts(topics, emitters.values(), self._announced.values())
        states |= state.crossings(topics, emitters.values(), context)
        states |= state.switches(topics, emitters, context)
        if self._settings.home_assistant:
            cameras = tuple(emitter.info for emitter in emitters.values())
            states |= discovery(self._settings, cameras, tuple(context.rules), tuple(context.modes.choices))
        states |= state.availability(topics, emitters)
        in_use = states.keys() | state.image_topics(topics, emitters.values(), context.rules)
        self._clear_unused(connection, in_use)
        states = state.while_unused(topics, self._unused_since) | states
        for topic, payload in states.items():
            if self._published.get(topic) != payload:
                connection.publish(topic, payload, retain=True)
        self._published = states

    def _clear_unused(self, connection: MqttConnection, in_use: set[str]) -> None:
        """Clear the retained topics of what has left the config, also while the daemon was stopped."""
        now = time.monotonic()
        retained = set(self.state.get("retained", ()))
        self._unused_since = {topic: self._unused_since.get(topic, now) for topic in retained - in_use}
        for topic, since in list(self._unused_since.items()):
            if now > since + REMOVAL_DELAY_S:
                connection.publish(topic, "", retain=True)
                del self._unused_since[topic]
        if (remaining := in_use | self._unused_since.keys()) != retained:
            self.state["retained"] = sorted(remaining)
