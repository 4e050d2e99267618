"""At each width, since an operation may be one instruction, several, or its portable form."""

import numba
import numpy as np
import pytest

from sightd.pipeline.simd import integer
from sightd.pipeline.simd.vector import load, store


@pytest.mark.parametrize("count", [8, 16, 32])
def test_each_operation_gives_what_numpy_does(count):
    pairs = 2 * count

    @numba.njit
    def calculate(pixels, picks, weights, shorts, found, out):
        a, b, c = load(shorts, 0, count), load(shorts, count, count), load(shorts, 2 * count, count)
        store(found, 0, integer.look_up(load(pixels, 0, pairs), load(picks, 0, pairs)))
        store(out, 0, integer.dot_pairs(load(pixels, 0, pairs), load(weights, 0, pairs)))
        store(out, count, integer.multiply_q15(a, b))
        store(out, 2 * count, integer.copy_sign(a & 255, b))
        store(out, 3 * count, integer.sum_fours(a, b, c, load(shorts, 3 * count, count)))

    random = np.random.default_rng(count)
    pixels, picks = random.integers(256, size=pairs, dtype=np.uint8), random.integers(0, 16, pairs, np.uint8)
    weights, shorts = (
        random.integers(-64, 64, pairs, np.int8),
        random.integers(-8000, 8000, 4 * count, np.int16),
    )
    found, out = np.zeros(pairs, np.uint8), np.zeros((4, count), np.int16)
    calculate(pixels, picks, weights, shorts, found, out)
    a, b = shorts.reshape(4, count)[:2].astype(int)
    assert np.array_equal(found, pixels[np.arange(pairs) // 16 * 16 + picks])
    assert np.array_equal(out[0], (pixels.astype(int) * weights).reshape(-1, 2).sum(1))
    assert np.array_equal(out[1], np.floor(a * b / 2**15 + 0.5))
    assert np.array_equal(out[2], np.copysign(a & 255, b))
    assert np.array_equal(out[3], shorts.reshape(-1, 4).sum(1))
