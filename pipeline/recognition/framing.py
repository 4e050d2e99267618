"""Cutting an object's view out of a picture, alike at enrolment and live."""

from typing import NamedTuple, cast

import cv2
import numpy as np

from sightd.models.gallery import VIEW_SIZE
from sightd.models.subspace import Floats
from sightd.pipeline.detections import Image


class Framed(NamedTuple):
    pixels: Image
    aligned: bool = False


def cut(image: Image, box: Floats, width: int, height: int) -> Image:
    """The box in grey at the given size. Past the picture's border, the edge is repeated."""
    extent = np.maximum(np.rint(box[2:] - box[:2]), 1).astype(int)
    shift = np.array([[1, 0, -box[0]], [0, 1, -box[1]]], float).round()
    part = cv2.warpAffine(image, shift, extent.tolist(), None, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE)
    if part.ndim == 3:
        part = cv2.cvtColor(part, cv2.COLOR_BGR2GRAY)
    filtering = cv2.INTER_AREA if extent[1] > height else cv2.INTER_LINEAR
    return cast(Image, cv2.resize(part, (width, height), interpolation=filtering))


class Framer:
    def __init__(self, label: str | None) -> None:
        pass

    def frame(self, image: Image, box: Floats) -> Framed:
        return Framed(cut(image, box, VIEW_SIZE, VIEW_SIZE))
