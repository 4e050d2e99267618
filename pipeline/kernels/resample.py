"""Any part of an image at any scale: bilinear samples from the nearest finer octave.

`pixels` holds the octaves back to back, followed by `OVERREAD` spare bytes. Each row of `octaves` is one's
offset, width and height; the last is a single pixel. Past its border an image repeats its edge.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.kernels.jit import inlined, kernel
from sightd.pipeline.kernels.lanes import Vector, convert, join, load, look_up, reinterpret, store

LANES = 32
OVERREAD = 4 * LANES
_PAIRED = 2 * LANES
_WEIGHT_BITS = 7


@inlined
def _pair_sums(pixels: NDArray[np.uint8], at: int) -> Vector:
    pairs = reinterpret(load(pixels, at, _PAIRED), np.uint16)
    return (pairs & 255) + (pairs >> 8)


@kernel
def fill_octaves(pixels: NDArray[np.uint8], octaves: NDArray[np.int64]) -> None:
    """Make each octave after the first from the 2x2 means of the one before."""
    for octave in range(1, len(octaves)):
        source, width, height = octaves[octave - 1, 0], octaves[octave - 1, 1], octaves[octave - 1, 2]
        for y in range(octaves[octave, 2]):
            upper, lower = source + 2 * y * width, source + min(2 * y + 1, height - 1) * width
            row = octaves[octave, 0] + y * octaves[octave, 1]
            for x in range(0, width // 2, LANES):
                sums = _pair_sums(pixels, upper + 2 * x) + _pair_sums(pixels, lower + 2 * x)
                store(pixels, row + x, convert((sums + 2) >> 2, np.uint8))
            if width % 2:
                edge = np.int64(pixels[upper + width - 1]) + pixels[lower + width - 1]
                pixels[row + width // 2] = (edge + 1) >> 1


@inlined
def _locate(position: float, step: float, size: int) -> tuple[int, int]:
    """The sample before an output position, and the weight of the one after."""
    exact = min(max((position + 0.5) * step - 0.5, 0.0), size - 1.0)
    fixed = int(exact * (1 << _WEIGHT_BITS) + 0.5)
    return fixed >> _WEIGHT_BITS, fixed & ((1 << _WEIGHT_BITS) - 1)


@inlined
def _blend(first: Vector, second: Vector, weight: Vector) -> Vector:
    return first + (((second - first) * weight + (1 << (_WEIGHT_BITS - 1))) >> _WEIGHT_BITS)


@inlined
def _eight_pairs(
    pixels: NDArray[np.uint8], row: int, starts: NDArray[np.uint32], taps: NDArray[np.uint8], x: int
) -> Vector:
    # At a step under 2, the neighbours of eight outputs lie within 16 bytes: one shuffle fetches them.
    return look_up(load(pixels, row + starts[np.uint64(x >> 3)], 16), load(taps, 2 * x, 16))


@inlined
def _sample_row(
    pixels: NDArray[np.uint8],
    row: int,
    starts: NDArray[np.uint32],
    taps: NDArray[np.uint8],
    weights: NDArray[np.int16],
    x: int,
) -> Vector:
    left = join(_eight_pairs(pixels, row, starts, taps, x), _eight_pairs(pixels, row, starts, taps, x + 8))
    right = join(
        _eight_pairs(pixels, row, starts, taps, x + 16), _eight_pairs(pixels, row, starts, taps, x + 24)
    )
    pairs = reinterpret(join(left, right), np.int16)
    return _blend(pairs & 255, (pairs >> 8) & 255, load(weights, x, LANES))


@kernel
def resample(
    pixels: NDArray[np.uint8],
    octaves: NDArray[np.int64],
    step: float,
    left: float,
    top: float,
    stride: int,
    height: int,
    out: NDArray[np.int16],
) -> None:
    """Fill `height` rows of `stride` values, a multiple of `LANES`, with the image shrunk by `step`.

    `left` and `top` are in pixels of the shrunken image.
    """
    octave = min(max(math.frexp(step)[1] - 1, 0), len(octaves) - 1)
    source, source_width, source_height = octaves[octave, 0], octaves[octave, 1], octaves[octave, 2]
    step /= 1 << octave

    starts, taps = np.empty(stride // 8, np.uint32), np.empty(2 * stride, np.uint8)
    weights = np.empty(stride, np.int16)
    for x in range(stride):
        before, weights[x] = _locate(left + x, step, source_width)
        if x % 8 == 0:
            starts[x >> 3] = before
        taps[2 * x] = before - starts[x >> 3]
        taps[2 * x + 1] = taps[2 * x] + 1

    for y in range(height):
        before, weight = _locate(top + y, step, source_height)
        upper = source + before * source_width
        lower = upper + source_width if weight else upper
        for x in range(0, stride, LANES):
            above = _sample_row(pixels, upper, starts, taps, weights, x)
            below = _sample_row(pixels, lower, starts, taps, weights, x)
            store(out, y * stride + x, _blend(above, below, weight))
