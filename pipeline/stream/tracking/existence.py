"""How probable a track is, for each kind of class.

For most kinds these are two logistic regressions on its features: whether its box is on an object now,
and whether an alert for it would be right. `make tracker` fits the weights, which ship as `tracker.json`.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib.resources import files
from operator import mul
from typing import NamedTuple

from sightd.pipeline.stream.geometry import centre, size
from sightd.pipeline.stream.params import EXISTENCE
from sightd.pipeline.stream.tracking.evidence import CASCADE_FLOOR
from sightd.pipeline.stream.tracking.features import Features, features_of
from sightd.pipeline.stream.tracking.object_class import ObjectClass
from sightd.pipeline.stream.tracking.track import Track
from sightd.pipeline.stream.view import CameraView

_EPSILON = 1e-5

Weights = Mapping[str, Mapping[str, Mapping[str, float]]]
"""By kind of class, then for `box` and for `start`, then by feature. One that is left out has no weight."""


class ExistenceModel(NamedTuple):
    probabilities: Callable[[Track], tuple[float, float]]
    """A track's `probability` and `start_probability`."""
    start_threshold: float = EXISTENCE.start_probability
    show_threshold: float = EXISTENCE.show_probability
    min_hits: int = EXISTENCE.min_hits


def existence_model(object_class: ObjectClass, weights: Weights, view: CameraView) -> ExistenceModel:
    kind, threshold = object_class.kind, object_class.main_model.threshold
    if kind == "motion":
        return ExistenceModel(_motion_probabilities)
    if kind == "static":
        return ExistenceModel(partial(_static_probabilities, threshold), threshold, threshold)
    box, start = (
        [weights[kind][each].get(name, 0) for name in Features._fields] for each in ("box", "start")
    )
    fitted = partial(_fitted_probabilities, box, start, view)
    if kind == "network":
        return ExistenceModel(fitted, EXISTENCE.other_start_probability, min_hits=1)
    if kind == "person_network":
        return ExistenceModel(fitted, EXISTENCE.network_start_probability, min_hits=2)
    return ExistenceModel(fitted)


@cache
def shipped_weights() -> Weights:
    weights: Weights = json.loads((files("sightd.models") / "pretrained" / "tracker.json").read_bytes())
    return weights


def _fitted_probabilities(
    box: Sequence[float], start: Sequence[float], view: CameraView, track: Track
) -> tuple[float, float]:
    features = features_of(track, view)
    return sigmoid(sum(map(mul, box, features))), sigmoid(sum(map(mul, start, features)))


def _static_probabilities(threshold: float, track: Track) -> tuple[float, float]:
    """For a cascade of things that don't move by themselves: its own mean score."""
    evidence = max(track.history.cascade, track.history.part, key=lambda each: each.total)
    probability = sigmoid(logit(threshold) + CASCADE_FLOOR + evidence.total / evidence.views)
    return probability, probability


def _motion_probabilities(track: Track) -> tuple[float, float]:
    """For the `motion` model, which is a definition: a silhouette whose blob and texture travel one way.

    Leaves and waves go back and forth, and light moves no texture.
    """
    history = track.history
    flow_travel = math.hypot(history.flow_x, history.flow_y)
    scale = min(size(history.first_box), size(track.box))
    travel = min(math.dist(centre(history.first_box), centre(track.box)) / scale, flow_travel)
    straightness = flow_travel / (history.flow_path + _EPSILON)
    required = EXISTENCE.motion_travel * (1 + math.log1p(history.clutter_s))
    progress = min(travel * straightness**2 / required, 2) * min(max(4 * history.motion.mean_contrast, 0), 1)
    probability = sigmoid(3 * (progress - 1 - track.overlaps.nested - track.undetected_s))
    # It must last for some frames, since a leaf may travel as far once.
    return probability, min(probability, (probability + 3 * track.start_probability) / 4)


def logit(score: float) -> float:
    return math.log(max(score, _EPSILON) / max(1 - score, _EPSILON))


def sigmoid(value: float) -> float:
    return 1 / (1 + math.exp(-value))
