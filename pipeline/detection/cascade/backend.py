"""The backend for cascade models."""

import math
from collections.abc import Mapping, Sequence
from time import perf_counter
from weakref import WeakValueDictionary

import numpy as np

from sightd.models.cascade.model import CascadeModel
from sightd.models.cascade.trees import CELL, Cascade
from sightd.pipeline.detection.backend import Backend
from sightd.pipeline.detection.cascade.pyramid import Pyramid
from sightd.pipeline.detection.cascade.scanner import RegionRows, Scanner
from sightd.pipeline.detection.cascade.verification import verify
from sightd.pipeline.detections import Detections, Image, Regions, SearchStats, whole_frame
from sightd.pipeline.simd.jit import compiling

_scanners: WeakValueDictionary[tuple[Cascade, ...], Scanner] = WeakValueDictionary()
"""Cameras with the same models share one, so its trees are in memory and in the CPU's cache once."""


class CascadeBackend(Backend):
    """All its models share one pyramid and one set of integral images."""

    stages = ("integral", "cascade", "verify")

    def __init__(self, models: Mapping[int, CascadeModel], min_size: float | None) -> None:
        self._models = models
        self._min_size = min_size
        whole = {model.label for model in models.values() if model.role == "object"}
        self._on_photos = {
            n for n, model in models.items() if model.role == "object" or model.label not in whole
        }
        cascades = tuple(model.cascade for model in models.values())
        self._scanner = _scanners[cascades] = _scanners.get(cascades) or Scanner(cascades)

    def search(
        self, grey: Image, crops: Sequence[Image], regions: Regions | None, stats: SearchStats
    ) -> list[Detections]:
        started = perf_counter()
        height, width = grey.shape
        wanted = [self._regions_of(index, regions, width, height) for index in self._models]
        if not any(map(len, wanted)):
            return []
        pyramid = Pyramid(grey)
        stats.seconds["integral"] += perf_counter() - started
        passed = self._scanner.scan(pyramid, wanted, stats)

        started = perf_counter()
        found = [
            Detections.of_model(index, model.label, *verify(model, pyramid, hits, stats))
            for (index, model), hits in zip(self._models.items(), passed, strict=True)
            if len(hits)
        ]
        stats.seconds["verify"] += perf_counter() - started
        return found

    def warm_up(self) -> None:
        with compiling():
            for model in self._models.values():
                side = 4 * math.ceil(model.height * max(model.aspect, 1))
                pyramid = Pyramid(np.zeros((side, side), np.uint8))
                Scanner([model.cascade]).scan(pyramid, [whole_frame(side / 2, side, side)], SearchStats())
                hits = np.array([[0.0, 0, side, side, 1]] * model.min_windows)
                verify(model, pyramid, hits, SearchStats())

    def _regions_of(self, index: int, regions: Regions | None, width: int, height: int) -> RegionRows:
        """A model's rows, without those that the kernels can't or needn't search."""
        if index not in (self._on_photos if regions is None else regions):
            return ()
        model = self._models[index]
        shortest = model.smallest_size(self._min_size or (None if regions is None else 1), height)
        window = model.cascade.window
        if min(width / window.columns, height / window.rows) < CELL * shortest / window.height:
            return ()
        if regions is None:
            return whole_frame(shortest, width, height)
        rows = (row for row in np.asarray(regions[index]).tolist() if not any(map(math.isnan, row)))
        return [
            (*box, max(low, shortest), high)
            for *box, low, high in rows
            if max(low, shortest) <= min(high, 2 * height)
        ]
