"""What the sections of the benchmark share: inputs, contenders that take turns, scores and tables."""

import json
import os
import runpy
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from typing import NamedTuple

import cv2

from sightd.pipeline import Detector
from sightd.pipeline.images import find_images

SIGHTD = [sys.executable, "-m", "sightd.daemon"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
AVX2_ONLY = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt"}
FIGURES = {"miss_rate": "Miss rate", "recall_at_0.1_fppi": "Recall at 0.1 false", "ap": "AP"}


class Task(NamedTuple):
    """A folder of photos or a video, and how to score it."""

    source: Path
    truth: Path | None
    min_size: float | None
    shape: str = "person"
    frames: str | None = None
    """The range to score, as A:B."""


class Finished(NamedTuple):
    output: str
    seconds: float
    peak_bytes: int
    """Of its largest process."""


def execute(*command, env=None):
    """Run a command to its end. Its messages are shown only if it fails."""
    with TemporaryFile("w+") as output, TemporaryFile("w+") as messages:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=messages, env=os.environ | (env or {})
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        output.seek(0)
        messages.seek(0)
        if process.returncode:
            raise RuntimeError(f"{' '.join(process.args)} failed:\n{messages.read()}")
        return Finished(output.read(), seconds, usage.ru_maxrss * 1024)


def json_lines(*command, env=None):
    return list(map(json.loads, execute(*command, env=ONE_THREAD | (env or {})).output.splitlines()))


def detect(task, *options, env=None):
    """The lines of `sightd detect` on one thread, with no network unless the options name one."""
    size = ["--min-size", task.min_size] if task.min_size else []
    network = [] if "--network" in options else ["--network", "none"]
    return json_lines(*SIGHTD, "detect", task.source, *size, *network, "--threads", 1, *options, env=env)


def library(model, task, images):
    """The same lines from `Detector.detect` at threshold 0. `images` pairs each line's keys with an array."""
    cv2.setNumThreads(1)
    detector, lines = Detector([model], min_size=task.min_size, threshold=0), []
    for keys, image in images:
        start = time.perf_counter()
        found = detector.detect(image)
        lines.append(keys | {"ms": 1e3 * (time.perf_counter() - start), "detections": found.records()})
    return lines


def count_objects(lines):
    return len({found["track"] for line in lines for found in line["detections"] if "track" in found})


def mean_ms(lines):
    """Without the first frame, which warms up."""
    return statistics.mean(line["ms"] for line in lines[1:])


@dataclass
class Bench:
    shared: Path
    """Holds `data/`, `peers/run.py` and `score.py`."""
    scratch: Path
    peers: Path | None = None
    """The Python of the peers' environment."""
    quick: bool = False
    rounds: int = 3
    data: Path = field(init=False)

    def __post_init__(self):
        self.data = self.shared / "data"
        self.cache = Path(__file__).parents[2] / "build/bench"
        """For inputs that take long to make."""
        self._scorer = runpy.run_path(str(self.shared / "score.py"))

    def peer(self, name, task, *options):
        script = self.shared / "peers/run.py"
        return json_lines(self.peers, script, name, task.source, "--min-size", task.min_size, *options)

    def steady_peer(self, name, task, frames):
        """A contender that takes as long for one frame as for another, so later rounds time only `frames`."""
        options = chain([()], repeat(("--limit", frames)))
        return lambda: self.peer(name, task, *next(options))

    def score(self, task, lines):
        """The figures of the independent scorer."""
        truth = self._scorer["read_truth"](task.truth)
        if task.frames:
            wanted = range(*map(int, task.frames.split(":")))
            truth = {frame: boxes for frame, boxes in truth.items() if frame in wanted}
        return self._scorer["score"](truth, lines, task.min_size, task.shape)

    def race(self, contenders, photos=None):
        """Call each of a dict's functions in turn, round after round, so that drift in speed hits all alike.

        Returns for each name the list of its results. A task of `photos` is dealt out among the rounds, and
        each function is given the round's share.
        """
        results = {name: [] for name in contenders}
        for turn in range(self.rounds):
            share = [self._share(photos, turn)] if photos else []
            for name, contender in contenders.items():
                results[name].append(contender(*share))
        return results

    def _share(self, task, turn):
        folder = Path(mkdtemp(dir=self.scratch))
        for photo in find_images(task.source)[turn :: self.rounds]:
            (folder / photo.name).symlink_to(photo)
        return task._replace(source=folder)

    def photos(self, name, min_size, shape, quick_count=30):
        """A labelled folder of `data`; in a quick run, evenly spaced photos of it."""
        folder = self.data / name
        if not self.quick:
            return Task(folder, folder / "labels.json", min_size, shape)
        photos, subset = find_images(folder), self.scratch / f"{name.replace('/', '-')}-{quick_count}"
        subset.mkdir(exist_ok=True)
        for photo in photos[:: len(photos) // quick_count][:quick_count]:
            (subset / photo.name).write_bytes(photo.read_bytes())
        coco = json.loads((folder / "labels.json").read_text())
        coco["images"] = [image for image in coco["images"] if (subset / image["file_name"]).exists()]
        kept = {image["id"] for image in coco["images"]}
        coco["annotations"] = [box for box in coco["annotations"] if box["image_id"] in kept]
        (subset / "labels.json").write_text(json.dumps(coco))
        return Task(subset, subset / "labels.json", min_size, shape)

    def clip(self, name, source, filters=None, frames=None):
        """A video made from another by FFmpeg's filters. Without filters it is only cut short."""
        path = self.scratch / f"{name}.mp4"
        coding = ["-vf", filters, "-preset", "veryfast", "-crf", 18] if filters else ["-c", "copy"]
        if not path.exists():
            length = ["-frames:v", frames] if frames else []
            execute("ffmpeg", "-nostdin", "-i", source, "-an", *length, *coding, path)
        return path


def spread(values, unit="", digits=None):
    """The median, then the least and the greatest."""
    middle = statistics.median(values)
    digits = (2 if middle < 10 else 1 if middle < 100 else 0) if digits is None else digits
    extremes = f" ({min(values):.{digits}f}-{max(values):.{digits}f})" if len(values) > 1 else ""
    return f"{middle:.{digits}f}{unit}{extremes}"


def ratio(theirs, ours):
    """How many times longer they took than we did in the same round."""
    return spread([their / our for their, our in zip(theirs, ours, strict=True)], "x")


def table(title, header, rows):
    """In Markdown. Fractions, which are the scorer's figures, get three decimals."""
    rows = ([f"{cell:.3f}" if isinstance(cell, float) else cell for cell in row] for row in rows)
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n### {title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n", flush=True)
