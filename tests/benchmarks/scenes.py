"""Real camera scenes: sightd built in and with a network, beside that network run as recorders run it."""

import runpy
import statistics
from functools import cache, partial
from itertools import takewhile
from json import loads

import cv2

from recipes.tracker_samples import fold_weights, looped, models_of, read_clips
from sightd.pipeline import Detector, track
from sightd.pipeline.stream.settings import SceneSettings
from sightd.pipeline.tracking import FrameTracker, object_events, track_frames
from sightd.pipeline.video import read_video
from tests.benchmarks.harness import Task, detect, json_lines, ratio, spread, table

VEHICLES = ["--model", "car", "--model", "truck", "--model", "bus"]
LOOP_S = 600
PEER = "yolox-nano on motion crops"
FIGURES = {
    "person_f1": "Person F1",
    "precision": "Precision",
    "noticed": "Noticed",
    "vehicle_f1": "Vehicle F1",
    "false_people": "False people",
}


def run(bench):
    accuracy(bench)
    loops(bench)
    cost(bench)


def accuracy(bench):
    nano = bench.shared / "peers/yolox_nano.onnx"
    held_out = {
        name: cross_validate(bench, network)
        for name, network in (("built in", None), ("with yolox-nano", nano))
    }
    rows = []
    for name, lines in held_out.items():
        figures, errors = score(bench, lines), standard_errors(bench, lines)
        rows.append([name, *(f"{figures[key]} ± {errors[key]:.2g}" for key in FIGURES)])
    table("Camera scenes, each fold by the weights of the other four", ["sightd", *FIGURES.values()], rows)
    rows = [
        [name, round(low, 2), *(each[key] for key in ("recall", "precision")), each["right_near"]]
        for name, lines in held_out.items()
        for low in (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
        for each in [calibration(bench, lines, low)]
    ]
    table(
        "Their scores", ["sightd", "Score", "Recall from it", "Precision from it", "Right within 0.05"], rows
    )


def cost(bench):
    nano, task = bench.shared / "peers/yolox_nano.onnx", Task(bench.data / "cameras", None, None)
    watch = partial(json_lines, bench.peers, bench.shared / "peers/watch.py")
    results = bench.race(
        {
            "sightd, built in": partial(detect, task),
            "sightd with yolox-nano, people and vehicles": partial(
                detect, task, "--network", nano, "--model", "person", *VEHICLES
            ),
            PEER: partial(watch, "motion", task.source),
        }
    )
    times = {name: [score(bench, lines)["ms"] for lines in runs] for name, runs in results.items()}
    rows = [[name, spread(each), ratio(times[PEER], each)] for name, each in times.items()]
    table("Their cost", ["Detector", "ms per frame", "Speed"], rows)


def loops(bench):
    clips = [*bench.data.glob("cameras/empty-*"), *bench.data.glob("cameras/animals-*")]
    networks = "none", bench.shared / "peers/yolox_nano.onnx"
    rows = [[clip.stem, *(objects_in_loop(clip, each) for each in networks)] for clip in sorted(clips)]
    table(
        "People in clips that show nobody, looped for ten minutes",
        ["Clip", "Built in", "With yolox-nano"],
        rows,
    )


def cross_validate(bench, network):
    """What `sightd detect` would print if each clip's camera had been left out of the fit."""
    lines = []
    for clip in read_clips(bench.shared):
        tracker = FrameTracker(models_of(network), SceneSettings(), weights=fold_weights(clip.fold))
        for frame in read_video(clip.path):
            found = tracker.process(frame).result.detections
            lines.append({"source": clip.path.name, "frame": frame.number, "ms": 0, "detections": found})
    return lines


@cache
def _scorer(shared):
    labels = loads((shared / "data/cameras/labels.json").read_text())
    return runpy.run_path(str(shared / "score_cameras.py"))["score"], labels


def score(bench, lines, clips=None):
    """The figures of the independent scorer."""
    scorer, labels = _scorer(bench.shared)
    figures, _ = scorer({clip: labels[clip] for clip in clips or labels}, lines)
    return {
        "person_f1": figures["person"]["f1"],
        **{key: figures["person"][key] for key in ("recall", "precision", "noticed")},
        "vehicle_f1": figures["vehicle"]["f1"],
        "false_people": figures["false_people"],
        "ms": figures["ms"],
    }


def standard_errors(bench, lines):
    """Of each figure, from its spread over the folds, which share no camera. False people are a sum."""
    folds = [score(bench, lines, clips) for clips in loads((bench.data / "cameras/folds.json").read_text())]
    errors = {key: statistics.stdev(each[key] for each in folds) / len(folds) ** 0.5 for key in FIGURES}
    return errors | {"false_people": errors["false_people"] * len(folds)}


def calibration(bench, lines, level):
    """The figures of the boxes that score `level` or more, and the share that is right of those near it."""

    def above(least):
        kept = [
            line | {"detections": [d for d in line["detections"] if d["score"] >= least]} for line in lines
        ]
        figures = score(bench, kept)
        return figures | {"boxes": figures["recall"] / max(figures["precision"], 1e-9)}

    low, high = above(level - 0.05), above(level + 0.05)
    right = (low["recall"] - high["recall"]) / max(low["boxes"] - high["boxes"], 1e-9)
    return above(level) | {"right_near": round(right, 2)}


def crossings(video, network):
    events = track(video, network=network, lines={"door": [(0.7, 0), (0.7, 1)]})
    return sum(len(event["crossed"]) for event in events)


def first_object_s(video, network):
    return next(track(video, network=network))["time"]


def objects_in_loop(video, network, model="person", seconds=LOOP_S):
    """The objects in a video that is played over and over."""
    cv2.setNumThreads(1)
    tracked = track_frames(
        takewhile(lambda frame: frame.time < seconds, looped(list(read_video(video)))),
        Detector.load(model, network=network),
        SceneSettings(),
    )
    return sum(event["type"] == "new" for event in object_events(tracked))
