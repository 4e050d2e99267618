"""Zones and lines, and each object's state with respect to them."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np

from sightd.pipeline.stream.geometry import Box, centre
from sightd.pipeline.stream.labels import traits_of
from sightd.pipeline.stream.settings import SceneSettings
from sightd.pipeline.stream.types import LineCrossing

HYSTERESIS, STATIONARY_HYSTERESIS = 0.08, 0.25
"""How far past an edge an object must go, in box heights, so that jitter causes no events."""
NARROW_ZONE_DELAY_S = 0.3
"""An object that is inside a zone by less than the hysteresis enters it after this long."""

Position = tuple[float, float]
_DIRECTIONS = [(math.cos(turn * math.pi / 4), math.sin(turn * math.pi / 4)) for turn in range(8)]


class ZoneGeometry:
    """A camera's zones and lines in pixels, and its crossing counts by line and direction."""

    def __init__(
        self, settings: SceneSettings, shape: tuple[int, ...], crossings: Counter[tuple[str, str]]
    ) -> None:
        self.settings = settings
        self.crossings = crossings
        self._height, self._width = shape
        size = self._width, self._height
        self.polygons = {
            name: np.multiply(zone.points, size, dtype=np.float32) for name, zone in settings.zones.items()
        }
        self.segments = {
            name: np.multiply(line.points, size).tolist() for name, line in settings.lines.items()
        }

    def anchor(self, box: Box, label: str) -> Position:
        """The point of a box that is tested against zones and lines."""
        x, y = centre(box)
        return self._clamp(x, box[3] if traits_of(label).stands_on_ground else y)

    def is_clear(self, distance: Callable[[Position], float], point: Position, margin: float) -> bool:
        """Whether `point` is `margin` past an edge, or half way from that edge to the frame's border."""
        x, y = point
        past = distance(point)
        if past >= margin or past <= 0:
            return past > 0
        if margin < x < self._width - margin and margin < y < self._height - margin:
            return False
        farthest = max(distance(self._clamp(x + margin * dx, y + margin * dy)) for dx, dy in _DIRECTIONS)
        return past >= farthest / 2 and farthest < margin

    def _clamp(self, x: float, y: float) -> Position:
        return min(max(x, 1), self._width - 1), min(max(y, 1), self._height - 1)


@dataclass(slots=True)
class ZoneState:
    """The zones that one object is in, and its side of each line."""

    zones: list[str] = field(default_factory=list)
    dwell: dict[str, float] = field(default_factory=dict)
    """Seconds in each zone that it has visited."""
    _arrived_at: dict[str, float] = field(default_factory=dict)
    _counted_until: dict[str, float] = field(default_factory=dict)
    """For each zone that it is in, the time up to which `dwell` counts."""
    _last_clear: dict[str, tuple[list[list[float]], Position]] = field(default_factory=dict)
    """For each line, its ends, and the last position that was clearly on one side of it."""

    def update(
        self,
        geometry: ZoneGeometry,
        box: Box,
        label: str,
        time: float,
        stationary: bool = False,
        error: float = 0,
    ) -> list[LineCrossing]:
        """Move the object to `box`. Returns the lines that it crossed. `error` bounds that of its edges."""
        point = geometry.anchor(box, label)
        margin = max((STATIONARY_HYSTERESIS if stationary else HYSTERESIS) * (box[3] - box[1]), error)
        zones = [name for name, zone in geometry.settings.zones.items() if zone.applies_to(label)]
        for name in zones:
            self._update_zone(geometry, name, point, margin, time)
        self._counted_until = {name: when for name, when in self._counted_until.items() if name in zones}
        self.zones = sorted(self._counted_until)
        crossed = []
        for name, line in geometry.settings.lines.items():
            if line.applies_to(label) and (direction := self._cross(geometry, name, point, margin)):
                geometry.crossings[name, direction] += 1
                count = geometry.crossings[name, direction]
                crossed.append(LineCrossing(line=name, direction=direction, count=count))
        return crossed

    def _update_zone(
        self, geometry: ZoneGeometry, name: str, point: Position, margin: float, time: float
    ) -> None:
        def outside_by(position: Position) -> float:
            return -cv2.pointPolygonTest(geometry.polygons[name], position, True)

        was_inside = name in self._counted_until
        depth = -outside_by(point)
        if geometry.is_clear(outside_by, point, margin) if was_inside else depth < 0:
            self._arrived_at.pop(name, None)
            self._counted_until.pop(name, None)
            return
        arrived_at = self._arrived_at.setdefault(name, time)
        delay = max(geometry.settings.zones[name].dwell, 0 if depth > margin else NARROW_ZONE_DELAY_S)
        if was_inside or time - arrived_at >= delay:
            self.dwell[name] = self.dwell.get(name, 0) + time - self._counted_until.get(name, arrived_at)
            self._counted_until[name] = time

    def _cross(
        self, geometry: ZoneGeometry, name: str, point: Position, margin: float
    ) -> Literal["in", "out"] | None:
        start, end = geometry.segments[name]
        side = math.copysign(1, _signed_distance(start, end, point))
        ends, before = self._last_clear.setdefault(name, ([start, end], point))
        if ends != [start, end]:  # The line has been moved, or the frame's size has changed.
            ends, before = self._last_clear[name] = [start, end], point
        if not geometry.is_clear(lambda each: side * _signed_distance(start, end, each), point, margin):
            return None
        self._last_clear[name] = ends, point
        if side * _signed_distance(start, end, before) >= 0:
            return None
        if _signed_distance(before, point, start) * _signed_distance(before, point, end) > 0:
            return None  # It passed beyond one end of the line.
        return "in" if side > 0 else "out"


def _signed_distance(start: Position, end: Position, point: Position) -> float:
    """The distance from a line, positive below one that runs from left to right."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    return (dx * (point[1] - start[1]) - dy * (point[0] - start[0])) / math.hypot(dx, dy)
