"""Background subtraction on a thumbnail of the frame."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.detections import Boxes, Image
from sightd.pipeline.stream.geometry import Box
from sightd.pipeline.stream.motion.camera_motion import CameraMotion, estimate_camera_motion, grid_points
from sightd.pipeline.stream.motion.kernels.block_matching import match_blocks
from sightd.pipeline.stream.motion.kernels.boxes import box_features, fit_box, integral_image, without_boxes
from sightd.pipeline.stream.motion.kernels.proposals import propose_outside
from sightd.pipeline.stream.motion.kernels.subtraction import LEARN, MASKED, downsample, update_background
from sightd.pipeline.stream.motion.params import BACKGROUND
from sightd.pipeline.stream.settings import Polygon

MAX_BLOBS = 16


class Flow(NamedTuple):
    """How the content of a box moved between the last two frames."""

    dx: float
    dy: float
    scale: float
    residual: float
    """The mean difference in grey levels that remains."""
    still_residual: float
    """The same if it had not moved."""


def cell_size(shape: tuple[int, ...], min_height: float) -> int:
    """The side in frame pixels of one cell of the thumbnail."""
    height, width = shape
    return max(
        min(round(min_height / BACKGROUND.cells_per_object), height // BACKGROUND.min_rows),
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
        self._previous = self.thumbnail, self.foreground
        self._foreground_integral: NDArray[np.int32] | None = None
        self.foreground_cells = 0
        self._keyframe = self.thumbnail
        self._time = self._keyframe_at = time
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
        is_active = fraction > BACKGROUND.motion_check_fraction
        interval = BACKGROUND.motion_check_interval_s / (
            3 if growth > BACKGROUND.sudden_change_fraction else 1
        )
        if (is_active and time - self._checked_at > interval) or not self.is_settled:
            self._checked_at = time
            if motion := estimate_camera_motion(self._keyframe, self.thumbnail, self._grid, self.cell):
                self._noise[:] = 0
                self._reset(time, settles_at=time + BACKGROUND.settling_s)
                return motion
        keyframe_is_due = time - self._keyframe_at > BACKGROUND.keyframe_interval_s
        if keyframe_is_due and (self._checked_at == time or not is_active):
            self._keyframe, self._keyframe_at = self.thumbnail, time
        if fraction > BACKGROUND.scene_change_fraction:
            self._reset(time, settles_at=time)
            return CameraMotion()
        return None

    def box_features(self, boxes: Boxes) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Each box's appearance, (n, APPEARANCE_LENGTH), and the foreground in and around it, (2, n)."""
        return box_features(self.thumbnail, self._integral(), boxes, self.cell)

    def motion_fraction(self, box: Box) -> float:
        """The fraction of a box that is foreground and has just changed."""
        cells = self._cells(box)
        moving = self.foreground[cells] & (self._unchanged_s[cells] < BACKGROUND.recent_change_s)
        return int(np.count_nonzero(moving)) / max(moving.size, 1)

    def propose(self, bands: NDArray[np.float32], aspect: float, explained: Boxes) -> NDArray[np.float32]:
        """Regions, (n, 6), around the foreground outside `explained`. `ScalePrior` describes `bands`."""
        return propose_outside(self.foreground, self._integral(), explained, self.cell, bands, float(aspect))

    def blobs(self, explained: Callable[[], Boxes], min_size: float) -> list[Box]:
        """The boxes of the connected foreground outside `explained`, largest first."""
        min_cells = 0.25 * (min_size / self.cell) ** 2
        if self.foreground_cells < min_cells:
            return []
        unexplained = without_boxes(self.foreground, explained(), self.cell)
        if cv2.countNonZero(unexplained) < min_cells:
            return []
        closed = cv2.morphologyEx(unexplained, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        outlines, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        areas = [(cv2.contourArea(outline), index) for index, outline in enumerate(outlines)]
        largest = sorted((each for each in areas if each[0] >= min_cells), reverse=True)[:MAX_BLOBS]
        rectangles = (
            np.multiply(cv2.boundingRect(outlines[index]), self.cell).tolist() for _, index in largest
        )
        return [(x, y, x + width, y + height) for x, y, width, height in rectangles]

    def flow(self, boxes: Boxes, guesses: NDArray[np.float32], is_rigid: bool = False) -> list[Flow]:
        """The motion of boxes of the previous frame, given a guess of each one's dx and dy, (n, 2).

        It is that of a box's foreground or, if `is_rigid`, of all of it.
        """
        before, foreground = self._previous
        cell = np.float32(self.cell)
        results = np.empty((len(boxes), 5), np.float32)
        results[:, :2] = guesses / cell
        match_blocks(
            before,
            np.ones_like(foreground) if is_rigid else foreground,
            self.thumbnail,
            boxes / cell,
            results,
        )
        results[:, :2] *= cell
        return [Flow(*row) for row in results.tolist()]

    def foreground_fraction(self, box: Box) -> float:
        cells = self.foreground[self._cells(box)]
        return cv2.countNonZero(cells) / cells.size if cells.size else 0

    def fit_to_foreground(self, box: Box, step: float) -> Box:
        """Move each side of a box by a fraction of its size towards the edge of the moving foreground."""
        # Foreground that has stopped changing may be a ghost, or a shadow.
        moving = self.foreground & (self._unchanged_s < BACKGROUND.fit_change_s)
        cells = np.array(box, np.float32) / np.float32(self.cell)
        fit_box(integral_image(moving), cells, float(step))
        x1, y1, x2, y2 = (cells * self.cell).tolist()
        return x1, y1, x2, y2

    def is_ghost(self, box: Box) -> bool:
        """Whether the foreground in a box is where something used to be: its edges are in the background."""
        cells = self._cells(box)
        if min(self.foreground[cells].shape) < 3:
            return False
        outline = _morphological_gradient(self.foreground[cells])
        now, before = (
            cv2.mean(_morphological_gradient(each[cells]), outline)[0] for each in (self.thumbnail, self.mean)
        )
        return before > BACKGROUND.ghost_edge_ratio * now

    def is_unmasked(self, boxes: Boxes) -> NDArray[np.bool_]:
        """Whether each box has its centre outside the masks."""
        cells = ((boxes[:, :2] + boxes[:, 2:]) / (2 * self.cell)).astype(int)
        x, y = cells.clip(0, np.subtract(self._size, 1)).T
        return cast(NDArray[np.bool_], self.unmasked[y, x])

    def _subtract(self, luma: Image, time: float, frozen: Boxes) -> None:
        previous = self.thumbnail
        self._previous = previous, self.foreground
        self.thumbnail = self._downsample(luma)
        step = float(min(time - self._time, BACKGROUND.max_step_s))
        self.foreground, self.foreground_cells = update_background(
            self.thumbnail, previous, self._static_modes, frozen, self.cell, self._state, step
        )
        self._time = time
        self._foreground_integral = None

    def _cells(self, box: Box) -> tuple[slice, slice]:
        left, top, right, bottom = (max(round(side / self.cell), 0) for side in box)
        return np.s_[top:bottom, left:right]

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
        self._keyframe, self._keyframe_at = self.thumbnail, time


def _morphological_gradient(image: NDArray[Any]) -> cv2.typing.MatLike:
    return cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
