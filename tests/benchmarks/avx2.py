"""With AVX2 only, as most small machines have, on photos unlike INRIA's."""

from functools import partial

import cv2

from sightd.pipeline.images import find_images
from sightd.pipeline.video import read_video
from tests.benchmarks.harness import AVX2_ONLY, Task, detect, mean_ms, ratio, spread, table

PHOTOS = 48
"""Of each kind."""
MODELS = {"person": ("opencv-hog", 100), "face": ("opencv-haar", 40)}


def run(bench):
    rows = []
    for kind, folder in photo_folders(bench).items():
        for model, (peer, min_size) in MODELS.items():
            contenders = {"ours": partial(ours, model), "theirs": partial(bench.peer, peer)}
            results = bench.race(contenders, Task(folder, None, min_size))
            our_ms, their_ms = (list(map(mean_ms, runs)) for runs in results.values())
            rows.append([kind, f"`{model}`", spread(their_ms), spread(our_ms), ratio(their_ms, our_ms)])
    header = ["Photos", "Model", "OpenCV, ms", "sightd, ms", "sightd is"]
    table(f"AVX2 only, on {PHOTOS} photos of each kind", header, rows)


def ours(model, task):
    return detect(task, "--model", model, "--threshold", 0, env=AVX2_ONLY)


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
