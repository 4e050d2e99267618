"""Galleries attached to models: names for the detections in a photo, and for tracks in a video.

On video the work has three steps, so that the costly one can run on a worker that has no galleries:
`TrackIdentity.request` cuts a crop, `Recogniser.answer` aligns and describes it, and `TrackIdentity.update`
compares the descriptor with the gallery.
"""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

from sightd.models.errors import SightdError
from sightd.models.gallery import Gallery, load_gallery
from sightd.models.model import Model
from sightd.models.subspace import Floats
from sightd.pipeline.detections import Detections, Image
from sightd.pipeline.recognition.alignment import Crop, align, cut_crop
from sightd.pipeline.recognition.appearance import Appearance, describe_view
from sightd.pipeline.recognition.eyes import eye_finder
from sightd.pipeline.recognition.matching import Matcher, ViewDistances

__all__ = ["Appearance", "Crop", "Recogniser", "TrackIdentity", "warm_up"]

BEST_VIEWS = 5
"""A track's name is decided from this many views."""
_NEW_INTERVAL_S = 0.2
_SETTLED_INTERVAL_S = 1.0
_MAX_ATTEMPTS = 20
"""How long a track without a name counts as new, since a hand may have hidden the face at first. Without a
limit, a stranger who stays would in the end resemble someone."""


class _RankedView(NamedTuple):
    rank: tuple[bool, float]
    """Whether it is aligned, then the detection's score times its height."""
    distances: ViewDistances


class TrackIdentity:
    """Who one track is, decided over its best few views."""

    def __init__(self, label: str, matcher: Matcher) -> None:
        self._label = label
        self._matcher = matcher
        self._views: list[_RankedView] = []
        self._attempts = 0
        self._requested_at = -math.inf
        self._requested_quality = 0.0
        self.fields: dict[str, Any] = {"identity": None}
        """What the track's records gain: `identity`, and `pose` where there is one."""

    def request(self, luma: Image, time: float, box: Floats, score: float) -> Crop | None:
        """Offer a detection of the track. Returns a crop if one is due; it need not be answered."""
        interval = _NEW_INTERVAL_S if self._is_new() else _SETTLED_INTERVAL_S
        if 0 <= time - self._requested_at < interval:
            return None
        self._requested_at = time
        self._requested_quality = score * float(box[3] - box[1])
        return cut_crop(luma, box, self._label)

    def update(self, answer: Appearance) -> bool:
        """Take the answer to the latest request. Returns whether the name changed."""
        name_before = self.fields["identity"]
        latest = self._matcher.compare(answer.descriptor)
        self._views.insert(0, _RankedView((answer.aligned, self._requested_quality), latest))
        if not self._is_new():  # Until then, the latest views count.
            self._views.sort(key=lambda view: view.rank, reverse=True)
        del self._views[BEST_VIEWS:]
        self._attempts += 1
        self.fields = self._matcher.decide([view.distances for view in self._views], latest).record()
        return bool(self.fields["identity"] != name_before)

    def _is_new(self) -> bool:
        return self._attempts < (_MAX_ATTEMPTS if self.fields["identity"] is None else BEST_VIEWS)


class Recogniser:
    """At most one gallery for each label. It never changes, so threads and cameras can share it."""

    def __init__(self, galleries: Iterable[Gallery] = ()) -> None:
        galleries = tuple(galleries)
        self.names = frozenset(name for gallery in galleries for name in gallery.names)
        self.names_by_label = {gallery.settings.label: gallery.names for gallery in galleries}
        self._matchers = {gallery.settings.label: Matcher(gallery) for gallery in galleries}

    @classmethod
    def load(cls, paths: Iterable[Path | str], models: Iterable[Model]) -> Self:
        """Read galleries, and check that each has a model whose detections it can name."""
        labels = {label for model in models for label in model.labels}
        galleries: dict[str, Gallery] = {}
        for path in paths:
            gallery = load_gallery(path)
            if (label := gallery.settings.label) is None:
                raise SightdError(f"{path} is for no detector; build it again with --model")
            if label not in labels:
                model = gallery.settings.model
                raise SightdError(f"{path} names {label!r} objects, which no model here finds; add {model}")
            if label in galleries:
                raise SightdError(f"{path} is a second gallery for {label!r}; put all the names in one")
            galleries[label] = gallery
        return cls(galleries.values())

    @staticmethod
    def answer(crop: Crop) -> Appearance:
        """Align and describe a crop. This is the costly step."""
        view = align(crop)
        return Appearance(describe_view(view.pixels), view.aligned)

    def new_identity(self, label: str) -> TrackIdentity | None:
        """For a new track, if its label has a gallery."""
        return TrackIdentity(label, self._matchers[label]) if label in self._matchers else None

    def describe(self, image: Image, detections: Detections) -> list[dict[str, Any]]:
        """For each detection in a photo, the keys that its record gains: none if its label has no gallery."""
        rows = zip(detections.labels.tolist(), detections.boxes, strict=True)
        return [self._describe(image, label, box) if label in self._matchers else {} for label, box in rows]

    def _describe(self, image: Image, label: str, box: Floats) -> dict[str, Any]:
        view = align(cut_crop(image, box, label))
        return self._matchers[label].identify(view.pixels).record()


def warm_up() -> None:
    """Load the eye model, so that the first face doesn't wait for it."""
    eye_finder()
