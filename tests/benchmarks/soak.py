"""Eight RTSP cameras with clips and alerts, and a fault every few seconds, for half an hour.

Beside the two local workers there is a remote one, behind a link that can be cut or slowed. A ninth camera
sends video that crashes a worker.

It exits 1 if a target is missed.

python -m tests.benchmarks.soak [--minutes N] [--fps N] [--seed N] [--keep DIR]
"""

import argparse
import json
import math
import os
import random
import re
import signal
import statistics
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import NamedTuple

import psutil

from sightd.daemon.clips.export import export_clip
from sightd.daemon.clips.library import ClipLibrary
from sightd.daemon.transport.control import call
from sightd.daemon.workers.backlog import MAX_WAIT_S
from sightd.daemon.workers.pool import HEARTBEAT_TIMEOUT_S
from tests.benchmarks.harness import execute, spread, table
from tests.benchmarks.link import Link
from tests.benchmarks.recording_faults import check_recording, plays
from tests.support.clips import pacing, write_clip
from tests.support.crashing_decoder import CRASHING_DECODER, POISON_WIDTH
from tests.support.receivers import HttpReceiver
from tests.support.servers import (
    DEMO_CLIP,
    SIGHTD,
    DaemonProcess,
    Process,
    RtspServer,
    Subscriber,
    free_port,
    wait_until,
)

CAMERAS = [f"cam{number}" for number in range(8)]
WORKERS = 2
CLIPS_GB = 0.5
"""Small enough for retention to delete clips during a full run."""
SLOW_LINK_BYTES_PER_S = 10_000
MAX_EXPORTED_CLIPS = 40
WARM_UP_FRACTION = 1 / 6
"""The fraction of the run before memory and descriptors are first compared."""


class Silences:
    """For each camera, the waits between frame events, as a plain subscriber sees them."""

    def __init__(self, address):
        self.healthy, self.recoveries = [], []
        """Seconds, camera and Unix time; for recoveries, from when the stream was back."""
        self.unsequenced = 0
        self.excused = {}
        """By camera, the Unix time before which its silence doesn't count."""
        self._last, self._back = {}, {}
        self._stopping = Event()
        self._thread = Thread(target=self._listen, args=[address])
        self._thread.start()

    def all_healthy(self):
        return len(self._last) == len(CAMERAS) and not self._back

    def interrupted(self, camera):
        if camera not in self._back:
            self.healthy.append((self._silence(camera, time.time()), camera, time.time()))
        self._back[camera] = math.inf

    def restored(self, camera):
        self._back[camera] = time.time()

    def stop(self):
        if not self._stopping.is_set():
            self._stopping.set()
            self._thread.join()
            for camera in self._last:
                self._note(camera, math.inf)

    def _listen(self, address):
        with Subscriber(address) as subscriber:
            while not self._stopping.is_set():
                if event := subscriber.receive(0.2):
                    subscriber.events.clear()
                    subscriber.topics.clear()
                    self.unsequenced += event.get("seq", 0) is None
                    if event["type"] == "frame":
                        self._note(event["camera"], event["time"])

    def _silence(self, camera, now):
        return now - max(self._last.get(camera, now), self.excused.get(camera, 0))

    def _note(self, camera, decoded):
        now = time.time()
        if camera not in self._back:
            self.healthy.append((self._silence(camera, now), camera, now))
        elif decoded > self._back[camera]:
            self.recoveries.append((now - self._back.pop(camera), camera, now))
        self._last[camera] = now


class Site:
    """Two RTSP servers with four cameras each, a daemon and its subscribers. Each fault is a method."""

    def __init__(self, folder, stack, random_source, fps):
        self.random_source, clip = random_source, folder / "clip.mp4"
        filters = f"scale=512:384,fps={fps}"
        execute("ffmpeg", "-nostdin", "-i", DEMO_CLIP, "-vf", filters, "-g", fps, "-bf", 0, clip)
        self.servers = [stack.enter_context(RtspServer(folder)).start() for _ in range(2)]
        self.server_of = {name: self.servers[number % 2] for number, name in enumerate(CAMERAS)}
        self.cameras = {name: server.publish(clip, name) for name, server in self.server_of.items()}
        self.webhook = stack.enter_context(HttpReceiver())
        self.webhook_is_up = True
        self.edges = dict.fromkeys(CAMERAS, 0.5)
        (folder / "sitecustomize.py").write_text(CRASHING_DECODER)
        self.poison = write_clip(folder / "poison.mp4", pacing((POISON_WIDTH, 240)))
        self.is_poisoned = False
        self.cameras_behind_link = 0
        self.link = stack.enter_context(Link(free_port()))
        self.daemon = stack.enter_context(
            DaemonProcess(folder, config=self._config(), env={"PYTHONPATH": folder})
        ).start()
        remote = [*SIGHTD, "worker", "--connect", f"tcp://127.0.0.1:{self.link.port}"]
        self.remote = stack.enter_context(
            Process(remote, folder / "remote.log", env={"PYTHONPATH": folder})
        ).start()
        watch = [*SIGHTD, "watch", "--events", self.daemon.events, "--since", 0, "--json"]
        self.watch = stack.enter_context(Process(watch, folder / "watch.log")).start()
        self.watch_stopped = False
        self.silences = Silences(self.daemon.events)
        stack.callback(self.silences.stop)
        self.daemon.wait_until(self.silences.all_healthy, "every camera", 180)

    def kill_worker(self):
        self._signal_a_worker(signal.SIGKILL)

    def stop_worker(self):
        self._signal_a_worker(signal.SIGSTOP)

    def cut_link(self):
        """For long enough to be noticed."""
        self._spoil_link(0, HEARTBEAT_TIMEOUT_S["remote"] + 4, HEARTBEAT_TIMEOUT_S["remote"] + 1)

    def slow_link(self):
        self._spoil_link(SLOW_LINK_BYTES_PER_S, 8, MAX_WAIT_S)

    def add_poison(self):
        """Until it has been blamed. It comes back as a new camera, with a clean record."""
        self.daemon.wait_until(lambda: self.daemon.metric("sightd_workers") == WORKERS + 1, "every worker")
        blamed = self.daemon.output.count("its video crashed a worker")
        for self.is_poisoned in True, False:
            self.daemon.config.write_text(self._config())
            call(self.daemon.state_dir, "reload", timeout=120)
            self.daemon.wait_until(lambda: self.daemon.output.count("its video crashed a worker") > blamed)
        if self.remote.process.poll() is not None:
            # Another machine would not take these cores to start, while one worker has every camera.
            self.daemon.wait_until(lambda: self.daemon.metric("sightd_workers", kind="local") == WORKERS)
            self.remote.start()
            self.daemon.wait_until(lambda: self.daemon.metric("sightd_workers", kind="remote"))

    def _spoil_link(self, bytes_per_s, seconds, noticed_after_s):
        """Cameras that are, or come to be, on the remote worker may be silent until that can be noticed."""
        started_at, behind = time.time(), set()
        self.link.bytes_per_s = bytes_per_s
        while time.time() < started_at + seconds:
            cameras = call(self.daemon.state_dir, "status")["cameras"]
            behind |= {each["name"] for each in cameras if " on " in (each["worker"] or "")}
            self.silences.excused = dict.fromkeys(behind, started_at + noticed_after_s)
            time.sleep(0.5)
        self.link.bytes_per_s = math.inf
        self.cameras_behind_link += len(behind)

    def restart_camera(self):
        self._restart([self.random_source.choice(CAMERAS)])

    def restart_server(self):
        server = self.random_source.choice(self.servers)
        self._restart([name for name in CAMERAS if self.server_of[name] is server], server)

    def stop_or_resume_subscriber(self):
        self.watch_stopped = not self.watch_stopped
        self.watch.signal(signal.SIGSTOP if self.watch_stopped else signal.SIGCONT)

    def stop_or_start_webhook(self):
        self.webhook_is_up = not self.webhook_is_up
        self.webhook.start() if self.webhook_is_up else self.webhook.stop()

    def reload(self):
        self.edges[self.random_source.choice(CAMERAS)] = self.random_source.uniform(0.2, 0.8)
        self.daemon.config.write_text(
            self._config() + ("mistake = 1" if self.random_source.random() < 0.2 else "")
        )
        self.daemon.signal(signal.SIGHUP)

    def _config(self):
        shared = (
            f"[workers]\ncount = {WORKERS}\nlisten = 'tcp://127.0.0.1:{self.link.target}'\n"
            f"[clips]\nretention_gb = {CLIPS_GB}\n"
            f'[alerts.left]\nzones = ["left"]\ncooldown = 20\nwebhook = "{self.webhook.url}"\n'
        )
        if self.is_poisoned:
            shared += f'[cameras.poison]\nsource = "{self.poison}"\nloop = true\n'
        return shared + "".join(
            f'[cameras.{name}]\nsource = "{server.url(name)}"\n'
            f"lines.gate = [[0.6, 0], [0.6, 1]]\n"
            f"zones.left = [[0, 0], [{self.edges[name]}, 0], [{self.edges[name]}, 1], [0, 1]]\n"
            for name, server in self.server_of.items()
        )

    def _signal_a_worker(self, number):
        with suppress(psutil.NoSuchProcess, IndexError):
            self.random_source.choice(psutil.Process(self.daemon.pid).children()).send_signal(number)

    def _restart(self, names, server=None):
        for name in names:
            self.silences.interrupted(name)
        if server:
            server.kill()
        for name in names:
            self.cameras[name].kill()
        time.sleep(self.random_source.uniform(0, 1))
        if server:
            server.start()
        for name in names:
            self.cameras[name].start()
            self.silences.restored(name)


FAULTS = [
    Site.kill_worker,
    Site.restart_camera,
    Site.reload,
    Site.stop_worker,
    Site.restart_server,
    Site.cut_link,
    Site.stop_or_resume_subscriber,
    Site.add_poison,
    Site.stop_or_start_webhook,
    Site.slow_link,
]
"""Taken in turn: at random, both workers would at times be down at once, which no daemon could hide."""


class Usage(NamedTuple):
    main_bytes: int
    all_bytes: int
    main_descriptors: int
    all_descriptors: int


def measure(site):
    """None unless every camera and worker is running, since one that is not uses less."""
    time.sleep(0.2)  # scrapes are work for the daemon too
    with suppress(psutil.NoSuchProcess):
        main = psutil.Process(site.daemon.pid)
        processes = [main, *main.children()]
        if (
            site.silences.all_healthy()
            and site.daemon.metric("sightd_workers") == len(processes) == WORKERS + 1
        ):
            sizes, descriptors = (
                [one.memory_info().rss for one in processes],
                [one.num_fds() for one in processes],
            )
            return Usage(sizes[0], sum(sizes), descriptors[0], sum(descriptors))
    return None


def inject_faults(site, seconds, fault_log):
    """Rounds of every fault. Returns the usage after each."""
    rounds, start = [], time.monotonic()
    while time.monotonic() < start + seconds:
        for fault in FAULTS:
            fault_log.write(f"{time.strftime('%T')} load {os.getloadavg()[0]:.1f} {fault.__name__}")
            earlier = len(site.silences.healthy)
            fault(site)
            time.sleep(site.random_source.uniform(2, 5))
            seconds_silent, camera, _ = max(site.silences.healthy[earlier:], default=(0, "none", 0))
            fault_log.write(f": {camera} was silent longest, {seconds_silent:.2f} s\n")
        usage = site.daemon.wait_until(lambda: measure(site), "every camera and worker to be back")
        fault_log.write(f"{time.strftime('%T')} {usage}\n")
        rounds.append(usage)
    return rounds


def stored_events(site):
    return [json.loads(line) for line in site.daemon.ask("events", "--json").stdout.splitlines()]


def compare_with_log(site):
    """The stored events, and whether the subscriber that was stopped got them all, once and in order."""

    def received():
        lines = site.watch.output.split("\n")[:-1]
        events = (json.loads(line) for line in lines if line.startswith("{") and '"seq":' in line)
        return [event | {"log": None, "seq": None} for event in events]

    site.watch.signal(signal.SIGCONT)
    stored = stored_events(site)
    with suppress(AssertionError):
        wait_until(lambda: len(received()) >= len(stored))
    return len(stored), received()[: len(stored)] == [event | {"log": None, "seq": None} for event in stored]


class Check(NamedTuple):
    name: str
    measured: str
    met: bool


def check_silences(silences):
    longest, camera, moment = max(silences.healthy)
    too_long = sum(seconds >= 2 for seconds, *_ in silences.healthy)
    clock = time.strftime("%T", time.localtime(moment))
    measured = f"{longest:.2f} s ({camera} at {clock}); {too_long} of 2 s or more"
    return Check("Longest silence of a healthy camera", measured, not too_long)


def check_alerts(site):
    if not site.webhook_is_up:
        site.stop_or_start_webhook()
    raised = {event["seq"] for event in stored_events(site) if event["type"] == "alert"}

    def undelivered():
        return raised - {request.json["seq"] for request in list(site.webhook.requests)}

    with suppress(AssertionError):
        wait_until(lambda: not undelivered(), timeout=120)
    missing = len(undelivered())
    return Check(
        "Alerts that reached the webhook",
        f"{len(raised) - missing} of {len(raised)}",
        bool(raised) and not missing,
    )


def check_objects(site):
    """Through every failover, an object starts once and ends once, and a line's counts go up by one."""
    in_view, seen, counts, wrong_objects, wrong_crossings = set(), set(), Counter(), 0, 0
    for event in stored_events(site):
        if event["type"] in ("new", "update", "end"):
            wrong_objects += event["id"] in seen if event["type"] == "new" else event["id"] not in in_view
            seen.add(event["id"])
            (in_view.discard if event["type"] == "end" else in_view.add)(event["id"])
            for crossing in event["crossed"]:
                key = event["camera"], crossing["direction"]
                wrong_crossings += crossing["count"] != counts[key] + 1
                counts[key] = crossing["count"]
    yield Check(
        "Objects started twice, or changed after their end",
        f"{wrong_objects} of {len(seen):,}",
        not wrong_objects,
    )
    yield Check(
        "Crossings lost or doubled",
        f"{wrong_crossings} of {counts.total():,}",
        0 == wrong_crossings < counts.total(),
    )
    blamed = set(re.findall(r"(\w+): offline: its video crashed", site.daemon.output))
    yield Check("Cameras blamed for a crash", ", ".join(sorted(blamed)), blamed == {"poison"})
    yield Check(
        "Cameras that were behind a bad link", str(site.cameras_behind_link), site.cameras_behind_link > 0
    )


def check_clips(site, folder):
    """Every file that the daemon left, and the clips of the last objects as a user would save them."""
    library = ClipLibrary(site.daemon.state_dir)
    files = list(library.folder.rglob("*.mp4"))
    playable = sum(map(plays, files))
    size_gb = sum(path.stat().st_size for path in files) / 1e9
    yield Check("Clip files that play", f"{playable} of {len(files)}", 0 < playable == len(files))
    yield Check("Size of the clips", f"{size_gb:.2f} GB of {CLIPS_GB}", size_gb <= 1.05 * CLIPS_GB)

    ended = [event for event in stored_events(site) if event["type"] == "end"][-MAX_EXPORTED_CLIPS:]
    clips = filter(None, map(library.for_object, ended))
    playable = sum(plays(export_clip(clip, folder / "exported.mp4").path) for clip in clips)
    yield Check("Last objects whose clip plays", f"{playable} of {len(ended)}", 0 < playable == len(ended))


def check_usage(rounds):
    """The median just after warm-up, against that at the end."""
    rounds = rounds[int(len(rounds) * WARM_UP_FRACTION) :]
    window = math.ceil(len(rounds) * WARM_UP_FRACTION)
    for field, values in zip(Usage._fields, zip(*rounds, strict=True), strict=True):
        before, after = statistics.median(values[:window]), statistics.median(values[-window:])
        whose = "the main process" if field.startswith("main") else "all processes"
        if field.endswith("bytes"):
            measured = f"{before / 1e6:.1f} to {after / 1e6:.1f} MB"
            yield Check(f"Memory of {whose}", measured, abs(after / before - 1) <= 0.05)
        else:
            yield Check(f"Open files of {whose}", f"{before:.0f} to {after:.0f}", after <= before + 1)


def soak(folder, seconds, fps, seed):
    with ExitStack() as stack:
        site = Site(folder, stack, random.Random(seed), fps)
        fault_log = stack.enter_context((folder / "faults.log").open("w", buffering=1))
        rounds = inject_faults(site, seconds, fault_log)
        site.silences.stop()
        stored, all_received = compare_with_log(site)
        lost = site.daemon.metric("sightd_events_lost_total")
        exceptions = site.daemon.metric("sightd_errors_total")
        alerts = check_alerts(site)
        status = site.daemon.stop()

    checks = [
        Check("Stored events that the subscriber got once, in order", f"of {stored:,}", all_received),
        Check("Events never stored", f"{lost:.0f}; {site.silences.unsequenced} had no seq", not lost),
        check_silences(site.silences),
        *check_usage(rounds),
        alerts,
        *check_objects(site),
        *check_clips(site, folder),
        *map(Check._make, check_recording(folder / "recording", seconds / 6)),
        Check("Unexpected exceptions", f"{exceptions:.0f}", not exceptions),
        Check("Exit status on SIGTERM", str(status), status == 0),
    ]
    rows = [[name, measured, "met" if met else "MISSED"] for name, measured, met in checks]
    title = f"Soak: {seconds / 60:g} minutes at {fps} fps, {len(rounds) * len(FAULTS)} faults"
    table(f"{title}, load {os.getloadavg()[2]:.1f}", ["Check", "Measured", "Verdict"], rows)
    if waits := [seconds for seconds, *_ in site.silences.recoveries]:
        print("\nA restarted camera was back after", spread(waits, " s"))
    return all(check.met for check in checks)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--fps", type=int, default=10, help="of each camera")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    options = parser.parse_args()
    with TemporaryDirectory(prefix="sightd-soak-") as scratch:
        if options.keep:
            options.keep.mkdir(parents=True)
        met = soak(options.keep or Path(scratch), options.minutes * 60, options.fps, options.seed)
    raise SystemExit(not met)


if __name__ == "__main__":
    main()
