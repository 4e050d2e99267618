"""Webcams that vanish, cameras that hang up, and exceptions, each beside a healthy camera."""

import json
import os
import subprocess
import time

import pytest

from sightd.daemon.transport.control import call
from tests.support.cameras.mock import MockCamera, jpeg, mjpeg
from tests.support.cameras.webcam import DEVICE, make_webcam
from tests.support.clips import VIDEO_FIXTURES, assert_plays, pacing, scene, shows_the_person, write_clip
from tests.support.servers import sightd

OPTIONS = "--min-size", 80, "--workers", 1

# Each stage has a camera of its own, known by its width. Its fifth and tenth calls raise.
INJECTION = """
import sys

def inject(owner, method, is_faulty):
    original, calls = getattr(owner, method), []

    def faulty(self, first, *rest, **options):
        if is_faulty(self, first):
            calls.append(None)
            if len(calls) in (5, 10):
                raise RuntimeError("injected")
        return original(self, first, *rest, **options)

    setattr(owner, method, faulty)

if "sightd.daemon.workers" in sys.orig_argv:
    from sightd.pipeline.stream.scene import Scene
    from sightd.pipeline.video import PacketDecoder

    inject(PacketDecoder, "decode", lambda decoder, _: decoder.codec.width == 328)
    inject(Scene, "plan", lambda _, luma: luma.shape[1] == 336)
    inject(Scene, "update", lambda _, plan: plan.luma.shape[1] == 344)
"""
WIDTHS = {"healthy": 320, "decoding": 328, "planning": 336, "tracking": 344}


def first_object(daemon):
    return json.loads(daemon.ask("events", "--type", "new", "--json").stdout.splitlines()[0])["id"]


def camera_status(daemon, name):
    return next(each for each in call(daemon.state_dir, "status")["cameras"] if each["name"] == name)


def test_an_exception_restarts_its_camera_and_disturbs_no_other(tmp_path, start_daemon):
    (tmp_path / "sitecustomize.py").write_text(INJECTION)
    config = ""
    for name, width in WIDTHS.items():
        write_clip(tmp_path / f"{name}.mp4", pacing((width, 240)))
        config += f'cameras.{name}.source = "{name}.mp4"\n'
    daemon = start_daemon("--loop", *OPTIONS, config=config, env={"PYTHONPATH": str(tmp_path)})
    daemon.wait_until(lambda: daemon.metric("sightd_errors_total", part="camera") == 6, timeout=150)
    daemon.wait_until(lambda: all(camera_status(daemon, name)["objects"] == 1 for name in WIDTHS))
    events = [json.loads(line) for line in daemon.ask("events", "--json").stdout.splitlines()]
    for name in WIDTHS:
        own = [each for each in events if each["camera"] == name and each["type"] != "update"]
        if name == "healthy":
            assert [each["type"] for each in own] == ["online", "new"]
        else:
            reasons = [each["reason"] for each in own if each["type"] == "offline"]
            assert reasons == ["internal error (RuntimeError)"] * 2
    assert daemon.output.count("RuntimeError: injected") == 3


def test_a_truncated_file_is_reported_once_however_often_it_loops(start_daemon):
    daemon = start_daemon(VIDEO_FIXTURES / "truncated.mp4", "--loop", *OPTIONS)
    daemon.wait_for_output("truncated.mp4 is damaged", 150)
    first_pass = sum(camera_status(daemon, "cam1")["frames"].values())
    daemon.wait_until(lambda: sum(camera_status(daemon, "cam1")["frames"].values()) > 2 * first_pass)
    assert daemon.output.count("is damaged") == 1


def test_any_colour_matrix_gives_a_snapshot(start_daemon):
    daemon = start_daemon(VIDEO_FIXTURES / "colour-matrix-8.mp4")
    assert daemon.process.wait(150) == 0
    assert (
        daemon.ask("events", "snapshot", first_object(daemon), "--out", daemon.state_dir / "1.jpg").returncode
        == 0
    )


def test_a_raw_webcam_is_unplugged_paused_and_stalls_and_comes_back_each_time(
    tmp_path, start_daemon, subscribe
):
    webcam = tmp_path / "webcam"
    daemon = start_daemon(DEVICE, "--clips", *OPTIONS, env=make_webcam(webcam, scene(100), mjpeg=False))
    subscriber = subscribe(daemon.events)

    def sees_the_person():
        return shows_the_person(subscriber.wait_for(type="frame", timeout=150))

    assert sees_the_person()
    daemon.wait_until(lambda: camera_status(daemon, "cam1")["objects"])
    for fault, reason in ("unplugged", "the webcam was unplugged"), ("stalled", "the stream stalled"):
        (webcam / fault).touch()
        started = time.time()
        offline = subscriber.wait_for(type="offline")
        assert (offline["reason"], camera_status(daemon, "cam1")["objects"]) == (reason, 0)
        assert offline["time"] - started < 9
        (webcam / fault).unlink()
        subscriber.wait_for(type="online")
        assert sees_the_person()
    call(daemon.state_dir, "pause", camera="cam1")
    call(daemon.state_dir, "resume", camera="cam1")
    subscriber.wait_for(type="online")
    assert sees_the_person()
    assert daemon.stop() == 0
    assert "used after close" not in daemon.output
    assert daemon.ask("events", "clip", first_object(daemon), "--out", tmp_path / "1.mp4").returncode == 0
    assert assert_plays(tmp_path / "1.mp4")[0]["codec_name"] == "h264"


@pytest.mark.parametrize(
    ("settings", "requested", "report"),
    [
        ("", "MJPG 320x240", "mjpeg 320x240"),
        ('webcam_format = "YUYV"\nwebcam_size = "1280x720"', "YUYV 1280x720", "rawvideo 320x240"),
        ('webcam_format = "h264"', None, "it does not offer webcam_format = 'h264'"),
    ],
)
def test_a_webcam_is_read_as_mjpeg_unless_the_config_says_otherwise(tmp_path, settings, requested, report):
    webcam = tmp_path / "webcam"
    (tmp_path / "a.toml").write_text(f'[cameras.desk]\nsource = "{DEVICE}"\n{settings}')
    env = os.environ | make_webcam(webcam, scene(), mjpeg=True)
    assert report in sightd("check", tmp_path / "a.toml", "--probe", env=env).stdout
    assert not requested or (webcam / "requested").read_text() == requested


def test_a_webcam_whose_mjpeg_is_broken_is_read_raw(tmp_path):
    env = os.environ | make_webcam(tmp_path / "webcam", scene(), mjpeg=False)
    (tmp_path / "webcam/mjpg").write_bytes(bytes(1000))
    result = sightd("init", DEVICE, "--out", tmp_path / "a.toml", env=env, stdin=subprocess.DEVNULL)
    assert "rawvideo 320x240" in result.stdout
    assert "used after close" not in result.stderr


def test_a_camera_that_keeps_hanging_up_is_reported_once_and_still_watched(start_daemon):
    with MockCamera(mjpeg([jpeg()] * 3)) as camera:
        daemon = start_daemon(camera.url(), *OPTIONS)
        daemon.wait_until(lambda: camera_status(daemon, "cam1")["unstable"], timeout=150)
        enough = camera.connections + 4
        daemon.wait_until(lambda: camera.connections >= enough)
        assert daemon.output.count("unstable") == 1
        assert daemon.output.count("cam1: offline") == 3
    daemon.wait_until(lambda: camera_status(daemon, "cam1")["state"] == "offline")
