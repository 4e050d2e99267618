"""Geometry of single boxes as tuples, which for the few that a camera tracks are faster than arrays."""

import math

Box = tuple[float, float, float, float]
"""x1, y1, x2, y2."""
Region = tuple[float, float, float, float, float, float]
"""A box of object centres, and the minimum and maximum object height."""


def area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def size(box: Box) -> float:
    """The side of a square of the same area."""
    return math.sqrt((box[2] - box[0]) * (box[3] - box[1]))


def centre(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def from_centre(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def intersection(a: Box, b: Box) -> float:
    # This is called for many pairs on each frame, and conditionals are faster than min and max.
    width = (a[2] if a[2] < b[2] else b[2]) - (a[0] if a[0] > b[0] else b[0])
    if width <= 0:
        return 0
    height = (a[3] if a[3] < b[3] else b[3]) - (a[1] if a[1] > b[1] else b[1])
    return width * height if height > 0 else 0


def iou(a: Box, b: Box) -> float:
    shared = intersection(a, b)
    return shared and shared / (area(a) + area(b) - shared)


def intersection_over_min(a: Box, b: Box) -> float:
    """The fraction of the smaller box that lies inside the larger."""
    return intersection(a, b) / min(area(a), area(b))


def displacement(a: Box, b: Box) -> float:
    """The larger of the centre's shift and half the change in height, in box heights."""
    height_a, height_b = a[3] - a[1], b[3] - b[1]
    return max(math.dist(centre(a), centre(b)), abs(height_b - height_a) / 2) / min(height_a, height_b)


def movement(a: Box, b: Box) -> float:
    """How far opposite edges have moved together, or all of them apart, in sizes of the box.

    One edge alone moves when an arm is raised, or when something passes in front.
    """
    left, top, right, bottom = b[0] - a[0], b[1] - a[1], b[2] - a[2], b[3] - a[3]
    growth = _common(right - left, bottom - top)
    return max(math.hypot(_common(left, right), _common(top, bottom)), abs(growth)) / size(a)


def _common(a: float, b: float) -> float:
    return 0 if a * b <= 0 else a if abs(a) < abs(b) else b


def union(a: Box, b: Box) -> Box:
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


def clipped(box: Box, width: int, height: int) -> Box | None:
    """The part of a box that is in the frame, if that is at least a pixel each way."""
    x1, y1, x2, y2 = max(box[0], 0.0), max(box[1], 0.0), min(box[2], float(width)), min(box[3], float(height))
    return (x1, y1, x2, y2) if min(x2 - x1, y2 - y1) >= 1 else None


def inside_fraction(box: Box, width: int, height: int) -> float:
    return intersection(box, (0, 0, width, height)) / area(box)


def translated(box: Box, dx: float, dy: float) -> Box:
    return box[0] + dx, box[1] + dy, box[2] + dx, box[3] + dy


def scaled(box: Box, x_factor: float, y_factor: float) -> Box:
    return box[0] * x_factor, box[1] * y_factor, box[2] * x_factor, box[3] * y_factor


def padded(box: Box, margin: float) -> Box:
    return box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin
