"""Two cameras that always record, on a small disk of their own, through every fault of recording in turn.

`make soak` runs this after its other faults. It mounts that disk in a private namespace, with `unshare`.

python -m tests.benchmarks.recording_faults [MINUTES]
"""

import json
import os
import shutil
import signal
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import av

from sightd.daemon.clips.export import export_clip
from sightd.daemon.clips.library import ClipLibrary
from sightd.daemon.clips.retention import DISK_FULL
from sightd.daemon.events.keep import kept_objects, set_kept
from sightd.daemon.transport.control import call
from tests.benchmarks.harness import execute, table
from tests.support.clips import pacing, scene, write_clip
from tests.support.page_client import Api, link_of
from tests.support.servers import SIGHTD, DaemonProcess, RtspServer, Subscriber, need

CAMERAS = ["door", "yard"]
CLIPS_GB = 0.002
"""So small that segments last seconds, and retention never rests."""
MAX_RECOVERY_S = 20
MAX_LOST_BY_KILL_S = 2
WITH_A_CLOCK_THAT_JUMPS = """
import signal, time
real_time, steps = time.time, []
time.time = lambda: real_time() + 7200 * (len(steps) % 2)
signal.signal(signal.SIGUSR1, lambda *_: steps.append(1))
from sightd.daemon.__main__ import main
main()
"""


class Site:
    """Each fault is a method, which returns once its cause is gone."""

    def __init__(self, folder, stack):
        self.server = stack.enter_context(RtspServer(folder)).start()
        visit = pacing() + [scene()] * 40
        self.clips = [write_clip(folder / f"{codec}.mp4", visit, codec) for codec in ("libx264", "libx265")]
        self.cameras = {name: self.server.publish(self.clips[0], name) for name in CAMERAS}
        config = f"min_size = 80\nworkers.count = 1\nclips.retention_gb = {CLIPS_GB}\n"
        config += "".join(
            f'[cameras.{name}]\nsource = "{self.server.url(name)}"\nrecord = "always"\n' for name in CAMERAS
        )
        self.daemon = stack.enter_context(DaemonProcess(folder, "--web", "127.0.0.1:0", config=config))
        self.daemon.command[: len(SIGHTD)] = sys.executable, "-c", WITH_A_CLOCK_THAT_JUMPS
        self.library = ClipLibrary(self.daemon.state_dir)
        self.library.folder.mkdir(parents=True)
        execute(need("mount"), "-t", "tmpfs", "-o", "size=20m", "none", self.library.folder)
        stack.callback(execute, need("umount"), "--lazy", self.library.folder)
        with Subscriber(self.daemon.start().events) as subscriber:
            set_kept(self.daemon.state_dir, subscriber.wait_for(type="end", timeout=180)["id"], True)
        self.started_at, self.lost_by_kills, self.unreported = time.time(), [], []

    def fill_disk(self):
        filler = self.library.folder / "filler"
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 16))
        self._expect_report(
            "a full disk", lambda status: status["error"] == DISK_FULL and status["lost_packets"]
        )
        time.sleep(3)
        filler.unlink()

    def jump_clock(self):
        for _ in "forward", "back":
            self.daemon.signal(signal.SIGUSR1)
            time.sleep(4)

    def reconnect(self):
        self.cameras["door"].kill()
        time.sleep(2)
        self.cameras["door"].start()

    def change_codec(self):
        self.clips.reverse()
        self.cameras["yard"].kill()
        self.cameras["yard"] = self.server.publish(self.clips[0], "yard")

    def delete_by_hand(self):
        [kept] = kept_objects(self.daemon.state_dir)
        victim = next(name for name in CAMERAS if name != kept["event"]["camera"])
        shutil.rmtree(self.library.folder / victim, ignore_errors=True)
        self._expect_report("deleted files", lambda status: "has been deleted" in str(status["warnings"]))

    def kill(self):
        killed_at = time.time()
        self.daemon.kill()
        restarted_at = time.time()
        self.daemon.start()
        for name in CAMERAS:

            def last(name=name):
                return self.library.segments(name, 0, restarted_at)[-1]

            self.daemon.wait_until(lambda: last().is_finished)
            self.lost_by_kills.append(killed_at - last().end)

    def seconds_to_recover(self):
        """Until every camera has written a file of its own since now, and nothing is wrong."""
        since = time.time()

        def is_recording():
            files = [self.library.segments(name, since + 1, since + 600) for name in CAMERAS]
            return all(files) and not self._status()["error"]

        self.daemon.wait_until(is_recording, "recording to go on")
        return time.time() - since

    def _status(self):
        return call(self.daemon.state_dir, "status")["clips"]

    def _expect_report(self, fault, is_reported):
        try:
            self.daemon.wait_until(lambda: is_reported(self._status()), timeout=30)
        except AssertionError:
            self.unreported.append(fault)


FAULTS = [Site.reconnect, Site.change_codec, Site.jump_clock, Site.delete_by_hand, Site.kill, Site.fill_disk]


def plays(path):
    """Whether it has video, and every packet decodes to a frame."""
    try:
        with av.open(path) as container:
            container.streams.video[0].thread_type = "AUTO"
            packets = frames = 0
            for packet in container.demux(video=0):
                packets += packet.size > 0
                frames += len(packet.decode())
    except (av.FFmpegError, IndexError):
        return False
    return frames == packets > 0


def run_faults(folder, seconds):
    with ExitStack() as stack:
        site, recoveries, unplayable, end = Site(folder, stack), [], set(), time.monotonic() + seconds
        while not recoveries or time.monotonic() < end:
            for fault in FAULTS:
                fault(site)
                recoveries.append((site.seconds_to_recover(), fault.__name__))
                files = [
                    each.path for name in CAMERAS for each in site.library.segments(name) if each.is_finished
                ]
                unplayable.update(path for path in files if not plays(path) and path.exists())
                time.sleep(2)
        period = f"since={site.started_at}&until={time.time()}"
        api = Api(link_of(site.daemon))
        reasons = {
            gap["reason"] for name in CAMERAS for gap in api.get(f"cameras/{name}/timeline?{period}")["gaps"]
        }
        site.daemon.stop()
        clip = site.library.for_object(kept_objects(site.daemon.state_dir)[0]["event"])
        is_kept = bool(clip) and plays(export_clip(clip, folder / "kept.mp4").path)
    (slowest, fault), lost = max(recoveries), max(site.lost_by_kills)
    exceptions = site.daemon.output.count("Traceback")
    return [
        [
            f"Recording went on after {len(recoveries)} faults",
            f"within {slowest:.1f} s ({fault})",
            slowest < MAX_RECOVERY_S,
        ],
        ["Video lost by kill -9", f"at most {lost:.2f} s", lost <= MAX_LOST_BY_KILL_S],
        ["Segments that don't play", str(len(unplayable)), not unplayable],
        ["Losses that the status left out", ", ".join(site.unreported) or "none", not site.unreported],
        [
            "Reasons for gaps",
            ", ".join(sorted(reasons)),
            {"expired", "failed"} <= reasons and "unknown" not in reasons,
        ],
        ["The kept object's clip", "plays" if is_kept else "is lost", is_kept],
        ["Exceptions while recording", str(exceptions), not exceptions],
    ]


def check_recording(folder, seconds):
    """The name of each check, what was measured, and whether it was met."""
    folder.mkdir()
    script = f"import json, pathlib, sys, {__spec__.name} as faults\n"
    script += "print(json.dumps(faults.run_faults(pathlib.Path(sys.argv[1]), float(sys.argv[2]))))"
    namespace = [need("unshare"), "--mount", *["--map-root-user"] * (os.geteuid() != 0)]
    return json.loads(execute(*namespace, sys.executable, "-c", script, folder, seconds).output)


if __name__ == "__main__":
    with TemporaryDirectory(prefix="sightd-soak-") as scratch:
        checks = check_recording(Path(scratch, "recording"), 60 * float(next(iter(sys.argv[1:]), 0)))
    rows = [[name, measured, "met" if met else "MISSED"] for name, measured, met in checks]
    table("Faults of recording", ["Check", "Measured", "Verdict"], rows)
    sys.exit(not all(met for *_, met in checks))
