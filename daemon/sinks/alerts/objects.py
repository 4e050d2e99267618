"""Deciding which of one camera's objects fire which rules. There is no I/O here."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence

from sightd.daemon.events.protocol import alert_event
from sightd.daemon.events.types import AlertEvent, ObjectEvent
from sightd.daemon.sinks.alerts.memory import CameraMemory, StationaryBox
from sightd.daemon.sinks.alerts.messages import Sighting, object_message
from sightd.daemon.sinks.alerts.open_object import OpenObject, box_of, is_same_place
from sightd.daemon.sinks.alerts.rules import Rule
from sightd.pipeline.stream.geometry import Box

WARM_UP_S = 60.0
"""For this long after a camera connects, a parked object may at first be reported as moving."""
REDETECTION_S = 600.0
"""An object that is still where it was lost is found again within this long."""
MAX_STATIONARY_BOXES = 256


class ObjectAlerts:
    """One camera's open objects, and what each rule has made of them."""

    def __init__(self, memory: CameraMemory) -> None:
        self.online_since: float | None = None
        self._memory = memory
        self._objects: dict[int, OpenObject] = {}
        self._crowded: set[str] = set()
        """The rules with a `min_count` that have fired, until there are fewer objects again."""

    def adopt(self, event: ObjectEvent) -> None:
        """Take on an object that was there before any rule was, from its latest event."""
        self._objects[event["id"]] = OpenObject(event)
        self._objects[event["id"]].update(event)

    def on_event(self, event: ObjectEvent, rules: Sequence[Rule]) -> list[AlertEvent]:
        now = event["time"]
        is_known = event["id"] in self._objects
        current = self._objects.setdefault(event["id"], OpenObject(event))
        if event["type"] == "new":
            current.was_found_parked = self._was_parked_there(event)
            current.rest_box = self._take_stationary_box(event)
            current.was_found_parked |= current.rest_box is not None
        has_arrived = event["type"] == "new" and current.rest_box is None
        current.update(event)
        alerts = []
        # After a crash, the `end` of an object is all that is seen of it, and must not fire a rule.
        if event["type"] != "end" or (is_known and not event.get("interrupted")):
            for rule in self._applying(rules, [current], now):
                if has_arrived or current.is_moving(now):
                    current.candidate_for.add(rule.name)
                current.note_crossings(rule)
                alerts += self._fire_if_due(rule, [current], now)
        current.forget_last_stop(now)
        if event["type"] == "end":
            self._remember_stationary_box(self._objects.pop(event["id"]), now)
        return alerts

    def on_tick(self, now: float, rules: Sequence[Rule], in_view: Container[int]) -> list[AlertEvent]:
        """Fire for objects that are still there when a cooldown ends, or moving when a rule's hours begin.

        `in_view` has the ids of the objects that are there now, since an `end` may be yet to be read.
        """
        if not self._objects:
            self._crowded.clear()
        present = [each for object_id, each in reversed(self._objects.items()) if object_id in in_view]
        alerts = []
        for rule in self._applying(rules, present, now):
            for each in present:
                if each.is_moving(now):
                    each.candidate_for.add(rule.name)
            alerts += self._fire_if_due(rule, present, now)
        for each in present:
            each.forget_last_stop(now)
        self._forget_stationary_boxes(now)
        return alerts

    def _applying(self, rules: Iterable[Rule], objects: Sequence[OpenObject], now: float) -> Iterator[Rule]:
        """The rules that apply now. The others forget these objects."""
        for rule in rules if objects else ():
            if rule.settings.is_about_objects and rule.applies(objects[0].event["camera"], now):
                yield rule
            else:
                self._crowded.discard(rule.name)
                for each in objects:
                    each.candidate_for.discard(rule.name)
                    each.crossings.pop(rule.name, None)

    def _fire_if_due(self, rule: Rule, subjects: Sequence[OpenObject], now: float) -> list[AlertEvent]:
        settings = rule.settings
        due = [each for each in subjects if each.is_news_to(rule) and each.matches(rule, now)]
        if not (due or rule.name in self._crowded):
            return []
        matching = [each for each in self._objects.values() if each.matches(rule, now)]
        if settings.min_count:
            matching = [each for each in matching if each.event["type"] != "end"]
            if len(matching) < settings.min_count:
                self._crowded.discard(rule.name)
                return []
        # By the absolute difference, a clock that is set back cannot silence the rule for long.
        since_last_s = abs(now - self._memory.fired_at.get(rule.name, -math.inf))
        is_same_crowd = bool(settings.min_count) and rule.name in self._crowded
        if since_last_s < settings.cooldown and not is_same_crowd:
            return []
        # One alert stands for all that waited for the cooldown's end, or a crowd would be reported for hours.
        is_for_all = settings.cooldown or settings.min_count
        for each in matching if is_for_all else due:
            if each.is_news_to(rule):
                each.reported_by.add(rule.name)
        if is_same_crowd or not due:
            return []
        if settings.min_count:
            self._crowded.add(rule.name)
        self._memory.fired_at[rule.name] = now
        return [_alert(rule, subject, matching, now) for subject in (due[:1] if is_for_all else due)]

    def _was_parked_there(self, event: ObjectEvent) -> bool:
        """A car that was lost in the dark is found again only as it drives off."""
        places = self._memory.stationary_boxes
        return any(each.label == event["label"] and is_same_place(each.box, box_of(event)) for each in places)

    def _take_stationary_box(self, event: ObjectEvent) -> Box | None:
        """If a new object is one that was lost while it stood still, where it stood. Its label may differ."""
        is_warming_up = self.online_since is not None and event["time"] - self.online_since < WARM_UP_S
        if event["stationary"] or is_warming_up:
            for place in self._memory.stationary_boxes:
                if is_same_place(place.box, box_of(event)):
                    self._memory.stationary_boxes.remove(place)
                    return place.box
        return None

    def _remember_stationary_box(self, ended: OpenObject, now: float) -> None:
        if ended.rest_box and not ended.is_moving(now):
            # What has stood for hours, such as a car that is lost in the dark, may stay for as many more.
            expires_at = now + max(REDETECTION_S, now - ended.event["start_time"])
            self._memory.stationary_boxes.append(
                StationaryBox(box=ended.rest_box, expires_at=expires_at, label=ended.event["label"])
            )
            del self._memory.stationary_boxes[:-MAX_STATIONARY_BOXES]

    def _forget_stationary_boxes(self, now: float) -> None:
        """Only once the camera has had time to find their objects again, however long it was off."""
        if self.online_since is not None and now - self.online_since > REDETECTION_S:
            places = self._memory.stationary_boxes
            places[:] = [place for place in places if place.expires_at > now]


def _alert(rule: Rule, subject: OpenObject, matching: Iterable[OpenObject], now: float) -> AlertEvent:
    event = subject.event
    zones = subject.matching_zones(rule.settings, now)
    dwell = subject.dwell(zones if rule.settings.zones else (), now)
    labels = [each.event["label"] for each in matching]
    sighting = Sighting(event, zones, subject.crossings.get(rule.name), dwell, labels)
    return alert_event(rule.name, event["camera"], now, object_message(rule, sighting, now), event)
