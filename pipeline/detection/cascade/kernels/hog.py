"""Histograms of oriented gradients, from the cells that the cascade's channels are made of.

This is the variant of Felzenszwalb et al. (PAMI 2010), with 12 signed and 6 unsigned orientations in place of
18 and 9. A HOG cell is 8x8 pixels; it pools 4x4 small cells with weights [1 3 3 1], which stands in for
bilinear voting.
"""

import numpy as np
from numpy.typing import NDArray

from sightd.models.cascade.descriptor import HOG_PLANES
from sightd.models.cascade.trees import CELL
from sightd.pipeline.detection.cascade.kernels.channels import ORIENTATIONS, PLANE, TILE, UNSIGNED, sum_cells
from sightd.pipeline.detection.cascade.kernels.resample import LANES
from sightd.pipeline.simd.jit import inlined, kernel
from sightd.pipeline.simd.target import SHORTS
from sightd.pipeline.simd.vector import (
    Vector,
    convert,
    every,
    load,
    minimum,
    multiply_add,
    splat,
    square_root,
    store,
    total,
)

ROW = LANES // 2
"""A row of HOG cells, with one more at each end, fits one vector."""

_FLOATS = SHORTS // 2
_CACHED_SAMPLES = 24  # These stay in cache while the weights, which may not fit, pass by once.
_CLIP = 0.2
_NOISE_ENERGY = 256.0**2


@inlined
def _pool_vertically(tile: NDArray[np.int16], at: int) -> Vector:
    first, second = convert(load(tile, at, LANES), np.int32), convert(load(tile, at + TILE, LANES), np.int32)
    third = convert(load(tile, at + 2 * TILE, LANES), np.int32)
    return first + (second + third) * 3 + convert(load(tile, at + 3 * TILE, LANES), np.int32)


@inlined
def _pool(tile: NDArray[np.int16], at: int) -> Vector:
    near, far = _pool_vertically(tile, at), _pool_vertically(tile, at + 2)
    sums = every(near, 2, 0) + (every(near, 2, 1) + every(far, 2, 0)) * 3 + every(far, 2, 1)
    return convert(sums, np.float32) * (1 / 64)


@inlined
def _block_gain(energy: NDArray[np.float32], at: int) -> Vector:
    upper = load(energy, at, ROW) + load(energy, at + 1, ROW)
    lower = load(energy, at + ROW, ROW) + load(energy, at + ROW + 1, ROW)
    return 1.0 / square_root(upper + lower + _NOISE_ENERGY)


@inlined
def _clipped(values: Vector, gains: tuple[Vector, ...]) -> Vector:
    upper = minimum(values * gains[0], _CLIP) + minimum(values * gains[1], _CLIP)
    return (upper + minimum(values * gains[2], _CLIP) + minimum(values * gains[3], _CLIP)) * 0.5


@kernel
def describe_hog(
    pixels: NDArray[np.uint8],
    octaves: NDArray[np.int64],
    transforms: NDArray[np.float64],
    columns: int,
    rows: int,
    tile: NDArray[np.int16],
    out: NDArray[np.float32],
) -> None:
    """Write (n, rows, HOG_PLANES, columns) values to `out`, which is flat and `ROW` longer."""
    plane = (rows + 2) * ROW
    pooled, energy = np.zeros(2 * ORIENTATIONS * plane, np.float32), np.zeros(plane + ROW, np.float32)
    for sample in range(len(transforms)):
        step, left, top = transforms[sample, 0], transforms[sample, 1], transforms[sample, 2]
        sum_cells(pixels, octaves, step, left - 3 * CELL, top - 3 * CELL, 2 * columns + 6, 2 * rows + 6, tile)
        for row in range(rows + 2):
            squares = splat(np.float32(0), ROW)
            for channel in range(2 * ORIENTATIONS):
                values = _pool(tile, (UNSIGNED + channel) * PLANE + 2 * row * TILE)
                store(pooled, channel * plane + row * ROW, values)
                if channel < ORIENTATIONS:
                    squares += values * values
            store(energy, row * ROW, squares)

        for row in range(rows):
            above, cell = row * ROW, (row + 1) * ROW + 1
            upper = _block_gain(energy, above), _block_gain(energy, above + 1)
            gains = upper[0], upper[1], _block_gain(energy, cell - 1), _block_gain(energy, cell)
            at = (sample * rows + row) * HOG_PLANES * columns
            for orientation in range(ORIENTATIONS):
                unsigned = load(pooled, orientation * plane + cell, ROW)
                signed = load(pooled, (ORIENTATIONS + orientation) * plane + cell, ROW)
                for values in (unsigned, (unsigned + signed) * 0.5, (unsigned - signed) * 0.5):
                    store(out, at, _clipped(values, gains))
                    at += columns
            for gain in gains:
                texture = splat(np.float32(0), ROW)
                for orientation in range(ORIENTATIONS):
                    texture += minimum(load(pooled, orientation * plane + cell, ROW) * gain, _CLIP)
                store(out, at, texture * ORIENTATIONS**-0.5)
                at += columns


@inlined
def _finish(sums: Vector, sample: NDArray[np.float32], weights: NDArray[np.float32]) -> np.float32:
    value = np.float32(total(sums) + weights[len(sample)])
    for at in range(len(sample) - len(sample) % _FLOATS, len(sample)):
        value += sample[np.uint64(at)] * weights[np.uint64(at)]
    return value


@inlined
def _project_four(
    samples: NDArray[np.float32],
    first: int,
    weights: NDArray[np.float32],
    output: int,
    out: NDArray[np.float32],
) -> None:
    """Four samples on two outputs, so that each value read is used more than once."""
    last, length = len(samples) - 1, samples.shape[1]
    rows = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
    other = min(output + 1, len(weights) - 1)
    a = b = c = d = e = f = g = h = splat(np.float32(0), _FLOATS)
    for at in range(0, length - length % _FLOATS, _FLOATS):
        first_weights, second_weights = (
            load(weights, output * (length + 1) + at, _FLOATS),
            load(weights, other * (length + 1) + at, _FLOATS),
        )
        w, x = load(samples, rows[0] * length + at, _FLOATS), load(samples, rows[1] * length + at, _FLOATS)
        y, z = load(samples, rows[2] * length + at, _FLOATS), load(samples, rows[3] * length + at, _FLOATS)
        a, b, c, d = (
            multiply_add(w, first_weights, a),
            multiply_add(x, first_weights, b),
            multiply_add(y, first_weights, c),
            multiply_add(z, first_weights, d),
        )
        e, f, g, h = (
            multiply_add(w, second_weights, e),
            multiply_add(x, second_weights, f),
            multiply_add(y, second_weights, g),
            multiply_add(z, second_weights, h),
        )
    for row, sums, others in ((rows[0], a, e), (rows[1], b, f), (rows[2], c, g), (rows[3], d, h)):
        out[row, output] = _finish(sums, samples[row], weights[output])
        out[row, other] = _finish(others, samples[row], weights[other])


@kernel
def project(samples: NDArray[np.float32], weights: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    """`out = samples @ weights[:, :-1].T + weights[:, -1]`, on one thread, which BLAS doesn't promise."""
    for batch in range(0, len(samples), _CACHED_SAMPLES):
        for output in range(0, len(weights), 2):
            for first in range(batch, min(batch + _CACHED_SAMPLES, len(samples)), 4):
                _project_four(samples, first, weights, output, out)
