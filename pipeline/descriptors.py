"""Describing the surroundings of boxes, for the verifier."""

import numpy as np
from numpy.typing import NDArray

from sightd.models.descriptor import HOG_CELL, PIXELS_A_CELL, Descriptor
from sightd.pipeline.detections import Boxes
from sightd.pipeline.kernels.hog import ROW, describe_hog
from sightd.pipeline.pyramid import Pyramid, places_of, scratch_tile

_DEVIATIONS = 6  # Of a patch's grey levels, between 0 and 1.
_FLAT = 0.5  # Grey levels. Less contrast than this is rounding.


def describe(pyramid: Pyramid, boxes: Boxes, descriptor: Descriptor) -> NDArray[np.float32]:
    """(len(boxes), descriptor.length) values in 0..1. Only each box's centre and height matter."""
    if descriptor.kind == "pixels":
        return _describe_pixels(pyramid, boxes, descriptor)
    columns, rows = descriptor.columns, descriptor.rows
    places = places_of(boxes, descriptor.height, HOG_CELL * columns, HOG_CELL * rows)
    values = np.empty(len(boxes) * descriptor.length + ROW, np.float32)
    describe_hog(pyramid.pixels, pyramid.octaves, places, columns, rows, scratch_tile(), values)
    return values[:-ROW].reshape(len(boxes), descriptor.length)


def _describe_pixels(pyramid: Pyramid, boxes: Boxes, descriptor: Descriptor) -> NDArray[np.float32]:
    height, width = descriptor.shape
    places = places_of(boxes, descriptor.height * PIXELS_A_CELL / HOG_CELL, width, height)
    values = pyramid.crops(places, width, height).reshape(len(boxes), descriptor.length).astype(np.float32)
    values -= values.mean(axis=1, keepdims=True)
    deviations = np.sqrt(np.einsum("ij,ij->i", values, values) / descriptor.length)
    values /= _DEVIATIONS * (deviations[:, None] + _FLAT)
    values += 0.5
    return values.clip(0, 1, out=values)
