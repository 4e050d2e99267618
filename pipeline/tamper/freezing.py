"""Telling a frozen picture from a still scene."""

import math
from zlib import crc32

import cv2

from sightd.pipeline.detections import Image

_POOLING = 4
_TOLERANCE = 3
"""In grey levels of pooled pixels. Encoding one picture again and again changes it by no more."""
_MIN_KEYFRAMES = 3
_REPEAT_S = 10.0
_MAX_CHECKSUMS = 256


class FreezeDetector:
    """An encoder repeats a still scene exactly, but only until a keyframe brings the sensor's new noise.

    So a picture is frozen if it comes back bit for bit after several keyframes, with no change in between.
    """

    def __init__(self) -> None:
        self.still_since = math.inf
        """When the picture last changed. It is infinite for a source that has only ever shown one."""
        self._anchor: cv2.typing.MatLike | None = None
        self._first_seen: dict[int, tuple[float, int]] = {}
        """By checksum, the time and the count of keyframes."""
        self._repeated_at = -math.inf

    def update(self, thumbnail: Image, time: float, keyframes: int) -> bool:
        """Whether it has been frozen since `still_since`."""
        pooled = cv2.resize(thumbnail, None, fx=1 / _POOLING, fy=1 / _POOLING, interpolation=cv2.INTER_AREA)
        if self._anchor is None:
            self._anchor = pooled
        elif cv2.norm(pooled, self._anchor, cv2.NORM_INF) > _TOLERANCE:
            self._anchor, self.still_since, self._repeated_at = pooled, time, -math.inf
            self._first_seen.clear()
        if len(self._first_seen) >= _MAX_CHECKSUMS:
            self._first_seen.clear()
        first_time, first_count = self._first_seen.setdefault(crc32(thumbnail.tobytes()), (time, keyframes))
        if time - first_time >= _REPEAT_S and keyframes - first_count >= _MIN_KEYFRAMES:
            self._repeated_at = time
        return self.still_since <= self._repeated_at > time - 3 * _REPEAT_S
