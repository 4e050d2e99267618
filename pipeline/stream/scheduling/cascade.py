"""Where one cascade searches: around tracks, in the foreground, and slowly over the whole frame."""

import math
from collections.abc import Sequence

from sightd.models.model import DEFAULT_MIN_SIZE_FRACTION, Model
from sightd.pipeline.detections import whole_frame
from sightd.pipeline.stream.geometry import Region, centre
from sightd.pipeline.stream.params import EXISTENCE, SEARCH
from sightd.pipeline.stream.scheduling.scale_prior import ScalePrior
from sightd.pipeline.stream.scheduling.tile_scan import TileScan
from sightd.pipeline.stream.tracking.evidence import CASCADE_FLOOR
from sightd.pipeline.stream.tracking.measurements import Source
from sightd.pipeline.stream.tracking.track import Track, boxes_of
from sightd.pipeline.stream.view import CameraView

_MAX_UPSCALING = 3
_FRUITLESS_S = 8
"""Foreground that has yielded no object for this long is searched at the secondary rate."""
_MIN_COST = 40
"""In object areas: what the smallest search costs, by its overhead."""


class CascadeScheduler:
    def __init__(self, model: Model, view: CameraView, has_network: bool, time: float) -> None:
        self._source: Source = "part" if model.role == "part" else "cascade"
        self._aspect = model.aspect
        self._view = view
        self._has_network = has_network
        self._min_height = view.min_height(model)
        if self._source == "part":
            # Smaller people are left to the whole-body model.
            self._min_height = max(self._min_height, model.height, 0.11 * view.height)
        self._min_moving_height = self._min_height
        if self._source == "cascade" and not view.settings.min_size and not has_network:
            # Enlarging is affordable in the foreground, though not over a whole frame.
            self._min_moving_height = max(
                DEFAULT_MIN_SIZE_FRACTION * view.height, model.height / _MAX_UPSCALING
            )
        self._scale_prior = ScalePrior(self._min_moving_height, view.height)
        self._tile_scan = TileScan(view.background, self._min_height, model.aspect, time)
        self._full_frame_at = self._all_scales_at = self._proposed_at = self._prior_sampled_at = -math.inf
        self._last_cost = 0.0

    def regions(self, time: float, tracks: Sequence[Track], others: Sequence[Track]) -> list[Region]:
        """`tracks` are those of its class. The foreground in the `others` needs no search either."""
        view = self._view
        followed = [each for each in tracks if each.is_object and each.evidence(self._source).last]
        is_secondary = self._has_network and not followed
        if not view.settings.motion or not view.background.is_settled:
            self._scale_prior.reset()
            interval_s = SEARCH.moving_camera_interval_s * (
                4 if is_secondary or self._source == "part" else 1
            )
            if not view.settings.motion or time - self._full_frame_at >= interval_s:
                return self._full_frame(time)
        regions = [self._around(track) for track in tracks if self._is_due(track)]
        if view.background.is_settled:
            self._learn_scales(time, followed)
            regions += self._tile_scan.next_regions(time)
            rate = SEARCH.foreground_rate
            if is_secondary or (not followed and view.clutter.peak_s > _FRUITLESS_S):
                rate *= SEARCH.secondary_rate
            if time - self._proposed_at > min(
                max(self._last_cost, _MIN_COST) / rate, EXISTENCE.max_missing_s
            ):
                regions += self._foreground(time, [*tracks, *others])
        return regions

    def _is_due(self, track: Track) -> bool:
        """Each reason to expect little from a search doubles the change that must happen before it."""
        history, evidence = track.history, track.evidence(self._source)
        is_part = self._source == "part"
        if is_part and history.cascade.last > -CASCADE_FLOOR / 2:
            return False
        is_promising = not track.is_object and track.probability > EXISTENCE.end_probability
        if is_promising and 0 < evidence.hits < 3 and not evidence.misses:
            return True
        doublings = min(evidence.misses + 2 * (not evidence.hits) + is_part, 4)
        doublings += (not track.overlaps.nearness) + track.is_stationary
        doublings += self._has_network and track.probability < EXISTENCE.end_probability
        return bool(history.active_s - evidence.viewed_at > SEARCH.interval_s * 2**doublings)

    def _around(self, track: Track) -> Region:
        window = track.window(self._source)
        (x, y), height = centre(window), window[3] - window[1]
        dx, dy = (min(2 * deviation + 0.03 * height, height / 2) for deviation in track.filter.deviations)
        ratio = SEARCH.scale_range ** (1 if track.evidence(self._source).last else 2)
        return x - dx, y - dy, x + dx, y + dy, height / ratio, height * ratio

    def _foreground(self, time: float, tracks: Sequence[Track]) -> list[Region]:
        background = self._view.background
        if (
            background.foreground_cells
            < 0.2 * self._aspect * (self._min_moving_height / background.cell) ** 2
        ):
            return []
        self._proposed_at, bands = time, self._scale_prior.likely_bands
        if time - self._all_scales_at > SEARCH.scan_period_s / 10:
            self._all_scales_at, bands = time, self._scale_prior.all_bands
        explained = boxes_of((track for track in tracks if track.explains_motion), padding=0)
        regions: list[Region] = background.propose(bands, self._aspect, explained).tolist()
        # A search reads its region and half an object on each side, at a scale set by the object's height.
        self._last_cost = sum(
            ((x2 - x1) / height + self._aspect) * ((y2 - y1) / height + 1) / self._aspect
            for x1, y1, x2, y2, height, _ in regions
        )
        return regions

    def _full_frame(self, time: float) -> list[Region]:
        view, self._full_frame_at = self._view, time
        if view.settings.motion:
            self._tile_scan.mark_all_searched(time)
        if view.settings.masks:
            return self._tile_scan.unmasked_regions
        return list(map(tuple, whole_frame(self._min_height, view.width, view.height)))

    def _learn_scales(self, time: float, followed: Sequence[Track]) -> None:
        if self._source == "cascade" and time - self._prior_sampled_at >= EXISTENCE.novelty_s:
            self._prior_sampled_at = time
            for track in followed:
                if track.id is not None and not track.is_rigid and not track.is_stationary:
                    self._scale_prior.add(track.id, track.box)
