"""Running models on images."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self, cast

import cv2
import numpy as np

from sightd.models.catalog import check_labels, load_models
from sightd.models.errors import SightdError
from sightd.models.model import Model
from sightd.models.network.model import as_label
from sightd.pipeline.detection.backend import backend_class
from sightd.pipeline.detection.merging import merge_models
from sightd.pipeline.detections import ColourRequest, Detections, Image, Regions, SearchStats

MAX_MODELS = 18
"""Sixteen names, and the part model and the network that `person` brings with it."""
MAX_IMAGE_SIDE = 16384

Threshold = float | Mapping[str, float] | None


class Detector:
    """Finds the objects of one or more models. It never changes, so threads can share it.

    `min_size` is the height in pixels of the smallest object to find; by default, 9% of the image's height.
    `threshold` is the minimum score to report, or a mapping of labels to that; by default, each model's own.
    """

    def __init__(
        self, models: Sequence[Model], min_size: float | None = None, threshold: Threshold = None
    ) -> None:
        if not 1 <= len(models) <= MAX_MODELS:
            raise SightdError(f"a detector takes 1 to {MAX_MODELS} models, not {len(models)}")
        check_limits(min_size, threshold)
        self.models = tuple(models)
        self.min_size = min_size
        self.threshold = threshold
        by_kind: dict[str, dict[int, Model]] = defaultdict(dict)
        for index, model in enumerate(models):
            if model.role != "motion":
                by_kind[model.kind][index] = model
        self._backends = [backend_class(kind)(own, min_size) for kind, own in by_kind.items()]

    @classmethod
    def load(
        cls,
        *names: str | Path,
        network: str | Path | None = None,
        min_size: float | None = None,
        threshold: Threshold = None,
    ) -> Self:
        """From shipped names, model files, and classes of the network; `person` if none is given.

        `network` is a fetched network's name, an ONNX file or "none"; by default, the one that was fetched.
        """
        models = load_models(names, network)
        if isinstance(threshold, Mapping):
            check_labels(threshold, models, "threshold")
        return cls(models, min_size, threshold)

    @property
    def stages(self) -> tuple[str, ...]:
        """The keys that `SearchStats` may have."""
        return tuple(dict.fromkeys(stage for backend in self._backends for stage in backend.stages))

    @property
    def wants_colour(self) -> bool:
        """Whether it does better on a BGR image than on a grey one."""
        return any(backend.wants_colour for backend in self._backends)

    def detect(self, image: Image) -> Detections:
        """The objects in a grey or BGR `uint8` image: model by model, and each model's best first."""
        return self.search(image, None)[0]

    def search(
        self, image: Image, regions: Regions | None, crops: Sequence[Image] | None = None
    ) -> tuple[Detections, SearchStats]:
        """The detections, and what they cost.

        With `regions`, each model's own rows are returned, for a tracker to combine. With None, the image is
        a photo: all of it is searched, and models that share a label give one box per object.
        `crops` answer `colour_requests`; by default they are cut from `image`.
        """
        grey = as_grey(image)
        stats = SearchStats()
        parts: list[Detections] = []
        given = iter(crops or ())
        for backend in self._backends:
            requests = backend.colour_requests(_size_of(grey.shape), regions)
            own = [cut_colour(image, request) if crops is None else next(given) for request in requests]
            parts += backend.search(grey, own, regions, stats)
        found = Detections.join(parts)
        if regions is None and len(self.models) > 1:
            return merge_models(found, self.models, grey.shape, self._above_threshold), stats
        return self._above_threshold(found), stats

    def colour_requests(self, shape: tuple[int, ...], regions: Regions | None) -> list[ColourRequest]:
        """The colour crops that a search of `regions` needs, so that a video frame isn't converted whole."""
        size = _size_of(shape)
        return [request for backend in self._backends for request in backend.colour_requests(size, regions)]

    def warm_up(self) -> None:
        """Load kernels and networks now, so that the first image doesn't wait for them."""
        for backend in self._backends:
            backend.warm_up()

    def _above_threshold(self, found: Detections) -> Detections:
        if self.threshold == 0 or not len(found):
            return found
        thresholds = np.array([model.threshold for model in self.models], np.float32)[found.models]
        if isinstance(self.threshold, Mapping):
            by_label = {as_label(label): value for label, value in self.threshold.items()}
            for label in set(found.labels.tolist()):
                if as_label(label) in by_label:
                    thresholds[found.labels == label] = by_label[as_label(label)]
        elif self.threshold is not None:
            thresholds[:] = self.threshold
        return found[found.scores >= thresholds]


def check_limits(min_size: float | None, threshold: Threshold) -> None:
    if min_size is not None and not 0 < min_size < math.inf:
        raise SightdError(f"the minimum size must be a positive number of pixels, not {min_size}")
    for value in threshold.values() if isinstance(threshold, Mapping) else [threshold]:
        if value is not None and not 0 <= value <= 1:
            raise SightdError(f"the threshold must be between 0 and 1, not {value}")


def warm_up(models: Sequence[Model]) -> None:
    """Prepare these models for any detector. Raises `ModelError` for one that cannot run."""
    Detector(models).warm_up()


def as_grey(image: Image) -> Image:
    """Check that this is an 8-bit grey, BGR or BGRA image, and return its luma."""
    if not isinstance(image, np.ndarray):
        raise SightdError(f"an image must be a NumPy array, not {type(image).__name__}")
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise SightdError(f"an image must be grey or BGR uint8, not {image.dtype} of shape {image.shape}")
    if max(image.shape) > MAX_IMAGE_SIDE:
        size = f"{image.shape[1]}x{image.shape[0]}"
        raise SightdError(f"an image may be {MAX_IMAGE_SIDE} pixels a side, not {size}")
    if image.ndim == 2:
        return image
    if image.shape[2] == 1 or not image.size:
        return image[..., 0]
    return cast(Image, cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))


def cut_colour(image: Image, request: ColourRequest) -> Image:
    """Answer a request from a grey, BGR or BGRA image."""
    x1, y1, x2, y2 = request.box
    # Networks are trained on bilinear scaling, which aliases beyond a factor of two.
    interpolation = cv2.INTER_AREA if x2 - x1 > 2 * request.size[0] else cv2.INTER_LINEAR
    crop = cv2.resize(image[y1:y2, x1:x2], request.size, interpolation=interpolation)
    return cast(Image, cv2.cvtColor(crop, cv2.COLOR_GRAY2BGR) if crop.ndim == 2 else crop[..., :3])


def _size_of(shape: tuple[int, ...]) -> tuple[int, int]:
    return shape[0], shape[1]
