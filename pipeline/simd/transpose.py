"""Copying scattered windows side by side, so that one vector holds the same entry of each."""

# mypy: allow-untyped-decorators

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sightd.pipeline.simd.jit import inlined
from sightd.pipeline.simd.target import SHORTS
from sightd.pipeline.simd.vector import SimdVector, Typed, Vector, join, load, store


@intrinsic(prefer_literal=True)
def _interleave(_: Any, first: SimdVector, second: SimdVector, run: Any) -> Typed:
    """Within each eight lanes, alternate runs of the two: once for the lower four, once for the upper.

    On 16-bit lanes each result is one instruction.
    """
    length = run.literal_value
    lower = [
        block + start + side + index
        for block in range(0, first.count, 8)
        for start in range(0, 4, length)
        for side in (0, first.count)
        for index in range(length)
    ]
    pair = types.UniTuple(first, 2)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        order = ir.VectorType(ir.IntType(32), first.count)
        halves = (order(lower), order([index + 4 for index in lower]))
        return context.make_tuple(
            builder, pair, [builder.shuffle_vector(*values[:2], half) for half in halves]
        )

    return pair(first, second, run), emit


@inlined
def _two_rows(source: Vector, offsets: Vector, window: int, at: int) -> Vector:
    return join(load(source, offsets[window] + at, 8), load(source, offsets[window + 8] + at, 8))


@inlined
def _four_rows(source: Vector, offsets: Vector, window: int, at: int) -> Vector:
    return join(_two_rows(source, offsets, window, at), _two_rows(source, offsets, window + 16, at))


_rows = _four_rows if SHORTS == 32 else _two_rows
"""Eight entries from every eighth window."""


@inlined
def transpose(source: Vector, offsets: Vector, first: int, at: int, out: Vector, to: int, apart: int) -> None:
    """Copy eight 16-bit entries of `SHORTS` windows, from `at` past `offsets[first:]`, to eight vectors."""
    a0, a1 = _interleave(_rows(source, offsets, first, at), _rows(source, offsets, first + 1, at), 1)
    a2, a3 = _interleave(_rows(source, offsets, first + 2, at), _rows(source, offsets, first + 3, at), 1)
    a4, a5 = _interleave(_rows(source, offsets, first + 4, at), _rows(source, offsets, first + 5, at), 1)
    a6, a7 = _interleave(_rows(source, offsets, first + 6, at), _rows(source, offsets, first + 7, at), 1)
    (b0, b1), (b2, b3) = _interleave(a0, a2, 2), _interleave(a1, a3, 2)
    (b4, b5), (b6, b7) = _interleave(a4, a6, 2), _interleave(a5, a7, 2)
    (c0, c1), (c2, c3) = _interleave(b0, b4, 4), _interleave(b1, b5, 4)
    (c4, c5), (c6, c7) = _interleave(b2, b6, 4), _interleave(b3, b7, 4)
    columns = c0, c1, c2, c3, c4, c5, c6, c7
    for column in range(8):
        store(out, to + column * apart, columns[column])
