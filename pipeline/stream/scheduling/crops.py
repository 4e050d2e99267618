"""The crops that a network can be shown, and what they cost."""

import math
from collections.abc import Sequence
from functools import reduce
from statistics import median_high

from sightd.models.network.model import NetworkModel
from sightd.pipeline.stream.geometry import Box, Region, area, padded, size, union
from sightd.pipeline.stream.params import NETWORK
from sightd.pipeline.stream.tracking.measurements import NetworkCrop

_CALL_OVERHEAD = 2500
"""What a call costs besides its input, as a number of pixels. It was measured."""
_FIXED_INPUT_COST = 0.4
"""A network of fixed size can't save on small crops. Charged in full, it would be asked too rarely."""


class CropLayout:
    """For one network and one frame size."""

    def __init__(self, model: NetworkModel, width: int, height: int) -> None:
        self._model = model
        self._width, self._height = width, height
        self._input_area = math.prod(model.input_size)
        self.full_frame = self._fit((0, 0, width, height), NETWORK.max_zoom)
        self.least_cost = self.cost(NetworkCrop((0, 0, NETWORK.object_size, NETWORK.object_size), 1))

    def around(self, boxes: Sequence[Box], detail: float = 1) -> NetworkCrop:
        """A crop of the boxes, at `detail` times the zoom that suits the median one."""
        zoom = detail * min(NETWORK.object_size / median_high(map(size, boxes)), NETWORK.max_zoom)
        return self._fit(padded(reduce(union, boxes), NETWORK.context / zoom), zoom)

    def cost(self, crop: NetworkCrop) -> float:
        """In units of the network's full input."""
        if self._model.is_fixed_size:
            return _FIXED_INPUT_COST
        return (area(crop.box) * crop.zoom**2 + _CALL_OVERHEAD) / self._input_area

    def to_region(self, crop: NetworkCrop) -> Region:
        return *crop.box, self._model.height / crop.zoom, self._height

    def _fit(self, box: Box, zoom: float) -> NetworkCrop:
        """Clip a crop to the frame, and widen it to the next input size, since that costs nothing."""
        x1, y1 = max(box[0], 0), max(box[1], 0)
        x2, y2 = min(box[2], self._width), min(box[3], self._height)
        zoom = min(zoom, max(self._model.input_size) / max(x2 - x1, y2 - y1))
        x1, x2 = _widen(x1, x2, zoom, self._width, self._model.stride)
        y1, y2 = _widen(y1, y2, zoom, self._height, self._model.stride)
        return NetworkCrop((x1, y1, x2, y2), zoom)


def _widen(start: float, end: float, zoom: float, limit: int, stride: int) -> tuple[int, int]:
    # Up to a quarter of a stride may be cut off, which is only context.
    strides = max(math.ceil((end - start) * zoom / stride - 0.25), 1)
    length = min(int(strides * stride / zoom), limit)
    first = min(max(round((start + end - length) / 2), 0), limit - length)
    return first, first + length
