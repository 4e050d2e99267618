"""Haar features of 32 windows at a time, for the scan and for training.

Neighbouring windows read neighbouring entries of an integral image, so a rectangle's sum for all of them
is four loads. Scattered windows are first copied side by side into a *batch*, where the same holds.

Sums are 16 bits wide, and exact: a rectangle whose sum could overflow comes cut into several *terms*.
Most features have whole weights and a value that fits 16 bits too. These are *narrow*, and need no cuts.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.detection.haar.kernels.integrals import LANES, Integrals, offset
from sightd.pipeline.simd.jit import inlined, kernel, uncounted
from sightd.pipeline.simd.target import SHORTS
from sightd.pipeline.simd.transpose import transpose
from sightd.pipeline.simd.vector import (
    Vector,
    bits,
    convert,
    every,
    join,
    lane,
    load,
    reinterpret,
    square_root,
    store,
)

NODE = np.dtype(
    [
        ("end", "u4"),
        ("split", "f4"),
        ("gain", "i4"),
        ("branch", "u1"),
        ("children", "u1"),
        ("is_narrow", "?"),
    ],
    align=True,
)
CORNERS = np.dtype([(name, "u4") for name in ("top_left", "top_right", "bottom_left", "bottom_right")])
STAGE = np.dtype(
    [
        ("end", "u4"),
        ("threshold", "i4"),
        ("min_lanes", "u1"),
        ("min_lanes_in_place", "u1"),
    ],
    align=True,
)

FEATURE_SCALE = 1 << 16
"""Of `scaled_feature`, and so of the splits."""

FLAT = 10
"""OpenCV skips a window whose standard deviation is no more than this."""


class PackedHaar(NamedTuple):
    """A cascade as flat tables. A row's items run from the `end` of the row before to its own.

    Stage 0 measures contrast, on the window without its outermost pixels: term 0 is that rectangle whole,
    for the squares, and the other terms of node 0 are its pieces.
    """

    width: int
    height: int
    planes: int
    """1, or 2 with tilted features."""
    corners: NDArray[np.int32]
    """(3, 4 * terms): x, y and plane, for the terms of those stages that may run in place."""
    in_batch: NDArray[Any]
    """(terms,): where the `CORNERS` lie in a batch, which is (planes, height + 1, width + 1, LANES)."""
    weights: NDArray[np.float32]
    """(terms,)"""
    narrow_weights: NDArray[np.uint16]
    """(terms,): the same modulo 2**16, for narrow features."""
    nodes: NDArray[Any]
    """A window's score grows by `gain` if it is on the node's `branch` and its feature is below the split.
    Branch 0 has all windows. Unless `children` is 0, the node puts those of its windows that are below the
    split on that branch, and the others on the next."""
    stages: NDArray[Any]
    """A window passes if its score reaches `threshold`. With fewer than `min_lanes` windows alive, it is
    cheaper to queue them for a fuller batch."""


@inlined
def _box(plane: Vector, at: int, corners: Vector, row: np.uint64) -> Vector:
    corner = corners[row]
    top = load(plane, at + corner.top_left, LANES) - load(plane, at + corner.top_right, LANES)
    return top - (load(plane, at + corner.bottom_left, LANES) - load(plane, at + corner.bottom_right, LANES))


@inlined
def _term(packed: PackedHaar, sums: Vector, at: int, corners: Vector, term: int) -> Vector:
    row = np.uint64(term)
    return convert(_box(sums, at, corners, row), np.float32) * packed.weights[row]


@uncounted
def sum_terms(packed: PackedHaar, sums: Vector, at: int, corners: Vector, start: Any, end: int) -> Vector:
    """There are at least two terms, and seldom more than three."""
    value = _term(packed, sums, at, corners, start) + _term(packed, sums, at, corners, start + 1)
    if end > start + 2:
        value += _term(packed, sums, at, corners, start + 2)
        for term in range(start + 3, end):
            value += _term(packed, sums, at, corners, term)
    return value


@inlined
def _narrow_term(packed: PackedHaar, sums: Vector, at: int, corners: Vector, term: int) -> Vector:
    row = np.uint64(term)
    return _box(sums, at, corners, row) * packed.narrow_weights[row]


@inlined
def evens_first(values: Vector) -> Vector:
    return join(every(values, 2, 0), every(values, 2, 1))


@uncounted
def scaled_feature(
    packed: PackedHaar, sums: Vector, at: int, corners: Vector, start: Any, node: Any
) -> Vector:
    """A node's feature times `FEATURE_SCALE`, in the order of `evens_first`: so it widens with no shuffle."""
    if not node.is_narrow:
        return evens_first(sum_terms(packed, sums, at, corners, start, node.end)) * FEATURE_SCALE
    value = _narrow_term(packed, sums, at, corners, start) + _narrow_term(
        packed, sums, at, corners, start + 1
    )
    if node.end > start + 2:
        value += _narrow_term(packed, sums, at, corners, start + 2)
    pairs = reinterpret(value, np.int32)
    return convert(join(pairs << 16, pairs & -FEATURE_SCALE), np.float32)


@inlined
def place_corners(corners: NDArray[np.int32], integrals: Integrals) -> NDArray[Any]:
    """Where each term's `CORNERS` lie in the integrals."""
    plane, stride = integrals.squares.size, integrals.squares.shape[1]
    offsets = np.empty(corners.shape[1], np.uint32)
    for index in range(len(offsets)):
        x, y = corners[0, index], corners[1, index]
        offsets[index] = corners[2, index] * plane + offset(x, y, stride, integrals.step)
    return offsets.view(CORNERS)


@inlined
def contrast_of(packed: PackedHaar, integrals: Integrals, at: int, corners: Vector) -> tuple[Vector, int]:
    """What features are divided by, and the bits of the windows that aren't flat."""
    area = (packed.width - 2) * (packed.height - 2)
    total = sum_terms(packed, integrals.sums, at, corners, np.uint32(1), packed.nodes[0].end)
    total = convert(total, np.float64)
    spread = convert(_box(integrals.squares, at, corners, np.uint64(0)), np.float64) * area - total * total
    return square_root(convert(spread, np.float32)), bits(spread > (FLAT * area) ** 2)


@inlined
def empty_batch(packed: PackedHaar) -> NDArray[np.uint16]:
    """With spare room at the end, and placed so that no vector straddles two cache lines."""
    memory = np.empty((packed.planes * (packed.height + 1) * (packed.width + 1) + 17) * LANES, np.uint16)
    return memory[-np.int64(memory.ctypes.data) % 64 // 2 :]


@uncounted
def fill_batch(packed: PackedHaar, integrals: Integrals, offsets: Vector, batch: Vector) -> None:
    """Copy windows into a batch. A row's last vectors spill into the next row, which is copied later."""
    sums, squares, step = integrals
    stride, to = squares.shape[1], 0
    for plane in range(packed.planes):
        for y in range(packed.height + 1):
            for block in range(0, packed.width + 1, 8 * step):
                for x in range(block, block + step):
                    at = plane * squares.size + offset(x, y, stride, step)
                    for first in range(0, LANES, SHORTS):
                        transpose(sums, offsets, first, at, batch, to + x * LANES + first, step * LANES)
            to += (packed.width + 1) * LANES


@kernel
def measure(packed: PackedHaar, integrals: Integrals, count: int) -> NDArray[np.float32]:
    """Each node's feature in each of `count` windows that lie one under another, (nodes, count)."""
    corners, batch = place_corners(packed.corners, integrals), empty_batch(packed)
    values = np.empty((len(packed.nodes) - 1, -(-count // LANES) * LANES), np.float32)
    offsets, contrasts = np.zeros(LANES, np.int64), np.ones(LANES, np.float32)
    for first in range(0, count, LANES):
        for member in range(min(LANES, count - first)):
            offsets[member] = (first + member) * packed.height * integrals.squares.shape[1]
            contrasts[member] = max(lane(contrast_of(packed, integrals, offsets[member], corners)[0], 0), 1)
        fill_batch(packed, integrals, offsets, batch)
        for node in range(len(values)):
            start, end = packed.nodes[node].end, packed.nodes[node + 1].end
            feature = sum_terms(packed, batch, 0, packed.in_batch, start, end)
            store(values[node], first, feature / load(contrasts, 0, LANES))
    return values[:, :count]
