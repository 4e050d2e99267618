"""The foreground and the change in and around a box. Boxes are in frame pixels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.simd.jit import inlined, kernel
from sightd.pipeline.stream.geometry import Box

Bytes = NDArray[np.uint8]

_MARGIN = 0.25
"""In sizes of the box: how far outside it a silhouette is followed."""
_CHANGE = 10
"""Grey levels: more than the noise of compression."""
_GRADIENT_NOISE = 3.0
"""Grey levels. Two flat patches count as alike."""
_TAIL = 0.02
"""The fraction of the foreground that may lie beyond each edge."""


class Silhouette(NamedTuple):
    inside: float
    around: float
    """The fraction of a box that is foreground, and the same for a ring around it."""
    moving: float
    """The fraction of the box that is foreground and has just changed."""
    outline: float
    """From 1 if the foreground's outline is an edge of the frame, to -1 for a ghost: a place where
    something used to be, whose outline is an edge of the background."""
    occlusion: float
    """How much of the background's texture is gone from the box, from 0 to 1. A shadow leaves it there."""


@inlined
def _cells(box: Box, margin: float, cell: int, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    return (
        min(max(int((box[0] - margin) / cell), 0), shape[1]),
        min(max(int((box[1] - margin) / cell), 0), shape[0]),
        min(max(int((box[2] + margin) / cell + 1), 0), shape[1]),
        min(max(int((box[3] + margin) / cell + 1), 0), shape[0]),
    )


@inlined
def _count(mask: Bytes, left: int, top: int, right: int, bottom: int) -> int:
    total = np.int32(0)
    for y in range(top, bottom):
        row = mask[y, left:right]
        for x in range(np.uint64(len(row))):
            total = np.int32(total + row[x])
    return int(total)


@kernel
def describe(
    foreground: Bytes, moving: Bytes, image: Bytes, mean: NDArray[np.float32], cell: int, box: Box
) -> tuple[float, float, float, float]:
    """The first four fields of `Silhouette`."""
    left, top, right, bottom = _cells(box, 0, cell, foreground.shape)
    outer = _cells(box, _MARGIN * np.sqrt((box[2] - box[0]) * (box[3] - box[1])), cell, foreground.shape)
    area, outer_area = (right - left) * (bottom - top), (outer[2] - outer[0]) * (outer[3] - outer[1])
    inside = _count(foreground, left, top, right, bottom)
    around = _count(foreground, outer[0], outer[1], outer[2], outer[3]) - inside
    now, before = 0.0, 0.0
    for y in range(top, bottom if inside else top, 2):
        for x in range(max(left, 1), right - 2):
            if foreground[y, x] != foreground[y, x + 1]:
                now += float(abs(np.float32(image[y, x - 1]) - np.float32(image[y, x + 2])))
                before += abs(mean[y, x - 1] - mean[y, x + 2])
    return (
        inside / max(area, 1),
        around / max(outer_area - area, 1),
        _count(moving, left, top, right, bottom) / max(area, 1),
        (now - before) / (now + before + 5 * (bottom - top + 1)),
    )


@inlined
def _count_changes(image: Bytes, earlier: Bytes, left: int, top: int, right: int, bottom: int) -> int:
    total = np.int32(0)
    for y in range(top, bottom):
        now, before = image[y, left:right], earlier[y, left:right]
        for x in range(np.uint64(len(now))):
            total = np.int32(total + (abs(np.int16(now[x]) - np.int16(before[x])) > _CHANGE))
    return int(total)


@kernel
def changed_fractions(image: Bytes, earlier: Bytes, cell: int, box: Box) -> tuple[float, float]:
    """Of a box and of a ring around it: frame differencing, which needs no background."""
    left, top, right, bottom = _cells(box, 0, cell, image.shape)
    outer = _cells(box, _MARGIN * np.sqrt((box[2] - box[0]) * (box[3] - box[1])), cell, image.shape)
    area, outer_area = (right - left) * (bottom - top), (outer[2] - outer[0]) * (outer[3] - outer[1])
    inside = _count_changes(image, earlier, left, top, right, bottom)
    around = _count_changes(image, earlier, outer[0], outer[1], outer[2], outer[3]) - inside
    return inside / max(area, 1), around / max(outer_area - area, 1)


@kernel
def occlusion(image: Bytes, mean: NDArray[np.float32], cell: int, box: Box) -> float:
    """One less the correlation of a box's gradients with the background's."""
    left, top, right, bottom = _cells(box, 0, cell, image.shape)
    shared, now, before = np.float32(0), np.float32(0), np.float32(0)
    for y in range(top, bottom - 1, 2):
        upper, lower = image[y, left:right], image[y + 1, left:right]
        old_upper, old_lower = mean[y, left:right], mean[y + 1, left:right]
        for x in range(np.uint64(max(right - left - 1, 0))):
            level, old_level = np.float32(upper[x]), old_upper[x]
            dx, dy = np.float32(upper[x + np.uint64(1)]) - level, np.float32(lower[x]) - level
            old_dx, old_dy = old_upper[x + np.uint64(1)] - old_level, old_lower[x] - old_level
            shared += dx * old_dx + dy * old_dy
            now += dx * dx + dy * dy
            before += old_dx * old_dx + old_dy * old_dy
    noise = _GRADIENT_NOISE**2 * (right - left) * (bottom - top) + 1
    return float(1 - max(shared + noise, 0) / np.sqrt((now + noise) * (before + noise)))


@inlined
def _extent(counts: NDArray[np.int32]) -> tuple[int, int]:
    tail = _TAIL * counts.sum()
    first, last, before, after = 0, len(counts) - 1, counts[0], counts[-1]
    while before < tail:
        first += 1
        before += counts[first]
    while after < tail:
        last -= 1
        after += counts[last]
    return first, last + 1


@kernel
def bounding_box(foreground: Bytes, cell: int, box: Box) -> Box:
    """Of the foreground in and near a box, which must overlap the frame."""
    margin = _MARGIN * np.sqrt((box[2] - box[0]) * (box[3] - box[1]))
    left, top, right, bottom = _cells(box, margin, cell, foreground.shape)
    columns, rows = np.zeros(right - left, np.int32), np.zeros(bottom - top, np.int32)
    for y in range(len(rows)):
        cells, count = foreground[top + y, left:right], np.int32(0)
        for x in range(np.uint64(len(columns))):
            columns[x] += cells[x]
            count += cells[x]
        rows[y] = count
    (x1, x2), (y1, y2) = _extent(columns), _extent(rows)
    return (
        float((left + x1) * cell),
        float((top + y1) * cell),
        float((left + x2) * cell),
        float((top + y2) * cell),
    )
