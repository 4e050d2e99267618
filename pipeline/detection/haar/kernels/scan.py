"""A Haar cascade on 32 windows at a time.

Neighbouring windows go through the stages in place until few of them are left. Those wait in a queue, from
which any 32 make a batch, so that the later stages again run with full vectors.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.models.haar.model import MAX_TREE_NODES
from sightd.pipeline.detection.haar.kernels.features import (
    PackedHaar,
    contrast_of,
    empty_batch,
    evens_first,
    fill_batch,
    place_corners,
    scaled_feature,
)
from sightd.pipeline.detection.haar.kernels.integrals import LANES, Integrals
from sightd.pipeline.simd.integer import count_ones, lowest_one
from sightd.pipeline.simd.jit import inlined, kernel, uncounted
from sightd.pipeline.simd.vector import Vector, bits, lane, load, part, reinterpret, splat, store, where

_QUEUED_WINDOW = np.dtype([("at", "i8"), ("contrast", "f4"), ("next", "i4")], align=True)

_ALL = (1 << LANES) - 1
_EVEN = 0x5555_5555
_QUEUE_LENGTH = 4096


class _Queue(NamedTuple):
    """For each stage, a linked list of the windows that wait to enter it."""

    windows: NDArray[Any]
    heads: NDArray[np.int32]
    """-1 ends a list. The last list has the windows that passed every stage."""


@uncounted
def _passing(
    packed: PackedHaar,
    stage: int,
    sums: Vector,
    at: int,
    corners: Vector,
    contrast: Vector,
    branches: Vector,
) -> int:
    """The bits of the windows that pass a stage. `contrast` is in the order of `evens_first`."""
    gains = splat(np.int32(0), LANES)
    first = packed.stages[stage - 1].end
    term = packed.nodes[first - 1].end
    for index in range(np.uint64(first), np.uint64(packed.stages[stage].end)):
        node = packed.nodes[index]
        feature = scaled_feature(packed, sums, at, corners, term, node)
        term = node.end
        # Masks are whole lanes here. Without AVX-512, booleans would be packed and unpacked at each `if`.
        below = where(feature < contrast * node.split, np.int32(-1), np.int32(0))
        if node.branch | node.children:
            here = load(branches, LANES * node.branch, LANES)
            below &= here
            if node.children:
                store(branches, LANES * node.children, below)
                store(branches, LANES * (node.children + 1), here ^ below)
        gains += below & node.gain
    passing = where(gains >= packed.stages[stage].threshold, np.int32(-1), np.int32(0))
    in_order = part(passing, 2, 0) & 0xFFFF | part(passing, 2, 1) << 16
    return int(bits(reinterpret(in_order, np.int16) < 0))


@inlined
def _skipped(rejected: int, carried: int) -> int:
    """OpenCV skips the window after one that it tried and the first stage rejected.

    So in each run of rejected windows it tries the first, the third and so on. Bit LANES of the result is
    for the next vector, where it is `carried`.
    """
    rejected &= ~carried
    starts = rejected & ~(rejected << 1)
    even_runs = rejected & ~(rejected + (starts & _EVEN))  # the addition clears the runs that it starts in
    tried = (even_runs & _EVEN) | (rejected & ~even_runs & ~_EVEN)
    return tried << 1 | carried


@inlined
def _enqueue(queue: _Queue, window: int, stage: int) -> None:
    queue.windows[window].next, queue.heads[stage] = queue.heads[stage], window


@inlined
def _drain(packed: PackedHaar, integrals: Integrals, queue: _Queue, waiting: int, branches: Vector) -> None:
    """Run the waiting windows to the end, in batches, from the earliest stage."""
    done, earliest = len(packed.stages), 0
    batch = empty_batch(packed)
    members, offsets = np.zeros(LANES, np.int64), np.zeros(LANES, np.int64)
    contrasts = np.zeros(LANES, np.float32)
    while waiting:
        while queue.heads[earliest] < 0:
            earliest += 1
        # Windows that wait for a later stage fill any spare lanes; they pass the earlier ones again.
        count, source = min(waiting, LANES), earliest
        for member in range(count):
            while queue.heads[source] < 0:
                source += 1
            members[member] = queue.heads[source]
            window = queue.windows[queue.heads[source]]
            offsets[member], contrasts[member], queue.heads[source] = window.at, window.contrast, window.next
        waiting -= count
        fill_batch(packed, integrals, offsets, batch)

        alive, stage, contrast = (1 << count) - 1, earliest, evens_first(load(contrasts, 0, LANES))
        while alive and stage < done:
            alive &= _passing(packed, stage, batch, 0, packed.in_batch, contrast, branches)
            stage += 1
            if stage < done and waiting and count_ones(alive) < packed.stages[stage].min_lanes:
                waiting += count_ones(alive)
                break
        while alive:
            _enqueue(queue, members[lowest_one(alive)], stage)
            alive &= alive - 1


@kernel
def scan(
    packed: PackedHaar, integrals: Integrals, columns: int, rows: int, origin: tuple[int, int], scale: float
) -> NDArray[np.int64]:
    """Try `columns` by `rows` windows, `integrals.step` apart; return x, y, width, height of those that pass.

    The answer is in the source image, of which the integrals show the part from `origin` at 1 / `scale`.
    """
    sums, stride, step = integrals.sums, integrals.squares.shape[1], integrals.step
    corners, done = place_corners(packed.corners, integrals), len(packed.stages)
    queue = _Queue(np.empty(_QUEUE_LENGTH + LANES, _QUEUED_WINDOW), np.full(done + 1, -1, np.int32))
    branches = np.empty((2 * MAX_TREE_NODES + 1) * LANES, np.int32)
    branches[:LANES] = -1
    hits = [0][:0]  # An empty list of integers. With a comprehension here, Numba miscompiles the loops below.
    queued = waiting = 0
    for row in range(rows):
        skipped = 0
        for column in range(0, columns, LANES):
            at, stage = row * step * stride + column, 1
            contrast, alive = contrast_of(packed, integrals, at, corners)
            alive &= _ALL >> max(column + LANES - columns, 0)
            skipped >>= LANES
            while alive:
                passing = _passing(packed, stage, sums, at, corners, evens_first(contrast), branches)
                if stage == 1:
                    skipped = _skipped(alive & ~passing, skipped)
                    alive &= ~skipped
                alive, stage = alive & passing, stage + 1
                if stage == done or count_ones(alive) < packed.stages[stage].min_lanes_in_place:
                    break
            if stage < done:
                waiting += count_ones(alive)
            while alive:
                window = queue.windows[queued]
                window.at, window.contrast = at + lowest_one(alive), lane(contrast, lowest_one(alive))
                _enqueue(queue, queued, stage)
                alive, queued = alive & (alive - 1), queued + 1
            if queued >= _QUEUE_LENGTH or (row == rows - 1 and column + LANES >= columns):
                _drain(packed, integrals, queue, waiting, branches)
                while queue.heads[done] >= 0:
                    window = queue.windows[queue.heads[done]]
                    hits.append(window.at)
                    queue.heads[done] = window.next
                queued = waiting = 0

    found = np.empty((len(hits), 4), np.int64)
    for index, at in enumerate(hits):
        x, y = origin[0] + at % stride * step, origin[1] + at // stride
        for side, length in enumerate((x, y, packed.width, packed.height)):
            found[index, side] = np.rint(np.float32(length) * np.float32(scale))
    return found
