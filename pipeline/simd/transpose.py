"""Copying scattered windows side by side, so that one vector holds the same entry of each."""

# mypy: allow-untyped-decorators

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sightd.pipeline.simd.jit import inlined
from sightd.pipeline.simd.target import SHORTS
from sightd.pipeline.simd.vector import SimdVector, Typed, Vector, join, load, store


@intrinsic(prefer_literal=True)
def _interleave(_: Any, first: SimdVector, second: SimdVector, run: Any) -> Typed:
    """Within each block of lanes, alternate runs of the two: once for its lower half, once for its upper.

    A block is eight lanes, or two runs if that is more. On 16-bit lanes each result is one instruction.
    """
    length = run.literal_value
    half = max(4, length)
    lower = [
        block + start + side + index
        for block in range(0, first.count, 2 * half)
        for start in range(0, half, length)
        for side in (0, first.count)
        for index in range(length)
    ]
    pair = types.UniTuple(first, 2)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        order = ir.VectorType(ir.IntType(32), first.count)
        halves = (order(lower), order([index + half for index in lower]))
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


@inlined
def _long_row(source: Vector, offsets: Vector, window: int, at: int) -> Vector:
    return load(source, offsets[window] + at, 16)


@inlined
def _two_long_rows(source: Vector, offsets: Vector, window: int, at: int) -> Vector:
    return join(_long_row(source, offsets, window, at), _long_row(source, offsets, window + 16, at))


_rows = _four_rows if SHORTS == 32 else _two_rows
"""Eight entries from every eighth window."""
_long_rows = _two_long_rows if SHORTS == 32 else _long_row
"""Sixteen entries from every sixteenth window."""


@inlined
def _transpose_blocks(
    read: Callable[..., Vector], source: Vector, offsets: Vector, first: int, at: int
) -> tuple[Vector, ...]:
    """Read a vector for each of eight windows, and transpose each 8x8 block."""
    a0, a1 = _interleave(read(source, offsets, first, at), read(source, offsets, first + 1, at), 1)
    a2, a3 = _interleave(read(source, offsets, first + 2, at), read(source, offsets, first + 3, at), 1)
    a4, a5 = _interleave(read(source, offsets, first + 4, at), read(source, offsets, first + 5, at), 1)
    a6, a7 = _interleave(read(source, offsets, first + 6, at), read(source, offsets, first + 7, at), 1)
    (b0, b1), (b2, b3) = _interleave(a0, a2, 2), _interleave(a1, a3, 2)
    (b4, b5), (b6, b7) = _interleave(a4, a6, 2), _interleave(a5, a7, 2)
    (c0, c1), (c2, c3) = _interleave(b0, b4, 4), _interleave(b1, b5, 4)
    (c4, c5), (c6, c7) = _interleave(b2, b6, 4), _interleave(b3, b7, 4)
    return c0, c1, c2, c3, c4, c5, c6, c7


@inlined
def transpose(source: Vector, offsets: Vector, first: int, at: int, out: Vector, to: int, apart: int) -> None:
    """Copy eight 16-bit entries of `SHORTS` windows, from `at` past `offsets[first:]`, to eight vectors."""
    columns = _transpose_blocks(_rows, source, offsets, first, at)
    for column in range(8):
        store(out, to + column * apart, columns[column])


@inlined
def transpose_sixteen(source: Vector, offsets: Vector, at: int, out: Vector, to: int) -> None:
    """The same for sixteen entries, to adjacent vectors. It takes half the loads for each."""
    lower = _transpose_blocks(_long_rows, source, offsets, 0, at)
    upper = _transpose_blocks(_long_rows, source, offsets, 8, at)
    for column in range(8):
        left, right = _interleave(lower[column], upper[column], 8)
        store(out, to + column * SHORTS, left)
        store(out, to + (column + 8) * SHORTS, right)
