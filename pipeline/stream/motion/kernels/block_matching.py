"""The optical flow of whole boxes between two thumbnails, by block matching. Sizes are in cells."""

import numpy as np

from sightd.pipeline.simd.jit import inlined, kernel
from sightd.pipeline.stream.motion.kernels.boxes import Bytes, Floats

_GRID = 12
"""Sample points along each side of a box."""
_BACKGROUND_WEIGHT = 0.1
_MAX_DIFFERENCE = 30.0
"""Grey levels. Larger differences count as this, so that swinging limbs don't decide the match."""
_NOISE = 2.0
"""Grey levels. The search stops at this residual."""
_POOR_MATCH = 12.0
_FIRST_STEP = 0.2
"""In sizes of the box."""
_FINEST_STEP = 0.2
_SCALE_STEP = 0.04


@inlined
def _sample(image: Bytes, x: float, y: float) -> float:
    rows, columns = image.shape
    x, y = min(max(x - 0.5, 0.0), columns - 1.0), min(max(y - 0.5, 0.0), rows - 1.0)
    left, top = np.uint32(x), np.uint32(y)
    right, bottom = np.uint32(min(left + 1, columns - 1)), np.uint32(min(top + 1, rows - 1))
    u, v = x - left, y - top
    upper = (1 - u) * image[top, left] + u * image[top, right]
    lower = (1 - u) * image[bottom, left] + u * image[bottom, right]
    return float((1 - v) * upper + v * lower)


@inlined
def _residual(image: Bytes, points: Floats, x: float, y: float, scale: float) -> float:
    """The weighted mean difference of the points from the image, with their origin at x, y."""
    total = weights = 0.0
    for index in range(len(points)):
        value = _sample(image, x + scale * points[index, 0], y + scale * points[index, 1])
        total += points[index, 3] * min(abs(value - points[index, 2]), _MAX_DIFFERENCE)
        weights += points[index, 3]
    return total / weights


@inlined
def _sample_box(image: Bytes, foreground: Bytes, box: Floats, points: Floats) -> int:
    """Write rows of x and y from the box's centre, grey level and weight. Returns their number."""
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    count = 0
    for point in range(_GRID * _GRID):
        u = 0.85 * (box[2] - box[0]) * ((point % _GRID + 0.5) / _GRID - 0.5)
        v = 0.95 * (box[3] - box[1]) * ((point // _GRID + 0.5) / _GRID - 0.5)
        if 0 <= x + u < image.shape[1] and 0 <= y + v < image.shape[0]:
            points[count, 0], points[count, 1] = u, v
            points[count, 2] = _sample(image, x + u, y + v)
            points[count, 3] = 1.0 if foreground[int(y + v), int(x + u)] else _BACKGROUND_WEIGHT
            count += 1
    return count


@inlined
def _descend(image: Bytes, points: Floats, x: float, y: float, step: float) -> tuple[float, float]:
    """Move to the best of nine positions, halve the step, and repeat."""
    best = _residual(image, points, x, y, 1.0)
    while step > _FINEST_STEP and best > _NOISE:
        origin_x, origin_y = x, y
        for neighbour in (0, 1, 2, 3, 5, 6, 7, 8):
            next_x, next_y = origin_x + step * (neighbour % 3 - 1), origin_y + step * (neighbour // 3 - 1)
            residual = _residual(image, points, next_x, next_y, 1.0)
            if residual < best:
                x, y, best = next_x, next_y, residual
        step /= 2
    return x, y


@inlined
def _best_on_grid(image: Bytes, points: Floats, x: float, y: float, step: float) -> tuple[float, float]:
    """An exhaustive search with a fifth of the points, for an object that moves by up to its own size."""
    few = points[::5].copy()
    best_x, best_y, best = x, y, _MAX_DIFFERENCE
    for row in range(-4, 5):
        for column in range(-4, 5):
            residual = _residual(image, few, x + step * column, y + step * row, 1.0)
            if residual < best:
                best_x, best_y, best = x + step * column, y + step * row, residual
    return best_x, best_y


@inlined
def _scale(image: Bytes, points: Floats, x: float, y: float, residual: float) -> float:
    """The vertex of the parabola through the residuals at three scales."""
    smaller = _residual(image, points, x, y, 1 - _SCALE_STEP)
    larger = _residual(image, points, x, y, 1 + _SCALE_STEP)
    curvature = max(smaller + larger - 2 * residual, 0.05 * residual + 1e-3)
    return 1 + _SCALE_STEP * min(max((smaller - larger) / (2 * curvature), -1.5), 1.5)


@kernel
def match_blocks(before: Bytes, foreground: Bytes, now: Bytes, boxes: Floats, out: Floats) -> None:
    """Find where the content of each box has moved, by a logarithmic search. `foreground` is of `before`.

    A row of `out` starts with a guess of dx and dy, and gets dx, dy, the scale, the residual in grey levels,
    and the residual without any motion.
    """
    storage = np.empty((_GRID * _GRID, 4), np.float32)
    for index in range(len(boxes)):
        box, result = boxes[index], out[index]
        points = storage[: _sample_box(before, foreground, box, storage)]
        if not len(points):
            result[2], result[3], result[4] = 1, _MAX_DIFFERENCE, _MAX_DIFFERENCE
            continue
        old_x, old_y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
        x, y = old_x + result[0], old_y + result[1]
        still_residual = _residual(now, points, old_x, old_y, 1.0)
        if still_residual <= max(_residual(now, points, x, y, 1.0), _NOISE):
            x, y = old_x, old_y
        step = _FIRST_STEP * np.sqrt((box[2] - box[0]) * (box[3] - box[1]))
        x, y = _descend(now, points, x, y, step)
        residual = _residual(now, points, x, y, 1.0)
        if residual > _POOR_MATCH and len(points) == len(storage):
            far_x, far_y = _best_on_grid(now, points, old_x + result[0], old_y + result[1], step)
            far_x, far_y = _descend(now, points, far_x, far_y, step / 2)
            far_residual = _residual(now, points, far_x, far_y, 1.0)
            if far_residual < 0.85 * residual:
                x, y, residual = far_x, far_y, far_residual
        result[0], result[1], result[3], result[4] = x - old_x, y - old_y, residual, still_residual
        result[2] = _scale(now, points, x, y, residual) if residual < still_residual else 1.0
