"""What the sections of the benchmark share: inputs, contenders that take turns, scores and tables."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import NamedTuple

from sightd.pipeline.images import find_images

SIGHTD = [sys.executable, "-m", "sightd.daemon"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
AVX2_ONLY = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt"}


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
            raise SystemExit(f"{' '.join(process.args)} failed:\n{messages.read()}")
        return Finished(output.read(), seconds, usage.ru_maxrss * 1024)


def json_lines(*command, env=None):
    return list(map(json.loads, execute(*command, env=ONE_THREAD | (env or {})).output.splitlines()))


def detect(task, *options, env=None):
    """The lines of `sightd detect` on one thread."""
    size = ["--min-size", task.min_size] if task.min_size else []
    return json_lines(*SIGHTD, "detect", task.source, *size, "--threads", 1, *options, env=env)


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

    def peer(self, name, task):
        return json_lines(
            self.peers, self.shared / "peers/run.py", name, task.source, "--min-size", task.min_size
        )

    def score(self, task, lines):
        """The figures of the independent scorer."""
        options = ["--shape", task.shape, "--min-size", task.min_size]
        options += ["--frames", task.frames] if task.frames else []
        with NamedTemporaryFile("w") as found:
            print(*map(json.dumps, lines), sep="\n", file=found, flush=True)
            return json_lines(sys.executable, self.shared / "score.py", task.truth, found.name, *options)[0]

    def race(self, contenders):
        """Call each of a dict's functions in turn, round after round, so that drift in speed hits all alike.

        Returns for each name the list of its results.
        """
        results = {name: [] for name in contenders}
        for _ in range(self.rounds):
            for name, contender in contenders.items():
                results[name].append(contender())
        return results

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
    return f"{middle:.{digits}f}{unit} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def ratio(theirs, ours):
    """How many times longer they took than we did in the same round."""
    return spread([their / our for their, our in zip(theirs, ours, strict=True)], "x")


def table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n### {title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n", flush=True)
