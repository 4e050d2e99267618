"""Where the network has lately seen animals. It may take one that turns towards the camera for a person."""

import math
from collections import deque
from collections.abc import Iterable

from sightd.pipeline.stream.geometry import Box, centre, size
from sightd.pipeline.stream.params import EXISTENCE

_CAPACITY = 64


class RecentAnimals:
    def __init__(self) -> None:
        self._detections: deque[tuple[float, Box, float]] = deque(maxlen=_CAPACITY)

    def add(self, time: float, found: Iterable[tuple[Box, float]]) -> None:
        """`found` has each detection's box and score."""
        self._detections.extend((time, box, score) for box, score in found)
        while self._detections and time - self._detections[0][0] > 2 * EXISTENCE.animal_memory_s:
            self._detections.popleft()

    def score_at(self, time: float, box: Box) -> float:
        """The sum of their scores, weighted by age, and by Gaussian kernels of distance and size."""
        total, scale, middle = 0.0, size(box), centre(box)
        for seen_at, other, score in self._detections:
            age = (time - seen_at) / EXISTENCE.animal_memory_s
            distance = math.dist(middle, centre(other)) / scale
            log_size_ratio = math.log(size(other) / scale)
            total += score * math.exp(-age - distance**2 / 2 - 4 * log_size_ratio**2)
        return total
