"""Where the network has lately seen animals. It takes one that turns towards the camera for a person."""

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
        while self._detections and time - self._detections[0][0] > 4 * EXISTENCE.max_missing_s:
            self._detections.popleft()

    def score_at(self, time: float, box: Box) -> float:
        """The sum of their scores, weighted by age, by distance and by the difference in size."""
        total, scale, middle = 0.0, size(box), centre(box)
        for seen_at, other, score in self._detections:
            distance, size_error = math.dist(middle, centre(other)) / scale, math.log(size(other) / scale)
            total += score * math.exp(
                (seen_at - time) / (2 * EXISTENCE.max_missing_s) - distance**2 / 2 - (2 * size_error) ** 2
            )
        return total
