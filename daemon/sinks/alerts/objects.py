"""Deciding which of one camera's objects fire which rules. There is no I/O here."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from sightd.daemon.events.protocol import alert_event
from sightd.daemon.events.types import AlertEvent, ObjectEvent
from sightd.daemon.sinks.alerts.memory import CameraMemory, StationaryBox
from sightd.daemon.sinks.alerts.messages import object_message
from sightd.daemon.sinks.alerts.rules import Rule
from sightd.daemon.sinks.alerts.settings import RuleSettings, is_among
from sightd.pipeline.stream.geometry import Box, iou
from sightd.pipeline.stream.types import LineCrossing

SAME_PLACE_IOU = 0.5
SETTLE_S = 4.0
"""A parked object whose box jitters is stationary again within this long. The tracker needs two seconds."""
WARM_UP_S = 60.0
"""For this long after a camera connects, a parked object may at first be reported as moving."""
REDETECTION_S = 600.0
"""An object that is still where it was lost is found again within this long."""
MAX_STATIONARY_BOXES = 256


@dataclass
class _OpenObject:
    event: ObjectEvent
    """The latest."""
    rest_box: Box | None = None
    """Where it last stood still."""
    rest_zones: set[str] = field(default_factory=set)
    """The zones in which it has stood still. It may be out of them by the time that it counts as moving."""
    moving_since: float = math.inf
    candidate_for: set[str] = field(default_factory=set)
    """The rules during whose hours it has arrived or moved. Only those can fire for it."""
    crossings: dict[str, LineCrossing] = field(default_factory=dict)
    """By rule, its last crossing of one of that rule's lines."""
    reported_by: set[str] = field(default_factory=set)

    def update(self, event: ObjectEvent) -> None:
        self.event = event
        if event["stationary"]:
            self.rest_box = _box(event)
            self.rest_zones.update(event["zones"])
            self.moving_since = math.inf
        else:
            self.moving_since = min(self.moving_since, event["time"])

    def is_moving(self, now: float) -> bool:
        if self.event["stationary"]:
            return False
        if self.rest_box is None or self.event["crossed"] or now - self.moving_since >= SETTLE_S:
            return True
        return iou(_box(self.event), self.rest_box) < SAME_PLACE_IOU

    def forget_rest_zones(self, now: float) -> None:
        """Call it once the rules have seen the object as it is now."""
        if self.is_moving(now):
            self.rest_zones.clear()

    def note_crossings(self, rule: Rule) -> None:
        settings = rule.settings
        for crossing in self.event["crossed"] if settings.lines else ():
            has_direction = settings.direction in (None, crossing["direction"])
            if has_direction and is_among(crossing["line"], settings.lines):
                self.crossings[rule.name] = crossing

    def is_due(self, rule: Rule) -> bool:
        """Whether the rule would fire for it, cooldown aside."""
        settings = rule.settings
        return (
            rule.name in self.candidate_for
            and rule.name not in self.reported_by
            and is_among(self.event["label"], settings.labels)
            and is_among(self.event.get("identity"), settings.names)
            and (not settings.zones or bool(self.matching_zones(settings)))
            and (not settings.lines or rule.name in self.crossings)
        )

    def matching_zones(self, settings: RuleSettings) -> list[str]:
        """With lines too, a zone that it has left counts: the two need not overlap."""
        zones = {*self.event["zones"], *self.rest_zones}
        if settings.zones and settings.lines:
            zones.update(self.event["dwell"])
        return sorted(zone for zone in zones if is_among(zone, settings.zones))


class ObjectAlerts:
    """One camera's open objects, and what each rule has made of them."""

    def __init__(self, memory: CameraMemory) -> None:
        self.online_since: float | None = None
        self._memory = memory
        self._objects: dict[int, _OpenObject] = {}

    def adopt(self, event: ObjectEvent) -> None:
        """Take on an object that was there before any rule was, from its latest event."""
        self._objects[event["id"]] = _OpenObject(event)
        self._objects[event["id"]].update(event)

    def on_event(self, event: ObjectEvent, rules: Sequence[Rule]) -> list[AlertEvent]:
        now = event["time"]
        is_known = event["id"] in self._objects
        current = self._objects.setdefault(event["id"], _OpenObject(event))
        if event["type"] == "new":
            current.rest_box = self._take_stationary_box(event)
        has_arrived = event["type"] == "new" and current.rest_box is None
        current.update(event)
        alerts = []
        # After a crash, the `end` of an object is all that is seen of it, and must not fire a rule.
        if event["type"] != "end" or (is_known and not event.get("interrupted")):
            for rule in self._applying(rules, [current], now):
                if has_arrived or current.is_moving(now):
                    current.candidate_for.add(rule.name)
                current.note_crossings(rule)
                alerts += self._fire_if_due(rule, current, now)
        current.forget_rest_zones(now)
        if event["type"] == "end":
            self._remember_stationary_box(self._objects.pop(event["id"]), now)
        return alerts

    def on_tick(self, now: float, rules: Sequence[Rule], in_view: Container[int]) -> list[AlertEvent]:
        """Fire for objects that are still there when a cooldown ends, or moving when a rule's hours begin.

        `in_view` has the ids of the objects that are there now, since an `end` may be yet to be read.
        """
        present = [each for object_id, each in reversed(self._objects.items()) if object_id in in_view]
        alerts = []
        for rule in self._applying(rules, present, now):
            for each in present:
                if each.is_moving(now):
                    each.candidate_for.add(rule.name)
            for each in present:
                alerts += self._fire_if_due(rule, each, now)
        for each in present:
            each.forget_rest_zones(now)
        self._forget_stationary_boxes(now)
        return alerts

    def _applying(self, rules: Iterable[Rule], objects: Sequence[_OpenObject], now: float) -> Iterator[Rule]:
        """The rules that apply now. The others forget these objects."""
        for rule in rules if objects else ():
            if rule.settings.is_about_objects and rule.applies(objects[0].event["camera"], now):
                yield rule
            else:
                for each in objects:
                    each.candidate_for.discard(rule.name)
                    each.crossings.pop(rule.name, None)

    def _fire_if_due(self, rule: Rule, subject: _OpenObject, now: float) -> list[AlertEvent]:
        # By the absolute difference, a clock that is set back cannot silence the rule for long.
        since_last_s = abs(now - self._memory.fired_at.get(rule.name, -math.inf))
        if since_last_s < rule.settings.cooldown or not subject.is_due(rule):
            return []
        self._memory.fired_at[rule.name] = now
        # One alert stands for all that waited for the cooldown's end, or a crowd would be reported for hours.
        for each in self._objects.values() if rule.settings.cooldown else [subject]:
            if each.is_due(rule):
                each.reported_by.add(rule.name)
        event = subject.event
        message = object_message(
            event, subject.matching_zones(rule.settings), subject.crossings.get(rule.name)
        )
        return [alert_event(rule.name, event["camera"], now, message, event)]

    def _take_stationary_box(self, event: ObjectEvent) -> Box | None:
        """If a new object is one that was lost while it stood still, where it stood. Its label may differ."""
        is_warming_up = self.online_since is not None and event["time"] - self.online_since < WARM_UP_S
        if event["stationary"] or is_warming_up:
            for place in self._memory.stationary_boxes:
                if iou(place.box, _box(event)) >= SAME_PLACE_IOU:
                    self._memory.stationary_boxes.remove(place)
                    return place.box
        return None

    def _remember_stationary_box(self, ended: _OpenObject, now: float) -> None:
        if ended.rest_box and not ended.is_moving(now):
            # What has stood for hours, such as a car that is lost in the dark, may stay for as many more.
            expires_at = now + max(REDETECTION_S, now - ended.event["start_time"])
            self._memory.stationary_boxes.append(StationaryBox(box=ended.rest_box, expires_at=expires_at))
            del self._memory.stationary_boxes[:-MAX_STATIONARY_BOXES]

    def _forget_stationary_boxes(self, now: float) -> None:
        """Only once the camera has had time to find their objects again, however long it was off."""
        if self.online_since is not None and now - self.online_since > REDETECTION_S:
            places = self._memory.stationary_boxes
            places[:] = [place for place in places if place.expires_at > now]


def _box(event: ObjectEvent) -> Box:
    x1, y1, x2, y2 = event["box"]
    return x1, y1, x2, y2
