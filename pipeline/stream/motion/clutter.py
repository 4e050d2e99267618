"""Where a camera's motion has turned out to be no object."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from sightd.pipeline.detections import Boxes
from sightd.pipeline.stream.geometry import Box, centre, scaled
from sightd.pipeline.stream.motion.background import BackgroundModel
from sightd.pipeline.stream.params import BACKGROUND

_SIDE = BACKGROUND.clutter_cells
_PRIOR_S = 3.0
"""A new camera counts as having been still for this long."""


class ClutterMap:
    """A coarse grid of the seconds of recent foreground that no object accounted for, as under trees."""

    def __init__(self, width: int, height: int) -> None:
        self._width, self._height = width, height
        self._seconds = np.zeros((_SIDE, _SIDE), np.float32)
        rows, columns = np.indices(self._seconds.shape)
        corners = np.stack([columns, rows, columns + 1, rows + 1], axis=2)
        self._boxes: Boxes = (corners * np.array([width, height] * 2) / _SIDE).astype(np.float32)
        self._updated_at = -math.inf
        self._observed_s = _PRIOR_S
        self.density = 0.0
        """The fraction of the frame and of the time that has been clutter."""

    def is_due(self, time: float) -> bool:
        return time - self._updated_at > BACKGROUND.motion_check_interval_s

    def update(self, time: float, background: BackgroundModel, objects: Sequence[Box]) -> None:
        """`objects` are the boxes of moving objects, which clear the places that they pass."""
        elapsed, self._updated_at = time - self._updated_at, time
        decay = math.exp(-elapsed / BACKGROUND.clutter_memory_s)
        self._seconds *= decay
        self._observed_s = max(decay * self._observed_s + min(elapsed, 1), _PRIOR_S)
        if background.foreground_cells:
            coverage = cv2.resize(
                background.foreground * np.uint8(255), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA
            )
            is_moving = cv2.dilate((coverage > 10).astype(np.uint8), np.ones((3, 3), np.uint8))
            self._seconds += min(elapsed, 1) * is_moving
        for box in objects:
            self._seconds[self.cells(box, margin=1)] /= 2
        self.density = cv2.mean(self._seconds)[0] / self._observed_s

    def on_scene_change(self) -> None:
        """Most of the frame changed although the camera didn't move: the light, or leaves at the lens."""
        self._seconds += 1

    def seconds_at(self, box: Box) -> float:
        seconds = self._seconds[self.cells(box)]
        return cv2.mean(seconds)[0] if seconds.size else 0

    def boxes_over(self, seconds: float) -> Boxes:
        """The cells that have more than this."""
        return self._boxes[self._seconds > seconds]

    def centre_cell(self, box: Box) -> tuple[int, int]:
        """Of a box inside the frame."""
        x, y = centre(box)
        return int(_SIDE * y / self._height), int(_SIDE * x / self._width)

    def cells(self, box: Box, margin: int = 0) -> tuple[slice, slice]:
        x1, y1, x2, y2 = scaled(box, _SIDE / self._width, _SIDE / self._height)
        return (
            slice(max(int(y1) - margin, 0), max(math.ceil(y2) + margin, 0)),
            slice(max(int(x1) - margin, 0), max(math.ceil(x2) + margin, 0)),
        )
