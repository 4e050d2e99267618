"""Where one cascade searches: around tracks, in the foreground, and slowly over the whole frame."""

import math
from collections.abc import Sequence

import numpy as np

from sightd.models.model import DEFAULT_MIN_SIZE_FRACTION, Model
from sightd.pipeline.detections import whole_frame
from sightd.pipeline.stream.geometry import Region, centre
from sightd.pipeline.stream.params import EXISTENCE, SEARCH
from sightd.pipeline.stream.scheduling.tile_scan import TileScan
from sightd.pipeline.stream.tracking.evidence import CASCADE_FLOOR
from sightd.pipeline.stream.tracking.measurements import Source
from sightd.pipeline.stream.tracking.track import Track, boxes_of
from sightd.pipeline.stream.view import CameraView

_MAX_UPSCALING = 3
_BAND_RATIO = 2 ** (1 / 3)
"""The foreground is searched for one such range of heights at a time."""
_FRUITLESS_S = 8
"""Foreground that has yielded no object for this long is searched at the secondary rate."""
_SURE = 0.95
"""An object this probable needs no extra searches to be kept apart from a neighbour, until they touch."""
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
        count = max(math.ceil(math.log(view.height / self._min_moving_height, _BAND_RATIO)), 1)
        heights = self._min_moving_height * _BAND_RATIO ** np.arange(count)
        self._bands = np.stack([heights, heights * _BAND_RATIO], axis=1, dtype=np.float32)
        self._tile_scan = TileScan(
            view.background,
            self._min_height,
            model.aspect,
            time,
            SEARCH.scan_period_s * (4 if has_network else 1),
        )
        self._full_frame_at = self._due_at = self._whole_due_at = -math.inf

    def regions(self, time: float, tracks: Sequence[Track], others: Sequence[Track]) -> list[Region]:
        """`tracks` are those of its class. The foreground in the `others` needs no search either."""
        view = self._view
        if not view.settings.motion or not view.background.is_settled:
            interval_s = SEARCH.moving_camera_interval_s * (
                4 if self._has_network or self._source == "part" else 1
            )
            if not view.settings.motion or time - self._full_frame_at >= interval_s:
                return self._full_frame(time)
        regions = [self._around(track) for track in tracks if self._is_due(track)]
        if view.background.is_settled:
            regions += self._tile_scan.next_regions(time)
            regions += self._foreground(time, [*tracks, *others])
        return regions

    def _is_due(self, track: Track) -> bool:
        """Each reason to expect little from a search doubles the change that must happen before it."""
        history, evidence = track.history, track.evidence(self._source)
        is_part = self._source == "part"
        if is_part and history.cascade.last > -CASCADE_FLOOR / 2:
            return False
        if self._has_network and history.network.views and track.probability < EXISTENCE.end_probability:
            return False
        is_promising = track.probability > EXISTENCE.end_probability and evidence.hits <= EXISTENCE.min_hits
        if not track.is_object and evidence.last and is_promising:
            return True
        doublings = min(evidence.misses + 2 * (not evidence.hits) + is_part, 4)
        is_apart = track.overlaps.nearness < 1 if track.probability > _SURE else not track.overlaps.nearness
        doublings += is_apart + track.is_stationary
        return bool(history.active_s - evidence.viewed_at > SEARCH.interval_s * 2**doublings)

    def _around(self, track: Track) -> Region:
        window = track.window(self._source)
        (x, y), height = centre(window), window[3] - window[1]
        dx, dy = (min(2 * deviation + 0.03 * height, height / 2) for deviation in track.filter.deviations)
        ratio = SEARCH.scale_range ** (1 if track.evidence(self._source).last else 2)
        return x - dx, y - dy, x + dx, y + dy, height / ratio, height * ratio

    def _foreground(self, time: float, tracks: Sequence[Track]) -> list[Region]:
        """All of it at the secondary rate and, without a network, all but clutter at the full rate."""
        background = self._view.background
        is_whole = time > self._whole_due_at
        if not is_whole and (self._has_network or time <= self._due_at):
            return []
        least_cells = 0.2 * self._aspect * (self._min_moving_height / background.cell) ** 2
        if background.foreground_cells < least_cells:
            return []
        explained = boxes_of((track for track in tracks if track.explains_motion), padding=0)
        if not is_whole:
            explained = np.concatenate([explained, self._view.clutter.boxes_over(_FRUITLESS_S)])
        regions: list[Region] = background.propose(self._bands, self._aspect, explained).tolist()
        # A search reads its region and half an object on each side, at a scale set by the object's height.
        cost = sum(
            ((x2 - x1) / height + self._aspect) * ((y2 - y1) / height + 1) / self._aspect
            for x1, y1, x2, y2, height, _ in regions
        )
        wait_s = max(cost, _MIN_COST) / SEARCH.foreground_rate
        self._due_at = time + min(wait_s, EXISTENCE.max_missing_s)
        if is_whole:
            self._whole_due_at = time + min(wait_s / SEARCH.secondary_rate, EXISTENCE.max_missing_s)
        return regions

    def _full_frame(self, time: float) -> list[Region]:
        view, self._full_frame_at = self._view, time
        if view.settings.motion:
            self._tile_scan.mark_all_searched(time)
        if view.settings.masks:
            return self._tile_scan.unmasked_regions
        return list(map(tuple, whole_frame(self._min_height, view.width, view.height)))
