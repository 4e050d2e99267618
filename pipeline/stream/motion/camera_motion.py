"""Global motion estimation: telling a camera that has moved from objects that move in front of it."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.detections import Image
from sightd.pipeline.stream.geometry import Box, centre
from sightd.pipeline.stream.motion.kernels.edges import unchanged_edge_fraction

GRID_SIDE = 9
MIN_POINTS = 8
MIN_SHIFT_CELLS = 0.4
EDGE_GRADIENT = 10
"""Grey levels per cell."""


class CameraMotion(NamedTuple):
    """How the whole image has moved, as an affine map of frame pixels. By default, not at all."""

    matrix: NDArray[np.float64] | None = None

    def shift_of(self, box: Box) -> tuple[float, float]:
        if self.matrix is None:
            return 0, 0
        x, y = centre(box)
        dx, dy = (self.matrix @ (x, y, 1) - (x, y)).tolist()
        return dx, dy


def grid_points(unmasked: NDArray[np.bool_]) -> NDArray[np.float32]:
    """A regular grid of x, y over the unmasked cells."""
    grid = (np.mgrid[:GRID_SIDE, :GRID_SIDE].reshape(2, -1).T + 0.5) / GRID_SIDE * unmasked.shape[::-1]
    x, y = grid.astype(int).T
    return np.array(grid[unmasked[y, x]], np.float32)


def estimate_camera_motion(
    before: Image, now: Image, points: NDArray[np.float32], cell: int
) -> CameraMotion | None:
    """Track `points` between two thumbnails by optical flow, and fit an affine map if nearly all moved.

    A crowd leaves some points in place, foliage fits no common map, and one large vehicle has all the
    inliers in one part of the image.
    """
    if len(points) < MIN_POINTS or min(now.shape) < GRID_SIDE or _edges_are_unchanged(before, now):
        return None
    ends, found, errors = cv2.calcOpticalFlowPyrLK(
        _band_pass(before),
        _band_pass(now),
        points,
        points.copy(),
        winSize=(9, 9),
        maxLevel=3,
        minEigThreshold=3e-4,
    )
    best = np.flatnonzero(found)
    best = best[np.argsort(errors[best, 0])[: len(best) * 2 // 3]]
    if len(best) < MIN_POINTS:
        return None
    starts, ends = points[best], ends[best]
    shifts = np.sort(np.hypot(*(ends - starts).T))
    if shifts[len(shifts) // 4] < MIN_SHIFT_CELLS:
        return None
    # A translating camera causes parallax, so the tolerance grows with the shift.
    tolerance = min(0.4 * float(shifts[len(shifts) // 2]), 2)
    matrix, inliers = cv2.estimateAffine2D(starts, ends, ransacReprojThreshold=tolerance, maxIters=100)
    if matrix is None or inliers.mean() < 0.5:
        return None
    if _hull_area(starts[inliers[:, 0] > 0]) < _hull_area(points) / 3:
        return None
    return CameraMotion(np.multiply(matrix, (1, 1, cell), dtype=np.float64))


def _edges_are_unchanged(before: Image, now: Image) -> bool:
    """A cheap test for the usual case: most vertical and most horizontal edges are where they were."""
    min_change = round(EDGE_GRADIENT * MIN_SHIFT_CELLS)
    return unchanged_edge_fraction(before, now, 2 * EDGE_GRADIENT, min_change) > 0.6


def _band_pass(image: Image) -> cv2.typing.MatLike:
    """Remove sensor noise, and the broad shading that changes with the light."""
    return cv2.addWeighted(cv2.blur(image, (3, 3)), 1, cv2.blur(image, (21, 21)), -1, 128)


def _hull_area(points: NDArray[np.float32]) -> float:
    return cv2.contourArea(cv2.convexHull(points))
