"""The probability that a track's box is on an object of its class: a logistic regression on its history.

`make tracker` fits the weights, which ship as `pretrained/tracker.json`. Every feature is bounded, so that a
track of an hour stays within the range of the short clips that they were fitted on.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib.resources import files
from operator import mul
from typing import NamedTuple

from sightd.pipeline.stream.geometry import area, centre, intersection, size
from sightd.pipeline.stream.params import EXISTENCE
from sightd.pipeline.stream.tracking.evidence import CASCADE_FLOOR
from sightd.pipeline.stream.tracking.object_class import ObjectClass
from sightd.pipeline.stream.tracking.track import Track

_EPSILON = 1e-5


class Features(NamedTuple):
    """`Evidence` and `History` describe most. Lengths are in sizes, and amounts are logarithmic."""

    bias: float
    network_mean: float
    network_last: float
    network_best: float
    network_hits: float
    network_misses: float
    cascade_last: float
    cascade_best: float
    part_mean: float
    part_last: float
    part_best: float
    part_hits: float
    travel: float
    """From where it began."""
    speed: float
    """Above that of a walk."""
    activity: float
    age: float
    foreground: float
    surroundings: float
    mean_contrast: float
    lost_foreground: float
    """Since its silhouette was at its clearest: the box has been left behind."""
    clutter: float
    undetected: float
    uncertainty: float
    """Of its filter."""
    nested: float
    duplicate: float
    smallness: float
    """Its height's shortfall from a seventh of the frame's."""
    outside: float
    """The fraction of its box that is beyond the frame."""


Weights = Mapping[str, Mapping[str, float]]
"""By kind of class, then by feature. A feature that is left out has no weight."""


def fitted_probability(weights: Sequence[float], width: int, height: int, track: Track) -> float:
    return sigmoid(sum(map(mul, weights, features_of(track, width, height))))


def static_probability(threshold: float, track: Track) -> float:
    """For a cascade of things that don't move by themselves: its own mean score."""
    evidence = max(track.history.cascade, track.history.part, key=lambda each: each.total)
    return sigmoid(logit(threshold) + CASCADE_FLOOR + evidence.total / evidence.views)


def motion_probability(track: Track) -> float:
    """For the `motion` model, which is a definition: a silhouette whose blob and texture travel one way.

    Leaves and waves go back and forth, and light moves no texture.
    """
    history = track.history
    flow_travel = math.hypot(history.flow_x, history.flow_y)
    scale = min(size(history.first_box), size(track.box))
    travel = min(math.dist(centre(history.first_box), centre(track.box)) / scale, flow_travel)
    straightness = flow_travel / (history.flow_path + _EPSILON)
    required = EXISTENCE.motion_travel * (1 + math.log1p(history.clutter_s))
    progress = min(travel * straightness**2 / required, 2) * min(max(4 * history.mean_contrast, 0), 1)
    return sigmoid(3 * (progress - 1 - track.overlaps.nested - track.undetected_s))


def existence_model(
    object_class: ObjectClass, weights: Weights, width: int, height: int
) -> Callable[[Track], float]:
    """The probability of a track of this class."""
    if object_class.kind == "motion":
        return motion_probability
    if object_class.kind == "static":
        return partial(static_probability, object_class.main_model.threshold)
    own = weights[object_class.kind]
    return partial(fitted_probability, [own.get(name, 0) for name in Features._fields], width, height)


@cache
def shipped_weights() -> Weights:
    weights: Weights = json.loads((files("sightd.models") / "pretrained" / "tracker.json").read_bytes())
    return weights


def features_of(track: Track, width: int, height: int) -> Features:
    history, box = track.history, track.box
    network, cascade, part = history.network, history.cascade, history.part
    scale, age_s = size(box), track.time - history.created_at
    return Features(
        bias=1,
        network_mean=network.mean,
        network_last=network.last,
        network_best=network.best,
        network_hits=network.log_hits,
        network_misses=_saturate(network.misses, 4),
        cascade_last=cascade.last,
        cascade_best=cascade.best,
        part_mean=part.mean,
        part_last=part.last,
        part_best=part.best,
        part_hits=part.log_hits,
        travel=_saturate(math.dist(centre(history.first_box), centre(box)) / scale, 3),
        speed=_saturate(history.speed - 1, 6),
        activity=_saturate(history.active_s - EXISTENCE.still_activity * age_s, 3),
        age=_saturate(age_s, 5),
        foreground=history.foreground,
        surroundings=history.surroundings,
        mean_contrast=history.mean_contrast,
        lost_foreground=max(history.best_contrast - history.foreground, 0),
        clutter=_saturate(history.clutter_s, 10),
        undetected=_saturate(track.undetected_s, 5),
        uncertainty=min(max(track.filter.deviations) / scale, 1),
        nested=track.overlaps.nested,
        duplicate=track.overlaps.duplicate,
        smallness=_saturate(height / (box[3] - box[1]) / 7 - 1, 2),
        outside=1 - intersection(box, (0, 0, width, height)) / area(box),
    )


def logit(score: float) -> float:
    return math.log(max(score, _EPSILON) / max(1 - score, _EPSILON))


def sigmoid(value: float) -> float:
    return 1 / (1 + math.exp(-value))


def _saturate(value: float, limit: float) -> float:
    return math.log1p(0 if value < 0 else value if value < limit else limit)
