"""Labelled tracks from the camera clips, which `recipes.tracker` fits its weights to."""

import json
import math
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain, count, cycle, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import cv2

from sightd.models.catalog import load_models
from sightd.models.model import Model
from sightd.pipeline.pixels import Orientation
from sightd.pipeline.stream.geometry import Box, area, clipped, intersection, iou
from sightd.pipeline.stream.settings import SceneSettings
from sightd.pipeline.stream.tracking.existence import Weights
from sightd.pipeline.stream.tracking.features import Features
from sightd.pipeline.stream.tracking.track import Track
from sightd.pipeline.stream.tracking.tracker import Tracker
from sightd.pipeline.tracking import FrameTracker
from sightd.pipeline.video import Frame, read_video

BY_FOLD = Path(__file__).with_name("tracker-folds.json")
NOBODY = "empty-", "animals-", "vehicles-"
"""Clips in which every person is false, on any frame."""
LOOPED, LOOP_FRAMES = ("empty-", "animals-"), 450
INDOOR_VISITS = (61, 195), (228, 443), (506, 695), (745, 866), (925, 1195), (1237, 1358)
"""The first and last frame of each, model-labelled."""
NO_FOLD = -1

MIN_IOU = 0.3
MAX_CLIP_WEIGHT = 8
"""In boxes or frames, so that one crowd doesn't decide."""
NOBODY_WEIGHT, EXIT_WEIGHT = 0.05, 0.3
"""Of a box on an unlabelled frame without people, and on one that someone has just left."""
LOOP_WEIGHT, STILL_WEIGHT = 0.2, 0.3
"""Of all that comes from a clip's repeats, and from a frame that is held still."""
STILL_FRAMES, TURNED_FRAMES = 13, 400
FALSE_ALERT_WEIGHT = 3
"""Of a track that is certainly false, against one that is right."""

Labels = Sequence[dict[str, Any]]


class BoxSample(NamedTuple):
    features: Features
    is_right: bool
    """It is on a labelled object that no better track has."""
    weight: float


@dataclass
class TrackSample:
    kind: str
    fold: int
    weight: float
    boxes: list[BoxSample] = field(default_factory=list)
    chances: list[Features] = field(default_factory=list)
    """Of each frame on which it could have become an object."""
    is_on_object: list[bool] = field(default_factory=list)
    """For each frame of which that is known."""

    @property
    def is_right(self) -> bool:
        return any(each.is_right for each in self.boxes)

    @property
    def start_weight(self) -> float:
        """One wrong box may be a missing label, and a duplicate is a lesser fault than a false alert."""
        if not self.chances or self.fold == NO_FOLD:
            return 0
        if len(self.is_on_object) > 1 and not any(self.is_on_object):
            return self.weight * FALSE_ALERT_WEIGHT
        return self.weight * math.sqrt(max(each.weight for each in self.boxes))


class LabelledClip(NamedTuple):
    path: Path
    fold: int
    labels: dict[int, Labels]
    """By frame."""
    empty_frames: Container[int] = ()
    """Those that show nobody."""


def read_clips(shared: Path) -> list[LabelledClip]:
    folder = shared / "data/cameras"
    labels, folds = (json.loads((folder / name).read_bytes()) for name in ("labels.json", "folds.json"))
    return [
        LabelledClip(
            folder / name,
            fold,
            {int(frame): boxes for frame, boxes in labels[name].items()},
            range(sys.maxsize) if name.startswith(NOBODY) else (),
        )
        for fold, names in enumerate(folds)
        for name in names
    ]


def exits_clip(shared: Path) -> LabelledClip:
    """The camera clips seldom show the seconds after someone has left. This one is in no fold."""
    gaps = pairwise(INDOOR_VISITS)
    empty = {frame for (_, end), (start, _) in gaps for frame in range(end + 4, start - 4)}
    return LabelledClip(shared / "data/video/indoor-one-by-one.mp4", NO_FOLD, {}, empty)


@cache
def models_of(network: Path | None) -> tuple[Model, ...]:
    cv2.setNumThreads(1)
    return load_models(["person", "car", "truck", "bus"] if network else ["person"], network or "none")


def fold_weights(fold: int) -> Weights:
    weights: Weights = json.loads(BY_FOLD.read_bytes())[fold]
    return weights


def looped(frames: Sequence[Frame]) -> Iterator[Frame]:
    step = frames[-1].time / (len(frames) - 1)
    return (replace(frame, number=n, time=n * step) for n, frame in zip(count(), cycle(frames)))


def samples_of(network: Path | None, is_mirrored: bool, clip: LabelledClip) -> list[TrackSample]:
    """A mirrored clip gives other detections and other tracks, so that the fit depends less on chance."""
    frames = [
        replace(each, stated_orientation=Orientation(flip_x=is_mirrored)) for each in read_video(clip.path)
    ]
    length = max(len(frames), LOOP_FRAMES * clip.path.name.startswith(LOOPED))
    samples = _follow(network, clip, islice(looped(frames), length), len(frames))
    # In short clips everyone moves. A held frame shows what the detectors alone can tell.
    for number in islice(clip.labels, 1):
        held = [replace(frames[number], number=-1, time=step / 10) for step in range(STILL_FRAMES)]
        held[-1] = replace(held[-1], number=number)
        stills = _follow(network, clip, held, len(frames))
        samples += [replace(each, weight=STILL_WEIGHT) for each in stills]
    return samples


def turned_samples_of(network: Path | None, degrees: int, clip: LabelledClip) -> list[TrackSample]:
    """The clips have few moving things that are not people. One without people, turned, has new ones."""
    frames = list(islice(read_video(clip.path, rotate=degrees), TURNED_FRAMES))
    faster = [replace(each, time=each.time / 2) for each in frames[::2]]
    return _follow(network, clip._replace(labels={}), faster, len(frames))


def _follow(
    network: Path | None, clip: LabelledClip, frames: Iterable[Frame], length: int
) -> list[TrackSample]:
    """Frames from `length` on are repeats."""
    frame_tracker = FrameTracker(models_of(network), SceneSettings(), weights=fold_weights(clip.fold))
    samples: dict[Track, TrackSample] = {}
    for frame in frames:
        frame_tracker.process(frame)
        weight = 1 if frame.number < length else LOOP_WEIGHT
        for tracker in frame_tracker.scene.trackers:
            rows = dict(zip(tracker.tracks, tracker.features(), strict=True))
            for track, features in rows.items():
                sample = samples.setdefault(track, TrackSample(tracker.kind, clip.fold, weight))
                if tracker.has_enough_hits(track):
                    sample.chances.append(features)
            for track, is_right, is_on_object, box_weight in _label(tracker, clip, frame):
                samples[track].is_on_object.append(is_on_object)
                if box_weight:
                    samples[track].boxes.append(BoxSample(rows[track], is_right, box_weight))
    return [each for each in samples.values() if each.boxes]


def _label(tracker: Tracker, clip: LabelledClip, frame: Frame) -> Iterator[tuple[Track, bool, bool, float]]:
    """Each track, whether it is right, whether it is on any object, and its weight, or 0 to ignore it."""
    group = "vehicle" if tracker.kind == "network" else "person"
    if frame.number not in clip.labels:
        if group == "person" and frame.number in clip.empty_frames:
            weight = EXIT_WEIGHT if clip.fold == NO_FOLD else NOBODY_WEIGHT
            yield from ((track, False, False, weight) for track in tracker.tracks)
        return
    count = sum(each["label"] == group and not each.get("ignore") for each in chain(*clip.labels.values()))
    weight = min(1, MAX_CLIP_WEIGHT / max(count, len(clip.labels)))
    truth = [each for each in clip.labels[frame.number] if each["label"] == group]
    wanted: list[Box] = [each["box"] for each in truth if not each.get("ignore")]
    ignored: list[Box] = [each["box"] for each in truth if each.get("ignore")]
    free = list(wanted)
    for track in sorted(tracker.tracks, key=lambda each: -each.probability):
        box = clipped(track.box, *frame.size) or track.box
        if frame.orientation.flip_x:
            box = frame.size[0] - box[2], box[1], frame.size[0] - box[0], box[3]
        best = max(free, key=partial(iou, box), default=None)
        if best and iou(box, best) >= MIN_IOU:
            free.remove(best)
            yield track, True, True, weight
        else:
            yield track, False, _is_on(box, wanted + ignored), 0 if _is_on(box, ignored) else weight


def _is_on(box: Box, others: Sequence[Box]) -> bool:
    return any(iou(box, each) >= MIN_IOU or intersection(box, each) >= area(box) / 2 for each in others)
