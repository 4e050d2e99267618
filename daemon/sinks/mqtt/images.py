"""The images that go with events, and each camera's current view."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence

from sightd.daemon.events.protocol import is_object_event
from sightd.daemon.events.types import AlertEvent, ObjectEvent, StoredEvent
from sightd.daemon.sinks.context import SinkContext
from sightd.daemon.sinks.mqtt.topics import Topics


def event_images(
    topics: Topics, context: SinkContext, events: Sequence[StoredEvent], previous: Mapping[int, ObjectEvent]
) -> Iterator[tuple[str, bytes]]:
    """The latest image for each topic that the events affect. `previous` has objects' earlier states.

    Where there is no image the payload is empty, which clears the topic: it would show someone else.
    """
    latest = dict(previous)
    snapshots: dict[str, int] = {}
    scenes: dict[str, int] = {}
    alerts: dict[str, AlertEvent] = {}
    for event in events:
        if is_object_event(event):
            before = latest.get(event["id"])
            latest[event["id"]] = event
            if event["type"] != "update" or not before or before["label"] != event["label"]:
                snapshots[topics.snapshot(event["camera"], event["label"])] = event["id"]
            if event["type"] != "end":
                for zone in set(event["zones"]).difference(before["zones"] if before else ()):
                    scenes[topics.zone_image(event["camera"], zone)] = event["id"]
        elif event["type"] == "alert":
            alerts[topics.rule_image(event["rule"])] = event
    for topic, object_id in snapshots.items():
        yield topic, context.snapshot(object_id) or b""
    for topic, object_id in scenes.items():
        yield topic, context.outlined_scene(object_id) or b""
    for topic, alert in alerts.items():
        yield topic, context.alert_image(alert) or b""


class ViewSchedule:
    """Fetches one camera's picture at a time, so that events never wait behind many."""

    def __init__(self, context: SinkContext, interval_s: float) -> None:
        self._context = context
        self._interval_s = interval_s
        self._sent_at: dict[str, float] = {}

    def next_due(self) -> tuple[str, bytes] | None:
        """The name and JPEG of the camera that has waited longest, if its interval has passed."""
        online = [name for name, emitter in self._context.emitters().items() if emitter.is_online]
        self._sent_at = {name: self._sent_at.get(name, -math.inf) for name in online}
        for name in sorted(online, key=self._sent_at.__getitem__):
            if time.monotonic() < self._sent_at[name] + self._interval_s:
                break
            self._sent_at[name] = time.monotonic()
            jpeg = self._context.current_view(name)
            return (name, jpeg) if jpeg else None
        return None
