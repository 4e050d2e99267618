"""The periodic scan of the whole frame at all scales, one tile at a time. It finds still objects."""

import math
from dataclasses import dataclass, field
from itertools import pairwise, product

import cv2
import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.stream.geometry import Region
from sightd.pipeline.stream.motion.background import BackgroundModel
from sightd.pipeline.stream.params import BACKGROUND, SEARCH

BAND_RATIO = math.sqrt(2)
_CHANGE = 6
"""Grey levels."""


@dataclass(slots=True)
class _ScanTile:
    region: Region
    cells: tuple[slice, slice]
    min_changed_cells: float
    background: NDArray[np.uint8] = field(init=False)
    """As it was when the tile was last searched."""
    expires_at: float = -math.inf


class TileScan:
    """Skips a tile whose background is unchanged since its last search, as the result would be too."""

    def __init__(
        self, background: BackgroundModel, min_height: float, aspect: float, time: float, period_s: float
    ) -> None:
        self._background = background
        self._period_s = period_s
        self._tiles = _make_tiles(background, min_height, aspect)
        self.unmasked_regions = [tile.region for tile in self._tiles]
        self._position = 0
        self._due_at = time

    def next_regions(self, time: float) -> list[Region]:
        """The tile that is due, if any."""
        if time < self._due_at or not self._tiles:
            return []
        tile = self._tiles[self._position % len(self._tiles)]
        self._position += 1
        self._due_at = max(self._due_at, time - 1) + self._period_s / len(self._tiles)
        if time < tile.expires_at:
            changed = cv2.absdiff(self._background_of(tile), tile.background) > _CHANGE
            if np.count_nonzero(changed) < tile.min_changed_cells:
                return []
        self._mark_searched(tile, time)
        return [tile.region]

    def mark_all_searched(self, time: float) -> None:
        for tile in self._tiles:
            self._mark_searched(tile, time)

    def _mark_searched(self, tile: _ScanTile, time: float) -> None:
        tile.background, tile.expires_at = self._background_of(tile), time + BACKGROUND.clutter_memory_s

    def _background_of(self, tile: _ScanTile) -> NDArray[np.uint8]:
        return np.array(self._background.mean[tile.cells], np.uint8)


def _make_tiles(background: BackgroundModel, min_height: float, aspect: float) -> list[_ScanTile]:
    (frame_height, frame_width), cell = background.shape, background.cell
    tiles = []
    height = min_height
    while height < 1.2 * frame_height:
        side = SEARCH.tile_side * height * max(1, math.sqrt(aspect / 0.4))
        rows, columns = (
            np.linspace(0, end, max(round(end / side), 1) + 1).tolist() for end in (frame_height, frame_width)
        )
        for (top, bottom), (left, right) in product(pairwise(rows), pairwise(columns)):
            row, column = int(top / cell), int(left / cell)
            unmasked = background.unmasked[row : math.ceil(bottom / cell), column : math.ceil(right / cell)]
            x, y, w, h = cv2.boundingRect(unmasked.astype(np.uint8))
            if w:
                x, y, margin = x + column, y + row, round(height / cell / 2)
                region = x * cell, y * cell, (x + w) * cell, (y + h) * cell, height, height * BAND_RATIO
                cells = np.s_[max(y - margin, 0) : y + h + margin, max(x - margin, 0) : x + w + margin]
                tiles.append(_ScanTile(region, cells, 0.15 * aspect * (height / cell) ** 2))
        height *= BAND_RATIO
    return tiles
