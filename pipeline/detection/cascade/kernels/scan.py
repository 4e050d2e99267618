"""A soft cascade of depth-2 trees, run on 32 neighbouring windows at once.

Neighbouring windows read neighbouring integral entries, so a rectangle's sum for all of them is four loads.
A run of windows stops at the first tree that has rejected them all (Bourdev and Brandt, CVPR 2005).
The few that survive the first trees would leave most lanes idle, so they go on in clusters of eight
neighbours, four clusters to a vector. Those that last long may end in batches.
Small tiles lie side by side, so that their survivors fill clusters and batches together.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sightd.models.cascade.trees import CELL, CHANNELS, SCORE_UNIT
from sightd.pipeline.detection.cascade.kernels.batches import Batch, batches_pay, empty_batch, run_batches
from sightd.pipeline.detection.cascade.kernels.channels import TILE, integrate, sum_cells
from sightd.pipeline.detection.cascade.kernels.resample import LANES
from sightd.pipeline.detection.cascade.kernels.tiling import step_of
from sightd.pipeline.detection.cascade.kernels.trees import (
    CLUSTER,
    PackedCascades,
    Survivors,
    Trees,
    run_trees,
)
from sightd.pipeline.simd.clock import nanoseconds
from sightd.pipeline.simd.integer import count_ones, lowest_one
from sightd.pipeline.simd.jit import inlined, kernel, uncounted
from sightd.pipeline.simd.vector import Vector, join, lane, load, splat, store

_FIRST_TREES = 32
_TREES_BEFORE_BATCHES = 128
_CLUSTER_MASK = (1 << CLUSTER) - 1


@inlined
def _rectangle_sums(tile: NDArray[np.int16], at: int, corners: NDArray[np.uint32], number: int) -> Vector:
    corner = corners[np.uint64(number)]
    above = load(tile, at + corner[1], LANES) - load(tile, at + corner[0], LANES)
    return load(tile, at + corner[3], LANES) - load(tile, at + corner[2], LANES) - above


@inlined
def _read_clusters(tile: NDArray[np.int16], at: tuple[int, ...], corner: int) -> Vector:
    a, b = load(tile, at[0] + corner, CLUSTER), load(tile, at[1] + corner, CLUSTER)
    c, d = load(tile, at[2] + corner, CLUSTER), load(tile, at[3] + corner, CLUSTER)
    return join(join(a, b), join(c, d))


@inlined
def _cluster_sums(
    tile: NDArray[np.int16], at: tuple[int, ...], corners: NDArray[np.uint32], number: int
) -> Vector:
    corner = corners[np.uint64(number)]
    above = _read_clusters(tile, at, corner[1]) - _read_clusters(tile, at, corner[0])
    return _read_clusters(tile, at, corner[3]) - _read_clusters(tile, at, corner[2]) - above


@inlined
def _keep(survivors: Survivors, count: int, at: int, alive: int, source: int) -> int:
    """Append the cluster whose scores are at `source`, if any of it is alive. Returns the new count."""
    survivors.offsets[np.uint64(count)] = at
    survivors.alive[np.uint64(count)] = alive & _CLUSTER_MASK
    store(survivors.scores, CLUSTER * count, load(survivors.scores, source, CLUSTER))
    return count + (alive & _CLUSTER_MASK != 0)


@inlined
def _keep_run(survivors: Survivors, count: int, at: int, alive: int, scores: Vector) -> int:
    spare = len(survivors.scores) - 2 * LANES
    store(survivors.scores, spare, scores)
    while alive:
        offset = lowest_one(alive)
        count = _keep(survivors, count, at + offset, alive >> offset, spare + offset)
        alive &= ~(_CLUSTER_MASK << offset)
    return count


@inlined
def _run_clusters(
    tile: NDArray[np.int16], survivors: Survivors, count: int, cascades: PackedCascades, trees: Trees
) -> int:
    """Run the clusters through some trees and compact the survivors. Returns how many are left."""
    offsets, corners = survivors.offsets, cascades.corners
    left = 0
    for spare in range(count, count + 3):
        offsets[spare] = offsets[count - 1]
        survivors.alive[spare] = 0
    for first in range(0, count, 4):
        at = offsets[first], offsets[first + 1], offsets[first + 2], offsets[first + 3]
        alive = 0
        for each in range(4):
            alive |= survivors.alive[first + each] << CLUSTER * each
        scores = load(survivors.scores, CLUSTER * first, LANES)
        # Where the compiler can see that clusters repeat, it reads them once.
        if count - first == 1:
            alive, scores = run_trees(
                _cluster_sums, tile, (at[0], at[0], at[0], at[0]), corners, alive, scores, cascades, trees
            )
        elif count - first == 2:
            alive, scores = run_trees(
                _cluster_sums, tile, (at[0], at[1], at[0], at[1]), corners, alive, scores, cascades, trees
            )
        else:
            alive, scores = run_trees(_cluster_sums, tile, at, corners, alive, scores, cascades, trees)
        store(survivors.scores, CLUSTER * first, scores)
        for each in range(4):
            left = _keep(survivors, left, at[each], alive >> CLUSTER * each, CLUSTER * (first + each))
    return left


@inlined
def _patch_mask(patches: NDArray[np.int64], number: int, x: int, y: int) -> int:
    """The mask of the run of windows from `x`, `y` that lie in a patch."""
    patch = patches[np.uint64(number)]
    if not patch[4] <= y < patch[6]:
        return 0
    first, end = min(max(patch[3] - x, 0), LANES), min(max(patch[5] - x, 0), LANES)
    return int((1 << end) - (1 << first))


@uncounted
def _start_patch(
    tile: NDArray[np.int16],
    origin: int,
    patches: NDArray[np.int64],
    first: int,
    number: int,
    cascades: PackedCascades,
    survivors: Survivors,
    count: int,
) -> tuple[int, int]:
    """Run the first trees on a patch's windows, except any in the patches from `first` up to it.

    `origin` is the offset in `tile` of its level's window 0, 0. Returns the clusters so far, and its windows.
    """
    model, tested = patches[number, 1], 0
    trees = cascades.starts[model], min(cascades.starts[model] + _FIRST_TREES, cascades.starts[model + 1])
    zeros = splat(np.int16(0), LANES)
    for y in range(patches[number, 4], patches[number, 6]):
        for x in range(patches[number, 3], patches[number, 5], LANES):
            wanted = _patch_mask(patches, number, x, y)
            for earlier in range(first, number):
                if patches[earlier, 1] == model:
                    wanted &= ~_patch_mask(patches, earlier, x, y)
            tested += count_ones(wanted)
            at = origin + y * TILE + x
            alive, scores = run_trees(
                _rectangle_sums, tile, at, cascades.corners, wanted, zeros, cascades, trees
            )
            if alive:
                count = _keep_run(survivors, count, at, alive, scores)
    return count, tested


@uncounted
def _finish_clusters(
    tile: NDArray[np.int16],
    survivors: Survivors,
    count: int,
    batch: Batch,
    cascades: PackedCascades,
    model: int,
) -> int:
    """Run the clusters through all but the first trees. Returns how many are left."""
    start, end = cascades.starts[model], cascades.starts[model + 1]
    done = start + _FIRST_TREES
    while count and done < end:
        if done - start >= _TREES_BEFORE_BATCHES and batches_pay(
            survivors, count, cascades.windows[model], end - done
        ):
            run_batches(tile, survivors, count, batch, cascades, model, (done, end))
            break
        trees = done, min(2 * done - start, end)
        count, done = _run_clusters(tile, survivors, count, cascades, trees), trees[1]
    return count


@inlined
def _empty_survivors(patches: NDArray[np.int64]) -> Survivors:
    clusters = 0
    for number in range(len(patches)):
        columns, rows = patches[number, 5] - patches[number, 3], patches[number, 6] - patches[number, 4]
        clusters += (columns + CLUSTER - 1) // CLUSTER * rows
    capacity = min(clusters, TILE * TILE) + LANES
    return Survivors(
        np.empty(capacity, np.int64), np.empty(capacity, np.int64), np.empty(CLUSTER * capacity, np.int16)
    )


@inlined
def _hits_of(hits: Sequence[tuple[float, ...]], model: int) -> NDArray[np.float64]:
    rows = np.empty((len(hits), 5))
    count = 0
    for hit in hits:
        if hit[5] == model:
            for field in range(5):
                rows[count, field] = hit[field]
            count += 1
    return rows[:count]


@kernel
def scan(
    pixels: NDArray[np.uint8],
    octaves: NDArray[np.int64],
    patches: NDArray[np.int64],
    tiles: NDArray[np.int64],
    cascades: PackedCascades,
    tile: NDArray[np.int16],
) -> tuple[list[NDArray[np.float64]], int, int]:
    """Test each window of the patches from `lay_out` once.

    Returns each model's windows that pass, as rows of x1, y1, x2, y2, score; the number of windows tested;
    and the nanoseconds that went into integral images.
    """
    survivors, batch = _empty_survivors(patches), empty_batch(cascades)
    hits = [(0.0, 0.0, 0.0, 0.0, 0.0, 0.0) for _ in range(0)]
    tested = integral_ns = stop = 0
    while stop < len(tiles):
        start, stop = stop, stop + 1
        while stop < len(tiles) and tiles[stop, 5]:
            stop += 1

        started = nanoseconds()
        for tile_number in range(start, stop):
            cells, channels = tiles[tile_number], 0
            for number in range(cells[6], cells[7]):
                if patches[number, 2] == tile_number:
                    channels = max(channels, cascades.channels[patches[number, 1]])
            columns, rows, own = cells[3] - cells[1], cells[4] - cells[2], tile[cells[5] :]
            left, top = float(CELL * cells[1]), float(CELL * cells[2])
            sum_cells(pixels, octaves, step_of(cells[0]), left, top, columns, rows, own)
            integrate(own, columns, rows, channels)
        integral_ns += nanoseconds() - started

        for model in range(len(cascades.windows)):
            count = 0
            for tile_number in range(start, stop):
                cells = tiles[tile_number]
                origin = cells[5] - (cells[2] + 1) * TILE - cells[1] - 1
                for number in range(cells[6], cells[7]):
                    if patches[number, 1] == model and patches[number, 2] == tile_number:
                        count, windows = _start_patch(
                            tile, origin, patches, cells[6], number, cascades, survivors, count
                        )
                        tested += windows
            count = _finish_clusters(tile, survivors, count, batch, cascades, model)

            window, tile_number = cascades.windows[model], start
            for cluster in range(count):
                y, x = divmod(survivors.offsets[cluster], TILE)
                while tile_number + 1 < stop and tiles[tile_number + 1, 5] <= x:
                    tile_number += 1
                cells, alive = tiles[tile_number], survivors.alive[cluster]
                step, x, y = step_of(cells[0]), x - cells[5] + cells[1] + 1, y + cells[2] + 1
                while alive:
                    offset = lowest_one(alive)
                    alive &= alive - 1
                    x1 = (CELL * (x + offset + window[0] / 2) - window[2] / 2) * step
                    y1 = (CELL * (y + window[1] / 2) - window[3] / 2) * step
                    score = survivors.scores[CLUSTER * cluster + offset] / SCORE_UNIT
                    hits.append((x1, y1, x1 + window[2] * step, y1 + window[3] * step, score, float(model)))

    return [_hits_of(hits, model) for model in range(len(cascades.windows))], tested, integral_ns


@kernel
def measure(
    pixels: NDArray[np.uint8],
    octaves: NDArray[np.int64],
    transforms: NDArray[np.float64],
    columns: int,
    rows: int,
    corners: NDArray[np.uint32],
    tile: NDArray[np.int16],
    sums: NDArray[np.int16],
) -> None:
    """For training: each rectangle's sum in the windows at `transforms`, rows of step, left and top."""
    for sample in range(len(transforms)):
        step, left, top = transforms[sample, 0], transforms[sample, 1], transforms[sample, 2]
        sum_cells(pixels, octaves, step, left - CELL, top - CELL, columns + 2, rows + 2, tile)
        integrate(tile, columns + 2, rows + 2, np.int64(CHANNELS))  # type: ignore[arg-type]
        for number in range(len(corners)):
            sums[sample, number] = lane(_rectangle_sums(tile, 0, corners, number), 0)
