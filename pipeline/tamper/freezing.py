"""Telling a frozen picture from a still scene."""

import math
from collections import deque
from typing import NamedTuple

import cv2

from sightd.pipeline.detections import Image

_POOLING = 4
_STILL_TOLERANCE = 4
"""In grey levels of any pooled pixel. Encoding one picture again and again changes it by no more."""
_REPEAT_TOLERANCE = 0.05
"""In grey levels on average. The faintest noise makes keyframes differ by several times as much."""
_MIN_KEYFRAMES, _MIN_SECONDS = 3, 5.0
_EARLIER_PICTURES = 10
_REPEAT_LASTS_S = 20.0


class _Earlier(NamedTuple):
    thumbnail: Image
    time: float
    keyframes: int


class FreezeDetector:
    """An encoder repeats a still scene exactly, but only until a keyframe brings the sensor's new noise.

    So a picture is frozen if it is all but the same after several keyframes, with no change in between.
    """

    def __init__(self) -> None:
        self.still_since = math.inf
        """When the picture last changed. It is infinite for a source that has only ever shown one."""
        self._anchor: cv2.typing.MatLike | None = None
        self._earlier: deque[_Earlier] = deque(maxlen=_EARLIER_PICTURES)
        self._repeated_at = -math.inf

    def update(self, thumbnail: Image, time: float, keyframes: int) -> bool:
        """Whether it has been frozen since `still_since`."""
        pooled = cv2.resize(thumbnail, None, fx=1 / _POOLING, fy=1 / _POOLING, interpolation=cv2.INTER_AREA)
        if self._anchor is None:
            self._anchor = pooled
        elif cv2.norm(pooled, self._anchor, cv2.NORM_INF) > _STILL_TOLERANCE:
            self._anchor, self.still_since, self._repeated_at = pooled, time, -math.inf
            self._earlier.clear()
        repeats = [
            cv2.norm(thumbnail, earlier.thumbnail, cv2.NORM_L1) < _REPEAT_TOLERANCE * thumbnail.size
            for earlier in self._earlier
            if keyframes - earlier.keyframes >= _MIN_KEYFRAMES and time - earlier.time >= _MIN_SECONDS
        ]
        # A recording that loops repeats some earlier pictures too, but not most.
        if len(repeats) > 1 and sum(repeats) > len(repeats) / 2:
            self._repeated_at = time
        if not self._earlier or self._earlier[-1].keyframes != keyframes:
            self._earlier.append(_Earlier(thumbnail, time, keyframes))
        return self.still_since <= self._repeated_at and time - self._repeated_at < _REPEAT_LASTS_S
