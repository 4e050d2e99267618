"""A real daemon whose workers are killed, stopped, crashed by a stream or too slow."""

import json
import os
import signal
from itertools import pairwise
from urllib.parse import quote

from sightd.daemon.transport.control import call
from tests.support.clips import pacing, write_clip
from tests.support.crashing_decoder import CRASHING_DECODER, POISON_WIDTH
from tests.support.fake_worker import FakeWorker
from tests.support.servers import free_port

GATE = "lines.gate = [[0.5, 0], [0.5, 1]]"
SLOW_WIDTH = 336
SLOW_SEARCH = f"""
import sys, time

if "sightd.daemon.workers" in sys.orig_argv:
    from sightd.pipeline.tracking import FrameTracker

    process = FrameTracker.process

    def slow(self, frame, *rest):
        time.sleep(0.3 * (frame.size[0] == {SLOW_WIDTH}))
        return process(self, frame, *rest)

    FrameTracker.process = slow
"""


def status_of(daemon, name):
    return next(each for each in call(daemon.state_dir, "status")["cameras"] if each["name"] == name)


def config_of(tmp_path, workers, **widths):
    (tmp_path / "sitecustomize.py").write_text(CRASHING_DECODER + SLOW_SEARCH)
    config = f"min_size = 80\nloop = true\nworkers.count = {workers}\n"
    for name, width in widths.items():
        write_clip(tmp_path / f"{name}.mp4", pacing((width, 240)))
        config += f'[cameras.{name}]\nsource = "{name}.mp4"\n{GATE}\n'
    return config


def test_objects_and_counts_outlast_workers_that_are_killed_stopped_or_crashed(
    tmp_path, start_daemon, subscribe
):
    config = config_of(tmp_path, 2, door=320, poison=POISON_WIDTH)
    daemon = start_daemon(config=config + "enabled = false", env={"PYTHONPATH": str(tmp_path)})
    subscriber = subscribe(daemon.events, "object/door/", "camera/door/")

    def wait_for_crossing():
        daemon.wait_until(lambda: daemon.metric("sightd_workers") == 2, "both workers", 150)
        subscriber.drain()
        while not subscriber.wait_for(type="update", timeout=150)["crossed"]:
            pass

    for fault in signal.SIGKILL, signal.SIGSTOP:
        wait_for_crossing()
        pid = int(daemon.wait_until(lambda: status_of(daemon, "door")["worker"]))
        os.kill(pid, fault)
        daemon.wait_for_output(f"worker {pid} was killed")
    wait_for_crossing()
    daemon.config.write_text(config)
    call(daemon.state_dir, "reload", timeout=120)
    daemon.wait_for_output(
        "poison: offline: its video crashed a worker again; it is left alone for 1 min", 150
    )
    assert daemon.output.count("was killed by signal 11") == 2
    assert daemon.metric("sightd_workers") >= 1
    wait_for_crossing()
    for command in "pause", "resume":
        call(daemon.state_dir, command, camera="poison")
    daemon.wait_for_output("it is left alone for 2 min", 150)

    events = [
        json.loads(line) for line in daemon.ask("events", "--camera", "door", "--json").stdout.splitlines()
    ]
    assert [event["type"] for event in events if event["type"] != "update"] == ["online", "new"]
    # The person paces across the line, so a crossing that is lost or doubled shows as one direction twice.
    crossings = [each for event in events[1:] for each in event["crossed"]]
    assert all(a["direction"] != b["direction"] for a, b in pairwise(crossings))
    assert [each["count"] for each in crossings] == [1 + n // 2 for n in range(len(crossings))]


def test_lasting_overload_is_shared_and_reported_and_events_stay_fresh(tmp_path, start_daemon):
    daemon = start_daemon(
        config=config_of(tmp_path, 1, a=SLOW_WIDTH, b=SLOW_WIDTH), env={"PYTHONPATH": str(tmp_path)}
    )
    daemon.wait_for_output("a: detection cannot keep up", 150)
    daemon.wait_until(lambda: status_of(daemon, "b")["frames"]["processed"] > 12)
    reports = [status_of(daemon, name) for name in "ab"]
    assert all(each["frames"]["dropped"] > each["frames"]["processed"] for each in reports)
    assert abs(reports[0]["frames"]["processed"] - reports[1]["frames"]["processed"]) <= 4
    assert max(each["lag_seconds"] for each in reports) < 3
    assert "b: detection cannot keep up" in daemon.ask("status").stdout
    assert daemon.metric("sightd_camera_overloaded") == 2


def test_a_remote_worker_gets_no_password_address_or_name(tmp_path, rtsp_server, start_daemon):
    rtsp_server.publish(write_clip(tmp_path / "a.mp4", pacing()), "pathtoken")
    address, password = f"tcp://127.0.0.1:{free_port()}", "hunter/2"
    camera = f'[cameras.bedroom]\nsource = "{rtsp_server.url("pathtoken")}"\n'
    camera += f'username = "viewer"\npassword = "{password}"'
    daemon = start_daemon(config=f'workers = {{count = 0, listen = "{address}"}}\n{camera}')
    with FakeWorker(address) as worker:
        daemon.wait_until(lambda: len(worker.messages("packets")) > 3)
    received = b"".join(frame for frames in worker.received for frame in frames)
    for secret in password, quote(password, safe=""), "pathtoken", "viewer", "bedroom", "127.0.0.1":
        assert secret.encode() not in received
