"""A soft cascade of depth-2 trees, run on 32 neighbouring windows at once.

Neighbouring windows read neighbouring integral entries, so a rectangle's sum for all of them is four loads.
A run of windows stops at the first tree that has rejected them all (Bourdev and Brandt, CVPR 2005).
The few that survive the first trees would leave most lanes idle, so they go on in clusters of eight
neighbours, four clusters to a vector. Those that last long may end in batches.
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
def _scan_patch(
    tile: NDArray[np.int16],
    left: int,
    top: int,
    patches: NDArray[np.int64],
    cascades: PackedCascades,
    survivors: Survivors,
    batch: Batch,
) -> tuple[int, int]:
    """Test the last patch's windows, except any in earlier patches. Returns clusters left, and windows."""
    last = len(patches) - 1
    model = patches[last, 1]
    count = tested = 0
    start, end = cascades.starts[model], cascades.starts[model + 1]
    trees = start, min(start + _FIRST_TREES, end)
    zeros = splat(np.int16(0), LANES)
    for y in range(patches[last, 4], patches[last, 6]):
        for x in range(patches[last, 3], patches[last, 5], LANES):
            wanted = _patch_mask(patches, last, x, y)
            for earlier in range(last):
                if patches[earlier, 1] == model:
                    wanted &= ~_patch_mask(patches, earlier, x, y)
            tested += count_ones(wanted)
            at = (y - top - 1) * TILE + x - left - 1
            alive, scores = run_trees(
                _rectangle_sums, tile, at, cascades.corners, wanted, zeros, cascades, trees
            )
            if alive:
                count = _keep_run(survivors, count, at, alive, scores)
    while count and trees[1] < end:
        done = trees[1] - start
        if done >= _TREES_BEFORE_BATCHES and batches_pay(
            survivors, count, cascades.windows[model], end - trees[1]
        ):
            run_batches(tile, survivors, count, batch, cascades, model, (trees[1], end))
            break
        trees = trees[1], min(2 * trees[1] - start, end)
        count = _run_clusters(tile, survivors, count, cascades, trees)
    return count, tested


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
    capacity = TILE * TILE // CLUSTER + LANES
    survivors = Survivors(
        np.empty(capacity, np.int64), np.empty(capacity, np.int64), np.empty(CLUSTER * capacity, np.int16)
    )
    batch = empty_batch(cascades)
    hits = [(0.0, 0.0, 0.0, 0.0, 0.0, 0.0) for _ in range(0)]
    tested = integral_ns = first = end = 0
    for tile_number in range(len(tiles)):
        cells = tiles[tile_number]
        level, left, top = cells[0], cells[1], cells[2]
        columns, rows = cells[3] - left, cells[4] - top
        step = step_of(level)
        channels = 0
        while patches[first, 0] < level:
            first += 1
        while end < len(patches) and patches[end, 0] <= level:
            end += 1
        for number in range(first, end):
            if patches[number, 2] == tile_number:
                channels = max(channels, cascades.channels[patches[number, 1]])

        started = nanoseconds()
        sum_cells(pixels, octaves, step, float(CELL * left), float(CELL * top), columns, rows, tile)
        integrate(tile, columns, rows, channels)
        integral_ns += nanoseconds() - started

        for number in range(first, end):
            if patches[number, 2] != tile_number:
                continue
            model = patches[number, 1]
            count, wanted = _scan_patch(
                tile, left, top, patches[first : number + 1], cascades, survivors, batch
            )
            tested += wanted
            window = cascades.windows[model]
            for each in range(CLUSTER * count):
                cluster, offset = divmod(each, CLUSTER)
                if survivors.alive[cluster] >> offset & 1:
                    y, x = divmod(survivors.offsets[cluster] + offset, TILE)
                    x1 = (CELL * (left + 1 + x + window[0] / 2) - window[2] / 2) * step
                    y1 = (CELL * (top + 1 + y + window[1] / 2) - window[3] / 2) * step
                    x2, y2 = x1 + window[2] * step, y1 + window[3] * step
                    hits.append((x1, y1, x2, y2, survivors.scores[each] / SCORE_UNIT, float(model)))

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
