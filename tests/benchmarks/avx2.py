"""With AVX2 only, as most small machines have, on photos unlike INRIA's."""

import statistics
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2

from sightd.pipeline.images import find_images, read_image
from sightd.pipeline.video import read_video
from tests.benchmarks.harness import AVX2_ONLY, Task, json_lines, mean_ms, ratio, spread, table
from tests.support.opencv4 import running_opencv4

PHOTOS = 48
"""Of each kind."""
MODELS = {"person": ("opencv-hog", 100), "face": ("opencv-haar", 40)}
CASCADES = ("frontalface_default", "frontalface_alt", "frontalface_alt2")
ON_CPU_CLOCK = (
    "import runpy, sys, time; time.perf_counter = time.thread_time; del sys.argv[0];"
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)
"""Runs a script so that the times that it prints are CPU times, which other load disturbs less."""


def run(bench):
    folders, rows = photo_folders(bench), []

    def race(kind, model, min_size, theirs):
        contenders = {"ours": partial(ours, model), "theirs": theirs}
        our_ms, their_ms = bench.race(contenders, Task(folders[kind], None, min_size)).values()
        rows.append(
            [kind, f"`{Path(model).name}`", spread(their_ms), spread(our_ms), ratio(their_ms, our_ms)]
        )

    for kind in folders:
        for model, (name, min_size) in MODELS.items():
            race(kind, model, min_size, partial(peer, bench, name))
    with running_opencv4(bench.peers) as opencv:
        for path in map(opencv.file, CASCADES):
            race(next(iter(folders)), path, 40, partial(cascade_peer, opencv, path))
    header = ["Photos", "Model", "OpenCV, ms", "sightd, ms", "sightd is"]
    table(f"AVX2 only, on {PHOTOS} photos of each kind, in CPU time", header, rows)


def ours(model, task):
    script = sys.executable, "-c", ON_CPU_CLOCK, find_spec("sightd.daemon.__main__").origin
    options = (
        f"--model={model}",
        f"--min-size={task.min_size}",
        "--threshold=0",
        "--network=none",
        "--threads=1",
    )
    return mean_ms(json_lines(*script, "detect", task.source, *options, env=AVX2_ONLY))


def peer(bench, name, task):
    script = bench.peers, "-c", ON_CPU_CLOCK, bench.shared / "peers/run.py"
    return mean_ms(json_lines(*script, name, task.source, "--min-size", task.min_size))


def cascade_peer(opencv, path, task):
    answers = [
        opencv.detect(path, read_image(photo), min_size=task.min_size) for photo in find_images(task.source)
    ]
    return 1e3 * statistics.mean(answer.seconds for answer in answers[1:])


def photo_folders(bench):
    caltech = [
        path for folder in sorted(bench.data.glob("caltech101/*/test")) for path in find_images(folder)
    ]
    clips = evenly(sorted((bench.data / "cameras").glob("*.mp4")))
    street = [frame.luma.copy() for frame in read_video(bench.data / "video/tud-stadtmitte.mp4")]
    kinds = {
        "News (FDDB)": map(read, evenly(find_images(bench.data / "fddb/test"))),
        "Camera scenes": (next(read_video(clip)).luma for clip in clips),
        "A crowded street (TUD)": evenly(street),
        "Objects, 300 px wide (Caltech 101)": map(read, evenly(caltech)),
    }
    folders = {}
    for number, (kind, images) in enumerate(kinds.items()):
        folders[kind] = folder = bench.scratch / f"avx2-{number}"
        folder.mkdir()
        for index, image in enumerate(images):
            cv2.imwrite(str(folder / f"{index:02}.png"), image)
    return folders


def read(path):
    return cv2.imread(str(path))


def evenly(items):
    return [items[index * len(items) // PHOTOS] for index in range(PHOTOS)]
