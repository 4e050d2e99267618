"""The whole daemon on RTSP cameras. The server, the senders and the subscriber share its cores."""

import json
import math
import sys
import time
from collections import Counter
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from sightd.daemon.control import ask
from sightd.pipeline.video import read_video
from tests.benchmarks.cameras import RATE, Cameras
from tests.benchmarks.harness import SIGHTD, execute, table
from tests.clips import stand, write_clip
from tests.servers import Daemon, Process, RtspServer, Subscriber

DECODE_ONLY = """
import av, sys, threading
def decode(url):
    with av.open(url, options={"rtsp_transport": "tcp", "probesize": "32", "analyzeduration": "0"}) as source:
        source.streams.video[0].codec_context.thread_count = 1
        for _ in source.decode(video=0):
            pass
for url in sys.argv[1:]:
    threading.Thread(target=decode, args=[url]).start()
"""
LIKE_A_CAMERA = {"preset": "veryfast", "tune": "zerolatency", "crf": "23"}
SETTLING_SECONDS = 4
LAP, STRIDE, MARGIN = 100, 6, 80
"""The numbered clip: in frame n of a lap, a person is MARGIN + n * STRIDE pixels from the left."""
_folders = count()


class Watched(NamedTuple):
    frames: dict[str, Counter]
    """By camera and outcome."""
    latencies: list[float]
    """Milliseconds from decoded to received."""
    cores: float
    megabytes: float

    def share(self, *outcomes):
        total = sum(self.frames.values(), Counter())
        return sum(total[outcome] for outcome in outcomes) / total.total()

    def latency(self, percent):
        return f"{np.percentile(self.latencies, percent):.1f} ms"


def run(bench):
    seconds, pets = 4 if bench.quick else 10, bench.data / "video/pets09-s2l1.mp4"
    ground = np.median([each.colour() for each in islice(read_video(pets), 0, 400, 20)], 0).astype(np.uint8)
    with RtspServer(bench.scratch).start() as server:
        empty_scene(bench, server, ground, seconds)
        busy_scenes(bench, server, pets, seconds)
        overload(bench, server, ground, seconds)


def empty_scene(bench, server, ground, seconds):
    noise = np.random.default_rng(0)
    pictures = [
        (ground + noise.normal(0, 2, (*ground.shape[:2], 1))).clip(0, 255).astype(np.uint8) for _ in range(40)
    ]
    clip, rows = write_clip(bench.scratch / "empty.mp4", pictures, gop=20, options=LIKE_A_CAMERA), []
    for number in 1, 8:
        with (
            Cameras(server, clip, number) as cameras,
            Process(
                [sys.executable, "-c", DECODE_ONLY, *cameras.urls], bench.scratch / "decoder.log"
            ) as peer,
        ):
            peer.start()
            with daemon_on(bench, cameras) as daemon:
                before = cpu_seconds(peer.pid)
                watched = watch(daemon, seconds)
                alone = (cpu_seconds(peer.pid) - before) / seconds
        rows.append([number, f"{watched.cores:.2%}", f"{alone:.2%}", f"{watched.cores / alone:.2f}x"])
    header = ["Cameras", "Whole daemon, of a core", "Decoding alone", "Ratio"]
    table("The daemon on an empty, still scene with sensor noise, 768x576 at 10 fps", header, rows)


def busy_scenes(bench, server, clip, seconds):
    with Cameras(server, clip, 1) as camera:
        options = "--min-size=50", f"--seconds={seconds}", "--json"
        promised = json.loads(execute(*SIGHTD, "bench", *camera.urls, *options).output)["cameras"]
    rows = []
    for number, note in (1, ""), (32, ""), (max(promised, 1), ", the answer of `sightd bench`"):
        with Cameras(server, clip, number) as cameras, daemon_on(bench, cameras) as daemon:
            watched = watch(daemon, seconds)
        figures = f"{watched.share('processed'):.1%}", watched.latency(50), watched.latency(99)
        rows.append([f"{number}{note}", *figures, f"{watched.cores:.2f}", f"{watched.megabytes:.0f} MB"])
    header = ["Cameras", "Frames processed", "Decoded to subscriber, median", "p99", "Cores", "Memory (RSS)"]
    table("The daemon on PETS over RTSP, min size 50, all cores", header, rows)


def overload(bench, server, ground, seconds):
    """Whole frames are searched, by so many cameras that about a third of the frames can be."""
    stage = np.vstack([ground[:400], np.full_like(ground[400:], 160)])
    pictures = [stand(stage, MARGIN + number * STRIDE, 490) for number in range(LAP)]
    clip = write_clip(bench.scratch / "numbered.mp4", pictures, gop=20, options=LIKE_A_CAMERA)
    lines = execute(
        *SIGHTD, "detect", clip, "--min-size=30", "--no-motion", "--threads=1"
    ).output.splitlines()
    cost = np.median([json.loads(line)["ms"] for line in lines]) / 1000
    number, ages = math.ceil(3 * len(psutil.Process().cpu_affinity()) / (RATE * cost)), []

    def note_age(event):
        """Read the frame's number from where the person is. Allow for reading it a few frames too high."""
        for x1, y1, x2, _ in (each["box"] for each in event["detections"] if "track" in each):
            if y1 > 400:
                sent = cameras.sent[int(event["camera"])][round(((x1 + x2) / 2 - MARGIN) / STRIDE) % LAP]
                ages.append((time.time() - sent + 0.5) % (LAP / RATE) - 0.5)

    with Cameras(server, clip, number) as cameras, daemon_on(bench, cameras, 30, motion=False) as daemon:
        time.sleep(max(LAP / RATE - SETTLING_SECONDS, 0))  # until each frame has been sent once
        watched = watch(daemon, seconds, note_age)
    shares = [frames["processed"] / seconds for frames in watched.frames.values()]
    load, rates = f"{1 / watched.share('processed'):.1f}x", f"{min(shares):.1f} to {max(shares):.1f}"
    header = [
        "Cameras",
        "Load",
        "Frames a second, by camera",
        "Decoded to subscriber, p99",
        "Oldest since sent",
    ]
    table(
        "The daemon under overload",
        header,
        [[number, load, rates, watched.latency(99), f"{max(ages):.2f} s"]],
    )


@contextmanager
def daemon_on(bench, cameras, min_size=50, motion=True):
    config = f"min_size = {min_size}\n" + "".join(
        f'cameras.{number} = {{source = "{url}", motion = {json.dumps(motion)}}}\n'
        for number, url in enumerate(cameras.urls)
    )
    with Daemon(bench.scratch / f"daemon-{next(_folders)}", config=config).start() as daemon:
        daemon.wait_until(lambda: all(each["processed"] for each in outcomes(daemon).values()), timeout=300)
        time.sleep(SETTLING_SECONDS)
        yield daemon


def watch(daemon, seconds, on_event=lambda event: None):
    processes, latencies = [psutil.Process(daemon.pid), *psutil.Process(daemon.pid).children()], []
    with Subscriber(daemon.events, "frame/") as subscriber:
        before, end = outcomes(daemon), time.monotonic() + seconds
        spent = -sum(cpu_seconds(each.pid) for each in processes)
        while (left := end - time.monotonic()) > 0:
            if event := subscriber.receive(left):
                latencies.append(1000 * (time.time() - event["time"]))
                on_event(event)
        spent += sum(cpu_seconds(each.pid) for each in processes)
    frames = {name: counts - before[name] for name, counts in outcomes(daemon).items()}
    return Watched(
        frames, latencies, spent / seconds, sum(each.memory_info().rss for each in processes) / 1e6
    )


def outcomes(daemon):
    cameras = ask(daemon.state_dir, "status", timeout=60)["cameras"]
    return {camera["name"]: Counter(camera["frames"]) for camera in cameras}


def cpu_seconds(pid):
    """To the nanosecond; psutil counts in hundredths of a second."""
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )
