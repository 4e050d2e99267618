"""Data augmentation: images and objects as other cameras, at other angles, might have seen them."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from sightd.pipeline.boxes import centres, from_centre_size, sizes
from sightd.pipeline.detection.cascade.kernels.candidates import crop_transforms
from sightd.pipeline.detection.cascade.pyramid import Pyramid
from sightd.pipeline.detections import Boxes, Image
from sightd.pipeline.training.hyperparams import Hyperparams
from sightd.pipeline.training.image_cache import LabelledImage

_WARP_PROBABILITY = 0.25  # Of a rotation and a stretch.
_KEYSTONE_PROBABILITY = 0.15  # Of a view from above.
_DEGRADE_PROBABILITY = 0.15  # Of each kind of degradation.
_LOG_STRETCH_STD = 0.1
_MAX_KEYSTONE = 0.5  # How much nearer an object's top is than its foot, as a fraction of its distance.


def degraded(grey: Image, random: np.random.Generator) -> Image:
    """At random, blurred, lower in contrast, noisy or JPEG-compressed."""
    if random.random() < _DEGRADE_PROBABILITY:
        grey = np.asarray(cv2.GaussianBlur(grey, (0, 0), random.uniform(0.4, 1.3)), np.uint8)
    if random.random() < 2 * _DEGRADE_PROBABILITY:
        contrast = random.uniform(0.3, 1)
        curve = np.linspace(0, 1, 256) ** math.exp(random.normal(0, 0.3))
        levels = 255 * (curve * contrast + random.uniform(0, 1 - contrast))
        grey = np.asarray(cv2.LUT(grey, levels.round().astype(np.uint8)), np.uint8)
    if random.random() < _DEGRADE_PROBABILITY:
        uniform = random.integers(0, 256, (2, *grey.shape), np.uint8)
        strength = random.uniform(0.01, 0.07)
        noise = cv2.addWeighted(uniform[0], strength, uniform[1], -strength, 0, dtype=cv2.CV_16S)
        grey = np.asarray(cv2.add(grey, noise, dtype=cv2.CV_8U), np.uint8)
    if random.random() < _DEGRADE_PROBABILITY:
        _, jpeg = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(20, 80))])
        grey = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), np.uint8)
    return grey


def mirrored(image: LabelledImage) -> LabelledImage:
    width = image.grey.shape[1]
    boxes, ignored = (boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0) for boxes in image[1:])
    return LabelledImage(np.ascontiguousarray(image.grey[:, ::-1]), boxes, ignored)


def transposed(image: LabelledImage) -> LabelledImage:
    return LabelledImage(np.ascontiguousarray(image.grey.T), *(boxes[:, [1, 0, 3, 2]] for boxes in image[1:]))


def with_aspect(boxes: Boxes, aspect: float) -> Boxes:
    """Boxes of one aspect. Their size mostly follows the longer side, which varies less with pose."""
    widths, heights = sizes(boxes).T
    height_weight = 1 / (1 + aspect**4)
    return from_centre_size(
        centres(boxes),
        (heights**height_weight * (widths / aspect) ** (1 - height_weight))[:, None] * (aspect, 1),
    )


def jittered(boxes: Boxes, shift: float, zoom: float, random: np.random.Generator) -> Boxes:
    """Moved by up to `shift` of their height, and scaled by up to `zoom` octaves."""
    extents = sizes(boxes)
    shifts = random.uniform(-shift, shift, extents.shape) * extents[:, 1:]
    return from_centre_size(
        centres(boxes) + shifts, extents * 2 ** random.uniform(-zoom, zoom, (len(boxes), 1))
    )


def augmented_copies(
    image: LabelledImage, per_object: float, params: Hyperparams, mirror: bool, random: np.random.Generator
) -> Iterator[tuple[Pyramid, Boxes]]:
    """About `per_object` augmented crops around each object, each with the object's box, (1, 4)."""
    window = params.window
    pyramid = Pyramid(image.grey)
    aspect = window.width / window.height
    max_height = 1.5 * max(window.height, params.descriptor.height)
    for box, window_box in zip(image.boxes[:, None], with_aspect(image.boxes, aspect)[:, None], strict=True):
        height = min(float(sizes(window_box)[0, 1]), max_height)
        margin = 1.2 * height * math.sqrt(aspect)
        context_size = math.ceil(aspect * height + margin), math.ceil(height + margin)
        transform = crop_transforms(window_box, height, *context_size)
        context = pyramid.crops(transform, *context_size)[0]
        for _ in range(int(per_object + random.random())):
            # Objects smaller than the window are found by enlarging the image, so many copies are that small.
            zoom = min(1, window.height / height * 2 ** random.uniform(-1, 2))
            yield _augment(
                context, sizes(box) / transform[0, 0], zoom, params.rotation_degrees, mirror, random
            )


def _augment(
    context: Image,
    extent: Boxes,
    zoom: float,
    rotation_degrees: float,
    mirror: bool,
    random: np.random.Generator,
) -> tuple[Pyramid, Boxes]:
    size = np.array(context.shape[::-1])
    degrees, log_stretch = random.normal(0, (rotation_degrees, _LOG_STRETCH_STD)) * (
        random.random() < _WARP_PROBABILITY
    )
    keystone = random.uniform(0, _MAX_KEYSTONE) * (random.random() < _KEYSTONE_PROBABILITY)
    angle = math.radians(degrees)
    stretch = math.exp(log_stretch)
    flip = random.choice((-1, 1)) if mirror else 1
    cos, sin = math.cos(angle), math.sin(angle)
    # The top and the foot stay where they are, so that the box still fits.
    half = max(extent[0, 1], 1) / 2
    perspective = np.array([[1, 0, 0], [0, 1, keystone * half / 2], [0, keystone / half / 2, 1]])
    warp = (
        np.array([[flip * stretch * cos, -sin, 0], [flip * stretch * sin, cos, 0], [0, 0, 1]]) @ perspective
    )
    from_centre = np.eye(3)
    from_centre[:2, 2] = (size - 1) / 2
    warped = cv2.warpPerspective(
        context,
        from_centre @ warp @ np.linalg.inv(from_centre),
        size.tolist(),
        borderMode=cv2.BORDER_REPLICATE,
    )
    small = np.maximum((size * zoom).round().astype(int), 1)
    resized = np.asarray(cv2.resize(warped, small.tolist(), interpolation=cv2.INTER_AREA), np.uint8)
    return Pyramid(degraded(resized, random)), from_centre_size(
        small[None] / 2, extent * (stretch, 1) * small / size
    )
