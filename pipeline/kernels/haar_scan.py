"""A Haar cascade on 32 windows at a time.

Neighbouring windows read neighbouring entries of an integral image, so a rectangle's sum for all of them
is four loads. When few of them are left they wait in a queue. From there any 32 are copied side by side
into a *batch*, on which the later stages again run with full vectors.

Sums are 16 bits wide, and exact: a rectangle whose sum could overflow comes cut into several *terms*.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.kernels.haar_integrals import LANES, Integrals, offset
from sightd.pipeline.kernels.haar_lanes import count_ones, interleave, mask_of
from sightd.pipeline.kernels.jit import inlined, kernel
from sightd.pipeline.kernels.lanes import (
    Vector,
    bits,
    convert,
    join,
    lane,
    load,
    splat,
    square_root,
    store,
    where,
)

NODE = np.dtype([("end", "u4"), ("split", "f4"), ("gain", "i4"), ("branch", "u4")], align=True)
STAGE = np.dtype(
    [("end", "u4"), ("floor", "i4"), ("crowd", "u1"), ("crowd_in_place", "u1"), ("forks", "?")], align=True
)
_WAITING = np.dtype([("at", "i8"), ("contrast", "f4"), ("next", "i4")], align=True)

_ALL = (1 << LANES) - 1
_EVEN = 0x5555_5555
_QUEUE = 4096
_FLAT = 10
"""OpenCV passes over a window whose standard deviation is no more than this."""


class Program(NamedTuple):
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
    in_batch: NDArray[np.uint32]
    """(terms, 4): where the corners lie in a batch, which is (planes, height + 1, width + 1, LANES)."""
    weights: NDArray[np.float32]
    """(terms,)"""
    nodes: NDArray[Any]
    """A window gains if it is on the node's `branch` and its feature is below the split. Branch 0 has all
    windows; 2n has those that gained at node n, and 2n + 1 the others that came there."""
    stages: NDArray[Any]
    """A window passes if its gains reach `floor`. Fewer than a `crowd` of windows had better queue.
    `forks` says that a tree has several nodes."""


class _Queue(NamedTuple):
    """For each stage, a linked list of the windows that wait to enter it."""

    windows: NDArray[Any]
    heads: NDArray[np.int32]
    """-1 ends a list. The last list has the windows that passed every stage."""


@inlined
def _box(plane: Vector, at: int, corners: Vector, row: int) -> Vector:
    top = load(plane, at + corners[row, 0], LANES) - load(plane, at + corners[row, 1], LANES)
    return top - (load(plane, at + corners[row, 2], LANES) - load(plane, at + corners[row, 3], LANES))


@inlined
def _term(program: Program, sums: Vector, at: int, corners: Vector, term: int) -> Vector:
    row = np.uint64(term)
    return convert(_box(sums, at, corners, row), np.float32) * program.weights[row]


@inlined
def _feature(program: Program, sums: Vector, at: int, corners: Vector, start: int, end: int) -> Vector:
    """There are at least two terms, and seldom more than three."""
    value = _term(program, sums, at, corners, start) + _term(program, sums, at, corners, start + 1)
    if end > start + 2:
        value += _term(program, sums, at, corners, start + 2)
        for term in range(start + 3, end):
            value += _term(program, sums, at, corners, term)
    return value


@inlined
def _passing(
    program: Program, stage: int, sums: Vector, at: int, corners: Vector, contrast: Vector, branches: Vector
) -> int:
    """The bits of the windows that pass a stage."""
    gains, forks = splat(np.int32(0), LANES), program.stages[stage].forks
    first = program.stages[stage - 1].end
    term = program.nodes[first - 1].end
    for index in range(np.uint64(first), np.uint64(program.stages[stage].end)):
        node = program.nodes[index]
        below = _feature(program, sums, at, corners, term, node.end) < contrast * node.split
        term = node.end
        if forks:
            here = branches[node.branch]
            gained = here & bits(below)
            branches[np.uint64(2 * index)], branches[np.uint64(2 * index + 1)] = gained, here ^ gained
            below = mask_of(gained, LANES)
        gains = where(below, gains + node.gain, gains)
    return bits(gains >= program.stages[stage].floor)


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
def _eight_columns(sums: Vector, places: Vector, window: int, at: int) -> Vector:
    """Eight entries from every eighth window."""
    near = join(load(sums, places[window] + at, 8), load(sums, places[window + 8] + at, 8))
    return join(near, join(load(sums, places[window + 16] + at, 8), load(sums, places[window + 24] + at, 8)))


@inlined
def _transpose(sums: Vector, places: Vector, at: int, batch: Vector, to: int, apart: int) -> None:
    """Copy eight entries of each window, from `at` past its place, to eight vectors of the batch."""
    a0, a1 = interleave(_eight_columns(sums, places, 0, at), _eight_columns(sums, places, 1, at), 1)
    a2, a3 = interleave(_eight_columns(sums, places, 2, at), _eight_columns(sums, places, 3, at), 1)
    a4, a5 = interleave(_eight_columns(sums, places, 4, at), _eight_columns(sums, places, 5, at), 1)
    a6, a7 = interleave(_eight_columns(sums, places, 6, at), _eight_columns(sums, places, 7, at), 1)
    (b0, b1), (b2, b3) = interleave(a0, a2, 2), interleave(a1, a3, 2)
    (b4, b5), (b6, b7) = interleave(a4, a6, 2), interleave(a5, a7, 2)
    columns = interleave(b0, b4, 4) + interleave(b1, b5, 4) + interleave(b2, b6, 4) + interleave(b3, b7, 4)
    for column in range(8):
        store(batch, to + column * apart, columns[column])


@inlined
def _fill(program: Program, integrals: Integrals, places: Vector, batch: Vector) -> None:
    """Copy windows into a batch. A row's last vectors spill into the next row, which is copied later."""
    sums, squares, step = integrals
    stride, to = squares.shape[1], 0
    for plane in range(program.planes):
        for y in range(program.height + 1):
            for block in range(0, program.width + 1, 8 * step):
                for x in range(block, block + step):
                    at = plane * squares.size + offset(x, y, stride, step)
                    _transpose(sums, places, at, batch, to + x * LANES, step * LANES)
            to += (program.width + 1) * LANES


@inlined
def _enqueue(queue: _Queue, window: int, stage: int) -> None:
    queue.windows[window].next, queue.heads[stage] = queue.heads[stage], window


@inlined
def _lowest(mask: int) -> int:
    return count_ones((mask & -mask) - 1)


@inlined
def _drain(program: Program, integrals: Integrals, queue: _Queue, waiting: int, branches: Vector) -> None:
    """Run the waiting windows to the end, in batches, from the earliest stage."""
    done, earliest = len(program.stages), 0
    room = np.empty((program.planes * (program.height + 1) * (program.width + 1) + 17) * LANES, np.uint16)
    batch = room[-np.int64(room.ctypes.data) % 64 // 2 :]  # so that no vector straddles two cache lines
    members, places = np.zeros(LANES, np.int64), np.zeros(LANES, np.int64)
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
            places[member], contrasts[member], queue.heads[source] = window.at, window.contrast, window.next
        waiting -= count
        _fill(program, integrals, places, batch)

        alive, stage, contrast = (1 << count) - 1, earliest, load(contrasts, 0, LANES)
        while alive and stage < done:
            alive &= _passing(program, stage, batch, 0, program.in_batch, contrast, branches)
            stage += 1
            if stage < done and waiting and count_ones(alive) < program.stages[stage].crowd:
                waiting += count_ones(alive)
                break
        while alive:
            _enqueue(queue, members[_lowest(alive)], stage)
            alive &= alive - 1


@inlined
def _place_corners(corners: NDArray[np.int32], integrals: Integrals) -> NDArray[np.uint32]:
    """Where corners lie in the integrals, four to a row."""
    plane, stride = integrals.squares.size, integrals.squares.shape[1]
    places = np.empty(corners.shape[1], np.uint32)
    for index in range(len(places)):
        x, y = corners[0, index], corners[1, index]
        places[index] = corners[2, index] * plane + offset(x, y, stride, integrals.step)
    return places.reshape(-1, 4)


@inlined
def _contrast(program: Program, integrals: Integrals, at: int, corners: Vector) -> tuple[Vector, int]:
    """What features are divided by, and the bits of the windows that aren't flat."""
    area = (program.width - 2) * (program.height - 2)
    total = _feature(program, integrals.sums, at, corners, np.uint32(1), program.nodes[0].end)
    total = convert(total, np.float64)
    spread = convert(_box(integrals.squares, at, corners, np.uint64(0)), np.float64) * area - total * total
    return square_root(convert(spread, np.float32)), bits(spread > (_FLAT * area) ** 2)


@kernel
def scan(
    program: Program, integrals: Integrals, columns: int, rows: int, origin: tuple[int, int], scale: float
) -> NDArray[np.int64]:
    """Try `columns` by `rows` windows, `integrals.step` apart; return x, y, width, height of those that pass.

    The answer is in the source picture, of which the integrals show the part from `origin` at 1 / `scale`.
    """
    sums, stride, step = integrals.sums, integrals.squares.shape[1], integrals.step
    corners, done = _place_corners(program.corners, integrals), len(program.stages)
    queue = _Queue(np.empty(_QUEUE + LANES, _WAITING), np.full(done + 1, -1, np.int32))
    branches = np.empty(2 * len(program.nodes), np.int64)
    branches[0] = _ALL
    hits, queued, waiting = [0][:0], 0, 0
    for row in range(rows):
        skipped = 0
        for column in range(0, columns, LANES):
            at, stage = row * step * stride + column, 1
            contrast, alive = _contrast(program, integrals, at, corners)
            alive &= _ALL >> max(column + LANES - columns, 0)
            skipped >>= LANES
            while alive:
                passing = _passing(program, stage, sums, at, corners, contrast, branches)
                if stage == 1:
                    skipped = _skipped(alive & ~passing, skipped)
                    alive &= ~skipped
                alive, stage = alive & passing, stage + 1
                if stage == done or count_ones(alive) < program.stages[stage].crowd_in_place:
                    break
            if stage < done:
                waiting += count_ones(alive)
            while alive:
                window = queue.windows[queued]
                window.at, window.contrast = at + _lowest(alive), lane(contrast, _lowest(alive))
                _enqueue(queue, queued, stage)
                alive, queued = alive & (alive - 1), queued + 1
            if queued >= _QUEUE or (row == rows - 1 and column + LANES >= columns):
                _drain(program, integrals, queue, waiting, branches)
                while queue.heads[done] >= 0:
                    window = queue.windows[queue.heads[done]]
                    hits.append(window.at)
                    queue.heads[done] = window.next
                queued = waiting = 0

    found = np.empty((len(hits), 4), np.int64)
    for index, at in enumerate(hits):
        x, y = origin[0] + at % stride * step, origin[1] + at // stride
        for side, length in enumerate((x, y, program.width, program.height)):
            found[index, side] = np.rint(np.float32(length) * np.float32(scale))
    return found
