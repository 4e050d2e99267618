"""Which crops the network is shown: those that would decide most for their cost."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sightd.models.network.model import NetworkModel
from sightd.pipeline.stream.geometry import Box, Region, clipped, padded, size
from sightd.pipeline.stream.params import BACKGROUND, EXISTENCE, NETWORK, SEARCH
from sightd.pipeline.stream.scheduling.budget import NetworkBudget
from sightd.pipeline.stream.scheduling.crops import CropLayout
from sightd.pipeline.stream.tracking.measurements import NetworkCrop
from sightd.pipeline.stream.tracking.track import Track, boxes_of
from sightd.pipeline.stream.view import CameraView

_MAX_CANDIDATES = 4
"""The targets of most gain get a crop of their own as a candidate."""


class _ViewTarget(NamedTuple):
    gain: float
    box: Box


class NetworkScheduler:
    def __init__(self, model: NetworkModel, view: CameraView) -> None:
        self.budget = NetworkBudget(view.settings.network_budget)
        self._view = view
        self._min_height = view.min_height(model)
        self._layout = CropLayout(model, view.width, view.height)
        self._max_crops = 1 if model.is_fixed_size else _MAX_CANDIDATES
        """On one frame, which several full inputs would delay."""
        self._planned_at = self._swept_at = -math.inf
        self._viewed_at = np.full((BACKGROUND.clutter_cells,) * 2, -math.inf)
        """For each cell of the clutter map."""

    def regions(self, time: float, tracks: Sequence[Track]) -> list[Region]:
        if time - self._planned_at < NETWORK.interval_s:
            return []
        self._planned_at = time
        self.budget.refill(time)
        if self.budget.price == math.inf:
            return []
        targets = sorted(self._track_targets(tracks) + self._motion_targets(time, tracks), reverse=True)
        chosen: list[NetworkCrop] = []
        while len(chosen) < self._max_crops and (crop := self._best_crop(time, targets)):
            chosen.append(crop)
            self.budget.spend(inputs=self._layout.cost(crop))
            self._viewed_at[self._view.clutter.cells(crop.box)] = time
            if crop == self._layout.full_frame:
                self._swept_at = time
                break
            targets = [each for each in targets if crop.visibility(each.box) < 0.5]
        return [self._layout.to_region(crop) for crop in chosen]

    def _best_crop(self, time: float, targets: Sequence[_ViewTarget]) -> NetworkCrop | None:
        """The one whose gain most exceeds its price."""
        layout, price, sweep_gain = self._layout, self.budget.price, self._sweep_gain(time)
        total_gain = sum(each.gain for each in targets)
        if sweep_gain + total_gain < price * layout.least_cost:
            return None
        best = [each.box for each in targets[: 2 * _MAX_CANDIDATES]]
        candidates = [layout.full_frame, *(layout.around([box]) for box in best[:_MAX_CANDIDATES])]
        candidates += [layout.around(group, 0.75) for group in (best, best[:3]) if len(group) > 1]
        best_profit, best_crop = 0.0, None
        for crop in candidates:
            profit = (sweep_gain if crop is layout.full_frame else 0) - price * layout.cost(crop)
            if profit + total_gain > best_profit:
                profit += sum(each.gain * crop.visibility(each.box) for each in targets)
                if profit > best_profit:
                    best_profit, best_crop = profit, crop
        return best_crop

    def _sweep_gain(self, time: float) -> float:
        """Of seeing the whole frame, for objects that no motion has shown."""
        view = self._view
        has_foreground = view.background.is_settled and view.settings.motion
        period_s = 4 * SEARCH.scan_period_s if has_foreground else SEARCH.moving_camera_interval_s
        return min((time - self._swept_at) / period_s, 1e3)

    def _track_targets(self, tracks: Sequence[Track]) -> list[_ViewTarget]:
        """A view decides most about a track that is in doubt, may have drifted, and has changed."""
        targets = []
        for track in tracks:
            evidence, probability, scale = track.history.network, track.probability, size(track.box)
            drift = min(max(track.filter.deviations) / scale, 0.5)
            staleness = min((track.history.active_s - evidence.viewed_at) / (2 * EXISTENCE.novelty_s), 2)
            doubt = 4 * probability * (1 - probability) + probability * track.is_lost * (not track.is_hidden)
            if not track.is_object and evidence.hits < 2 and not evidence.misses:
                staleness, doubt = 2, math.sqrt(probability)  # It may be about to alert.
            gain = staleness * (doubt + probability * drift) / (1 + evidence.misses / 2)
            if box := clipped(padded(track.box, drift * scale / 2), self._view.width, self._view.height):
                targets.append(_ViewTarget(gain, box))
        return targets

    def _motion_targets(self, time: float, tracks: Sequence[Track]) -> list[_ViewTarget]:
        view = self._view
        if not view.background.foreground_cells:
            return []
        explained = boxes_of((track for track in tracks if track.explains_motion), padding=0.2)
        blobs = view.background.blobs(explained, self._min_height)
        # The foreground is often only a part of its object.
        boxes = (clipped(padded(blob, 0.2 * size(blob)), view.width, view.height) for blob in blobs)
        return [_ViewTarget(self._motion_gain(time, box), box) for box in boxes if box]

    def _motion_gain(self, time: float, blob: Box) -> float:
        """It grows with the wait, and more slowly where motion has long been no object."""
        clutter = self._view.clutter
        waited_s: float = time - self._viewed_at.item(clutter.centre_cell(blob))
        return NETWORK.motion_gain * min(waited_s / (1 + clutter.seconds_at(blob) / 3), 1)
