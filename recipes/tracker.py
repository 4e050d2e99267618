"""Fit the tracker's weights: python -m recipes.tracker SHARED

Each camera clip is tracked with the current weights, as it is and mirrored. It writes the shipped weights,
fitted on all clips, and for each fold those of the other four, with which `make accuracy` scores that fold.
"""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from recipes.tracker_samples import (
    BY_FOLD,
    NO_FOLD,
    NOBODY,
    TrackSample,
    exits_clip,
    read_clips,
    samples_of,
    turned_samples_of,
)
from sightd.pipeline.stream.tracking.existence import Weights
from sightd.pipeline.stream.tracking.features import Features

SHIPPED = Path(__file__).parents[1] / "models/pretrained/tracker.json"

_FOR = "foreground mean_contrast best_change own_change"
_AGAINST = (
    "surroundings lost_contrast lost_occlusion clutter recurrence "
    "undetected uncertainty nested duplicate smallness outside"
)
_NETWORK = "network_mean network_last network_best network_second network_rate"


class FeatureSet(NamedTuple):
    """Names, by the sign that their weights may have. The clips are too few to settle a sign."""

    positive: str
    negative: str
    either: str


FEATURES = {
    "cascade": FeatureSet(
        f"{_FOR} occlusion cascade_last cascade_best part_last part_best part_mean cascade_mean fit",
        f"{_AGAINST} speed change_around scene_clutter age wideness",
        "part_hits cascade_rate",
    ),
    "person_network": FeatureSet(
        f"{_FOR} {_NETWORK} cascade_last nearness fit",
        f"{_AGAINST} network_misses animal speed age scene_clutter change_around",
        "wideness",
    ),
    "network": FeatureSet(f"{_FOR} {_NETWORK} initial", f"{_AGAINST} network_misses", "age"),
}
BOX_C, START_C = 0.1, 0.1
"""scikit-learn's inverse regularisation, on standardised features."""
START_ROUNDS = 8
START_RESAMPLES = 16

Vector = NDArray[np.float64]
"""A value for each field of `Features`."""


def fit(samples: Iterable[TrackSample]) -> Weights:
    samples, weights = list(samples), {}
    for kind, features in FEATURES.items():
        own = [each for each in samples if each.kind == kind]
        box = _fit_boxes(own, features)
        weights[kind] = {"box": _named(box), "start": _named(_bagged_starts(own, features, box))}
    return weights


def _fit_boxes(samples: Sequence[TrackSample], features: FeatureSet) -> Vector:
    boxes = [(*box, each.weight) for each in samples for box in each.boxes]
    table, is_right, box_weights, track_weights = map(np.array, zip(*boxes, strict=True))
    return _with_signs(partial(_regress, table, is_right, box_weights * track_weights, BOX_C), features)


def _bagged_starts(samples: Sequence[TrackSample], features: FeatureSet, initial: Vector) -> Vector:
    """The mean over bootstrap resamples, since one fit may settle on extreme weights by chance."""
    samples = [each for each in samples if each.start_weight]
    draws = np.random.default_rng(0).integers(len(samples), size=(START_RESAMPLES, len(samples)))
    fits = [_fit_starts([samples[index] for index in draw], features, initial) for draw in draws]
    return np.array(fits).mean(axis=0, dtype=np.float64)


def _fit_starts(samples: Sequence[TrackSample], features: FeatureSet, initial: Vector) -> Vector:
    """Multiple-instance learning: a track alerts if any one frame passes, so its best frame stands for it."""
    bags = [np.array(each.chances) for each in samples]
    is_right, weights = np.array([(each.is_right, each.start_weight) for each in samples]).T
    current = initial
    for _ in range(START_ROUNDS):
        table = np.array([bag[(bag @ current).argmax()] for bag in bags])
        fitted = _with_signs(partial(_regress, table, is_right, weights, START_C), features)
        current = (current + fitted) / 2  # A full step can alternate between two sets of frames.
    return current


def _with_signs(regress: Callable[[list[int]], Vector], features: FeatureSet) -> Vector:
    """A feature whose weight has the wrong sign is left out."""
    signs = {
        Features._fields.index(name): sign
        for names, sign in zip(features, (1, -1, 0), strict=True)
        for name in names.split()
    }
    while True:
        weights = regress(list(signs))
        right = {column: sign for column, sign in signs.items() if sign * weights[column] >= 0}
        if right == signs:
            return weights
        signs = right


def _regress(table: Vector, is_right: Vector, weights: Vector, c: float, columns: list[int]) -> Vector:
    scales = table[:, columns].std(axis=0) + 0.05
    model = LogisticRegression(C=c, solver="newton-cholesky").fit(
        table[:, columns] / scales, is_right, weights
    )
    fitted = np.zeros(table.shape[1])
    fitted[0], fitted[columns] = model.intercept_[0], model.coef_[0] / scales
    return fitted


def _named(weights: Vector) -> dict[str, float]:
    pairs = zip(Features._fields, weights.round(3).tolist(), strict=True)
    return {name: weight for name, weight in pairs if abs(weight) >= 0.01}


def write(samples: Sequence[TrackSample]) -> None:
    folds = sorted({each.fold for each in samples} - {NO_FOLD})
    by_fold = [fit(each for each in samples if each.fold != fold) for fold in folds]
    BY_FOLD.write_text(json.dumps(by_fold) + "\n")
    SHIPPED.write_text(json.dumps(fit(samples), indent=2) + "\n")


def main(shared: Path) -> None:
    clips = [*read_clips(shared), exits_clip(shared)]
    empty = [clip for clip in clips if clip.path.name.startswith(NOBODY)]
    with ProcessPoolExecutor() as pool:
        runs = []
        for network in None, shared / "peers/yolox_nano.onnx":
            runs += [pool.map(partial(samples_of, network, each), clips) for each in (False, True)]
            runs += [pool.map(partial(turned_samples_of, network, each), empty) for each in (90, 180, 270)]
        write(list(chain.from_iterable(chain(*runs))))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
