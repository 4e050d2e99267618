"""Luma and gradient channels, summed in cells of 4x4 pixels, and their integral images.

The channels follow Dollar et al., "Integral Channel Features" (BMVC 2009), with these departures:

- A gradient is split between the two nearest of six orientations by cross products, with no arctangent.
- Six more channels keep its sign, which tells a dark eye from a bright one.
- Cells, not pixels, are divided by the local mean magnitude.
- Integrals are 16 bits and wrap. The sum of a rectangle is still exact if it fits 16 bits itself.

All of it happens in a tile: one plane of `TILE` x `TILE` cells for each channel. The fixed layout lets a
model work out its features' offsets once, and bounds memory whatever the image's size.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sightd.models.cascade.trees import CELL, CHANNELS
from sightd.pipeline.detection.cascade.kernels.resample import LANES, resample
from sightd.pipeline.simd.integer import copy_sign, sum_fours
from sightd.pipeline.simd.jit import inlined, kernel
from sightd.pipeline.simd.target import SHORTS
from sightd.pipeline.simd.vector import (
    Vector,
    convert,
    load,
    maximum,
    minimum,
    part,
    reinterpret,
    running_sum,
    splat,
    store,
    where,
)

# The first plane of each group of channels.
LUMA = 0
MAGNITUDE = 1
UNSIGNED = 2
SIGNED = 8
ORIENTATIONS = 6

TILE = 288
PLANE = TILE * (TILE + 1)  # The spare row keeps the planes off each other's cache sets.

_BAND_ROWS = 16
_BAND = (CELL * _BAND_ROWS + 5) * (CELL * TILE + LANES)
_NARROW_BAND = 24_000  # Pixels. A narrow tile has taller bands, since each costs a call and four rows.
_GAINS = CHANNELS * PLANE
_PIXELS = _GAINS + PLANE
_SMOOTHED = _PIXELS + _BAND
TILE_LENGTH = _SMOOTHED + _BAND + TILE
"""The int16 values that a tile needs, from whichever column it starts: its planes, then room to work."""

Pair = tuple[Vector, Vector]
"""An orientation's sums: without the gradients' signs, and with them."""

Span = tuple[int, int]

_NOISE_FLOOR = 384  # The magnitude of a cell whose pixels' neighbours differ by three grey levels.
_UNIT_MAGNITUDE = 128  # What a cell of the local mean magnitude is scaled to.


@inlined
def _blur_row(tile: NDArray[np.int16], at: int) -> Vector:
    return load(tile, at, LANES) + (load(tile, at + 1, LANES) << 1) + load(tile, at + 2, LANES)


@inlined
def _smooth(tile: NDArray[np.int16], stride: int, height: int) -> None:
    """Blur the band with [1 2 1] both ways, keeping two more bits. It moves up and left by a pixel."""
    for x in range(0, stride, LANES):  # Down a strip, so that each row is blurred once.
        above = _blur_row(tile, _PIXELS + x)
        middle = _blur_row(tile, _PIXELS + x + stride)
        for at in range(x, (height - 2) * stride, stride):
            below = _blur_row(tile, _PIXELS + at + 2 * stride)
            store(tile, _SMOOTHED + at, (above + (middle << 1) + below) >> 2)
            above, middle = middle, below


@inlined
def _absolute(values: Vector) -> Vector:
    return maximum(values, 0 - values)


@inlined
def _excess(first: Vector, second: Vector) -> Vector:
    """For unsigned lanes, this is one instruction."""
    return maximum(first, second) - second


@inlined
def _add(sums: Pair, signed: Vector) -> Pair:
    return sums[0] + _absolute(signed), sums[1] + signed


@inlined
def _add_where(sums: Pair, signed: Vector, mask: Vector) -> Pair:
    return sums[0] + where(mask, _absolute(signed), 0), sums[1] + where(mask, signed, 0)


@inlined
def _add_gradients(tile: NDArray[np.int16], at: int, stride: int, sums: tuple[Pair, ...]) -> tuple[Pair, ...]:
    """Add the pixels from `at` to the sums for 0, 90, 30 or 150, 60 or 120, 150 and 120 degrees.

    A gradient's part in a bin is its smaller cross product with the bins on either side, or nothing if it
    doesn't lie between them. Mirrored into the first quadrant, it can lie in only four bins.
    """
    dx = load(tile, at + 1, SHORTS) - load(tile, at - 1, SHORTS)
    dy = load(tile, at + stride, SHORTS) - load(tile, at - stride, SHORTS)
    x, y = reinterpret(_absolute(dx), np.uint16), reinterpret(_absolute(dy), np.uint16)
    # The orientations are (8, 0), (7, 4), (4, 7) and (0, 8).
    at_30, at_60 = minimum(y * 8, _excess(x * 7, y * 4)), minimum(x * 8, _excess(y * 7, x * 4))
    shallow, steep = copy_sign(at_30, dy) >> 1, copy_sign(at_60, dy) >> 1
    is_mirrored = (dx ^ dy) < 0
    return (
        _add(sums[0], copy_sign(_excess(x * 4, y * 7), dx) >> 1),
        _add(sums[1], copy_sign(_excess(y * 4, x * 7), dy) >> 1),
        _add(sums[2], shallow),
        _add(sums[3], steep),
        _add_where(sums[4], shallow, is_mirrored),
        _add_where(sums[5], steep, is_mirrored),
    )


@inlined
def _store_orientations(tile: NDArray[np.int16], cell: int, first: int, sums: Pair, others: Pair) -> None:
    """The cells of one orientation, and of the one at right angles to it."""
    cells = sum_fours(sums[0], sums[1], others[0], others[1])
    store(tile, (UNSIGNED + first) * PLANE + cell, part(cells, 4, 0))
    store(tile, (SIGNED + first) * PLANE + cell, part(cells, 4, 1))
    store(tile, (UNSIGNED + first + 3) * PLANE + cell, part(cells, 4, 2))
    store(tile, (SIGNED + first + 3) * PLANE + cell, part(cells, 4, 3))


@inlined
def _sum_some_cells(tile: NDArray[np.int16], at: int, stride: int, cell: int) -> None:
    """The cells in one vector's width of pixels."""
    luma = splat(np.int16(0), SHORTS)
    zeros = luma, luma
    sums: tuple[Pair, ...] = zeros, zeros, zeros, zeros, zeros, zeros
    for row in range(CELL):
        sums = _add_gradients(tile, at + row * stride, stride, sums)
        luma += load(tile, at + row * stride, SHORTS)
    at_0, at_90, shallow, steep, at_150, at_120 = sums
    _store_orientations(tile, cell, 0, at_0, at_90)
    _store_orientations(tile, cell, 1, (shallow[0] - at_150[0], shallow[1] - at_150[1]), at_120)
    _store_orientations(tile, cell, 2, (steep[0] - at_120[0], steep[1] - at_120[1]), at_150)
    magnitude = at_0[0] + at_90[0] + shallow[0] + steep[0]
    cells = sum_fours(luma, magnitude, luma, magnitude)
    store(tile, LUMA * PLANE + cell, part(cells >> 6, 4, 0))
    store(tile, MAGNITUDE * PLANE + cell, part(cells, 4, 1))


@inlined
def _distinct_cells(start: float, size: float, cells: int) -> Span:
    """Along one axis, the cells to compute. Past the image its edge repeats, and so do the cells."""
    first = min(max(math.floor((-start - CELL - 2) / CELL), 0), cells - 1)
    return first, min(max(math.ceil((size - start + 2) / CELL) + 1, first + 1), cells)


@inlined
def _repeat_edges(tile: NDArray[np.int16], across: Span, down: Span, columns: int, rows: int) -> None:
    numbers = running_sum(splat(np.int16(1), SHORTS)) - 1
    for plane in range(0, CHANNELS * PLANE, PLANE):
        for column in range(0, columns, SHORTS):
            if column < across[0] or across[1] < min(column + SHORTS, columns):
                is_left, is_right = numbers + column < across[0], numbers + column >= across[1]
                for at in range(plane + down[0] * TILE, plane + down[1] * TILE, TILE):
                    cells = where(is_left, tile[np.uint64(at + across[0])], load(tile, at + column, SHORTS))
                    store(tile, at + column, where(is_right, tile[np.uint64(at + across[1] - 1)], cells))
            at = plane + column
            first, last = (
                load(tile, at + down[0] * TILE, SHORTS),
                load(tile, at + (down[1] - 1) * TILE, SHORTS),
            )
            for row in range(down[0]):
                store(tile, at + row * TILE, first)
            for row in range(down[1], rows):
                store(tile, at + row * TILE, last)


@kernel
def sum_cells(
    pixels: NDArray[np.uint8],
    octaves: NDArray[np.int64],
    step: float,
    left: float,
    top: float,
    columns: int,
    rows: int,
    tile: NDArray[np.int16],
) -> None:
    """Fill `columns` x `rows` cells of each plane from the image shrunk by `step`, from `left`, `top` on."""
    across = _distinct_cells(left, octaves[0, 1] / step, columns)
    down = _distinct_cells(top, octaves[0, 2] / step, rows)
    width = CELL * (across[1] - across[0])
    stride = (width + 4 + LANES - 1) // LANES * LANES  # Blur and gradient each need a border.
    band_rows = max(_BAND_ROWS, _NARROW_BAND // (CELL * stride))
    for first in range(down[0], down[1], band_rows):  # In bands, so that the pixels stay in cache.
        count = min(band_rows, down[1] - first)
        height = CELL * count + 4
        x, y = left + CELL * across[0] - 2, top + CELL * first - 2
        resample(pixels, octaves, step, x, y, stride, height, tile[_PIXELS:])
        _smooth(tile, stride, height)
        for row in range(count):
            at, cell = _SMOOTHED + (CELL * row + 1) * stride + 1, (first + row) * TILE + across[0]
            for offset in range(0, width, SHORTS):
                _sum_some_cells(tile, at + offset, stride, cell + offset // CELL)
    _repeat_edges(tile, across, down, columns, rows)


@inlined
def _blur_magnitude_row(tile: NDArray[np.int16], cell: int) -> Vector:
    at = MAGNITUDE * PLANE + cell
    sides = convert(load(tile, at - 1, SHORTS), np.int32) + convert(load(tile, at + 1, SHORTS), np.int32)
    return sides + (convert(load(tile, at, SHORTS), np.int32) << 1)


@kernel
def integrate(tile: NDArray[np.int16], columns: int, rows: int, channels: int) -> None:
    """Turn the cells of the first `channels` planes into inclusive integral images, in place.

    The outermost cells serve only to normalise their neighbours: no rectangle may include one.
    """
    for row in range(1, rows - 1):
        for cell in range(row * TILE, row * TILE + columns, SHORTS):
            ends = _blur_magnitude_row(tile, cell - TILE) + _blur_magnitude_row(tile, cell + TILE)
            mean = maximum((ends + (_blur_magnitude_row(tile, cell) << 1)) >> 4, 0)
            gain = (_UNIT_MAGNITUDE << 16) / convert(mean + _NOISE_FLOOR, np.float32)
            store(tile, _GAINS + cell, convert(convert(gain, np.int32), np.int16))

    for channel in range(channels):
        plane = channel * PLANE
        for column in range(0, columns, SHORTS):  # Down a strip, so that no row waits for the one before.
            sums = splat(np.int16(0), SHORTS)
            store(tile, plane + column, sums)
            for cell in range(TILE + column, (rows - 1) * TILE, TILE):
                values = load(tile, plane + cell, SHORTS)
                if channel != LUMA:
                    gains = convert(load(tile, _GAINS + cell, SHORTS), np.int32)
                    values = convert(convert(values, np.int32) * gains >> 16, np.int16)
                sums += values
                # Left of the first strip is any value. A whole row takes it on, so it cancels in a rectangle.
                store(tile, plane + cell, running_sum(sums) + tile[np.uint64(plane + cell - 1)])
