"""A soft cascade of depth-2 trees, run on 32 neighbouring windows at once.

Neighbouring windows read neighbouring integral entries, so a rectangle's sum for all of them is four loads.
A run of windows stops at the first tree after which none is above the floor (Bourdev and Brandt, CVPR 2005).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.models.cascade import CELL, CHANNELS, MAX_SCORE, SCORE_UNIT
from sightd.pipeline.kernels.channels import PLANE, TILE, integrate, sum_cells
from sightd.pipeline.kernels.clock import nanoseconds
from sightd.pipeline.kernels.jit import inlined, kernel
from sightd.pipeline.kernels.lanes import Vector, bits, lane, load, minimum, splat, where
from sightd.pipeline.kernels.layout import step_of
from sightd.pipeline.kernels.resample import LANES


class Forest(NamedTuple):
    """The cascades of several models end to end, as the kernel reads them."""

    corners: NDArray[np.uint32]
    """(trees * 3, 4), from `corners_of`."""
    numbers: NDArray[np.int16]
    """(trees, 8): three splits, four leaves and the floor."""
    starts: NDArray[np.int64]
    """Each model's first tree, and the end."""
    channels: NDArray[np.int64]
    """How many planes each model reads."""
    windows: NDArray[np.float64]
    """(models, 4): the window's columns and rows of cells, and its object's width and height."""


def corners_of(rectangles: NDArray[np.uint8]) -> NDArray[np.uint32]:
    """Offsets in a tile, from the cell before a window's first, for rows of channel, x, y, width, height."""
    channel, x, y, width, height = rectangles.reshape(-1, 5).astype(np.uint32).T
    first = channel * PLANE + y * TILE + x
    return np.stack([first, first + width, first + height * TILE, first + height * TILE + width], axis=1)


@inlined
def _rectangle_sums(tile: NDArray[np.int16], at: int, corners: NDArray[np.uint32], number: int) -> Vector:
    own = corners[np.uint64(number)]
    above = load(tile, at + own[1], LANES) - load(tile, at + own[0], LANES)
    return load(tile, at + own[3], LANES) - load(tile, at + own[2], LANES) - above


@inlined
def _score_run(
    tile: NDArray[np.int16],
    at: int,
    alive: int,
    corners: NDArray[np.uint32],
    numbers: NDArray[np.int16],
    trees: tuple[int, int],
) -> tuple[int, Vector]:
    scores = splat(np.int16(0), LANES)
    for tree in range(trees[0], trees[1]):
        own = numbers[np.uint64(tree)]
        low = where(_rectangle_sums(tile, at, corners, 3 * tree + 1) < own[1], own[3], own[4])
        high = where(_rectangle_sums(tile, at, corners, 3 * tree + 2) < own[2], own[5], own[6])
        vote = where(_rectangle_sums(tile, at, corners, 3 * tree) < own[0], low, high)
        scores = minimum(scores + vote, MAX_SCORE)
        alive &= bits(scores >= own[7])
        if not alive:
            break
    return alive, scores


@inlined
def _covered(patches: NDArray[np.int64], number: int, x: int, y: int) -> int:
    """The mask of the run of windows from `x`, `y` that lie in a patch."""
    patch = patches[np.uint64(number)]
    if not patch[4] <= y < patch[6]:
        return 0
    first, end = min(max(patch[3] - x, 0), LANES), min(max(patch[5] - x, 0), LANES)
    return int((1 << end) - (1 << first))


@inlined
def _count(mask: int) -> int:
    count = 0
    while mask:
        mask, count = mask & (mask - 1), count + 1
    return count


@kernel
def scan(
    pixels: NDArray[np.uint8],
    octaves: NDArray[np.int64],
    patches: NDArray[np.int64],
    tiles: NDArray[np.int64],
    forest: Forest,
    tile: NDArray[np.int16],
) -> tuple[NDArray[np.float64], int, int]:
    """Test each window of the patches from `lay_out` once.

    Returns rows of x1, y1, x2, y2, score, model for the windows that pass, the number of windows tested, and
    the nanoseconds that went into integral images.
    """
    corners, numbers = forest.corners, forest.numbers
    hits = [(0.0, 0.0, 0.0, 0.0, 0.0, 0.0) for _ in range(0)]
    tested = integrating = first = end = 0
    for tile_number in range(len(tiles)):
        cells = tiles[tile_number]
        level, left, top, columns, rows = (
            cells[0],
            cells[1],
            cells[2],
            cells[3] - cells[1],
            cells[4] - cells[2],
        )
        step, channels = step_of(level), 0
        while patches[first, 0] < level:
            first += 1
        while end < len(patches) and patches[end, 0] <= level:
            end += 1
        for number in range(first, end):
            if patches[number, 2] == tile_number:
                channels = max(channels, forest.channels[patches[number, 1]])

        started = nanoseconds()
        sum_cells(pixels, octaves, step, float(CELL * left), float(CELL * top), columns, rows, tile)
        integrate(tile, columns, rows, channels)
        integrating += nanoseconds() - started

        for number in range(first, end):
            if patches[number, 2] != tile_number:
                continue
            model = patches[number, 1]
            trees, window = (forest.starts[model], forest.starts[model + 1]), forest.windows[model]
            for y in range(patches[number, 4], patches[number, 6]):
                for x in range(patches[number, 3], patches[number, 5], LANES):
                    wanted = _covered(patches, number, x, y)
                    for earlier in range(first, number):
                        if patches[earlier, 1] == model:
                            wanted &= ~_covered(patches, earlier, x, y)
                    tested += _count(wanted)
                    at = (y - top - 1) * TILE + x - left - 1
                    alive, scores = _score_run(tile, at, wanted, corners, numbers, trees)
                    for offset in range(LANES if alive else 0):
                        if alive >> offset & 1:
                            x1 = (CELL * (x + offset + window[0] / 2) - window[2] / 2) * step
                            y1 = (CELL * (y + window[1] / 2) - window[3] / 2) * step
                            x2, y2 = x1 + window[2] * step, y1 + window[3] * step
                            hits.append((x1, y1, x2, y2, lane(scores, offset) / SCORE_UNIT, float(model)))

    found = np.empty((len(hits), 6))
    for number, hit in enumerate(hits):
        for field in range(6):
            found[number, field] = hit[field]
    return found, tested, integrating


@kernel
def measure(
    pixels: NDArray[np.uint8],
    octaves: NDArray[np.int64],
    places: NDArray[np.float64],
    columns: int,
    rows: int,
    corners: NDArray[np.uint32],
    tile: NDArray[np.int16],
    sums: NDArray[np.int16],
) -> None:
    """For training: each rectangle's sum in the windows at `places`, rows of step, left and top."""
    for sample in range(len(places)):
        step, left, top = places[sample, 0], places[sample, 1], places[sample, 2]
        sum_cells(pixels, octaves, step, left - CELL, top - CELL, columns + 2, rows + 2, tile)
        integrate(tile, columns + 2, rows + 2, np.int64(CHANNELS))  # type: ignore[arg-type]
        for number in range(len(corners)):
            sums[sample, number] = lane(_rectangle_sums(tile, 0, corners, number), 0)
