"""What recording costs. The processes that are compared read the same streams over the same seconds."""

import sys
import time
from contextlib import ExitStack

import psutil
import tomlkit

from sightd.daemon.clips.library import ClipLibrary
from tests.benchmarks.cameras import Cameras
from tests.benchmarks.daemon import BUSY_CAMERAS, DECODE_ONLY, SETTLING_S
from tests.benchmarks.harness import execute, table
from tests.support.clips import assert_plays
from tests.support.servers import DaemonProcess, Process, RtspServer, need

RECORD_ONLY = """
import asyncio, pathlib, sys
from sightd.daemon.cameras.recording import Recording
from sightd.daemon.cameras.settings import CameraConfig
from sightd.daemon.clips.service import ClipService
from sightd.daemon.clips.settings import ClipSettings

async def record(url, folder):
    async with ClipService(pathlib.Path(folder), ClipSettings(), lambda days: None) as service:
        config = CameraConfig(source=url, record="always")
        await Recording(service, config, lambda: None, print).reader(config.video, repeat=False).run()

asyncio.run(record(*sys.argv[1:]))
"""
MAIN_STREAM = "-t 20 -vf scale=1920:1080,fps=20 -c:v libx264 -preset veryfast -tune zerolatency -b:v 4M -g 40"


def run(bench):
    seconds = 15 if bench.quick else 60
    pets = bench.data / "video/pets09-s2l1.mp4"
    with RtspServer(bench.scratch).start() as server:
        rows = [
            ["Eight busy cameras with clips; without", *busy_cameras(bench.scratch, server, pets, seconds)],
            [
                "Recording 1080p20 at 4 Mbit/s; decoding it",
                *main_stream(bench.scratch, server, pets, seconds),
            ],
        ]
    table(f"Clips over RTSP, {seconds} s each", ["Compared", "Cores", "Cores", "Ratio"], rows)


def busy_cameras(scratch, server, clip, seconds):
    with Cameras(server, clip, BUSY_CAMERAS) as cameras, ExitStack() as stack:
        tables = {str(index): {"source": url} for index, url in enumerate(cameras.urls)}
        config = tomlkit.dumps({"min_size": 50, "cameras": tables})
        daemons = [
            stack.enter_context(
                DaemonProcess(scratch / name, "--network=none", *options, config=config)
            ).start()
            for name, options in (("with-clips", ["--clips"]), ("without-clips", []))
        ]
        for daemon in daemons:
            daemon.wait_for_output("looking for", timeout=180)
        figures = compare(daemons, seconds)
        daemons[0].stop()
    check_recorded(daemons[0].state_dir, BUSY_CAMERAS * seconds)
    return figures


def main_stream(scratch, server, clip, seconds):
    large = scratch / "1080p.mp4"
    execute(need("ffmpeg"), "-v", "error", "-i", clip, *MAIN_STREAM.split(), large)
    server.publish(large, "main")
    recording = Process(
        [sys.executable, "-c", RECORD_ONLY, server.url("main"), scratch], scratch / "record.log"
    )
    decoding = Process([sys.executable, "-c", DECODE_ONLY, server.url("main")], scratch / "decode.log")
    with recording.start(), decoding.start():
        figures = compare([recording, decoding], seconds)
    check_recorded(scratch, seconds)
    return figures


def compare(processes, seconds):
    time.sleep(2 * SETTLING_S)
    before = [cpu_seconds(process) for process in processes]
    time.sleep(seconds)
    first, second = (
        (cpu_seconds(each) - start) / seconds for each, start in zip(processes, before, strict=True)
    )
    return f"{first:.4f}", f"{second:.4f}", f"{first / second:.2f}"


def cpu_seconds(process):
    main = psutil.Process(process.pid)
    return sum(sum(each.cpu_times()[:2]) for each in [main, *main.children(recursive=True)])


def check_recorded(state_dir, seconds):
    """A low cost means nothing unless the video was written."""
    library = ClipLibrary(state_dir)
    segments = [segment for camera in library.cameras() for segment in library.segments(camera)]
    assert sum(segment.end - segment.start for segment in segments) >= seconds
    assert_plays(segments[0].path)
