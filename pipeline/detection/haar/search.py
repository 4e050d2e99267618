"""Viola-Jones detection, with the answers of OpenCV's `detectMultiScale` at a scale factor of 1.1.

Everything here may be called from several threads at once.
"""

from collections import defaultdict
from collections.abc import Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.models.haar.model import HaarCascade
from sightd.pipeline.detection.haar.compile import pack_haar
from sightd.pipeline.detection.haar.kernels.groups import find_nested, link_neighbours
from sightd.pipeline.detection.haar.kernels.integrals import integrate
from sightd.pipeline.detection.haar.kernels.scan import scan
from sightd.pipeline.detection.haar.tiles import plan_tiles
from sightd.pipeline.detections import Detections, Image, SearchStats

_EVEN_ODDS_NEIGHBOURS = 3.5
"""The group size that scores 0.5: by default, OpenCV keeps groups of four windows and drops those of three.

The odds grow with the square of the size, which roughly calibrates OpenCV's face cascades for the tracker.
"""

Rectangles = NDArray[np.int64]
"""(n, 4) rows of x, y, width, height in source pixels, as OpenCV has them."""


class HaarSearch(NamedTuple):
    cascade: HaarCascade
    min_size: float = 0
    """The image is never enlarged, so no object is found that is smaller than the cascade's window."""
    regions: NDArray[np.floating] | None = None
    """The rows of `Regions` for this cascade, or None for the whole image."""


def search_together(searches: Sequence[HaarSearch], grey: Image, stats: SearchStats) -> list[Detections]:
    """For each search, every group of windows, however small, best first."""
    found = []
    for search, windows in zip(searches, find_windows(searches, grey, stats), strict=True):
        if not len(windows):
            found.append(Detections())
            continue
        groups, neighbours = group_windows(windows)
        corners = np.minimum(groups[:, :2] + groups[:, 2:], grey.shape[::-1])
        boxes = np.concatenate([groups[:, :2], corners], axis=1, dtype=np.float32)
        scores = (neighbours**2 / (neighbours**2 + _EVEN_ODDS_NEIGHBOURS**2)).astype(np.float32)
        labels = np.full(len(groups), search.cascade.label)
        found.append(Detections(boxes, scores, labels)[np.argsort(-neighbours, kind="stable")])
    return found


def find_windows(searches: Sequence[HaarSearch], grey: Image, stats: SearchStats) -> list[Rectangles]:
    """For each search, the windows that pass every stage. Searches of one tile share its integrals."""
    grey = read_only(grey)
    packed_cascades = [pack_haar(search.cascade) for search in searches]
    users = defaultdict(list)
    for index, (cascade, min_size, regions) in enumerate(searches):
        for level, box, columns, rows in plan_tiles(cascade, grey.shape, min_size, regions):
            users[level, box].append((index, columns, rows))
            stats.windows["cascade"] += columns * rows

    tilted = any(packed.planes > 1 for packed in packed_cascades)
    found: list[list[NDArray[np.int64]]] = [[] for _ in searches]
    for (level, box), scans in users.items():
        start = perf_counter()
        integrals = integrate(grey, level.size, box, level.step, tilted)
        integrated = perf_counter()
        for index, columns, rows in scans:
            if len(hits := scan(packed_cascades[index], integrals, columns, rows, box[:2], level.scale)):
                found[index].append(hits)
        stats.seconds["integral"] += integrated - start
        stats.seconds["cascade"] += perf_counter() - integrated
    return [np.concatenate(parts) if parts else np.empty((0, 4), np.int64) for parts in found]


def read_only(grey: Image) -> Image:
    """Contiguous and read-only. Numba would compile the kernels again for any other kind of array."""
    view = np.ascontiguousarray(grey).view()
    view.flags.writeable = False
    return view


def group_windows(windows: Rectangles) -> tuple[Rectangles, NDArray[np.int64]]:
    """The mean of each group of neighbours, and their number.

    For any n from 1 up, the groups of more than n are OpenCV's answer for a `minNeighbors` of n.
    """
    windows = windows[np.lexsort(windows.T[:2])]
    members = link_neighbours(windows)
    totals, neighbours = np.zeros_like(windows), np.bincount(members)
    np.add.at(totals, members, windows)
    roots = np.flatnonzero(neighbours)
    weights = 1 / neighbours[roots, None].astype(np.float32)
    means = np.rint(totals[roots].astype(np.float32) * weights).astype(np.int64)
    order = np.lexsort(means.T[:2])
    means, neighbours = means[order], neighbours[roots[order]]
    kept = ~find_nested(means, neighbours)
    return means[kept], neighbours[kept]
