"""What a camera's tracks that came to nothing looked like. The same thing tends to start another."""

import math

import numpy as np

from sightd.pipeline.stream.geometry import size
from sightd.pipeline.stream.motion.kernels.boxes import APPEARANCE_LENGTH
from sightd.pipeline.stream.params import FILTER
from sightd.pipeline.stream.tracking.track import Track

_CAPACITY = 256
_SIZE_TOLERANCE = 0.3
"""Of the logarithm."""


class RejectedTracks:
    """A ring buffer of their appearances and sizes."""

    def __init__(self) -> None:
        self._appearances = np.zeros((_CAPACITY, APPEARANCE_LENGTH), np.float32)
        self._log_sizes = np.zeros(_CAPACITY, np.float32)
        self._count = 0

    def add(self, track: Track) -> None:
        row = self._count % _CAPACITY
        self._appearances[row], self._log_sizes[row] = track.appearance, math.log(size(track.box))
        self._count += 1

    def similar_to(self, track: Track) -> float:
        """How many look like it, with a Gaussian kernel."""
        if not self._count:
            return 0
        levels = np.abs(self._appearances[: self._count] - track.appearance).mean(axis=1)
        sizes = self._log_sizes[: self._count] - math.log(size(track.box))
        return float(
            np.exp(-((levels / FILTER.levels_per_nat / 2) ** 2) - (sizes / _SIZE_TOLERANCE) ** 2).sum()
        )
