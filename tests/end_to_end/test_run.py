"""`sightd run` and `sightd demo` from start to end."""

import re
import socket
import subprocess
import time
from pathlib import Path

import cv2
import psutil
import pytest

from sightd.daemon.metrics import CAMERA_STAGES
from sightd.pipeline.video import read_video
from tests.support.clips import pacing, shows_the_person, write_clip
from tests.support.servers import DEMO_CLIP, ROOT, free_port, need, sightd


def test_from_an_rtsp_server_to_a_plain_subscriber_and_prometheus(rtsp_server, start_daemon, subscribe):
    rtsp_server.publish()
    daemon = start_daemon(rtsp_server.url(), "--min-size", 50, "--clips", config="[alerts.all]")
    subscriber = subscribe(daemon.events)
    frame = subscriber.wait_for(type="frame", timeout=150)
    assert subscriber.topics[-1] == "frame/cam1/"
    assert (frame["v"], frame["camera"], frame["width"], frame["height"]) == (1, "cam1", 768, 576)
    assert 0 < time.time() - frame["time"] < 30
    assert subscriber.wait_for(type="new", label="person")["seq"] > 1
    assert subscriber.topics[-1] == "object/cam1/person/"

    scrape = daemon.scrape()
    lint = subprocess.run([need("promtool"), "check", "metrics"], input=scrape.encode(), capture_output=True)
    assert (lint.returncode, lint.stdout + lint.stderr) == (0, b"")
    manual = (ROOT / "docs/deploy.md").read_text()
    assert [name for name in re.findall(r"^# TYPE (\w+)", scrape, re.M) if f"`{name}" not in manual] == []
    assert all(
        daemon.metric("sightd_stage_seconds_sum", stage=stage) > 0
        for stage in (*CAMERA_STAGES, "integral", "cascade", "verify")
    )
    assert daemon.metric("sightd_frame_latency_seconds_count", camera="cam1") > 0
    assert daemon.metric("sightd_windows_total", stage="cascade") > 0
    assert daemon.metric("sightd_camera_up", camera="cam1") == 1
    assert daemon.metric("sightd_process_resident_memory_bytes", process="workers") > 1e7
    assert re.search(r"^cam1 +online +768x576 ", daemon.ask("status").stdout, re.M)

    processes = psutil.Process(daemon.pid).children()
    assert {each.laddr.ip for each in psutil.Process(daemon.pid).net_connections()} == {"127.0.0.1"}
    assert daemon.stop() == 0
    assert processes
    assert not any(process.is_running() for process in processes)
    assert subscriber.wait_for(type="offline")["reason"] == "the daemon stopped"


def test_files_play_once_and_then_the_daemon_exits(tmp_path, start_daemon, subscribe):
    clips = [write_clip(tmp_path / f"{length}.mp4", pacing()[:length]) for length in (5, 25)]
    daemon = start_daemon(*clips, "--min-size", 80, "--workers", 1)
    subscriber = subscribe(daemon.events)
    assert shows_the_person(subscriber.wait_for(type="frame", camera="cam2", timeout=150))
    assert subscriber.wait_for(type="offline", camera="cam2")["reason"] == "the file ended"
    assert daemon.process.wait(60) == 0
    assert "cam2: looking for person from 80 px tall" in daemon.output


def test_the_demo_ends_by_itself_with_a_summary_a_clip_and_an_image(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    demo = sightd("demo", timeout=170)
    assert demo.returncode == 0, demo.stderr
    assert re.search(r"new +person", demo.stdout)
    assert re.search(r"median [\d.]+ ms, p99 [\d.]+ ms", demo.stdout)
    assert re.search(r"alert +rule junction, person", demo.stdout)
    clip, image = (Path(line.split()[-1]) for line in demo.stdout.splitlines()[-2:])
    assert sum(1 for _ in read_video(clip)) > 10
    assert cv2.imread(image).shape == (576, 768, 3)
    assert set(tmp_path.iterdir()) == {clip, image}


def test_bench_says_where_the_time_goes_or_why_it_cannot():
    bench = sightd("bench", DEMO_CLIP, "--seconds", 2, timeout=170)
    assert bench.returncode == 0, bench.stderr
    for stage in "decode", "motion", "cascade", "track":
        assert float(re.search(rf"^{stage} +([\d.]+) ms", bench.stdout, re.M)[1]) > 0
    assert re.search(r"can carry \d+ ", bench.stdout)
    url = f"rtsp://127.0.0.1:{free_port()}/cam"
    refusal = sightd("bench", url)
    assert (refusal.returncode, refusal.stderr) == (1, f"sightd: {url}: connection refused\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.mp4"], "missing.mp4: No such file"),
        (["rtps://me:hush@127.0.0.1/live"], "not a valid URL"),
        ([DEMO_CLIP, "--model", DEMO_CLIP], f"model {DEMO_CLIP}: "),
        ([DEMO_CLIP, "--min-size", 0], "min_size: "),
        ([], "give a source"),
    ],
    ids=["file", "url", "model", "size", "nothing"],
)
def test_a_mistake_gives_one_line_and_a_failure(start_daemon, arguments, message):
    daemon = start_daemon(*arguments, wait=False)
    assert daemon.process.wait(60) == 1
    (line,) = daemon.output.splitlines()
    assert message in line
    assert "hush" not in line


@pytest.mark.parametrize(("purpose", "scheme"), [("events", "tcp://"), ("metrics", "")])
def test_a_port_in_use_is_named(tmp_path, purpose, scheme):
    ports = {"events": "tcp://127.0.0.1:0", "replay": "tcp://127.0.0.1:0", "metrics": "127.0.0.1:0"}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = ports[purpose] = f"{scheme}127.0.0.1:{taken.getsockname()[1]}"
        run = sightd("run", DEMO_CLIP, "--state-dir", tmp_path, *(f"--{key}={ports[key]}" for key in ports))
    assert run.returncode == 1
    assert run.stderr == f"sightd: cannot listen for {purpose} on {address}: Address already in use\n"
