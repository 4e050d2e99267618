"""Describing the surroundings of boxes, for the verifier."""

import numpy as np
from numpy.typing import NDArray

from sightd.models.descriptor import HOG_CELL, Descriptor
from sightd.pipeline.detections import Boxes
from sightd.pipeline.kernels.hog import ROW, describe_hog
from sightd.pipeline.pyramid import Pyramid, places_of, scratch_tile


def describe(pyramid: Pyramid, boxes: Boxes, descriptor: Descriptor) -> NDArray[np.float32]:
    """(len(boxes), descriptor.length) values in 0..1. Only each box's centre and height matter."""
    columns, rows = descriptor.columns, descriptor.rows
    places = places_of(boxes, descriptor.height, HOG_CELL * columns, HOG_CELL * rows)
    values = np.empty(len(boxes) * descriptor.length + ROW, np.float32)
    describe_hog(pyramid.pixels, pyramid.octaves, places, columns, rows, scratch_tile(), values)
    return values[:-ROW].reshape(len(boxes), descriptor.length)
