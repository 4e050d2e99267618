"""Any part of an image at any scale: bilinear samples from the nearest finer octave.

`pixels` holds the octaves back to back, followed by `OVERREAD` spare bytes. Each row of `octaves` is one's
offset, width and height; the last is a single pixel. Past its border an image repeats its edge.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.simd.integer import dot_pairs, look_up, multiply_q15
from sightd.pipeline.simd.jit import inlined, kernel
from sightd.pipeline.simd.vector import Vector, convert, join, load, reinterpret, splat, store

LANES = 32
OVERREAD = 4 * LANES
_PAIRED = 2 * LANES
_WEIGHT_BITS = 7
_ONE = 1 << _WEIGHT_BITS
_TO_Q15 = 1 << (15 - _WEIGHT_BITS)


@inlined
def empty_vectors(length: int) -> NDArray[np.int16]:
    """It starts on a cache line, which Numba doesn't promise. A vector across two takes twice as long."""
    memory = np.empty(length + LANES, np.int16)
    return memory[-np.int64(memory.ctypes.data) % (2 * LANES) // 2 :]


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
def _source_positions(
    start: float, count: int, step: float, size: int
) -> tuple[NDArray[np.int32], NDArray[np.int16]]:
    """For each output position, the sample before it and the weight of the one after."""
    samples, weights = np.empty(count, np.int32), np.empty(count, np.int16)
    for each in range(count):
        exact = min(max((start + each + 0.5) * step - 0.5, 0.0), size - 1.0)
        fixed = np.int32(exact * _ONE + 0.5)
        samples[each], weights[each] = fixed >> _WEIGHT_BITS, fixed & (_ONE - 1)
    return samples, weights


@inlined
def _taps(columns: NDArray[np.int32], fractions: NDArray[np.int16], x: int) -> tuple[Vector, Vector]:
    """For `_sample_row`, pairs of bytes: where each output's two neighbours are, and their weights.

    The weights are negated, since 128 is no int8.
    """
    near = join(splat(columns[x], 8), splat(columns[x + 8], 8))
    far = join(splat(columns[x + 16], 8), splat(columns[x + 24], 8))
    offsets = convert(load(columns, x, LANES) - join(near, far), np.int16)
    second = load(fractions, x, LANES)
    weights = (second - _ONE) & 255 | (0 - second) << 8
    return reinterpret(offsets | (offsets + 1) << 8, np.uint8), reinterpret(weights, np.int8)


@inlined
def _sample_row(
    pixels: NDArray[np.uint8], row: int, starts: tuple[int, ...], offsets: Vector, weights: Vector
) -> Vector:
    # At a step under 2, the neighbours of eight outputs lie within 16 bytes: one shuffle fetches them.
    near = join(load(pixels, row + starts[0], 16), load(pixels, row + starts[1], 16))
    far = join(load(pixels, row + starts[2], 16), load(pixels, row + starts[3], 16))
    sums = dot_pairs(look_up(join(near, far), offsets), weights)
    return multiply_q15(sums, splat(np.int16(-_TO_Q15), LANES))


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

    columns, x_weights = _source_positions(left, stride, step, source_width)
    rows, y_weights = _source_positions(top, height, step, source_height)
    first, last = rows[0], min(rows[-1] + 1, source_height - 1)
    # A strip at a time: each source row is sampled horizontally once, however many output rows blend it.
    strip = empty_vectors((last - first + 2) * LANES)
    for x in range(0, stride, LANES):
        starts = columns[x], columns[x + 8], columns[x + 16], columns[x + 24]
        offsets, weights = _taps(columns, x_weights, x)
        for row in range(first, last + 1):
            sampled = _sample_row(pixels, source + row * source_width, starts, offsets, weights)
            store(strip, (row - first) * LANES, sampled)
        for y in range(height):
            at = (rows[np.uint64(y)] - first) * LANES
            above, below = load(strip, at, LANES), load(strip, at + LANES, LANES)
            weight = splat(np.int16(y_weights[np.uint64(y)] * _TO_Q15), LANES)
            store(out, y * stride + x, above + multiply_q15(below - above, weight))
