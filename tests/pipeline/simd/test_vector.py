"""Each test compiles one small kernel that stores what several operations give."""

import numba
import numpy as np
import pytest

from sightd.pipeline.simd import vector
from sightd.pipeline.simd.vector import load, store

COUNT = 16


def operands(dtype):
    """Two vectors of all signs and sizes that are equal in one lane, at an odd address."""
    random = np.random.default_rng(0)
    if np.issubdtype(dtype, np.integer):
        values = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 2 * COUNT + 1, dtype)
    else:
        values = random.normal(0, 100, 2 * COUNT + 1).astype(dtype)
    a, b = values[1:].reshape(2, COUNT)
    b[3] = a[3]
    return a, b


@numba.njit
def calculate(first, second, out):
    a, b = load(first, 0, COUNT), load(second, 0, COUNT)
    grown = a
    grown += b
    results = (
        *(a + b, a - b, a * b, a * 3, 100 - a, grown, a / 7),
        *(
            vector.minimum(a, b),
            vector.maximum(a, 9),
            vector.where(a < b, a, 5),
            vector.splat(first[2], COUNT),
        ),
    )
    for row in range(len(out)):
        store(out, row * COUNT, results[row])
    masks = vector.bits(a < b), vector.bits(a <= b), vector.bits(a > b), vector.bits(a >= b)
    return masks, vector.lane(a, COUNT - 1), vector.total(a)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_arithmetic_keeps_to_the_type_of_the_lanes(dtype):
    (a, b), out = operands(dtype), np.zeros((11, COUNT), dtype)
    masks, last, total = calculate(a, b, out)
    assert np.array_equal(out[:7], [a + b, a - b, a * b, a * 3, 100 - a, a + b, (a / 7).astype(dtype)])
    assert np.array_equal(
        out[7:], [np.minimum(a, b), np.maximum(a, 9), np.where(a < b, a, 5), [a[2]] * COUNT]
    )
    assert masks == tuple(mask @ (1 << np.arange(COUNT)) for mask in (a < b, a <= b, a > b, a >= b))
    assert (last, total) == (a[-1], pytest.approx(a.sum(dtype=dtype), rel=1e-5))


@numba.njit
def shuffle(first, second, out):
    a, b = load(first, 0, COUNT), load(second, 0, COUNT)
    both = vector.join(a, b)
    results = (
        *(a & b, a | b, a << 3, a >> 3, vector.running_sum(a)),
        *(vector.every(both, 2, 0), vector.every(both, 2, 1), vector.part(both, 2, 1), a ^ b),
    )
    for row in range(len(out)):
        store(out, row * COUNT, results[row])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_bits_and_shuffles(dtype):
    (a, b), out = operands(dtype), np.zeros((9, COUNT), dtype)
    shuffle(a, b, out)
    assert np.array_equal(out[:5], [a & b, a | b, a << 3, a >> 3, a.cumsum(dtype=dtype)])
    assert np.array_equal(out[5:], [np.r_[a, b][::2], np.r_[a, b][1::2], b, a ^ b])


@numba.njit
def change_type(source, integers, floats, narrow, raw):
    a = load(source, 0, COUNT)
    store(integers, 0, vector.convert(a, np.int32))
    store(floats, 0, vector.convert(a, np.float64))
    store(floats, COUNT, vector.square_root(vector.convert(a, np.float64) + 40000))
    store(narrow, 0, vector.convert(vector.convert(a, np.int32), np.uint8))
    store(raw, 0, vector.reinterpret(a, np.uint8))


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.float32])
def test_conversions(dtype):
    a, integers, floats = operands(dtype)[0], np.zeros(COUNT, np.int32), np.zeros((2, COUNT))
    narrow, raw = np.zeros(COUNT, np.uint8), np.zeros(a.nbytes, np.uint8)
    change_type(a, integers, floats, narrow, raw)
    assert np.array_equal(integers, a.astype(np.int32))
    assert np.array_equal(floats, [a, np.sqrt(a.astype(float) + 40000)])
    assert np.array_equal(narrow, integers.astype(np.uint8))
    assert raw.tobytes() == a.tobytes()


def test_lanes_of_two_types_do_not_mix():
    short, wide = np.zeros(COUNT, np.int16), np.zeros(COUNT, np.int32)
    with pytest.raises(numba.TypingError):
        numba.njit(lambda a, b: store(a, 0, load(a, 0, COUNT) + load(b, 0, COUNT)))(short, wide)
    with pytest.raises(TypeError, match="cannot store"):
        numba.njit(lambda a, b: store(a, 0, load(b, 0, COUNT)))(short, wide)
