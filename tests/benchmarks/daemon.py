"""The whole daemon on RTSP cameras. The server, the senders and the subscriber share its cores.

Costs are ratios to a process that only decodes the same streams, over the same seconds. Each function
that takes `bench` can be run alone, as in `daemon.busy`.
"""

import json
import math
import os
import sys
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from itertools import count, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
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
    for number, _ in enumerate(use(source.decode(video=0))):
        if not number:
            print("decoding", flush=True)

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
BUILT_IN = {"network": "none"}
SCALING_MIN_SIZE = 50
SCALING_STREAMS = 8
COSTS = [
    "Daemon, of a core",
    "In the main process",
    "Decoding alone",
    "Ratio",
    "Dropped",
    "MB, PSS (sum of RSS)",
]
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
    """From arrival to received."""
    cores: float
    worker_cores: float
    peer_cores: list[float]
    memory: str
    """Megabytes with shared libraries counted once, and counted in each process."""

    def fraction(self, outcome):
        total = sum(self.frames.values(), Counter())
        return total[outcome] / total.total()

    def latency(self, percent):
        return f"{np.percentile(self.latencies_ms, percent):.1f} ms"


def run(bench):
    for part in busy, busy_with_extras, still, substreams, scaling, capacity, overload:
        part(bench)


@contextmanager
def site_of(bench, seconds=30):
    with RtspServer(bench.scratch).start() as server:
        yield Site(bench.scratch, server, 8 if bench.quick else seconds)


def pets_of(bench):
    return bench.data / "video/pets09-s2l1.mp4"


def with_network(bench):
    return {"network": str(bench.shared / "peers/yolox_nano.onnx")}


def busy(bench):
    """The library runs beside the daemon, so that both meet the same machine."""
    with site_of(bench) as site:
        peers = DECODE_ONLY, LIBRARY_ONLY
        row, result = site.cost(pets_of(bench), BUSY_CAMERAS, BUILT_IN, peers)
    table(f"Eight busy cameras over RTSP, built in, {site.seconds} s", COSTS, [row])
    decoding, library = result.peer_cores
    print(f"\nThe library alone: {library:.2%} of a core, {library / decoding:.2f}x decoding.", end=" ")
    print(f"The daemon: {result.cores / library:.2f}x the library.")


def busy_with_extras(bench):
    extras = {"Clips": BUILT_IN | {"clips": {}}, "The network": with_network(bench)}
    with site_of(bench) as site:
        rows = [[name, *site.cost(pets_of(bench), BUSY_CAMERAS, each)[0]] for name, each in extras.items()]
    table(f"Eight busy cameras over RTSP, {site.seconds} s each", ["With", *COSTS], rows)


def still(bench):
    """The saving depends on the keyframes' share of the stream, so there are two ways of encoding."""
    settings = with_network(bench) | {"clips": {}, "min_size": None}
    with site_of(bench, 20) as site:
        rows = [
            [name, *site.cost(still_clip(bench, (1920, 1080), 25, kbits), 1, settings)[0]]
            for name, kbits in (("Constant quality", None), ("A constant 4 Mbit/s", 4000))
        ]
    title = "A still 1080p camera at 25 fps, with the network and clips"
    table(f"{title}, a keyframe each second, {site.seconds} s each", ["Encoding", *COSTS], rows)


def substreams(bench):
    """BENCH_BASELINE may name the checkout of another version, in which `make lint` has made build/links."""
    clip, settings = still_clip(bench, (640, 360), 15), BUILT_IN | {"min_size": None}
    runs = {"By default": (settings, None)}
    if baseline := os.environ.get("BENCH_BASELINE"):
        runs["The baseline"] = settings, {"PYTHONPATH": str(Path(baseline, "build/links").absolute())}
    else:
        runs["`idle_interval = 0`"] = settings | {"idle_interval": 0}, None
    with site_of(bench, 20) as site:
        rows = [[name, *site.cost(clip, 16, each, env=env)[0]] for name, (each, env) in runs.items()]
    title = "Sixteen still 640x360 cameras at 15 fps, built in"
    table(f"{title}, a keyframe each second, {site.seconds} s each", ["", *COSTS], rows)


def scaling(bench):
    """Cameras are added a twentieth at a time, until frames are dropped or a tenth of them is 0.5 s late."""
    settings = BUILT_IN | {"min_size": SCALING_MIN_SIZE}
    with site_of(bench, 5) as site:
        carried = [site.carried(pets_of(bench), settings | {"workers": {"count": count}}) for count in (1, 2)]
    rows = [[workers, *row] for workers, row in enumerate(carried, 1)]
    header = ["Workers", "Cameras carried", "Cores: workers", "Main process", "Server, senders and others"]
    table(f"Busy cameras over RTSP, built in, min size {SCALING_MIN_SIZE}", header, rows)
    print(f"\nTwo workers carry {carried[1][0] / max(carried[0][0], 1):.2f}x the cameras of one.")


def capacity(bench):
    pets, rows = pets_of(bench), []
    with site_of(bench) as site:
        carried = site.predicted_capacity(pets, BUILT_IN)
        for number, note in (1, ""), (carried, ", the answer of `sightd bench`"):
            with site.running(pets, number, BUILT_IN) as (_, daemon):
                result = measure(daemon, site.seconds)
            figures = f"{result.fraction('processed'):.1%}", result.latency(50), result.latency(99)
            rows.append([f"{number}{note}", *figures, f"{result.cores:.2f}", result.memory])
    header = ["Cameras", "Processed", "Arrival to subscriber, median", "p99", "Cores", "MB, PSS (sum of RSS)"]
    table("The daemon on PETS over RTSP, min size 50, all cores", header, rows)


def overload(bench):
    """Three times too much: by costly searches, and by so many cameras that decoding alone is too much."""
    pets, network = pets_of(bench), with_network(bench)
    clip = numbered_clip(bench.scratch / "numbered.mp4", pets)
    whole_frame_s = mean_ms(detect(Task(clip, None, 30), "--no-motion", "--network=none")) / 1000
    searchable = len(psutil.Process().cpu_affinity()) / (RATE * whole_frame_s)
    whole_frames = {"network": "none", "min_size": 30, "motion": False}
    with site_of(bench) as site:
        carried = site.predicted_capacity(pets, network)
        rows = [
            ["Whole frames, min size 30", *site.overload(clip, 3 * searchable, whole_frames)],
            ["The network, 3x the answer of `sightd bench`", *site.overload(clip, 3 * carried, network)],
        ]
    header = ["Cameras", "Processed", "Frames per second, by camera", "Arrival to subscriber, p99"]
    table("The daemon under overload", ["Load", *header, "Oldest event, since sent"], rows)


class Site(NamedTuple):
    scratch: Path
    server: RtspServer
    seconds: int

    @contextmanager
    def running(self, clip, number, settings, env=None):
        """Yields the cameras, and a daemon that has been watching them for a while."""
        folder = self.scratch / f"daemon-{next(_folder_numbers)}"
        with (
            Cameras(self.server, clip, number) as cameras,
            DaemonProcess(folder, config=config_of(cameras.urls, settings), env=env).start() as daemon,
        ):
            daemon.wait_until(
                lambda: all(each["processed"] for each in outcomes(daemon).values()), timeout=180
            )
            time.sleep(SETTLING_S)
            yield cameras, daemon

    def cost(self, clip, number, settings, peers=(DECODE_ONLY,), env=None):
        """A row of COSTS, and the measurement."""
        with self.running(clip, number, settings, env) as (cameras, daemon), ExitStack() as stack:
            started = [stack.enter_context(self._start(each, cameras)) for each in peers]
            for peer in started:
                peer.wait_until(lambda peer=peer: peer.output.count("decoding") == number, timeout=180)
            time.sleep(SETTLING_S)
            result = measure(daemon, self.seconds, started)
        return [
            f"{result.cores:.2%}",
            f"{1 - result.worker_cores / result.cores:.0%}",
            f"{result.peer_cores[0]:.2%}",
            f"{result.cores / result.peer_cores[0]:.2f}x",
            f"{result.fraction('dropped') + result.fraction('failed'):.1%}",
            result.memory,
        ], result

    def carried(self, clip, settings):
        """The most cameras that were kept up with, and the cores that they took.

        Cameras share a few streams, so that sending them leaves the cores to the daemon.
        """
        number, best = SCALING_STREAMS, [0, "", "", ""]
        with self.running(clip, number, settings) as (cameras, daemon):
            while number <= MAX_CAMERAS:
                psutil.cpu_percent()
                result = measure(daemon, self.seconds)
                others = psutil.cpu_percent() / 100 * psutil.cpu_count() - result.cores
                if result.fraction("dropped") or np.percentile(result.latencies_ms, 90) > 500:
                    break
                cores = result.worker_cores, result.cores - result.worker_cores, others
                best = [number, *(f"{each:.2f}" for each in cores)]
                # While there is much room, half of it is filled at once.
                of_workers = settings["workers"]["count"] / result.worker_cores
                room = min(of_workers, psutil.cpu_count() / (result.cores + others)) - 1
                number += max(round(number * max(min(room / 2, 1), 0.05)), 1)
                urls = [f"{cameras.urls[n % SCALING_STREAMS]}?{n}" for n in range(SCALING_STREAMS, number)]
                daemon.config.write_text(config_of(cameras.urls + urls, settings))
                call(daemon.state_dir, "reload", timeout=120)
                time.sleep(SETTLING_S)
        return best

    def _start(self, script, cameras):
        log = self.scratch / f"peer-{next(_folder_numbers)}.log"
        return Process([sys.executable, "-c", script, *cameras.urls], log).start()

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


def config_of(urls, settings):
    config = {key: value for key, value in ({"min_size": 50} | settings).items() if value is not None}
    own = {key: config.pop(key) for key in ("motion", "idle_interval") if key in config}
    return tomlkit.dumps(
        config | {"cameras": {str(index): {"source": url} | own for index, url in enumerate(urls)}}
    )


def still_clip(bench, size, rate, kbits=None):
    """Two seconds of the empty scene of PETS, with sensor noise and a keyframe each second."""
    path = bench.cache / "still-{}x{}{}.mp4".format(*size, f"-steady-{kbits}k" if kbits else "")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        frames = [each.colour() for each in islice(read_video(pets_of(bench)), 0, 400, 20)]
        background, random = cv2.resize(np.median(frames, 0), size), np.random.default_rng(0)
        noisy = (background + random.normal(0, 2, (*size[::-1], 1)) for _ in range(2 * rate))
        images = [each.clip(0, 255).astype(np.uint8) for each in noisy]
        options, lead_in = CAMERA_ENCODING, []
        if kbits:
            limits = f"bitrate={kbits}:vbv-maxrate={kbits}:vbv-bufsize={kbits}"
            options = {"preset": "veryfast", "tune": "zerolatency", "x264-params": limits}
            lead_in = images * 2  # rate control starts with a coarse keyframe, which a loop would repeat
        write_clip(path, lead_in + images, gop=rate, lose=range(len(lead_in)), options=options, rate=rate)
    return path


def numbered_clip(path, pets):
    """PETS, above a strip in which a person's position gives the frame's number."""
    images = []
    for frame in islice(read_video(pets), NUMBERED_FRAMES):
        image = frame.colour()
        image[STRIP_TOP_PX:] = 160
        images.append(stand(image, MARGIN_PX + frame.number * STRIDE_PX, STRIP_TOP_PX + 80))
    return write_clip(path, images, gop=20, options=CAMERA_ENCODING)


def measure(daemon, seconds, peers=(), on_event=lambda event: None):
    main = psutil.Process(daemon.pid)
    workers = main.children()

    def cpu_so_far():
        in_workers = sum(cpu_seconds(each.pid) for each in workers)
        return np.array(
            [cpu_seconds(main.pid) + in_workers, in_workers, *(cpu_seconds(each.pid) for each in peers)]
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
    return Measurement(frames, latencies_ms, *cores[:2], cores[2:], memory)


def outcomes(daemon):
    cameras = call(daemon.state_dir, "status", timeout=60)["cameras"]
    return {camera["name"]: Counter(camera["frames"]) for camera in cameras}


def cpu_seconds(pid):
    """To the nanosecond, including threads that have ended; psutil counts in hundredths of a second."""
    process_clock = (~pid << 3) | 2  # as clock_getcpuclockid(3) computes it
    return time.clock_gettime(process_clock)
