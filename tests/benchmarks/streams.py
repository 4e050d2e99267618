"""Video from fixed and moving cameras: sightd with and without its gate, beside a network on every frame."""

import time
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from sightd.models.catalog import load_model
from sightd.pipeline.detections import Detections
from sightd.pipeline.stream.scene import Scene, warm_up
from sightd.pipeline.stream.settings import SceneSettings
from sightd.pipeline.video import read_video
from tests.benchmarks.harness import AVX2_ONLY, Task, count_objects, detect, mean_ms, ratio, spread, table

PEER, TRACKED_PEER = "yolox-nano", "yolox-nano with our tracker"
PEER_THRESHOLD = 0.3
PAN_WIDTH = 512


def run(bench):
    pets, tud = video(bench, "pets09-s2l1", 50), video(bench, "tud-stadtmitte", 100)
    compare(bench, "Busy: PETS", pets, untuned=None if bench.quick else "400:795")
    compare(bench, "Busy: TUD", tud)
    compare(bench, "Busy: TUD enlarged to 1080p", rescaled(bench, tud, 1440, 1080))
    compare(bench, "Moving camera: a pan over PETS", panned(bench, pets))
    for name in ("no-people-trees", "no-people-cars"):
        compare(bench, f"Empty: {name}", video(bench, name, 50)._replace(truth=None, frames=None))


def video(bench, name, min_size):
    source, truth = bench.data / f"video/{name}.mp4", bench.data / f"video/{name}.gt.txt"
    if bench.quick:
        return Task(bench.clip(name, source, frames=40), truth, min_size, frames="0:40")
    return Task(source, truth, min_size)


def rescaled(bench, task, width, height):
    """A 640x480 video enlarged to a height, with black bars to fill a wider frame."""
    zoom, truth = height / 480, np.loadtxt(task.truth, delimiter=",")
    truth[:, 2:6] *= zoom
    source = bench.clip(f"{task.source.stem}-{width}", task.source, f"scale=-2:{height},pad={width}:{height}")
    return with_truth(task._replace(source=source, min_size=task.min_size * zoom), truth)


def panned(bench, task):
    """A window that swings from side to side. People whom its edge cuts are ignored."""
    truth = np.loadtxt(task.truth, delimiter=",")
    truth[:, 2] -= 2 * np.floor(64 + 64 * np.sin((truth[:, 0] - 1) / 20))
    truth[(truth[:, 2] < 0) | (truth[:, 2] + truth[:, 4] > PAN_WIDTH), 6] = 0
    source = bench.clip("panned", task.source, f"crop={PAN_WIDTH}:ih:2*floor(64+64*sin(n/20)):0")
    return with_truth(task._replace(source=source), truth)


def with_truth(task, rows):
    np.savetxt(path := task.source.with_suffix(".gt.txt"), rows, "%g", ",")
    return task._replace(truth=path)


def compare(bench, title, task, untuned=None):
    """Times and IDF1 are at the default threshold; miss rate and AP need a run at threshold 0."""
    ours = {
        "sightd": partial(detect, task),
        "sightd, AVX2 only": partial(detect, task, env=AVX2_ONLY),
        "sightd --no-motion": partial(detect, task, "--no-motion"),
    }
    if bench.quick and "Busy: PETS" not in title:
        del ours["sightd, AVX2 only"]
    results = bench.race(ours | {PEER: partial(bench.peer, PEER, task)})
    results[TRACKED_PEER] = [tracked(task, lines, PEER_THRESHOLD) for lines in results[PEER]]
    times = {name: list(map(mean_ms, runs)) for name, runs in results.items()}
    header, accuracy = (
        ["Objects reported"],
        {name: ["" if name == PEER else count_objects(runs[0])] for name, runs in results.items()},
    )
    if task.truth:
        complete = {name: contender("--threshold", 0) for name, contender in ours.items()}
        complete |= {PEER: results[PEER][0], TRACKED_PEER: tracked(task, results[PEER][0], 0)}
        header, accuracy = [], {name: [] for name in results}
        for frames in [task.frames, *filter(None, [untuned])]:
            scored = task._replace(frames=frames)
            header += [
                figure + (f", frames {frames}" if frames else "") for figure in ("Miss rate", "AP", "IDF1")
            ]
            for name, row in accuracy.items():
                curves, tracks = bench.score(scored, complete[name]), bench.score(scored, results[name][0])
                row += [curves["miss_rate"], curves["ap"], tracks.get("idf1", "")]
    rows = [
        [name, *accuracy[name], spread(times[name]), ratio(times[PEER], times[name]) if name in ours else ""]
        for name in results
    ]
    table(
        f"{title}, min size {task.min_size:g}", ["Detector", *header, "ms a frame", f"Against {PEER}"], rows
    )


def tracked(task, lines, threshold):
    """A peer's lines as they would be if it stood in for our detector. Tracking adds to its time."""
    cv2.setNumThreads(1)
    warm_up()
    stand_in = replace(load_model("person"), threshold=PEER_THRESHOLD)
    scene = Scene([stand_in], SceneSettings(min_size=task.min_size, threshold=threshold, motion=False))
    results = []
    for frame, line in zip(read_video(task.source), lines, strict=True):
        rows = np.array([[*each["box"], each["score"]] for each in line["detections"]], np.float32).reshape(
            -1, 5
        )
        found, luma = Detections(rows[:, :4], rows[:, 4], np.full(len(rows), "person")), frame.luma
        start = time.perf_counter()
        outcome = scene.update(scene.plan(luma, frame.time), found)
        ms = line["ms"] + 1e3 * (time.perf_counter() - start)
        results.append(line | {"ms": ms, "detections": list(outcome.detections)})
    return results
