"""Training the cascade: rounds of boosting, each on the mistakes of the rounds before."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from sightd.models.cascade import CELL, CHANNELS, MAX_RECTANGLE, SCORE_UNIT, Cascade, Window
from sightd.pipeline.datasets.dataset import Photo
from sightd.pipeline.detections import Boxes
from sightd.pipeline.kernels.cascade import corners_of, measure
from sightd.pipeline.kernels.layout import LEVELS_PER_OCTAVE
from sightd.pipeline.pyramid import Pyramid, places_of, scratch_tile
from sightd.pipeline.training.augmentation import in_shape, shaken
from sightd.pipeline.training.boosting import Boosting, boost
from sightd.pipeline.training.sampling import Sampler

FEATURES = 8000
FLOOR = -1.0
BOOSTING = Boosting()

_LONGEST_SIDE = 8


def open_cascade(window: Window) -> Cascade:
    """A cascade of no trees, which passes every window."""
    splits, leaves, floors = np.empty((0, 3), np.int16), np.empty((0, 4), np.int16), np.empty(0, np.int16)
    return Cascade(window, np.empty((0, 3, 5), np.uint8), splits, leaves, floors)


class CascadeTrainer:
    """Holds a pool of rectangles and each example's sums over them, at 8 bits."""

    def __init__(self, sampler: Sampler, photos: Sequence[Photo], each: float) -> None:
        self._sampler, self._window, self._each = sampler, sampler.recipe.window, each
        self._rectangles = _draw_rectangles(self._window, sampler.random)
        self._corners = corners_of(self._rectangles)
        self._examples: list[tuple[NDArray[np.uint8], bool]] = []

        # A first look at both classes fixes the range that each sum is cut down from.
        objects = sum(len(photo.boxes) for photo in photos)
        seen = sampler.positives(photos, 400 / objects, lambda *copy: self._measure(*copy[:2]))
        seen.append(sampler.negatives(photos, open_cascade(self._window), 400, self._measure))
        self._lows, highs = np.percentile(np.concatenate(seen), (0.5, 99.5), axis=0).astype(np.int32)
        self._steps = (highs - self._lows) // 255 + 1

    def add_positives(self, photos: Sequence[Photo]) -> None:
        window = self._window

        def take(pyramid: Pyramid, box: Boxes, random: np.random.Generator) -> NDArray[np.uint8]:
            # The nearest window is up to half a cell and half a level away.
            shaped = in_shape(box, window.width / window.height)
            return self._levels(pyramid, shaken(shaped, CELL / 2 / window.height, 0.5 / LEVELS_PER_OCTAVE, random))

        if rows := self._sampler.positives(photos, self._each, take):
            self._examples.append((np.concatenate(rows), True))

    def add_negatives(self, photos: Sequence[Photo], cascade: Cascade, too_good: float) -> int:
        """Mine with `cascade`, and return how many were found."""
        rows = self._sampler.negatives(photos, cascade, self._sampler.recipe.negatives, self._levels, too_good)
        self._examples.append((rows, False))
        return len(rows)

    def fit(self, count: int) -> Cascade:
        positive = np.concatenate([np.full(len(rows), truth) for rows, truth in self._examples])
        table = np.empty((len(self._rectangles), len(positive)), np.uint8)
        start = 0
        for rows, _ in self._examples:
            for block in np.array_split(rows, len(rows) // 128 + 1):  # Transposed where the cache can hold it.
                table[:, start : start + len(block)] = block.T
                start += len(block)

        features, splits, leaves = [], [], []
        for tree in islice(boost(table, positive, BOOSTING, self._sampler.random), count):
            features.append(tree.features)
            splits.append(tree.splits)
            leaves.append(tree.leaves)
            self._sampler.progress(f"boosting {count} trees", len(leaves), count)
        sums = self._lows[features] + self._steps[features] * splits
        return Cascade(
            self._window,
            self._rectangles[features],
            sums.clip(-(2**15), 2**15 - 1).astype(np.int16),
            (SCORE_UNIT * np.array(leaves)).round().astype(np.int16),
            np.full(count, SCORE_UNIT * FLOOR, np.int16),
        )

    def _measure(self, pyramid: Pyramid, boxes: Boxes) -> NDArray[np.int16]:
        columns, rows = self._window.columns, self._window.rows
        places = places_of(boxes, self._window.height, CELL * columns, CELL * rows)
        sums = np.empty((len(boxes), len(self._corners)), np.int16)
        measure(pyramid.pixels, pyramid.octaves, places, columns, rows, self._corners, scratch_tile(), sums)
        return sums

    def _levels(self, pyramid: Pyramid, boxes: Boxes) -> NDArray[np.uint8]:
        levels = (self._measure(pyramid, boxes) - self._lows).astype(np.float32) / self._steps.astype(np.float32)
        return np.asarray(levels.clip(0, 255), np.uint8)


def _draw_rectangles(window: Window, random: np.random.Generator) -> NDArray[np.uint8]:
    """Rows of channel, x, y, width, height."""
    grid = np.array([window.columns, window.rows])
    extents = random.integers(1, np.minimum(grid, _LONGEST_SIDE) + 1, (FEATURES, 2))
    corners = random.integers(0, grid - extents + 1)
    rectangles = np.c_[random.integers(0, CHANNELS, FEATURES), corners, extents]
    return np.unique(rectangles[extents.prod(axis=1) <= MAX_RECTANGLE], axis=0).astype(np.uint8)
