"""Optical flow of a whole box, by matching a template of it in the thumbnail."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.simd.jit import inlined, kernel
from sightd.pipeline.stream.geometry import Box
from sightd.pipeline.stream.motion.background import BackgroundModel

Bytes = NDArray[np.uint8]
Points = NDArray[np.float32]
"""A row for each point of a grid over the box, with these columns."""
_U, _V, _LEVEL, _WEIGHT, _LAST_LEVEL = range(5)

_GRID = 12
_BACKGROUND_WEIGHT = 0.1
_NOISE, _CHANGE, _MAX_DIFFERENCE = 2.0, 8.0, 30.0
"""Grey levels: a perfect match, a change, and the most that a point counts, so that limbs don't decide."""
_FIRST_STEP, _SCALE_STEP = 0.2, 0.04
"""In sizes of the box."""
_REACH = 1.2
"""Change is measured on a wider grid, which includes the outline of an object without texture."""
_FINEST_STEP = 0.2
"""In cells."""

_EMPTY = np.zeros((_GRID * _GRID, 5), np.float32)
_EMPTY[:, [_V, _U]] = ((np.mgrid[:_GRID, :_GRID].reshape(2, -1).T + 0.5) / _GRID - 0.5) * (0.95, 0.85)


class Match(NamedTuple):
    dx: float
    dy: float
    scale: float
    residual: float
    """The mean difference in grey levels that remains."""
    x_sharpness: float
    y_sharpness: float
    """By how much that rises a tenth of a size away. Without texture, every shift matches as well."""


class Template:
    """Grey levels at a grid of points. Those that were foreground weigh more."""

    def __init__(self) -> None:
        self._points = _EMPTY.copy()

    def learn(self, background: BackgroundModel, box: Box, rate: float = 1) -> None:
        _learn(self._points, background.thumbnail, background.foreground, background.cell, box, rate)

    def changed_fraction(self, background: BackgroundModel, box: Box) -> float:
        """Of the points, since `learn`."""
        return _changed_fraction(self._points, background.thumbnail, background.cell, box)

    def match(self, background: BackgroundModel, box: Box, previous: Box, radius: float) -> Match:
        """Its offset from `box`. It may also be at `previous`, or up to `radius` pixels away."""
        return Match(*_match(self._points, background.thumbnail, background.cell, box, previous, radius))


@inlined
def _in_cells(box: Box, cell: int) -> tuple[float, float, float, float]:
    """The centre, width and height."""
    x1, y1, x2, y2 = box
    return (x1 + x2) / 2 / cell, (y1 + y2) / 2 / cell, (x2 - x1) / cell, (y2 - y1) / cell


@inlined
def _sample(image: Bytes, x: float, y: float) -> float:
    """Bilinear. Beyond the border, the nearest cell."""
    rows, columns = image.shape
    x, y = min(max(x - 0.5, 0.0), columns - 1.0), min(max(y - 0.5, 0.0), rows - 1.0)
    left, top = np.uint32(x), np.uint32(y)
    right, bottom = np.uint32(min(left + 1, columns - 1)), np.uint32(min(top + 1, rows - 1))
    u, v = x - left, y - top
    upper = (1 - u) * image[top, left] + u * image[top, right]
    lower = (1 - u) * image[bottom, left] + u * image[bottom, right]
    return float((1 - v) * upper + v * lower)


@kernel
def _learn(points: Points, image: Bytes, foreground: Bytes, cell: int, box: Box, rate: float) -> None:
    x, y, width, height = _in_cells(box, cell)
    for point in points:
        u, v = x + width * point[_U], y + height * point[_V]
        point[_LAST_LEVEL] = _sample(image, x + _REACH * width * point[_U], y + _REACH * height * point[_V])
        if 0 <= u < image.shape[1] and 0 <= v < image.shape[0]:
            level = _sample(image, u, v)
            weight = 1.0 if foreground[int(v), int(u)] else _BACKGROUND_WEIGHT
            point[_LEVEL] += (rate if point[_WEIGHT] else 1) * (level - point[_LEVEL])
            point[_WEIGHT] += rate * (weight - point[_WEIGHT])
        elif rate:
            point[_WEIGHT] = 0


@kernel
def _changed_fraction(points: Points, image: Bytes, cell: int, box: Box) -> float:
    x, y, width, height = _in_cells(box, cell)
    changed = 0
    for point in points:
        level = _sample(image, x + _REACH * width * point[_U], y + _REACH * height * point[_V])
        changed += abs(level - point[_LAST_LEVEL]) > _CHANGE
    return changed / len(points)


@inlined
def _residual(
    points: Points, image: Bytes, x: float, y: float, width: float, height: float, step: int
) -> float:
    """The weighted mean difference from the image, over every `step`th point."""
    total, weights = 1e-3 * _MAX_DIFFERENCE, 1e-3
    for index in range(0, len(points), step):
        level = _sample(image, x + width * points[index, _U], y + height * points[index, _V])
        total += points[index, _WEIGHT] * min(abs(level - points[index, _LEVEL]), _MAX_DIFFERENCE)
        weights += points[index, _WEIGHT]
    return total / weights


@inlined
def _descend(
    points: Points, image: Bytes, x: float, y: float, width: float, height: float, step: float
) -> tuple[float, float, float]:
    """A logarithmic search, along x and y in turn. Returns the position and its residual."""
    best = _residual(points, image, x, y, width, height, 1)
    while step > _FINEST_STEP and best > _NOISE:
        for dx, dy in ((step, 0.0), (0.0, step)):
            for sign in (-1, 1):
                residual = _residual(points, image, x + sign * dx, y + sign * dy, width, height, 1)
                if residual < best:
                    x, y, best = x + sign * dx, y + sign * dy, residual
                    break
        step /= 2
    return x, y, best


@kernel
def _match(
    points: Points, image: Bytes, cell: int, box: Box, previous: Box, radius: float
) -> tuple[float, float, float, float, float, float]:
    origin_x, origin_y, width, height = _in_cells(box, cell)
    step = _FIRST_STEP * np.sqrt(width * height)
    x, y, _, _ = _in_cells(previous, cell)
    best = _residual(points, image, x, y, width, height, 5)
    reach = min(int(radius / cell / step), 5)
    for row in range(-reach, reach + 1):
        for column in range(-reach, reach + 1):
            u, v = origin_x + step * column, origin_y + step * row
            # Of two equal matches, the nearer is the likelier.
            residual = _residual(points, image, u, v, width, height, 5) + (abs(row) + abs(column)) / 2
            if residual < best:
                x, y, best = u, v, residual
    x, y, best = _descend(points, image, x, y, width, height, step / 2 if reach else step)
    # The scale is the vertex of the parabola through the residuals at three scales.
    smaller = _residual(points, image, x, y, width * (1 - _SCALE_STEP), height * (1 - _SCALE_STEP), 1)
    larger = _residual(points, image, x, y, width * (1 + _SCALE_STEP), height * (1 + _SCALE_STEP), 1)
    curvature = max(smaller + larger - 2 * best, 0.05 * best + 1e-3)
    scale = 1 + _SCALE_STEP * min(max((smaller - larger) / (2 * curvature), -1.5), 1.5)
    x_rise, y_rise = _MAX_DIFFERENCE, _MAX_DIFFERENCE
    for shift in (-step / 2, step / 2):
        x_rise = min(x_rise, _residual(points, image, x + shift, y, width, height, 1) - best)
        y_rise = min(y_rise, _residual(points, image, x, y + shift, width, height, 1) - best)
    return (x - origin_x) * cell, (y - origin_y) * cell, scale, best, x_rise, y_rise
