"""Describing the surroundings of boxes, for the verifier."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from sightd.models.cascade.descriptor import HOG_CELL, PIXELS_PER_CELL, Descriptor
from sightd.pipeline.detection.cascade.kernels.candidates import crop_transforms
from sightd.pipeline.detection.cascade.kernels.hog import ROW, describe_hog
from sightd.pipeline.detection.cascade.pyramid import Pyramid, scratch_tile
from sightd.pipeline.detections import Boxes

_RANGE_SIGMAS = 6  # The range 0..1 spans this many standard deviations.
_BLUR_SIGMA_PX = 3


def describe(pyramid: Pyramid, boxes: Boxes, descriptor: Descriptor) -> NDArray[np.float32]:
    """(len(boxes), descriptor.length) values in 0..1. Only each box's centre and height matter."""
    if descriptor.kind == "pixels":
        return _describe_pixels(pyramid, boxes, descriptor)
    columns, rows = descriptor.columns, descriptor.rows
    transforms = crop_transforms(boxes, descriptor.height, HOG_CELL * columns, HOG_CELL * rows)
    values = np.empty(len(boxes) * descriptor.length + ROW, np.float32)
    describe_hog(pyramid.pixels, pyramid.octaves, transforms, columns, rows, scratch_tile(), values)
    return values[:-ROW].reshape(len(boxes), descriptor.length)


def _describe_pixels(pyramid: Pyramid, boxes: Boxes, descriptor: Descriptor) -> NDArray[np.float32]:
    """Grey levels, less their local mean and over their local contrast.

    Without that, a smooth wall has a smaller residual than any object, and a subspace model scores it
    highest. A faint checkerboard is added for the same reason: it is what a blank patch normalises to.
    """
    height, width = descriptor.shape
    transforms = crop_transforms(boxes, descriptor.height * PIXELS_PER_CELL / HOG_CELL, width, height)
    values = pyramid.crops(transforms, width, height).astype(np.float32)
    blur_y = _blur_matrix(height)
    blur_x = _blur_matrix(width).T
    values -= blur_y @ values @ blur_x
    values += np.indices((height, width)).sum(axis=0) % 2 - np.float32(0.5)
    values /= _RANGE_SIGMAS * np.sqrt(blur_y @ np.square(values) @ blur_x + np.float32(1e-6))
    return (values + 0.5).clip(0, 1).reshape(len(boxes), descriptor.length)


@cache
def _blur_matrix(length: int) -> NDArray[np.float32]:
    """The matrix of a Gaussian blur that is renormalised at the patch's edges."""
    weights = np.exp(-0.5 * np.square((np.arange(length) - np.arange(length)[:, None]) / _BLUR_SIGMA_PX))
    weights[weights < 1e-6] = 0  # Subnormal numbers are slow.
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
