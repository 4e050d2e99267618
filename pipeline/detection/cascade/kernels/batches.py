"""The late trees of a cascade, for windows that are copied side by side into a batch.

A cluster has about three live windows in its eight lanes. A batch fills every lane, and sums each distinct
rectangle once, which pays for the copy if many trees remain.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.models.cascade.trees import CHANNELS
from sightd.pipeline.detection.cascade.kernels.channels import PLANE, TILE
from sightd.pipeline.detection.cascade.kernels.resample import empty_vectors
from sightd.pipeline.detection.cascade.kernels.trees import (
    CLUSTER,
    PackedCascades,
    Survivors,
    Trees,
    run_trees,
)
from sightd.pipeline.simd.integer import count_ones, lowest_one
from sightd.pipeline.simd.jit import inlined
from sightd.pipeline.simd.target import SHORTS
from sightd.pipeline.simd.transpose import transpose_sixteen
from sightd.pipeline.simd.vector import Vector, load, store

_CLUSTER_COST, _BATCH_COST, _COPY_COST = 9, 16, 2
"""Rough cycles for each remaining tree on a cluster and on a batch, and for copying an entry into a batch."""


class Batch(NamedTuple):
    """Room for `SHORTS` windows side by side."""

    slots: NDArray[np.int64]
    """Where each one's score is in `Survivors`."""
    offsets: NDArray[np.int64]
    scores: NDArray[np.int16]
    plane: NDArray[np.int16]
    """One channel of their integral images, small enough to stay in cache."""
    sums: NDArray[np.int16]
    """A vector for each distinct rectangle."""


@inlined
def empty_batch(cascades: PackedCascades) -> Batch:
    entries = 0
    for model in range(len(cascades.windows)):
        entries = max(entries, int((cascades.windows[model, 0] + 1) * (cascades.windows[model, 1] + 1)))
    plane = empty_vectors((entries + 16) * SHORTS)
    sums = empty_vectors(len(cascades.rectangles) * SHORTS)
    slots, offsets = np.empty(SHORTS, np.int64), np.zeros(SHORTS, np.int64)
    return Batch(slots, offsets, np.zeros(SHORTS, np.int16), plane, sums)


@inlined
def batches_pay(survivors: Survivors, count: int, window: NDArray[np.float64], trees: int) -> bool:
    windows = 0
    for cluster in range(count):
        windows += count_ones(survivors.alive[cluster])
    batch_cost = _COPY_COST * CHANNELS * (window[0] + 1) * (window[1] + 1) + _BATCH_COST * trees
    return bool(-(-windows // SHORTS) * batch_cost < count * _CLUSTER_COST * trees)


@inlined
def _batch_sums(sums: NDArray[np.int16], at: int, numbers: NDArray[np.uint32], node: int) -> Vector:
    return load(sums, at + numbers[np.uint64(node)] * SHORTS, SHORTS)


@inlined
def _measure_batch(tile: NDArray[np.int16], batch: Batch, cascades: PackedCascades, model: int) -> None:
    """Fill `batch.sums` for the windows at `batch.offsets`."""
    width, height = int(cascades.windows[model, 0]) + 1, int(cascades.windows[model, 1]) + 1
    plane, starts = batch.plane, cascades.rectangle_starts[model]
    to = 0
    for channel in range(cascades.channels[model]):
        for y in range(height):  # A row's last vectors spill into the next row, which is copied later.
            for x in range(0, width, 16):
                at = channel * PLANE + y * TILE + x
                transpose_sixteen(tile, batch.offsets, at, plane, (y * width + x) * SHORTS)
        for number in range(starts[channel], starts[channel + 1]):
            corner = cascades.rectangles[np.uint64(number)]
            above = load(plane, corner[1], SHORTS) - load(plane, corner[0], SHORTS)
            sums = load(plane, corner[3], SHORTS) - load(plane, corner[2], SHORTS) - above
            store(batch.sums, to, sums)
            to += SHORTS


@inlined
def run_batches(
    tile: NDArray[np.int16],
    survivors: Survivors,
    count: int,
    batch: Batch,
    cascades: PackedCascades,
    model: int,
    trees: Trees,
) -> None:
    """Run the clusters' windows through some trees. Clusters that end up empty stay in `survivors`."""
    cluster = pending = 0
    while True:
        size = 0
        while size < SHORTS and (pending or cluster < count):
            if not pending:
                pending, cluster = survivors.alive[cluster], cluster + 1
            offset = lowest_one(pending)
            pending &= pending - 1
            batch.slots[size] = CLUSTER * (cluster - 1) + offset
            batch.offsets[size] = survivors.offsets[cluster - 1] + offset
            batch.scores[size] = survivors.scores[batch.slots[size]]
            size += 1
        if not size:
            return
        _measure_batch(tile, batch, cascades, model)
        alive, scores = (1 << size) - 1, load(batch.scores, 0, SHORTS)
        numbers = cascades.rectangle_numbers
        alive, scores = run_trees(_batch_sums, batch.sums, 0, numbers, alive, scores, cascades, trees)
        store(batch.scores, 0, scores)
        for member in range(size):
            slot = batch.slots[member]
            survivors.scores[slot] = batch.scores[member]
            survivors.alive[slot // CLUSTER] &= ~((~alive >> member & 1) << slot % CLUSTER)
