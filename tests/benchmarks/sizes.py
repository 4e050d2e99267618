"""The same scene from 320x240 to 4K: the library on whole frames, and `detect` on the stream."""

from functools import partial

from sightd.models.catalog import load_model
from sightd.pipeline.video import read_video
from tests.benchmarks.harness import Task, detect, library, mean_ms, ratio, spread, table
from tests.benchmarks.streams import rescaled

SIZES = [(320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160)]
PEERS = ["yolox-nano", "opencv-hog-coarse"]


def run(bench):
    frames = 12 if bench.quick else 60
    source = bench.clip("tud-start", bench.data / "video/tud-stadtmitte.mp4", frames=frames)
    original = Task(source, bench.data / "video/tud-stadtmitte.gt.txt", 100, frames=f"0:{frames}")
    rows = []
    for width, height in SIZES[::2] if bench.quick else SIZES:
        task = rescaled(bench, original, width, height)
        contenders = {
            "library": partial(whole_frames, task),
            "detect": partial(detect, task, "--threshold", 0),
        }
        results = bench.race(contenders | {peer: bench.steady_peer(peer, task, 8) for peer in PEERS})
        times = {name: list(map(mean_ms, runs)) for name, runs in results.items()}
        for name, runs in results.items():
            ratios = [ratio(times[peer], times[name]) if name in contenders else "" for peer in PEERS]
            rows.append(
                [f"{width}x{height}", name, bench.score(task, runs[0])["ap"], spread(times[name]), *ratios]
            )
    header = ["Frame", "Detector", "AP", "ms a frame", *(f"Against {peer}" for peer in PEERS)]
    table(
        f"The first {frames} frames of TUD at each size, with the minimum size scaled to match", header, rows
    )


def whole_frames(task):
    """On BGR arrays, as the peers get them."""
    frames = (({"frame": frame.number}, frame.colour()) for frame in read_video(task.source))
    return library(load_model("person"), task, frames)
