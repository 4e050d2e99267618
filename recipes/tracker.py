"""Fit the tracker's weights: python -m recipes.tracker SHARED

Each camera clip is tracked with the current weights, and each track on a labelled frame is a sample: right if
its box is on a labelled object that no better track has. It writes the shipped weights, fitted on all clips,
and for each fold those fitted on the other four, with which `make accuracy` scores that fold.
"""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression

from sightd.models.catalog import load_models
from sightd.models.model import Model
from sightd.pipeline.stream.geometry import Box, area, clipped, intersection, iou
from sightd.pipeline.stream.settings import SceneSettings
from sightd.pipeline.stream.tracking.existence import Features, Weights
from sightd.pipeline.stream.tracking.tracker import Tracker
from sightd.pipeline.tracking import FrameTracker
from sightd.pipeline.video import Frame, read_video

SHIPPED = Path(__file__).parents[1] / "models/pretrained/tracker.json"
BY_FOLD = Path(__file__).with_name("tracker-folds.json")

_FOR = "foreground mean_contrast"
_AGAINST = "surroundings lost_foreground clutter undetected uncertainty nested duplicate smallness outside"
_NETWORK = "network_mean network_last network_best network_hits"


class FeatureSet(NamedTuple):
    """Names, by the sign that their weights may have. The clips are too few to settle a sign."""

    positive: str
    negative: str
    either: str


FEATURES = {
    "cascade": FeatureSet(
        f"{_FOR} activity cascade_last cascade_best part_mean part_last part_best",
        f"{_AGAINST} speed",
        "travel age part_hits",
    ),
    "person_network": FeatureSet(
        f"{_FOR} {_NETWORK} activity cascade_last", f"{_AGAINST} network_misses speed", "travel age"
    ),
    "network": FeatureSet(f"{_FOR} {_NETWORK}", f"{_AGAINST} network_misses", "travel activity"),
}
NOBODY = "empty-", "animals-", "vehicles-"
"""Clips in which every person is false, on any frame."""

MIN_IOU = 0.3
MAX_CLIP_WEIGHT = 8
"""In boxes or frames, so that one crowd doesn't decide."""
NOBODY_WEIGHT, STILL_WEIGHT = 0.1, 0.3
"""Of a sample from an unlabelled frame without people, and of one from a frame that is held still."""
STILL_FRAMES = 13
REGULARISATION = 0.1
"""scikit-learn's C, on standardised features."""

Labels = Sequence[dict[str, Any]]


class TrackSample(NamedTuple):
    kind: str
    fold: int
    features: Features
    is_right: bool
    weight: float


class LabelledClip(NamedTuple):
    path: Path
    fold: int
    labels: dict[int, Labels]
    """By frame."""


def read_clips(shared: Path) -> list[LabelledClip]:
    folder = shared / "data/cameras"
    labels, folds = (json.loads((folder / name).read_bytes()) for name in ("labels.json", "folds.json"))
    return [
        LabelledClip(folder / name, fold, {int(frame): boxes for frame, boxes in labels[name].items()})
        for fold, names in enumerate(folds)
        for name in names
    ]


@cache
def models_of(network: Path | None) -> tuple[Model, ...]:
    cv2.setNumThreads(1)
    return load_models(["person", "car", "truck", "bus"] if network else ["person"], network or "none")


def fold_weights(fold: int) -> Weights:
    weights: Weights = json.loads(BY_FOLD.read_bytes())[fold]
    return weights


def samples_of(network: Path | None, clip: LabelledClip) -> list[TrackSample]:
    new_tracker = partial(FrameTracker, models_of(network), SceneSettings(), weights=fold_weights(clip.fold))
    samples: list[TrackSample] = []
    tracker, first_labelled = new_tracker(), None
    for frame in read_video(clip.path):
        tracker.process(frame)
        for each in tracker.scene.trackers:
            if frame.number in clip.labels:
                first_labelled = first_labelled or frame
                samples += _label(each, clip, frame, _clip_weight(clip, _group(each)))
            elif clip.path.name.startswith(NOBODY) and _group(each) == "person" and frame.number % 2 == 0:
                samples += [
                    TrackSample(each.kind, clip.fold, row, False, NOBODY_WEIGHT) for row in each.features()
                ]
    # In short clips everyone moves. A held frame shows what the detectors alone can tell.
    if first_labelled:
        tracker = new_tracker()
        for step in range(STILL_FRAMES):
            tracker.process(replace(first_labelled, time=step / 10))
        for each in tracker.scene.trackers:
            samples += _label(each, clip, first_labelled, STILL_WEIGHT)
    return samples


def _group(tracker: Tracker) -> str:
    return "vehicle" if tracker.kind == "network" else "person"


def _clip_weight(clip: LabelledClip, group: str) -> float:
    wanted = sum(each["label"] == group and not each.get("ignore") for each in chain(*clip.labels.values()))
    return min(1, MAX_CLIP_WEIGHT / max(wanted, len(clip.labels)))


def _label(tracker: Tracker, clip: LabelledClip, frame: Frame, weight: float) -> Iterator[TrackSample]:
    """A track on a region to ignore is no sample."""
    truth = [each for each in clip.labels[frame.number] if each["label"] == _group(tracker)]
    free: list[Box] = [each["box"] for each in truth if not each.get("ignore")]
    ignored: list[Box] = [each["box"] for each in truth if each.get("ignore")]
    pairs = sorted(
        zip(tracker.tracks, tracker.features(), strict=True), key=lambda each: -each[0].probability
    )
    for track, features in pairs:
        box = clipped(track.box, *frame.size) or track.box
        best = max(free, key=partial(iou, box), default=None)
        if best and iou(box, best) >= MIN_IOU:
            free.remove(best)
            yield TrackSample(tracker.kind, clip.fold, features, True, weight)
        elif not any(
            iou(box, each) >= MIN_IOU or intersection(box, each) >= area(box) / 2 for each in ignored
        ):
            yield TrackSample(tracker.kind, clip.fold, features, False, weight)


def fit(samples: Iterable[TrackSample]) -> Weights:
    samples = list(samples)
    return {
        kind: _fit_with_signs([each for each in samples if each.kind == kind], features)
        for kind, features in FEATURES.items()
    }


def _fit_with_signs(samples: Sequence[TrackSample], features: FeatureSet) -> dict[str, float]:
    """A feature whose weight has the wrong sign is left out."""
    signs = {name: sign for names, sign in zip(features, (1, -1, 0), strict=True) for name in names.split()}
    while True:
        weights = _regress(samples, list(signs))
        right = {name: sign for name, sign in signs.items() if sign * weights[name] >= 0}
        if right == signs:
            return weights
        signs = right


def _regress(samples: Sequence[TrackSample], names: Sequence[str]) -> dict[str, float]:
    table = np.array([[getattr(each.features, name) for name in names] for each in samples])
    scales = table.std(axis=0) + 0.05
    model = LogisticRegression(C=REGULARISATION, max_iter=1000)
    model.fit(table / scales, [each.is_right for each in samples], [each.weight for each in samples])
    values = model.intercept_[0], *model.coef_[0] / scales
    return {name: round(float(value), 3) for name, value in zip(["bias", *names], values, strict=True)}


def main(shared: Path) -> None:
    clips = read_clips(shared)
    with ProcessPoolExecutor() as pool:
        runs = [
            pool.map(partial(samples_of, each), clips) for each in (None, shared / "peers/yolox_nano.onnx")
        ]
        samples = list(chain.from_iterable(chain(*runs)))
    folds = sorted({clip.fold for clip in clips})
    BY_FOLD.write_text(
        json.dumps([fit(each for each in samples if each.fold != fold) for fold in folds]) + "\n"
    )
    SHIPPED.write_text(json.dumps(fit(samples), indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
