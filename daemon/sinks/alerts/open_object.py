"""One object that is in view: what it has done, and whether that meets a rule. There is no I/O here."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from sightd.daemon.events.types import ObjectEvent
from sightd.daemon.sinks.alerts.rules import Rule
from sightd.daemon.sinks.alerts.settings import RuleSettings, is_among
from sightd.pipeline.stream.geometry import Box, iou
from sightd.pipeline.stream.types import LineCrossing

SAME_PLACE_IOU = 0.5
SETTLE_S = 4.0
"""A parked object whose box jitters is stationary again within this long. The tracker needs two seconds."""


def box_of(event: ObjectEvent) -> Box:
    x1, y1, x2, y2 = event["box"]
    return x1, y1, x2, y2


def is_same_place(first: Box, second: Box) -> bool:
    return iou(first, second) >= SAME_PLACE_IOU


@dataclass
class OpenObject:
    event: ObjectEvent
    """The latest."""
    rest_box: Box | None = None
    """Where it last stood still."""
    was_found_parked: bool = False
    """Whether it stood there already when it was first seen."""
    moving_since: float = math.inf
    candidate_for: set[str] = field(default_factory=set)
    """The rules during whose hours it has arrived or moved. Only those can fire for it."""
    crossings: dict[str, LineCrossing] = field(default_factory=dict)
    """By rule, its last crossing of one of that rule's lines."""
    reported_by: set[str] = field(default_factory=set)
    _first_box: Box | None = None
    """Until it has gone from there."""
    _first_zones: set[str] = field(default_factory=set)
    """Those that it was found parked in, and has not left."""
    _stood_in: set[str] = field(default_factory=set)
    _rest_zones: set[str] = field(default_factory=set)
    """Those of its last stop. It may be out of them by the time that it counts as moving."""

    def __post_init__(self) -> None:
        self._first_box = box_of(self.event)

    def update(self, event: ObjectEvent) -> None:
        self.event = event
        box = box_of(event)
        if self._first_box and not is_same_place(box, self._first_box):
            self._first_box = None
        if event["stationary"]:
            self.was_found_parked |= self._first_box is not None
            self.rest_box = box
            self._rest_zones.update(event["zones"])
            self._stood_in.update(event["zones"])
            self.moving_since = math.inf
        else:
            self.moving_since = min(self.moving_since, event["time"])
        self._first_zones.intersection_update(event["zones"])
        if self.was_found_parked and self._first_box:
            self._first_zones.update(event["zones"])
            self._stood_in.update(event["zones"])

    def is_moving(self, now: float) -> bool:
        if self.event["stationary"]:
            return False
        if self.rest_box is None or self.event["crossed"] or now - self.moving_since >= SETTLE_S:
            return True
        return not is_same_place(box_of(self.event), self.rest_box)

    def forget_last_stop(self, now: float) -> None:
        """Call it once the rules have seen the object as it is now."""
        if self.is_moving(now):
            self._rest_zones.clear()

    def note_crossings(self, rule: Rule) -> None:
        settings = rule.settings
        for crossing in self.event["crossed"] if settings.lines else ():
            has_direction = settings.direction in (None, crossing["direction"])
            if has_direction and is_among(crossing["line"], settings.lines):
                self.crossings[rule.name] = crossing

    def is_news_to(self, rule: Rule) -> bool:
        return rule.name in self.candidate_for and rule.name not in self.reported_by

    def matches(self, rule: Rule, now: float) -> bool:
        settings = rule.settings
        return (
            is_among(self.event["label"], settings.labels)
            and is_among(self.event.get("identity"), settings.names)
            and (not settings.lines or rule.name in self.crossings)
            and (
                bool(self.matching_zones(settings, now))
                if settings.zones
                else self._matches_view(settings, now)
            )
        )

    def matching_zones(self, settings: RuleSettings, now: float) -> list[str]:
        return sorted(
            zone
            for zone in self._zones_for(settings, now)
            if is_among(zone, settings.zones)
            and (not settings.zones or self.dwell([zone], now) >= (settings.min_dwell or 0))
        )

    def dwell(self, zones: Iterable[str], now: float) -> float:
        """Its most seconds in one of these zones, or with none, its seconds in view."""
        event = self.event
        since_event_s = 0 if event["type"] == "end" else max(now - event["time"], 0)
        in_zones = (event["dwell"].get(zone, 0) + since_event_s * (zone in event["zones"]) for zone in zones)
        return max(in_zones, default=(event["end_time"] or now) - event["start_time"])

    def _zones_for(self, settings: RuleSettings, now: float) -> set[str]:
        zones = set(self.event["zones"])
        if settings.when == "arrives":
            return zones - self._first_zones if self._has_stopped() else set()
        if settings.when == "leaves":
            if self._has_left_view():
                return self._stood_in
            return self._stood_in - zones if self.is_moving(now) else set()
        if settings.zones and settings.lines:  # the two need not overlap, so a zone that it has left counts
            zones.update(self.event["dwell"])
        return zones if settings.min_count else zones | self._rest_zones

    def _matches_view(self, settings: RuleSettings, now: float) -> bool:
        """For a rule without zones, the whole view is the place."""
        if self.dwell((), now) < (settings.min_dwell or -math.inf):
            return False
        if settings.when == "arrives":
            return self._has_stopped() and not self.was_found_parked
        return settings.when is None or self._has_left_view()

    def _has_stopped(self) -> bool:
        return self.event["stationary"] and self._first_box is None

    def _has_left_view(self) -> bool:
        """Not if it was lost where it stood, as in the dark, or if the camera stopped."""
        event = self.event
        stood_at = self.rest_box
        if event["type"] != "end" or event.get("cut_short") or event["stationary"]:
            return False
        return (
            not is_same_place(box_of(event), stood_at)
            if stood_at
            else self.was_found_parked and not self._first_box
        )
