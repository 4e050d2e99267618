"""The whole daemon on RTSP cameras. The server, the senders and the subscriber share its cores.

Costs are ratios to a process that only decodes the same streams, over the same seconds.
"""

import json
import math
import sys
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from itertools import count, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import tomlkit

from sightd.daemon.limits import MAX_CAMERAS
from sightd.daemon.transport.control import call
from sightd.pipeline.video import read_video
from tests.benchmarks.cameras import RATE, Cameras
from tests.benchmarks.harness import SIGHTD, Task, detect, execute, mean_ms, table
from tests.support.clips import stand, write_clip
from tests.support.servers import DaemonProcess, Process, RtspServer, Subscriber

EACH_STREAM = """
import av, sys, threading

def decode(url):
    source = av.open(url, options={"rtsp_transport": "tcp", "probesize": "32", "analyzeduration": "0"})
    source.streams.video[0].codec_context.thread_count = 1
    for _ in use(source.decode(video=0)):
        pass

for url in sys.argv[1:]:
    threading.Thread(target=decode, args=[url]).start()
"""
DECODE_ONLY = f"use = iter\n{EACH_STREAM}"
LIBRARY_ONLY = f"""
import cv2
from sightd.pipeline import Detector
from sightd.pipeline.stream.scene import warm_up
from sightd.pipeline.stream.settings import SceneSettings
from sightd.pipeline.tracking import track_frames
from sightd.pipeline.video import Frame

cv2.setNumThreads(1)
detector = Detector.load("person", network="none")
detector.warm_up()
warm_up()

def use(pictures):
    frames = (Frame(number, number / {RATE}, picture) for number, picture in enumerate(pictures))
    return track_frames(frames, detector, SceneSettings(min_size=50))
{EACH_STREAM}"""
CAMERA_ENCODING = {"preset": "veryfast", "tune": "zerolatency", "crf": "23"}
SETTLING_S = 6
BUSY_CAMERAS = 8
# In frame n of the numbered clip, a person is MARGIN_PX + n * STRIDE_PX from the left, below STRIP_TOP_PX.
NUMBERED_FRAMES = 100
STRIDE_PX = 6
MARGIN_PX = 80
STRIP_TOP_PX = 416

_folder_numbers = count()


class Measurement(NamedTuple):
    frames: dict[str, Counter]
    """By camera and outcome."""
    latencies_ms: list[float]
    """From decoded to received."""
    cores: float
    worker_cores: float
    peer_cores: float
    memory: str
    """Megabytes with shared libraries counted once, and counted in each process."""
    largest_worker_bytes: int

    def fraction(self, outcome):
        total = sum(self.frames.values(), Counter())
        return total[outcome] / total.total()

    def latency(self, percent):
        return f"{np.percentile(self.latencies_ms, percent):.1f} ms"


def run(bench):
    seconds = 8 if bench.quick else 60
    pets = bench.data / "video/pets09-s2l1.mp4"
    built_in = {"network": "none"}
    network = {"network": str(bench.shared / "peers/yolox_nano.onnx")}
    with RtspServer(bench.scratch).start() as server:
        site = Site(bench.scratch, server, seconds)
        still = still_clip(bench.scratch / "still.mp4", pets)
        rows = [
            ["Eight busy cameras", *site.cost(pets, BUSY_CAMERAS, built_in)],
            ["The same, with clips", *site.cost(pets, BUSY_CAMERAS, built_in | {"clips": {}})],
            ["The library alone, on the same cameras", *site.library_cost(pets, BUSY_CAMERAS)],
            ["Eight busy cameras, with the network", *site.cost(pets, BUSY_CAMERAS, network)],
            ["A still scene", *site.cost(still, 1, built_in)],
            ["The same, with the network and clips", *site.cost(still, 1, network | {"clips": {}})],
        ]
        costs = ["Daemon, of a core", "In workers", "Decoding alone", "Ratio"]
        title = f"The daemon over RTSP, 768x576 at 10 fps, min size 50, {seconds} s each"
        table(title, ["Load", *costs, "Dropped or failed", "Largest worker"], rows)
        capacity(site, pets, built_in)
        overload(site, pets, network)


def capacity(site, pets, settings):
    carried = site.predicted_capacity(pets, settings)
    rows = []
    for number, note in (1, ""), (carried, ", the answer of `sightd bench`"):
        with site.running(pets, number, settings) as (_, daemon):
            result = measure(daemon, site.seconds)
        figures = f"{result.fraction('processed'):.1%}", result.latency(50), result.latency(99)
        rows.append([f"{number}{note}", *figures, f"{result.cores:.2f}", result.memory])
    header = ["Cameras", "Processed", "Decoded to subscriber, median", "p99", "Cores", "MB, PSS (sum of RSS)"]
    table("The daemon on PETS over RTSP, min size 50, all cores", header, rows)


def overload(site, pets, network):
    """Three times too much: by costly searches, and by so many cameras that decoding alone is too much."""
    clip = numbered_clip(site.scratch / "numbered.mp4", pets)
    whole_frame_s = mean_ms(detect(Task(clip, None, 30), "--no-motion", "--network=none")) / 1000
    searchable = len(psutil.Process().cpu_affinity()) / (RATE * whole_frame_s)
    whole_frames = {"network": "none", "min_size": 30, "motion": False}
    carried = site.predicted_capacity(pets, network)
    rows = [
        ["Whole frames, min size 30", *site.overload(clip, 3 * searchable, whole_frames)],
        ["The network, 3x the answer of `sightd bench`", *site.overload(clip, 3 * carried, network)],
    ]
    header = ["Cameras", "Processed", "Frames per second, by camera", "Decoded to subscriber, p99"]
    table("The daemon under overload", ["Load", *header, "Oldest event, since sent"], rows)


class Site(NamedTuple):
    scratch: Path
    server: RtspServer
    seconds: int

    @contextmanager
    def running(self, clip, number, settings):
        """Yields the cameras, and a daemon that has been watching them for a few seconds."""
        config = {"min_size": 50} | settings
        motion = config.pop("motion", True)
        folder = self.scratch / f"daemon-{next(_folder_numbers)}"
        with Cameras(self.server, clip, number) as cameras:
            tables = {str(index): {"source": url, "motion": motion} for index, url in enumerate(cameras.urls)}
            with DaemonProcess(folder, config=tomlkit.dumps(config | {"cameras": tables})).start() as daemon:
                daemon.wait_until(
                    lambda: all(each["processed"] for each in outcomes(daemon).values()), timeout=180
                )
                time.sleep(SETTLING_S)
                yield cameras, daemon

    def cost(self, clip, number, settings):
        with (
            self.running(clip, number, settings) as (cameras, daemon),
            self._start(DECODE_ONLY, cameras, "peer") as peer,
        ):
            time.sleep(SETTLING_S)  # it starts at a keyframe
            result = measure(daemon, self.seconds, peer)
        return [
            f"{result.cores:.2%}",
            f"{result.worker_cores:.2%}",
            f"{result.peer_cores:.2%}",
            f"{result.cores / result.peer_cores:.2f}x",
            f"{result.fraction('dropped') + result.fraction('failed'):.1%}",
            f"{result.largest_worker_bytes / 1e6:.0f} MB",
        ]

    def library_cost(self, clip, number):
        """Detection and tracking on the threads that decode, with no workers, events or metrics."""
        with (
            Cameras(self.server, clip, number) as cameras,
            self._start(LIBRARY_ONLY, cameras, "library") as library,
            self._start(DECODE_ONLY, cameras, "peer") as peer,
        ):
            time.sleep(2 * SETTLING_S)
            before = np.array([cpu_seconds(library.pid), cpu_seconds(peer.pid)])
            time.sleep(self.seconds)
            cores, peer_cores = ([cpu_seconds(library.pid), cpu_seconds(peer.pid)] - before) / self.seconds
        return [f"{cores:.2%}", "", f"{peer_cores:.2%}", f"{cores / peer_cores:.2f}x", "", ""]

    def _start(self, script, cameras, name):
        return Process([sys.executable, "-c", script, *cameras.urls], self.scratch / f"{name}.log").start()

    def predicted_capacity(self, clip, settings):
        options = "--min-size=50", f"--network={settings['network']}", f"--seconds={min(self.seconds, 20)}"
        with Cameras(self.server, clip, 1) as camera:
            return json.loads(execute(*SIGHTD, "bench", *camera.urls, *options, "--json").output)["cameras"]

    def overload(self, clip, number, settings):
        number = min(math.ceil(number), MAX_CAMERAS)
        readings = defaultdict(list)

        def note_age(event):
            for x1, y1, x2, _ in (each["box"] for each in event["detections"] if each["score"] > 0.9):
                frame = round(((x1 + x2) / 2 - MARGIN_PX) / STRIDE_PX)
                if y1 > STRIP_TOP_PX and (sent := cameras.sent[int(event["camera"])].get(frame)):
                    # The half second allows for reading the number a few frames too high.
                    age_s = (time.time() - sent + 0.5) % (NUMBERED_FRAMES / RATE) - 0.5
                    readings[event["camera"]].append((frame - event["frame"], age_s))

        with self.running(clip, number, settings) as (cameras, daemon):
            result = measure(daemon, self.seconds, on_event=note_age)
        rates = [frames["processed"] / self.seconds for frames in result.frames.values()]
        shares = f"{result.fraction('processed'):.0%}", f"{min(rates):.1f} to {max(rates):.1f}"
        ages = [age_s for own in readings.values() for age_s in consistent_ages(own)]
        oldest = f"{max(ages):.2f} s ({len(ages):,} of {sum(map(len, readings.values())):,} readings)"
        return [number, *shares, result.latency(99), oldest]


def consistent_ages(readings):
    """Leave out a box that the tracker only predicted, whose position is not its frame's number.

    A reading is the drawn number minus the daemon's, and an age. Lag doesn't change that difference, and lost
    packets change it for good, so a true reading agrees with the one before or after it.
    """
    agree = [(a - b + 2) % NUMBERED_FRAMES <= 4 for (a, _), (b, _) in pairwise(readings)]
    sides = pairwise([False, *agree, False])
    return [age_s for (_, age_s), neighbours in zip(readings, sides, strict=True) if any(neighbours)]


def still_clip(path, pets):
    """The empty scene of PETS, with sensor noise."""
    background = np.median([each.colour() for each in islice(read_video(pets), 0, 400, 20)], 0)
    noise = np.random.default_rng(0).normal(0, 2, (40, *background.shape[:2], 1))
    images = [(background + each).clip(0, 255).astype(np.uint8) for each in noise]
    return write_clip(path, images, gop=20, options=CAMERA_ENCODING)


def numbered_clip(path, pets):
    """PETS, above a strip in which a person's position gives the frame's number."""
    images = []
    for frame in islice(read_video(pets), NUMBERED_FRAMES):
        image = frame.colour()
        image[STRIP_TOP_PX:] = 160
        images.append(stand(image, MARGIN_PX + frame.number * STRIDE_PX, STRIP_TOP_PX + 80))
    return write_clip(path, images, gop=20, options=CAMERA_ENCODING)


def measure(daemon, seconds, peer=None, on_event=lambda event: None):
    main = psutil.Process(daemon.pid)
    workers = main.children()

    def cpu_so_far():
        in_workers = sum(cpu_seconds(each.pid) for each in workers)
        return np.array(
            [cpu_seconds(main.pid) + in_workers, in_workers, cpu_seconds(peer.pid) if peer else 0]
        )

    latencies_ms = []
    with Subscriber(daemon.events, "frame/") as subscriber:
        frames_before = outcomes(daemon)
        cpu_before = cpu_so_far()
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if event := subscriber.receive(left):
                latencies_ms.append(1000 * (time.time() - event["time"]))
                on_event(event)
        cores = (cpu_so_far() - cpu_before) / seconds
    frames = {name: counts - frames_before[name] for name, counts in outcomes(daemon).items()}
    sizes = [each.memory_full_info() for each in [main, *workers]]
    memory = f"{sum(each.pss for each in sizes) / 1e6:.0f} ({sum(each.rss for each in sizes) / 1e6:.0f})"
    return Measurement(frames, latencies_ms, *cores, memory, max(each.rss for each in sizes[1:]))


def outcomes(daemon):
    cameras = call(daemon.state_dir, "status", timeout=60)["cameras"]
    return {camera["name"]: Counter(camera["frames"]) for camera in cameras}


def cpu_seconds(pid):
    """To the nanosecond, including threads that have ended; psutil counts in hundredths of a second."""
    process_clock = (~pid << 3) | 2  # as clock_getcpuclockid(3) computes it
    return time.clock_gettime(process_clock)
