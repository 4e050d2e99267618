"""Checking, reloading, pausing and looking, and what systemd is told."""

import json
import os
import signal
import socket
import urllib.request
from dataclasses import replace
from pathlib import Path

import cv2
import pytest

from sightd.daemon.transport.control import call
from sightd.models.catalog import load_model, save_model
from tests.support.clips import pacing, write_clip
from tests.support.servers import SIGHTD, free_port, sightd

SHARED = "min_size = 80\nloop = true\nworkers.count = 1\n"


def config(*names, more=""):
    return SHARED + "".join(f'cameras.{name}.source = "walk.mp4"\n' for name in names) + more


@pytest.fixture(autouse=True)
def clip(tmp_path):
    return write_clip(tmp_path / "walk.mp4", pacing())


def test_check_reports_cameras_or_the_mistake(tmp_path):
    path = tmp_path / "sightd.toml"
    path.write_text(config("door"))
    report = json.loads(sightd("check", path, "--probe", "--json").stdout)
    video = {"codec": "h264", "width": 320, "height": 240, "fps": 10, "keyframe_interval": 1}
    assert report == {
        "ok": True,
        "cameras": [{"name": "door", "source": "walk.mp4", "labels": ["person"], "warnings": [], **video}],
    }
    path.write_text(config("door", more='cameras.door.models = "nobody.sightd"'))
    refusal = sightd("check", path, "--json")
    assert refusal.returncode == 1
    assert json.loads(refusal.stdout)["error"].startswith(f"{path}: cameras.door: model ")


def test_a_reload_touches_only_what_changed_and_a_bad_one_nothing(tmp_path, start_daemon, subscribe):
    daemon = start_daemon(config=config("kept", "swapped", "removed"))
    subscriber = subscribe(daemon.events)
    subscriber.wait_for(type="frame", camera="swapped", timeout=150)
    daemon.wait_until(lambda: daemon.metric("sightd_objects_present") == 3, "an object in each camera")

    for text, why in [
        (config("kept", more="min_sise = 3"), "min_sise: unknown key; did you mean min_size?"),
        (
            config("kept", more='workers.listen = "tcp://127.0.0.1:0"'),
            "workers.listen: changing this needs a restart",
        ),
    ]:
        daemon.config.write_text(text)
        refusal = daemon.ask("reload")
        assert refusal.returncode == 1
        assert why in refusal.stderr
    assert len(call(daemon.state_dir, "status")["cameras"]) == 3

    save_model(replace(load_model("person"), metadata={"copy": True}), tmp_path / "copy.sightd")
    daemon.config.write_text(
        config("kept", "swapped", "added", more='cameras.swapped.models = "copy.sightd"')
    )
    changes = json.loads(daemon.ask("reload", "--json").stdout)
    assert changes == {"added": ["added"], "changed": ["swapped"], "removed": ["removed"]}
    assert subscriber.wait_for(type="offline", camera="removed")["reason"] == "removed from the config"
    subscriber.wait_for(type="new", camera="added")
    assert {each["camera"] for each in subscriber.events if each["type"] in ("end", "offline")} == {"removed"}
    assert daemon.metric("sightd_frames_total", outcome="failed") == 0
    assert 'camera="removed"' not in daemon.scrape()

    save_model(replace(load_model("person"), label="walker"), tmp_path / "copy.sightd")
    daemon.signal(signal.SIGHUP)
    assert subscriber.wait_for(type="new", label="walker")["camera"] == "swapped"
    assert [daemon.metric("sightd_reloads_total", outcome=each) for each in ("refused", "applied")] == [2, 2]


def test_a_sighup_during_start_up_is_held_until_the_daemon_is_ready(start_daemon):
    daemon = start_daemon(config=config("door"), wait=False)
    maps = Path(f"/proc/{daemon.pid}/maps")
    daemon.wait_until(lambda: "numpy" in maps.read_text(), "the slow imports")
    daemon.signal(signal.SIGHUP)
    daemon.wait_for_output("reloaded: no camera changed", timeout=150)
    assert call(daemon.state_dir, "status")["ready"]


def test_a_camera_can_be_disabled_and_enabled_again(start_daemon, subscribe):
    daemon = start_daemon(config=config("door", "yard", more="cameras.yard.enabled = false"))
    subscriber = subscribe(daemon.events)
    subscriber.wait_for(type="new", camera="door", timeout=150)
    assert "yard is disabled" in daemon.ask("status").stdout
    assert "enabled = false" in daemon.ask("resume", "yard").stderr
    assert 'camera="yard"' not in daemon.scrape()

    daemon.config.write_text(config("door", "yard", more="cameras.door.enabled = false"))
    assert call(daemon.state_dir, "reload") == {"added": ["yard"], "changed": [], "removed": ["door"]}
    assert subscriber.wait_for(type="offline", camera="door")["reason"] == "disabled"
    subscriber.wait_for(type="new", camera="yard")


def test_it_runs_without_a_home_directory(tmp_path, start_daemon, subscribe):
    """As under systemd's DynamicUser without libnss-systemd. The workers inherit it."""
    (tmp_path / "sitecustomize.py").write_text(
        "import os, pwd\nos.environ.pop('HOME', None)\npwd.getpwuid = lambda uid: {}[uid]\n"
    )
    cache = os.environ.get("NUMBA_CACHE_DIR") or str(Path.home() / ".cache/sightd")
    daemon = start_daemon(config=config("door"), env={"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": cache})
    subscribe(daemon.events).wait_for(type="new", timeout=150)


def test_a_camera_can_be_paused_resumed_and_looked_at(tmp_path, start_daemon, subscribe):
    daemon = start_daemon(config=config("door"))
    subscriber = subscribe(daemon.events)
    subscriber.wait_for(type="new", timeout=150)
    for name, options in ("plain.png", []), ("drawn.JPG", ["--draw"]):
        saved = daemon.ask("snapshot", "door", "--out", tmp_path / name, "--json", *options)
        assert cv2.imread(json.loads(saved.stdout)["path"]).shape == (240, 320, 3)

    assert daemon.ask("pause", "door").stdout == "door: paused\n"
    assert subscriber.wait_for(type="offline")["reason"] == "paused"
    assert any(each["type"] == "end" for each in subscriber.events)
    assert daemon.metric("sightd_camera_paused", camera="door") == 1
    assert daemon.ask("snapshot", "door").stderr == "sightd: door has no image: it is paused\n"
    assert (
        "no camera is named dor; there are: door; did you mean 'door'?" in daemon.ask("resume", "dor").stderr
    )
    assert daemon.ask("health").stdout == "0 of 1 cameras online, 1 workers\n"
    assert daemon.ask("resume", "door").returncode == 0
    subscriber.wait_for(type="new")

    found = sightd("status", "--json", env=os.environ | {"STATE_DIRECTORY": str(daemon.state_dir)})
    assert json.loads(found.stdout)["cameras"][0]["state"] == "online"


def test_a_command_says_when_no_daemon_runs(tmp_path):
    status = sightd("status", "--state-dir", tmp_path)
    assert (status.returncode, status.stderr.split(";")[0]) == (
        1,
        f"sightd: no daemon is running in {tmp_path}",
    )


def test_systemd_is_told_that_it_is_ready_and_alive_though_its_camera_is_dead(tmp_path, start_daemon):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(name := f"\0sightd-test-{free_port()}")
        manager.settimeout(150)
        log = tmp_path / "daemon.log"
        log.touch()
        journal = f"{log.stat().st_dev}:{log.stat().st_ino}"
        env = {"NOTIFY_SOCKET": f"@{name[1:]}", "WATCHDOG_USEC": "600000", "JOURNAL_STREAM": journal}
        daemon = start_daemon(f"rtsp://127.0.0.1:{free_port()}/cam", env=env)
        messages = iter(lambda: manager.recv(1000).decode(), None)
        awaited = {"READY=1", "STATUS=0 of 1 cameras online, 1 workers"}
        while awaited:
            awaited.discard(next(messages))
        with urllib.request.urlopen(daemon.metrics_url.replace("metrics", "healthz")) as reply:
            assert json.load(reply) == {"healthy": True, "workers": 1, "cameras": 1, "online": 0}
        assert [next(messages) for _ in range(3)] == ["WATCHDOG=1"] * 3
        daemon.signal(signal.SIGTERM)
        assert "STOPPING=1" in messages
    assert "<4>cam1: offline: connection refused" in daemon.output


def test_the_watchdog_is_not_notified_while_the_event_loop_hangs(tmp_path, start_process):
    hang_on_request = (
        "import signal, time; from sightd.daemon.cli import main;"
        "signal.signal(signal.SIGUSR1, lambda *_: (print('hung', flush=True), time.sleep(100))); main()"
    )
    ports = "--events=tcp://127.0.0.1:0", "--replay=tcp://127.0.0.1:0", "--metrics=127.0.0.1:0"
    options = tmp_path / "walk.mp4", "--workers=0", "--state-dir", tmp_path, *ports
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(name := f"\0sightd-test-{free_port()}")
        manager.settimeout(150)
        env = {"NOTIFY_SOCKET": f"@{name[1:]}", "WATCHDOG_USEC": "300000"}
        daemon = start_process(SIGHTD[0], "-c", hang_on_request, "run", *options, env=env)
        assert b"WATCHDOG=1" in iter(lambda: manager.recv(1000), None)
        daemon.signal(signal.SIGUSR1)
        daemon.wait_for_output("hung")
        manager.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(20):  # those sent before it hung
                manager.recv(1000)
