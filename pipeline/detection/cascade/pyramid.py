"""An image at every scale, computed only where it is needed."""

import threading
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.detection.cascade.kernels.channels import TILE_LENGTH
from sightd.pipeline.detection.cascade.kernels.resample import LANES, OVERREAD, fill_octaves, resample
from sightd.pipeline.detections import Image

_scratch = threading.local()


class Pyramid:
    """A copy of a grey image and its octaves, from which the kernels sample any other scale."""

    def __init__(self, grey: Image) -> None:
        self.height, self.width = grey.shape
        self.octaves = _octaves(self.width, self.height)
        self.pixels = np.empty(self.octaves[-1, 0] + 1 + OVERREAD, np.uint8)
        self.pixels[: grey.size].reshape(grey.shape)[:] = grey
        fill_octaves(self.pixels, self.octaves)

    def crops(self, transforms: NDArray[np.float64], width: int, height: int) -> NDArray[np.uint8]:
        """The pixels of the windows that `crop_transforms` gave, (n, height, width)."""
        stride = -(-width // LANES) * LANES
        crops = np.empty((len(transforms), height, stride), np.int16)
        for crop, (step, left, top) in zip(crops, transforms, strict=True):
            resample(self.pixels, self.octaves, step, left, top, stride, height, crop.ravel())
        return crops[..., :width].astype(np.uint8)


def scratch_tile() -> NDArray[np.int16]:
    """This thread's tile, for kernels to work in."""
    if not hasattr(_scratch, "tile"):
        memory = np.zeros(TILE_LENGTH + LANES, np.int16)
        _scratch.tile = memory[-memory.ctypes.data % (2 * LANES) // 2 :]  # Rows start on cache lines.
    tile: NDArray[np.int16] = _scratch.tile
    return tile


@lru_cache(maxsize=64)
def _octaves(width: int, height: int) -> NDArray[np.int64]:
    octaves = [(0, width, height)]
    while width * height > 1:
        offset = octaves[-1][0] + width * height
        width, height = (width + 1) // 2, (height + 1) // 2
        octaves.append((offset, width, height))
    return np.array(octaves, np.int64)
