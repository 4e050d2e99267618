"""Which windows a search tests, and which tiles of the pyramid they need.

Level k of the pyramid is the image shrunk by 2 ** (k / LEVELS_PER_OCTAVE), with its cells counted from the
image's corner. All models and regions share this grid, so a window scores the same however it is reached.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sightd.models.cascade.trees import CELL
from sightd.pipeline.detection.cascade.kernels.channels import TILE
from sightd.pipeline.detection.cascade.kernels.resample import LANES
from sightd.pipeline.simd.jit import inlined, kernel

LEVELS_PER_OCTAVE = 8
OVERHANG = 0.125
"""The fraction of an object's width or height that may lie outside the image."""

_SHARED_COLUMNS = TILE - LANES  # Kernels write a little past a tile, which must not reach the next row.

Cells = tuple[int, int, int, int]
"""A range of cells: the start column and row, then the stop column and row."""


@inlined
def step_of(level: int) -> float:
    return float(2.0 ** (level / LEVELS_PER_OCTAVE))


@inlined
def _level_of(height: float, model_height: float) -> int:
    return math.floor(LEVELS_PER_OCTAVE * math.log2(height / model_height) + 0.5)


@inlined
def _positions(low: float, high: float, size: int, cells: int, extent: float, step: float) -> tuple[int, int]:
    """Along one axis, the range of windows of `cells` whose centres are nearest to `low`..`high`."""
    inset = extent * step * (0.5 - OVERHANG)
    low, high = max(low, inset), min(high, size - inset)
    if low > high:
        return 0, 0
    pitch, shift = CELL * step, 0.5 - cells / 2
    return math.floor(low / pitch + shift), math.floor(high / pitch + shift) + 1


@inlined
def _area(cells: Cells) -> int:
    return (cells[2] - cells[0]) * (cells[3] - cells[1])


@inlined
def _assign_tile(needed: Cells, tiles: list[Cells], first: int) -> int:
    """Grow a tile from `first` on to hold `needed` if that is less work than a new one; return its number."""
    for number in range(first, len(tiles)):
        a, b = tiles[number], needed
        both = min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])
        if _area(both) <= _area(a) + _area(b) and max(both[2] - both[0], both[3] - both[1]) <= TILE:
            tiles[number] = both
            return number
    tiles.append(needed)
    return len(tiles) - 1


@kernel
def lay_out(
    regions: NDArray[np.float64], windows: NDArray[np.float64], width: int, height: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Turn regions into patches of window positions and the tiles that hold them, both in order of level.

    A row of `regions` is x1, y1, x2, y2, shortest, tallest, model. A row of `windows` is a model's columns
    and rows of cells, and its object's width and height. A patch is level, model, tile, then `Cells` of its
    windows' top left corners. A tile is level, `Cells`, the column of the planes at which it starts, and the
    range of the patches of its level. Those up to the next at column 0 are in the planes at the same time.
    """
    spans = np.empty((len(regions), 2), np.int64)
    finest, coarsest = 1 << 30, -(1 << 30)
    for number in range(len(regions)):
        model_height = windows[int(regions[number, 6]), 3]
        spans[number, 0] = _level_of(regions[number, 4], model_height)
        spans[number, 1] = _level_of(min(regions[number, 5], 2.0 * height), model_height)
        finest, coarsest = min(finest, spans[number, 0]), max(coarsest, spans[number, 1])

    patches = [(0, 0, 0, 0, 0, 0, 0) for _ in range(0)]  # How Numba is told an empty list's type.
    tiles = [(0, 0, 0, 0) for _ in range(0)]
    for level in range(finest, coarsest + 1):
        step, first_tile = step_of(level), len(tiles)
        for number in range(len(regions)):
            if not spans[number, 0] <= level <= spans[number, 1]:
                continue
            region, model = regions[number], int(regions[number, 6])
            columns, rows = int(windows[model, 0]), int(windows[model, 1])
            left, right = _positions(region[0], region[2], width, columns, windows[model, 2], step)
            top, bottom = _positions(region[1], region[3], height, rows, windows[model, 3], step)
            for y1 in range(top, bottom, TILE - rows - 1):
                for x1 in range(left, right, TILE - columns - 1):
                    x2, y2 = min(x1 + TILE - columns - 1, right), min(y1 + TILE - rows - 1, bottom)
                    tile = _assign_tile((x1 - 1, y1 - 1, x2 + columns, y2 + rows), tiles, first_tile)
                    patches.append((level, model, tile, x1, y1, x2, y2))

    patch_rows, tile_rows = np.empty((len(patches), 7), np.int64), np.empty((len(tiles), 8), np.int64)
    for number, patch in enumerate(patches):
        for field in range(7):
            patch_rows[number, field] = patch[field]
        tile_rows[patch[2], 0] = patch[0]
    column = first = end = 0
    for number, (left, top, right, bottom) in enumerate(tiles):
        row = tile_rows[number]
        while patch_rows[first, 0] < row[0]:
            first += 1
        while end < len(patches) and patch_rows[end, 0] <= row[0]:
            end += 1
        padded = (right - left + LANES - 1) // LANES * LANES
        column = column if column + padded <= _SHARED_COLUMNS else 0
        row[1], row[2], row[3], row[4], row[5], row[6], row[7] = left, top, right, bottom, column, first, end
        column += padded
    return patch_rows, tile_rows
