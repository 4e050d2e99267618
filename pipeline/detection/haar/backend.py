"""The backend for Viola-Jones cascades."""

from collections.abc import Mapping, Sequence

import numpy as np

from sightd.models.haar.model import HaarCascade
from sightd.pipeline.detection.backend import Backend
from sightd.pipeline.detection.haar.search import HaarSearch, group_windows, search_together
from sightd.pipeline.detections import Detections, Image, Regions, SearchStats
from sightd.pipeline.simd.jit import compiling

_NO_REGIONS = np.empty((0, 6))


class HaarBackend(Backend):
    """Cascades that search the same tile share its integral images."""

    stages = ("integral", "cascade")

    def __init__(self, models: Mapping[int, HaarCascade], min_size: float | None) -> None:
        self._models = models
        self._min_size = min_size

    def search(
        self, grey: Image, crops: Sequence[Image], regions: Regions | None, stats: SearchStats
    ) -> list[Detections]:
        found = search_together(self._searches(regions, len(grey)), grey, stats)
        return [
            Detections(own.boxes, own.scores, own.labels, np.full(len(own), index))
            for index, own in zip(self._models, found, strict=True)
            if len(own)
        ]

    def warm_up(self) -> None:
        with compiling():
            for cascade in self._models.values():
                blank = np.zeros((2 * cascade.height, 2 * cascade.width), np.uint8)
                search_together([HaarSearch(cascade)], blank, SearchStats())
            group_windows(np.ones((1, 4), np.int64))

    def _searches(self, regions: Regions | None, frame_height: int) -> list[HaarSearch]:
        return [
            HaarSearch(
                cascade,
                cascade.smallest_size(self._min_size, frame_height),
                None if regions is None else regions.get(index, _NO_REGIONS),
            )
            for index, cascade in self._models.items()
        ]
