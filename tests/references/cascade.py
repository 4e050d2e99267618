"""The windows of a search, their scores, their groups and a node's best test, in plain NumPy."""

import itertools
from collections import defaultdict

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sightd.models.cascade.trees import MAX_SCORE, SCORE_UNIT
from tests.references.channels import cells, normalised


def windows(regions, window, width, height):
    """The level, column and row of every window that is the nearest one to an object of some region."""

    def nearest(low, high, size, count, extent, step):
        # An eighth of an object may lie outside the image.
        low, high = max(low, extent * step * 3 / 8), min(high, size - extent * step * 3 / 8)
        firsts = np.arange(-count, size / (4 * step))
        middles = 4 * step * (firsts + count / 2)
        near = (low <= high) & (middles + 2 * step > low) & (middles - 2 * step <= high)
        return firsts[near].astype(int).tolist()

    found = set()
    for (x1, y1, x2, y2, shortest, tallest), level in itertools.product(regions, range(-32, 100)):
        step = 2 ** (level / 8)
        if shortest / 2 ** (1 / 16) < window.height * step <= min(tallest, 2 * height) * 2 ** (1 / 16):
            columns = nearest(x1, x2, width, window.columns, window.width, step)
            rows = nearest(y1, y2, height, window.rows, window.height, step)
            found |= set(itertools.product([level], columns, rows))
    return found


def rectangle_sums(planes, rectangle):
    """For every place of a window's top left corner that leaves room for the rectangle."""
    channel, x, y, width, height = map(int, rectangle)
    return sliding_window_view(planes[channel, y:, x:], (height, width)).sum(axis=(2, 3))


def scan(cascade, grey, regions):
    """Rows of x1, y1, x2, y2, score for the windows that pass."""
    window, levels, hits = cascade.window, defaultdict(list), []
    for level, *corner in windows(regions, window, *grey.shape[::-1]):
        levels[level].append(corner)
    for level, corners in levels.items():
        step, first = 2 ** (level / 8), np.min(corners, axis=0)
        size = np.ptp(corners, axis=0) + np.array([window.columns, window.rows])
        planes = normalised(cells(grey, step, *4 * (first - 1), *size + 2))
        xs, ys = (corners - first).T
        scores, alive = np.zeros(len(corners), int), np.ones(len(corners), bool)
        for tree in range(len(cascade)):
            sums = np.array([rectangle_sums(planes, each)[ys, xs] for each in cascade.rectangles[tree]])
            root, low, high = sums >= cascade.splits[tree, :, None]
            scores = np.minimum(scores + cascade.leaves[tree, np.where(root, 2 + high, low)], MAX_SCORE)
            alive &= scores >= cascade.rejection_thresholds[tree]
        middles = 4 * (corners + np.array([window.columns, window.rows]) / 2)
        half = np.array([window.width, window.height]) / 2
        hits += np.c_[(middles - half) * step, (middles + half) * step, scores / SCORE_UNIT][alive].tolist()
    return np.reshape(hits, (-1, 5))


def group(scored, overlap, of_smaller):
    """Rows of a group's weighted mean box, its leader's row and its size."""
    boxes, left, groups = scored[:, :4], np.arange(len(scored)), []
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    weights = scored[:, 4] + np.hypot(scored[:, 4], 1)
    while len(left):
        leader = left[scored[left, 4].argmax()]
        sides = np.minimum(boxes[left, 2:], boxes[leader, 2:]) - np.maximum(
            boxes[left, :2], boxes[leader, :2]
        )
        shared = sides.clip(0).prod(axis=1)
        whole = np.minimum(areas[left], areas[leader]) if of_smaller else areas[left] + areas[leader] - shared
        members = left[shared / whole > overlap]
        groups.append([*np.average(boxes[members], axis=0, weights=weights[members]), leader, len(members)])
        left = np.setdiff1d(left, members)
    return np.reshape(groups, (-1, 6))


def split_losses(values, weights, discrete):
    """(features, 256): the loss of each test `value < split`. Negative samples have negative weights."""
    below = values[:, None] < np.arange(256)[:, None]
    classes = np.c_[weights.clip(0), (-weights).clip(0)].astype(float)
    sides = np.array([below @ classes, ~below @ classes])
    return (sides.min(axis=-1) if discrete else np.sqrt(sides.prod(axis=-1))).sum(axis=0)
