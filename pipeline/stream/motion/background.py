"""Background subtraction on a thumbnail of the frame."""

import math
from collections import deque
from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.detections import Boxes, Image
from sightd.pipeline.stream.geometry import Box
from sightd.pipeline.stream.motion.camera_motion import CameraMotion, estimate_camera_motion, grid_points
from sightd.pipeline.stream.motion.kernels.boxes import appearances, integral_image, without_boxes
from sightd.pipeline.stream.motion.kernels.proposals import propose_outside
from sightd.pipeline.stream.motion.kernels.subtraction import LEARN, MASKED, downsample, update_background
from sightd.pipeline.stream.motion.silhouette import (
    Silhouette,
    bounding_box,
    changed_fractions,
    describe,
    occlusion,
)
from sightd.pipeline.stream.params import BACKGROUND
from sightd.pipeline.stream.settings import Polygon

MAX_BLOBS = 16
MIN_ROWS = 48
"""Of the thumbnail, so that camera motion can still be estimated."""
MIN_MOTION_FRACTION = 0.005
"""With less of the frame in the foreground, the camera cannot have moved."""


def cell_size(shape: tuple[int, ...], min_height: float) -> int:
    """The side in frame pixels of one cell of the thumbnail."""
    height, width = shape
    return max(
        min(round(min_height / BACKGROUND.cells_per_object), height // MIN_ROWS),
        math.ceil(math.sqrt(height * width / BACKGROUND.max_cells)),
    )


class BackgroundModel:
    """A running mean and noise level for each cell. Its methods take and return boxes in frame pixels."""

    def __init__(self, luma: Image, cell: int, time: float) -> None:
        height, width = self.shape = luma.shape
        self.cell = cell
        self._size = max(width // cell, 1), max(height // cell, 1)
        self.thumbnail = self._downsample(luma)
        self.set_masks(())
        self._state = np.zeros((3, self.thumbnail.size), np.float32)
        self.mean, self._noise, self._unchanged_s = self._state.reshape(3, *self.thumbnail.shape)
        self.foreground = np.zeros_like(self.thumbnail)
        self._foreground_integral: NDArray[np.int32] | None = None
        self._moving_mask: Image | None = None
        self.foreground_cells = 0
        """Before isolated cells are removed, so it is an upper bound."""
        self._reference = self.thumbnail
        self._recent = deque([(time, self.thumbnail)])
        self._time = self._reference_at = time
        self._checked_at = -math.inf
        self._reset(time, settles_at=time)

    @property
    def is_settled(self) -> bool:
        """False while the foreground is not valid: on the first frame, and after the camera has moved."""
        return self._time > self._settles_at

    def resampled(self, cell: int) -> "BackgroundModel":
        """A new model of the same background, with another cell size."""
        return BackgroundModel(
            cast(Image, cv2.resize(self.mean.astype(np.uint8), self.shape[::-1])), cell, self._time
        )

    def set_masks(self, masks: Sequence[Polygon]) -> None:
        self._static_modes = np.full_like(self.thumbnail, LEARN)
        for mask in masks:
            corners = np.array(mask) * self.shape[::-1] / self.cell - 0.5
            cv2.fillPoly(self._static_modes, [corners.round().astype(np.int32)], MASKED)
        self.unmasked = self._static_modes == LEARN
        self._grid = grid_points(self.unmasked)
        self._unmasked_cells = max(int(self.unmasked.sum()), 1)

    def update(self, luma: Image, time: float, frozen: Boxes) -> CameraMotion | None:
        """Compute a frame's foreground, and learn from all of it but the `frozen` boxes.

        If the model had to be reset, returns the camera's motion, which is none for a change of light.
        """
        before = self.foreground_cells
        self._subtract(luma, time, frozen)
        fraction = self.foreground_cells / self._unmasked_cells
        growth = (self.foreground_cells - before) / self._unmasked_cells
        is_active = fraction > MIN_MOTION_FRACTION
        interval = BACKGROUND.motion_check_interval_s / (5 if growth > 4 * MIN_MOTION_FRACTION else 1)
        if (is_active and time - self._checked_at > interval) or not self.is_settled:
            self._checked_at = time
            if motion := estimate_camera_motion(self._reference, self.thumbnail, self._grid, self.cell):
                self._noise[:] = 0
                self._reset(time, settles_at=time + BACKGROUND.settling_s)
                return motion
        reference_is_due = time - self._reference_at > BACKGROUND.reference_age_s
        if reference_is_due and (self._checked_at == time or not is_active):
            self._reference, self._reference_at = self.thumbnail, time
        if fraction > BACKGROUND.scene_change_fraction:
            self._reset(time, settles_at=time)
            return CameraMotion()
        return None

    def appearances(self, boxes: Boxes) -> NDArray[np.float32]:
        """A coarse grid of each box's grey levels, (n, APPEARANCE_LENGTH)."""
        return appearances(self.thumbnail, boxes, self.cell)

    def differs(self, luma: Image, min_height: float) -> bool:
        """Whether a frame differs from the last by enough to be an object. It changes nothing."""
        if luma.shape != self.shape:
            return True
        state = self._state.copy()
        state[0] = self.thumbnail.ravel()
        nothing = np.empty((0, 4), np.float32)
        thumbnail = self._downsample(luma)
        mask, _ = update_background(
            thumbnail, self.thumbnail, self._static_modes, nothing, self.cell, state, 0.0
        )
        return cv2.countNonZero(mask) >= self.min_cells(min_height)

    def moving_cells(self, explained: Boxes) -> int:
        """The foreground outside `explained`."""
        if not self.foreground_cells:
            return 0
        return cv2.countNonZero(without_boxes(self.foreground, explained, self.cell))

    def min_cells(self, min_height: float) -> float:
        """The least foreground that could be an object."""
        return 0.09 * (min_height / self.cell) ** 2

    def propose(self, bands: NDArray[np.float32], aspect: float, explained: Boxes) -> NDArray[np.float32]:
        """Regions, (n, 6), around the foreground outside `explained`. `bands` are ranges of height."""
        return propose_outside(self.foreground, self._integral(), explained, self.cell, bands, float(aspect))

    def blobs(self, explained: Boxes, min_height: float) -> list[Box]:
        """The boxes of the connected foreground outside `explained`, largest first."""
        min_cells = self.min_cells(min_height)
        if self.foreground_cells < min_cells:
            return []
        unexplained = without_boxes(self.foreground, explained, self.cell)
        if cv2.countNonZero(unexplained) < min_cells:
            return []
        closed = cv2.morphologyEx(unexplained, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        outlines, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        areas = [(cv2.contourArea(outline), index) for index, outline in enumerate(outlines)]
        largest = sorted((each for each in areas if each[0] >= min_cells), reverse=True)[:MAX_BLOBS]
        rectangles = (
            np.multiply(cv2.boundingRect(outlines[index]), float(self.cell)).tolist() for _, index in largest
        )
        return [(x, y, x + width, y + height) for x, y, width, height in rectangles]

    def foreground_fraction(self, box: Box) -> float:
        cells = self.foreground[self._cells(box)]
        return cv2.countNonZero(cells) / cells.size if cells.size else 0

    def silhouette(self, box: Box) -> Silhouette:
        shape = describe(self.foreground, self._moving(), self.thumbnail, self.mean, self.cell, box)
        return Silhouette(*shape, occlusion(self.thumbnail, self.mean, self.cell, box))

    def change(self, box: Box) -> tuple[float, float]:
        """The fraction of a box that differs from a moment ago, and the same for a ring around it."""
        return changed_fractions(self.thumbnail, self._recent[0][1], self.cell, box)

    def moving_extent(self, box: Box) -> Box:
        """The box around the moving foreground in and near a box. What is still may be a ghost."""
        return bounding_box(self._moving(), self.cell, box)

    def is_unmasked(self, boxes: Boxes) -> NDArray[np.bool_]:
        """Whether each box has its centre outside the masks."""
        cells = ((boxes[:, :2] + boxes[:, 2:]) / (2 * self.cell)).astype(int)
        x, y = cells.clip(0, np.subtract(self._size, 1)).T
        return cast(NDArray[np.bool_], self.unmasked[y, x])

    def _subtract(self, luma: Image, time: float, frozen: Boxes) -> None:
        previous = self.thumbnail
        self.thumbnail = self._downsample(luma)
        step = float(min(time - self._time, BACKGROUND.motion_check_interval_s))
        self.foreground, self.foreground_cells = update_background(
            self.thumbnail, previous, self._static_modes, frozen, self.cell, self._state, step
        )
        self._recent.append((time, self.thumbnail))
        while self._recent[1][0] < time - BACKGROUND.moving_s / 2:
            self._recent.popleft()
        self._time = time
        self._foreground_integral = self._moving_mask = None

    def _cells(self, box: Box) -> tuple[slice, slice]:
        left, top, right, bottom = (max(round(side / self.cell), 0) for side in box)
        return np.s_[top:bottom, left:right]

    def _moving(self) -> Image:
        if self._moving_mask is None:
            self._moving_mask = self.foreground & (self._unchanged_s < BACKGROUND.moving_s)
        return self._moving_mask

    def _integral(self) -> NDArray[np.int32]:
        if self._foreground_integral is None:
            self._foreground_integral = integral_image(self.foreground)
        return self._foreground_integral

    def _downsample(self, luma: Image) -> Image:
        thumbnail = np.empty(self._size[::-1], np.uint8)
        downsample(luma, self.cell, thumbnail)
        return thumbnail

    def _reset(self, time: float, settles_at: float) -> None:
        self.mean[:] = self.thumbnail
        self._unchanged_s[:] = 0
        self.foreground[:] = 0
        self.foreground_cells = 0
        self._time = time
        self._settles_at = settles_at
        self.reset_at = time
        self._reference, self._reference_at = self.thumbnail, time
