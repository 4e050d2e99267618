"""Drawing examples from photos: copies of the objects, and what a cascade mistakes for them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from sightd.models.cascade import Cascade
from sightd.pipeline.boxes import areas, intersections, overlaps
from sightd.pipeline.datasets.dataset import Photo
from sightd.pipeline.detections import Boxes, Effort
from sightd.pipeline.pyramid import Pyramid
from sightd.pipeline.scanner import Hits, Scanner, everywhere
from sightd.pipeline.training.album import Album, Picture
from sightd.pipeline.training.augmentation import copies_of, in_shape, mirrored, worsened
from sightd.pipeline.training.cores import on_all_cores
from sightd.pipeline.training.recipe import Progress, Recipe

Result = TypeVar("Result")
Rows = NDArray[np.generic]

_NEAR = 0.25  # A window that overlaps an object by more is neither a positive nor a negative.
_FINEST_LEVEL = 1_000_000  # Pixels.
_MOST_VISITS = 3000
_LEAST_VISITS = 800


@dataclass(frozen=True)
class Sampler:
    recipe: Recipe
    album: Album
    mirror: bool
    random: np.random.Generator
    progress: Progress

    def visit(
        self, step: str, photos: Sequence[Photo], work: Callable[[Picture, np.random.Generator], Result]
    ) -> Iterator[Result]:
        """Work on each photo. Each gets dice of its own, so that threads can't change the outcome."""
        visits = zip(photos, self.random.spawn(len(photos)), strict=True)
        for done, result in enumerate(on_all_cores(lambda v: work(self.album.open(v[0]), v[1]), visits), 1):
            self.progress(step, done, len(photos))
            yield result

    def positives(
        self,
        photos: Sequence[Photo],
        each: float,
        take: Callable[[Pyramid, Boxes, np.random.Generator], Result],
    ) -> list[Result]:
        """What `take` makes of about `each` copies of every object."""

        def work(picture: Picture, random: np.random.Generator) -> list[Result]:
            return [take(*copy, random) for copy in copies_of(picture, each, self.recipe, self.mirror, random)]

        labelled = [photo for photo in photos if len(photo.boxes)]
        return [result for results in self.visit("copying objects", labelled, work) for result in results]

    def negatives(
        self,
        photos: Sequence[Photo],
        cascade: Cascade,
        wanted: int,
        take: Callable[[Pyramid, Boxes], NDArray[np.generic]],
        too_good: float = np.inf,
    ) -> NDArray[np.generic]:
        """The rows that `take` makes of up to `wanted` of the cascade's false alarms; fewer if it has few.

        In a labelled photo, an alarm that scores `too_good` or more is probably an object that nobody
        labelled, and is passed over. If there are many of them they are look-alikes, and are taken.
        """
        scanner, aspect = Scanner([cascade]), cascade.window.width / cascade.window.height
        visits = min(max(len(photos), _LEAST_VISITS), _MOST_VISITS)
        order = np.resize(self.random.permutation(len(photos)), visits)
        each = max(wanted // 400, 1)

        def work(picture: Picture, random: np.random.Generator) -> tuple[Rows, Rows, int]:
            picture = mirrored(picture) if self.mirror and random.random() < 0.5 else picture
            pyramid = Pyramid(worsened(picture.grey, random))
            (hits,) = scanner.scan(pyramid, [_somewhere(pyramid, cascade, random)], Effort())
            hits = hits[random.permutation(len(hits))[: 200 * each]]
            hits = hits[~_on_labels(hits[:, :4], picture, aspect)]
            suspects = hits[(hits[:, 4] >= too_good) & bool(len(picture.boxes))][:100, :4]
            doubtful = overlaps(hits[:, :4], suspects).max(axis=1, initial=0) > _NEAR
            return take(pyramid, hits[~doubtful][:each, :4]), take(pyramid, hits[doubtful][:each, :4]), len(picture.boxes)

        sure, doubtful, labelled, count = [], [], 0, 0
        for rows, doubtful_rows, objects in self.visit("mining negatives", [photos[n] for n in order], work):
            sure.append(rows)
            doubtful += [doubtful_rows] * bool(len(doubtful_rows))
            labelled, count = labelled + bool(objects), count + len(rows) + len(doubtful_rows)
            if count >= wanted:
                break
        return np.concatenate(sure + doubtful if len(doubtful) > labelled / 2 else sure)


def _somewhere(pyramid: Pyramid, cascade: Cascade, random: np.random.Generator) -> NDArray[np.float64]:
    """Regions to mine: the whole picture as far as that is cheap, and a part of it at finer scales."""
    width, height, native = pyramid.width, pyramid.height, cascade.window.height
    finest = native * 2 ** random.uniform(-1, 0.5)
    affordable = max(native * (width * height / _FINEST_LEVEL) ** 0.5, finest)
    share = finest / affordable
    x, y = random.uniform(0, 1 - share, 2) * (width, height)
    part = [x, y, x + share * width, y + share * height, finest, affordable]
    return np.vstack([everywhere(affordable, width, height), part])


def _on_labels(boxes: Hits, picture: Picture, aspect: float) -> NDArray[np.bool_]:
    near = overlaps(boxes, in_shape(np.concatenate([picture.boxes, picture.ignored]), aspect)) > _NEAR
    inside = intersections(boxes, picture.ignored) > 0.4 * areas(boxes)[:, None]
    return np.asarray(near.any(axis=1) | inside.any(axis=1))
