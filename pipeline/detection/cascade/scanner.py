"""The first stage: cascades over a pyramid, which they share."""

import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sightd.models.cascade.trees import CHANNELS, Cascade
from sightd.pipeline.detection.cascade.kernels.scan import scan
from sightd.pipeline.detection.cascade.kernels.tiling import lay_out
from sightd.pipeline.detection.cascade.kernels.trees import PackedCascades, batch_corners_of, corners_of
from sightd.pipeline.detection.cascade.pyramid import Pyramid, scratch_tile
from sightd.pipeline.detections import SearchStats

Hits = NDArray[np.float64]
"""Rows of x1, y1, x2, y2, cascade score: the object's box in each window that passed."""

RegionRows = Sequence[Sequence[float]] | NDArray[np.floating]
"""One cascade's part of `Regions`."""


class Scanner:
    def __init__(self, cascades: Sequence[Cascade]) -> None:
        windows = [cascade.window for cascade in cascades]
        distinct, numbers = zip(*map(_distinct_rectangles, cascades), strict=True)
        firsts = np.cumsum([0, *map(len, distinct[:-1])])
        self._cascades = PackedCascades(
            np.concatenate([corners_of(cascade.rectangles) for cascade in cascades]),
            np.concatenate(
                [np.c_[cascade.splits, cascade.leaves, cascade.rejection_thresholds] for cascade in cascades]
            ),
            np.cumsum([0, *map(len, cascades)]),
            np.array([cascade.rectangles[..., 0].max(initial=0) + 1 for cascade in cascades], np.int64),
            np.array([(window.columns, window.rows, window.width, window.height) for window in windows]),
            np.concatenate(list(map(batch_corners_of, distinct, (window.columns for window in windows)))),
            firsts[:, None] + [np.searchsorted(own[:, 0], range(CHANNELS + 1)) for own in distinct],
            np.concatenate(numbers),
        )

    def lay_out(
        self, regions: Sequence[RegionRows], width: int, height: int
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The patches and tiles that cover each cascade's regions, whose heights must be positive."""
        numbered = [(*row, number) for number, own in enumerate(regions) for row in own]
        rows = np.array(numbered, np.float64).reshape(-1, 7)
        return lay_out(rows, self._cascades.windows, width, height)

    def scan(self, pyramid: Pyramid, regions: Sequence[RegionRows], stats: SearchStats) -> list[Hits]:
        """For each cascade, the windows of its regions that pass."""
        started = time.perf_counter()
        patches, tiles = self.lay_out(regions, pyramid.width, pyramid.height)
        hits, tested, integral_ns = scan(
            pyramid.pixels, pyramid.octaves, patches, tiles, self._cascades, scratch_tile()
        )
        stats.seconds["integral"] += integral_ns / 1e9
        stats.seconds["cascade"] += time.perf_counter() - started - integral_ns / 1e9
        stats.windows["cascade"] += tested
        return hits


def _distinct_rectangles(cascade: Cascade) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """In order of channel, and which of them each node has. About a third of the nodes repeat one."""
    rectangles = cascade.rectangles.reshape(-1, 5)
    keys = np.ravel_multi_index(tuple(rectangles.T), (256,) * 5)
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return rectangles[firsts], numbers.astype(np.uint32)
