"""How often showing the network a place's motion has found something new."""

import math
from collections.abc import Sequence

import numpy as np

from sightd.pipeline.stream.geometry import Box, intersection
from sightd.pipeline.stream.motion.clutter import ClutterMap
from sightd.pipeline.stream.params import BACKGROUND, EXISTENCE, NETWORK

_PRIOR = 0.5


class MotionYield:
    """A road is soon worth a view of every blob, and a tree only of one now and then."""

    def __init__(self, grid: ClutterMap) -> None:
        self._grid = grid
        shape = BACKGROUND.clutter_cells, BACKGROUND.clutter_cells
        self._views, self._finds = np.zeros((2, *shape))
        self._viewed_at = np.full(shape, -math.inf)
        self._pending: list[Box] = []

    def gain(self, time: float, blob: Box) -> float:
        """It grows with the wait, so that a visitor in a fruitless place is found too."""
        cell = self._grid.centre_cell(blob)
        rate = (self._finds.item(cell) + _PRIOR) / (self._views.item(cell) + 1)
        waited = (time - self._viewed_at.item(cell)) / (2 * EXISTENCE.novelty_s)
        return NETWORK.motion_gain * min(rate * waited, max(rate, _PRIOR))

    def add_view(self, time: float, crop: Box, blobs: Sequence[Box]) -> None:
        self._viewed_at[self._grid.cells(crop)] = time
        self._pending += blobs

    def add_finds(self, elapsed_s: float, found: Sequence[Box]) -> None:
        """Take the new tracks that the last views have started."""
        decay = math.exp(-elapsed_s / NETWORK.yield_memory_s)
        self._views *= decay
        self._finds *= decay
        for blob in self._pending:
            cells = self._grid.cells(blob, margin=1)
            self._views[cells] += 1
            self._finds[cells] += any(intersection(blob, box) for box in found)
        self._pending.clear()
