"""OpenCV's Haar cascades on our kernels and on OpenCV 4's: the same windows, and how much sooner."""

import statistics
from dataclasses import replace
from functools import partial

from sightd.models.haar.opencv_xml import parse_cascade
from sightd.pipeline.images import find_images, read_image
from tests.benchmarks.harness import AVX2_ONLY, detect, mean_ms, ratio, spread, table
from tests.support.opencv4 import NAMES, first_stages, raw_windows, running_opencv4

ENOUGH_WINDOWS = 200


def run(bench):
    with running_opencv4(bench.peers) as opencv:
        agreement(bench, opencv)
        speed(bench, opencv)


def agreement(bench, opencv):
    faces, people = (find_images(bench.data / name / "test") for name in ("fddb", "inria"))
    photos = list(map(read_image, faces[::100] if bench.quick else faces[::25] + people[::96]))
    rows = []
    for name in NAMES:
        path = opencv.file(name)
        stages = all_stages = len(parse_cascade(path.read_bytes(), name).stages)
        while True:
            cascade, ours, theirs = parse_cascade(path.read_bytes(), name), set(), set()
            for number, grey in enumerate(photos):
                ours |= {(number, *window) for window in raw_windows(cascade, grey)}
                theirs |= {(number, *window) for window in opencv.detect(path, grey, 0).rectangles}
            if len(theirs) >= ENOUGH_WINDOWS:
                break
            stages //= 2
            path = first_stages(opencv.file(name), stages, bench.scratch)
        shares = [f"{len(ours & theirs) / len(side):.2%}" for side in (theirs, ours)]
        rows.append([f"`{name}`", f"{stages} of {all_stages}", len(theirs), len(ours), *shares])
    header = ["Cascade", "Stages", "OpenCV's windows", "Ours", "Theirs that we have", "Ours that they have"]
    table(f"Raw windows beside OpenCV {opencv.version}, on {len(photos)} photos", header, rows)


def speed(bench, opencv):
    task = replace(bench, quick=True).photos("fddb/test", 40, "face", quick_count=6 if bench.quick else 20)
    photos = list(map(read_image, find_images(task.source)))

    def theirs(path):
        answers = [opencv.detect(path, grey, min_size=task.min_size) for grey in photos]
        boxes = [[[x, y, x + w, y + h] for x, y, w, h in answer.rectangles] for answer in answers]
        return 1000 * statistics.mean(answer.seconds for answer in answers[1:]), boxes

    def ours(path, env=None):
        lines = detect(task, "--model", path, env=env)
        return mean_ms(lines), [[found["box"] for found in line["detections"]] for line in lines]

    rows = []
    for name in (name for name in NAMES if name.startswith("frontalface")):
        path = opencv.file(name)
        contenders = {"opencv": partial(theirs, path), "sightd": partial(ours, path)}
        if name in ("frontalface_default", "frontalface_alt2"):
            contenders["avx2"] = partial(ours, path, AVX2_ONLY)
        results = bench.race(contenders)
        peer, *builds = ([ms for ms, _ in runs] for runs in results.values())
        pairs = zip(results["opencv"][0][1], results["sightd"][0][1], strict=True)
        same = sum(sorted(these) == sorted(those) for these, those in pairs)
        for suffix, times in zip(("", ", AVX2 only"), builds, strict=False):
            rows.append([f"`{name}`{suffix}", spread(peer), spread(times), ratio(peer, times), same])
    header = ["Cascade", "OpenCV, ms", "sightd, ms", "sightd is", "Photos with equal boxes"]
    table(f"Frontal-face cascades on {len(photos)} photos, min size {task.min_size}", header, rows)
