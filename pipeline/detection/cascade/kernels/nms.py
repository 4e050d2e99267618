"""Grouping and non-maximum suppression of overlapping boxes."""

import math

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.simd.jit import inlined, kernel

Rows = NDArray[np.float64]
"""Each starts with x1, y1, x2, y2."""


@inlined
def _overlap(boxes: Rows, a: int, b: int, of_smaller: bool) -> float:
    width = min(boxes[a, 2], boxes[b, 2]) - max(boxes[a, 0], boxes[b, 0])
    height = min(boxes[a, 3], boxes[b, 3]) - max(boxes[a, 1], boxes[b, 1])
    if width <= 0 or height <= 0:
        return 0.0
    first = (boxes[a, 2] - boxes[a, 0]) * (boxes[a, 3] - boxes[a, 1])
    second = (boxes[b, 2] - boxes[b, 0]) * (boxes[b, 3] - boxes[b, 1])
    return float(width * height / (min(first, second) if of_smaller else first + second - width * height))


@kernel
def group(scored: Rows, overlap: float, of_smaller: bool) -> Rows:
    """The best box that is left leads a group of all that it overlaps by more than `overlap`, repeatedly.

    `scored` has rows of x1, y1, x2, y2, score. Overlap is the intersection over the union, or over the
    smaller box. Returns a row per group, best first: its mean box, its leader's row and its size. A box's
    weight in the mean is exp(asinh(score)), which is positive and grows linearly.
    """
    groups = np.empty((len(scored), 6))
    pending = np.empty(len(scored), np.int64)
    for row in range(len(scored)):
        pending[row] = row
    count, left = 0, len(scored)
    while left:
        leader = pending[0]
        for index in range(left):
            if scored[pending[index], 4] > scored[leader, 4]:
                leader = pending[index]
        x1 = y1 = x2 = y2 = total = 0.0
        others = 0
        for index in range(left):
            row = pending[index]
            if row == leader or _overlap(scored, row, leader, of_smaller) > overlap:
                weight = scored[row, 4] + math.sqrt(scored[row, 4] ** 2 + 1)
                x1, y1 = x1 + weight * scored[row, 0], y1 + weight * scored[row, 1]
                x2, y2 = x2 + weight * scored[row, 2], y2 + weight * scored[row, 3]
                total += weight
            else:
                pending[others] = row
                others += 1
        mean = groups[count]
        mean[0], mean[1], mean[2], mean[3] = x1 / total, y1 / total, x2 / total, y2 / total
        mean[4], mean[5] = leader, left - others
        count, left = count + 1, others
    return groups[:count]


@kernel
def prefilter(boxes: Rows, scores: NDArray[np.float64], overlap: float, margin: float) -> NDArray[np.bool_]:
    """Keep a box unless one that scores over `margin` higher overlaps it, by intersection over minimum."""
    kept = np.empty(len(boxes), np.bool_)
    for row in range(len(boxes)):
        kept[row] = True
        for other in range(len(boxes)):
            if scores[other] > scores[row] + margin and _overlap(boxes, row, other, True) > overlap:
                kept[row] = False
                break
    return kept
