"""The backend for networks: one call per crop, with the boxes mapped back to the image."""

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sightd.models.network.model import NetworkModel
from sightd.pipeline.boxes import sizes
from sightd.pipeline.detection.backend import Backend
from sightd.pipeline.detection.onnx.crops import photo_crops, region_crop
from sightd.pipeline.detections import Boxes, ColourRequest, Detections, Image, Regions, SearchStats

if TYPE_CHECKING:
    from sightd.pipeline.detection.onnx.session import NetworkSession

_MIN_SIZE_TOLERANCE = 0.8
"""An object of just `min_size` may get a somewhat shorter box."""
_TILE_EDGE = 0.01
"""Of a tile's side. A box that comes this near to an edge is of an object that the tile cuts."""


class OnnxBackend(Backend):
    """For regions it returns every class: a tracker learns from "this is a dog" that it is not a person."""

    stages = ("network",)
    wants_colour = True

    def __init__(self, models: Mapping[int, NetworkModel], min_size: float | None) -> None:
        self._models = models
        self._min_size = min_size

    def colour_requests(self, shape: tuple[int, int], regions: Regions | None) -> list[ColourRequest]:
        return [request for index in self._models for request in self._requests(index, shape, regions)]

    def search(
        self, grey: Image, crops: Sequence[Image], regions: Regions | None, stats: SearchStats
    ) -> list[Detections]:
        found = []
        remaining = iter(crops)
        for index, model in self._models.items():
            requests = self._requests(index, grey.shape, regions)
            if not requests:
                continue
            session = _session_of(model)
            started = perf_counter()
            parts = [session.detect(request, next(remaining)) for request in requests]
            if regions is None:
                parts = [
                    self._filter_photo(model, *each, grey.shape) for each in zip(parts, requests, strict=True)
                ]
            found.append(session.as_detections(parts, index, suppress=regions is None and len(parts) > 1))
            stats.seconds["network"] += perf_counter() - started
            stats.windows["network"] += len(requests)
        return found

    def warm_up(self) -> None:
        for model in self._models.values():
            _session_of(model).warm_up()

    def _requests(self, index: int, shape: tuple[int, ...], regions: Regions | None) -> list[ColourRequest]:
        model = self._models[index]
        height, width = shape
        if regions is None:
            return photo_crops(model, model.smallest_size(self._min_size, height), width, height)
        rows = regions[index].tolist() if index in regions else []
        return [request for row in rows if (request := region_crop(model, row, width, height))]

    def _filter_photo(
        self, model: NetworkModel, rows: NDArray[np.float32], request: ColourRequest, shape: tuple[int, ...]
    ) -> NDArray[np.float32]:
        """The wanted labels and sizes. Small objects cost nothing extra, so by default they stay."""
        is_wanted = np.isin(model.classes, model.labels)[rows[:, 5].astype(np.intp)]
        is_tall_enough = sizes(rows)[:, 1] >= _MIN_SIZE_TOLERANCE * (self._min_size or 0)
        return rows[is_wanted & is_tall_enough & _is_whole(rows[:, :4], request, shape)]


def _is_whole(boxes: Boxes, request: ColourRequest, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Which boxes keep clear of the crop's edges, other than those that are the photo's."""
    edges = np.array(request.box)
    is_inner_edge = edges != (0, 0, shape[1], shape[0])
    touches = np.abs(boxes - edges) < _TILE_EDGE * (edges[2:] - edges[:2]).max()
    return np.asarray(~(touches & is_inner_edge).any(axis=1))


def _session_of(model: NetworkModel) -> "NetworkSession":
    # Imported here: the daemon's main process asks for crops, but leaves ONNX Runtime to its workers.
    from sightd.pipeline.detection.onnx.session import session_of

    return session_of(model)
