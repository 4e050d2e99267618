"""Which crops of a frame the network is asked about."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from sightd.models.network.model import NetworkModel
from sightd.pipeline.detections import Boxes
from sightd.pipeline.stream.geometry import Box, Region, area, clipped, padded, size
from sightd.pipeline.stream.motion.params import CLUTTER
from sightd.pipeline.stream.network.budget import NetworkBudget
from sightd.pipeline.stream.network.crops import CropLayout, Look
from sightd.pipeline.stream.network.params import LOOK
from sightd.pipeline.stream.tracking.schedule import next_look_at
from sightd.pipeline.stream.tracking.track import Track
from sightd.pipeline.stream.view import CameraView

BLOB_PADDING = 0.2
"""Of a blob's size: the foreground is often only a part of its object."""
MIN_SIZE_FRACTION = 0.6
"""Blobs and tracks under this fraction of the minimum object height are not looked at."""
MIN_VISIBLE_FRACTION = 0.6
"""Nor is a track that is leaving the frame."""
MAX_DELAY_S = 1.0
"""A check that is this late is as urgent as a new object."""


class NetworkSearch:
    """Looks at new tracks and unexplained motion, checks known objects, and sweeps the whole frame.

    When the budget doesn't allow a frame's looks, all of them wait, so that they can share one crop.
    """

    def __init__(self, model: NetworkModel, view: CameraView) -> None:
        self.budget = NetworkBudget(view.settings.network_budget)
        self._view = view
        self._min_size = MIN_SIZE_FRACTION * view.min_height(model)
        self._layout = CropLayout(model, view.width, view.height)
        self._planned_at = self._swept_at = -math.inf
        self._awaited_cost = 0.0
        self._is_productive = False
        self._looked_at = np.full((CLUTTER.grid_side, CLUTTER.grid_side), -math.inf)
        """For each cell of the clutter map."""

    def plan(
        self, time: float, tracks: Sequence[Track], explained: Callable[[], Boxes]
    ) -> tuple[list[Region], bool]:
        """The regions for this frame, and whether they are about something new."""
        self.budget.refill(time)
        if time - self._planned_at < LOOK.min_interval_s or self.budget.available < self._awaited_cost:
            return [], False
        self._planned_at = time
        self._is_productive = any(
            track.is_confirmed
            and track.has_moved
            and track.verdicts.hits
            and time - track.created_at < LOOK.productive_s
            for track in tracks
        )
        blobs, has_new_motion = self._due_blobs(time, explained)
        boxes, has_urgent_track = self._due_tracks(time, tracks)
        if self._sweep_is_due(time, has_new_motion, tracks):
            looks = [self._layout.full_frame]
        elif blobs or boxes:
            looks = self._layout.cover(blobs + boxes)
        else:
            return [], False
        is_urgent = has_new_motion or has_urgent_track
        cost = self._layout.cost(looks)
        if self.budget.available < min(cost + (0 if is_urgent else LOOK.reserve), self.budget.capacity):
            self._awaited_cost = min(cost, self.budget.available + LOOK.reserve / 2, self.budget.capacity)
            return [], False
        self._awaited_cost = 0
        return [self._layout.to_region(look) for look in looks], is_urgent

    def mark_answered(self, time: float, regions: Sequence[Region]) -> list[Look]:
        """Charge a plan's regions to the budget. Returns them as looks."""
        looks = [self._layout.from_region(region) for region in regions]
        self.budget.spend(inputs=self._layout.cost(looks))
        for look in looks:
            self._looked_at[self._view.clutter.cells(look.box)] = time
            if look.box == self._layout.full_frame.box:
                self._swept_at = time
        return looks

    def _sweep_is_due(self, time: float, has_new_motion: bool, tracks: Sequence[Track]) -> bool:
        has_foreground = self._view.background.is_settled and self._view.settings.motion
        has_spare_budget = self.budget.available > self.budget.capacity / 2
        if not has_foreground:
            interval_s = LOOK.active_sweep_interval_s
        elif has_new_motion and has_spare_budget:
            is_distant = self._is_distant_crowd(tracks)
            interval_s = LOOK.crowd_sweep_interval_s if is_distant else LOOK.active_sweep_interval_s
        else:
            interval_s = LOOK.sweep_interval_s
        return time - self._swept_at > interval_s

    def _is_distant_crowd(self, tracks: Sequence[Track]) -> bool:
        """Whether a cascade follows several moving objects, all too small for a look at the whole frame."""
        sizes = [
            size(track.box) * self._layout.full_frame.zoom
            for track in tracks
            if track.is_confirmed and track.is_cascade_tracked and not track.is_stationary
        ]
        return len(sizes) >= LOOK.min_crowd and max(sizes) < LOOK.min_object_size

    def _due_blobs(self, time: float, explained: Callable[[], Boxes]) -> tuple[list[Box], bool]:
        view = self._view
        blobs = view.background.blobs(explained, self._min_size)
        due = [blob for blob in blobs if self._place_is_due(time, blob)]
        is_new = any(self._is_productive or view.clutter.seconds_at(blob) < CLUTTER.free_s for blob in due)
        boxes = (clipped(padded(blob, BLOB_PADDING * size(blob)), view.width, view.height) for blob in due)
        return [box for box in boxes if box], is_new

    def _due_tracks(self, time: float, tracks: Sequence[Track]) -> tuple[list[Box], bool]:
        boxes, is_urgent = [], False
        for track in tracks:
            delay_s = time - next_look_at(track)
            box = clipped(track.box, self._view.width, self._view.height) if delay_s >= 0 else None
            if (
                not box
                or box[3] - box[1] < self._min_size
                or area(box) < MIN_VISIBLE_FRACTION * area(track.box)
            ):
                continue
            if track.is_confirmed or track.verdicts.hits or self._place_is_due(time, box):
                boxes.append(box)
                is_urgent |= not track.is_confirmed or not track.is_present or delay_s > MAX_DELAY_S
        return boxes, is_urgent

    def _place_is_due(self, time: float, box: Box) -> bool:
        clutter = self._view.clutter
        backoff_s = min(LOOK.backoff_factor * clutter.seconds_at(box), LOOK.max_backoff_s)
        return self._is_productive or bool(time - self._looked_at[clutter.centre_cell(box)] > backoff_s)
