"""How hits trade against false alarms as the threshold falls, and the figures that sum that up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.evaluation.matching import Matches

Values = NDArray[np.floating]


class Point(NamedTuple):
    precision: float
    recall: float
    false_per_image: float

    @property
    def f_score(self) -> float:
        return 2 * self.precision * self.recall / max(self.precision + self.recall, 1e-9)


class ImageErrors(NamedTuple):
    """Errors in saying whether a picture shows the object at all (Li and Zahr, 2012); None without cases."""

    false_positive: float | None
    false_negative: float | None
    total: float


@dataclass(frozen=True, eq=False)
class Curve:
    """The detections on a set of pictures, best first. Entry `i` of a rate counts detections 0 to `i`."""

    scores: Values
    hits: NDArray[np.bool_]
    objects: int
    images: int

    @classmethod
    def of(cls, pictures: Sequence[Matches]) -> Self:
        """`pictures` must include those with no object and no detection."""
        scores = np.concatenate([picture.found.scores for picture in pictures])
        hits = np.concatenate([picture.hits for picture in pictures])
        order = np.lexsort((hits, -scores))  # no threshold splits a tie, so its false alarms come first
        return cls(
            scores[order], hits[order], sum(len(picture.wanted) for picture in pictures), len(pictures)
        )

    @cached_property
    def recall(self) -> Values:
        return np.asarray(self.hits.cumsum() / max(self.objects, 1))

    @cached_property
    def precision(self) -> Values:
        return np.asarray(self.hits.cumsum() / np.arange(1, len(self.hits) + 1))

    @cached_property
    def false_per_image(self) -> Values:
        return np.asarray((~self.hits).cumsum() / self.images)

    @property
    def average_precision(self) -> float:
        """The area under the precision-recall curve, each precision raised to the best at a higher recall."""
        envelope = np.maximum.accumulate(self.precision[::-1])[::-1]
        return float(envelope[self.hits].sum() / max(self.objects, 1))

    @property
    def miss_rate(self) -> float:
        """The geometric mean of the miss rates at nine points from 0.01 to 1 false alarm an image."""
        missed = [max(1 - self.recall_at(rate), 1e-4) for rate in np.logspace(-2, 0, 9)]
        return float(np.exp(np.log(missed).mean()))

    def recall_at(self, false_per_image: float) -> float:
        return float(self.recall[self.false_per_image <= false_per_image].max(initial=0))

    def at(self, threshold: float) -> Point:
        """The result of keeping scores of at least `threshold`. With none kept, none is wrong."""
        last = np.count_nonzero(self.scores >= threshold) - 1
        if last < 0:
            return Point(1.0, 0.0, 0.0)
        return Point(float(self.precision[last]), float(self.recall[last]), float(self.false_per_image[last]))


def image_errors(pictures: Sequence[Matches], threshold: float) -> ImageErrors:
    """A picture is called positive if it has any detection of at least `threshold`, wherever that is."""
    shows = np.array([len(picture.wanted) > 0 for picture in pictures])
    wrong = shows != [(picture.found.scores >= threshold).any() for picture in pictures]
    false_positive, false_negative = (
        float(part.mean()) if len(part) else None for part in (wrong[~shows], wrong[shows])
    )
    return ImageErrors(false_positive, false_negative, float(wrong.mean()))
