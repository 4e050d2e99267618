"""What clips cost a daemon. The processes that are compared read the same streams over the same seconds."""

import time
from contextlib import ExitStack

import psutil
import tomlkit

from sightd.daemon.clips.library import ClipLibrary
from tests.benchmarks.cameras import Cameras
from tests.benchmarks.daemon import BUSY_CAMERAS, SETTLING_S
from tests.benchmarks.harness import table
from tests.support.clips import assert_plays
from tests.support.servers import DaemonProcess, RtspServer


def run(bench):
    seconds = 15 if bench.quick else 60
    with RtspServer(bench.scratch).start() as server:
        figures = busy_cameras(bench.scratch, server, bench.data / "video/pets09-s2l1.mp4", seconds)
    header = ["Cores with clips", "Cores without", "Ratio"]
    table(f"Eight busy cameras over RTSP, {seconds} s", header, [figures])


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
