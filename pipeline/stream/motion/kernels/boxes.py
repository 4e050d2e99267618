"""Reading and filling boxes of the thumbnail. Boxes are in frame pixels where a kernel takes `cell`."""

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.simd.jit import inlined, kernel
from sightd.pipeline.simd.vector import convert, lane, load, running_sum, store

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Integers = NDArray[np.int32]

APPEARANCE_ROWS, APPEARANCE_COLUMNS = 8, 3
APPEARANCE_LENGTH = APPEARANCE_ROWS * APPEARANCE_COLUMNS
_LANES = 16


@inlined
def clip(position: float, length: int) -> int:
    return min(max(int(position + 0.5), 0), length)


@inlined
def _in_cells(box: Floats, cell: int) -> tuple[float, float, float, float]:
    side = np.float32(cell)
    return box[0] / side, box[1] / side, box[2] / side, box[3] / side


@kernel
def fill_boxes(image: Bytes, boxes: Floats, cell: int, value: np.uint8) -> None:
    rows, columns = image.shape
    for number in range(len(boxes)):
        x1, y1, x2, y2 = _in_cells(boxes[number], cell)
        for y in range(clip(y1, rows), clip(y2, rows)):
            for x in range(clip(x1, columns), clip(x2, columns)):
                image[y, x] = value


@kernel
def without_boxes(mask: Bytes, boxes: Floats, cell: int) -> Bytes:
    rest = mask.copy()
    fill_boxes(rest, boxes, cell, np.uint8(0))
    return rest


@kernel
def integral_image(mask: Bytes) -> Integers:
    """As `cv2.integral`, for kernels to call. `mask` must be contiguous."""
    rows, columns = mask.shape
    sums = np.zeros((rows + 1, columns + 1), np.int32)
    whole = columns - columns % _LANES
    for y in range(rows):
        above, carry = y * (columns + 1) + 1, np.int32(0)
        for x in range(0, whole, _LANES):
            row_sums = running_sum(convert(load(mask, y * columns + x, _LANES), np.int32)) + carry
            carry = lane(row_sums, _LANES - 1)
            store(sums, above + columns + 1 + x, row_sums + load(sums, above + x, _LANES))
        for x in range(whole, columns):
            carry = np.int32(carry + mask[y, x])
            sums[y + 1, x + 1] = sums[y, x + 1] + carry
    return sums


@inlined
def _box_sum(integral: Integers, x1: float, y1: float, x2: float, y2: float) -> tuple[int, int]:
    """The sum of a box and its area, both clipped to the image."""
    rows, columns = integral.shape[0] - 1, integral.shape[1] - 1
    left, top, right, bottom = clip(x1, columns), clip(y1, rows), clip(x2, columns), clip(y2, rows)
    total = integral[bottom, right] - integral[top, right] - integral[bottom, left] + integral[top, left]
    return total, max((right - left) * (bottom - top), 1)


@inlined
def box_mean(integral: Integers, x1: float, y1: float, x2: float, y2: float) -> float:
    total, area = _box_sum(integral, x1, y1, x2, y2)
    return total / area


@kernel
def appearances(image: Bytes, boxes: Floats, cell: int) -> Floats:
    """For each box, a coarse grid of the grey levels of its middle."""
    rows, columns = image.shape
    out = np.empty((len(boxes), APPEARANCE_LENGTH), np.float32)
    for index in range(len(boxes)):
        box = _in_cells(boxes[index], cell)
        width, height = box[2] - box[0], box[3] - box[1]
        for part in range(APPEARANCE_LENGTH):
            total = 0
            for sample in range(4):
                u = (part % APPEARANCE_COLUMNS + 0.25 + 0.5 * (sample % 2)) / APPEARANCE_COLUMNS
                v = (part // APPEARANCE_COLUMNS + 0.25 + 0.5 * (sample // 2)) / APPEARANCE_ROWS
                x, y = box[0] + width * (0.2 + 0.6 * u), box[1] + height * (0.05 + 0.9 * v)
                total += image[clip(y - 0.5, rows - 1), clip(x - 0.5, columns - 1)]
            out[index, part] = total / 4
    return out
