"""Boosted trees as the kernels read them, and the loop that runs them on a vector of windows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.models.cascade.trees import MAX_SCORE
from sightd.pipeline.detection.cascade.kernels.channels import PLANE, TILE
from sightd.pipeline.detection.cascade.kernels.resample import LANES
from sightd.pipeline.simd.jit import inlined
from sightd.pipeline.simd.target import SHORTS
from sightd.pipeline.simd.vector import Vector, bits, minimum, where

CLUSTER = LANES // 4
"""Neighbouring windows that are read together once most of a run is rejected."""

Trees = tuple[int, int]
"""A range of trees: start and stop."""


class PackedCascades(NamedTuple):
    """The cascades of several models end to end, as the kernel reads them."""

    corners: NDArray[np.uint32]
    """(trees * 3, 4), from `corners_of`."""
    parameters: NDArray[np.int16]
    """(trees, 8): three splits, four leaves and the rejection threshold."""
    starts: NDArray[np.int64]
    """Each model's first tree, and the end."""
    channels: NDArray[np.int64]
    """How many planes each model reads."""
    windows: NDArray[np.float64]
    """(models, 4): the window's columns and rows of cells, and its object's width and height."""
    rectangles: NDArray[np.uint32]
    """(n, 4), from `batch_corners_of`: each model's distinct rectangles, by channel."""
    rectangle_starts: NDArray[np.int64]
    """(models, CHANNELS + 1): the first of each channel, and the end."""
    rectangle_numbers: NDArray[np.uint32]
    """(trees * 3,): which of its model's distinct rectangles a node has."""


class Survivors(NamedTuple):
    """Clusters of windows that no tree has rejected yet."""

    offsets: NDArray[np.int64]
    """The offset of each cluster's first window in the tile."""
    alive: NDArray[np.int64]
    """A bit for each of its windows."""
    scores: NDArray[np.int16]
    """The clusters' scores, end to end, followed by scratch space for one run."""


def corners_of(rectangles: NDArray[np.uint8]) -> NDArray[np.uint32]:
    """Offsets in a tile, from the cell before a window's first, for rows of channel, x, y, width, height."""
    channel, x, y, width, height = rectangles.reshape(-1, 5).astype(np.uint32).T
    return _corners(channel * PLANE + y * TILE + x, width, height * TILE)


def batch_corners_of(rectangles: NDArray[np.uint8], columns: int) -> NDArray[np.uint32]:
    """The same in `Batch.plane`, for a window of so many columns."""
    _, x, y, width, height = rectangles.astype(np.uint32).T
    return _corners(y * (columns + 1) + x, width, height * (columns + 1)) * np.uint32(SHORTS)


def _corners(first: NDArray[Any], right: NDArray[Any], down: NDArray[Any]) -> NDArray[np.uint32]:
    return np.stack([first, first + right, first + down, first + down + right], axis=1)


@inlined
def run_trees(
    sums: Callable[..., Vector],
    tile: NDArray[np.int16],
    at: int | tuple[int, ...],
    corners: NDArray[np.uint32],
    alive: int,
    scores: Vector,
    cascades: PackedCascades,
    trees: Trees,
) -> tuple[int, Vector]:
    """Add the leaves of some trees to the scores of a run, four clusters or a batch, while any is `alive`."""
    for tree in range(trees[0], trees[1]):
        node = cascades.parameters[np.uint64(tree)]
        low = where(sums(tile, at, corners, 3 * tree + 1) < node[1], node[3], node[4])
        high = where(sums(tile, at, corners, 3 * tree + 2) < node[2], node[5], node[6])
        scores = minimum(scores + where(sums(tile, at, corners, 3 * tree) < node[0], low, high), MAX_SCORE)
        alive &= bits(scores >= node[7])
        if not alive:
            break
    return alive, scores
