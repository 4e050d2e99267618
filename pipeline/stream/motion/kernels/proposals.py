"""Regions of the foreground that could hold an object."""

import numpy as np

from sightd.pipeline.simd.jit import inlined, kernel
from sightd.pipeline.stream.motion.kernels.boxes import (
    Bytes,
    Floats,
    Integers,
    box_mean,
    integral_image,
    without_boxes,
)

MAX_PROPOSALS = 128


@inlined
def _matches_blob_height(foreground: Integers, x1: float, y1: float, x2: float, y2: float) -> bool:
    """Whether the foreground reaches both the top and the bottom of a window, and ends at one of them."""
    third = (y2 - y1) / 3
    if min(box_mean(foreground, x1, y1, x2, y1 + third), box_mean(foreground, x1, y2 - third, x2, y2)) < 0.1:
        return False
    beyond = min(box_mean(foreground, x1, y1 - third, x2, y1), box_mean(foreground, x1, y2, x2, y2 + third))
    return beyond < 0.4 * box_mean(foreground, x1, y1, x2, y2)


@kernel
def propose(foreground: Integers, unexplained: Integers, bands: Floats, aspect: float, out: Floats) -> int:
    """Find the windows that are a fifth unexplained foreground, and merge neighbours into regions.

    Both images are integral images, and all lengths are in cells. A row of `bands` is a minimum and a maximum
    height. Returns how many regions it wrote to `out`.
    """
    rows, columns = foreground.shape[0] - 1, foreground.shape[1] - 1
    count = 0
    for band in bands:
        first_of_band = count
        height = (band[0] + band[1]) / 2
        half_height, half_width = max(int(height / 2 + 0.5), 1), max(int(aspect * height / 2 + 0.5), 1)
        stride = max(min(half_height, 2 * half_width) // 3, 1)
        needed = 0.2 * 4 * half_height * half_width
        for y in range(0, rows, stride):
            top, bottom = unexplained[max(y - half_height, 0)], unexplained[min(y + half_height, rows)]
            if bottom[columns] - top[columns] < needed:
                continue
            for x in range(0, columns + 1, stride):
                left, right = np.uint64(max(x - half_width, 0)), np.uint64(min(x + half_width, columns))
                if bottom[right] - top[right] - bottom[left] + top[left] < needed:
                    continue
                x1, y1, x2, y2 = x - half_width, y - half_height, x + half_width, y + half_height
                if not _matches_blob_height(foreground, x1, y1, x2, y2):
                    continue
                index = first_of_band
                while index < count and not (
                    out[index, 0] - 2 * stride < x < out[index, 2] + 2 * stride
                    and y < out[index, 3] + 2 * stride
                ):
                    index += 1
                region, margin = out[min(index, len(out) - 1)], stride / 2
                if index == count < len(out):
                    region[0], region[1], region[2], region[3] = x, y, x, y
                    region[4], region[5] = band[0], band[1]
                    count += 1
                region[0], region[1] = min(region[0], x - margin), min(region[1], y - margin)
                region[2], region[3] = max(region[2], x + margin), max(region[3], y + margin)
                region[4], region[5] = min(region[4], band[0]), max(region[5], band[1])
    return count


@inlined
def _rescale(rows: Floats, numerator: int, denominator: int) -> Floats:
    scaled = np.empty(rows.shape, np.float32)
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            scaled[row, column] = rows[row, column] * np.float32(numerator) / np.float32(denominator)
    return scaled


@kernel
def propose_outside(
    mask: Bytes, integral: Integers, explained: Floats, cell: int, bands: Floats, aspect: float
) -> Floats:
    """`propose` in frame pixels, for the foreground `mask` outside the `explained` boxes."""
    unexplained = integral_image(without_boxes(mask, explained, cell))
    regions = np.empty((MAX_PROPOSALS, 6), np.float32)
    count = propose(integral, unexplained, _rescale(bands, 1, cell), aspect, regions)
    return _rescale(regions[:count], cell, 1)
