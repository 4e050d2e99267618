"""Subscribers, workers and daemons that stop, restart or send nonsense."""

import os
import signal

import psutil
import pytest

from sightd.daemon.events.client import Client
from sightd.daemon.transport.control import call
from sightd.daemon.transport.keys import make_keys
from tests.support.clips import pacing, write_clip
from tests.support.namespaces import ip, make_two_hosts
from tests.support.servers import SIGHTD, DaemonProcess, free_port, need, sightd, wait_until

CAMERA = 'min_size = 80\nloop = true\ncameras.door.source = "walk.mp4"\n'


@pytest.fixture(autouse=True)
def clip(tmp_path):
    return write_clip(tmp_path / "walk.mp4", pacing())


def workers(daemon):
    return call(daemon.state_dir, "status")["workers"]


def set_worker_count(daemon, count):
    daemon.config.write_text(f"{CAMERA}workers.count = {count}")
    call(daemon.state_dir, "reload", timeout=120)


def wait_for_frames(daemon, count=3):
    def processed():
        return sum(camera["frames"]["processed"] for camera in call(daemon.state_dir, "status")["cameras"])

    enough = processed() + count
    daemon.wait_until(lambda: processed() >= enough, "frames to be processed", timeout=150)


def test_a_worker_that_dies_or_is_stopped_is_replaced(start_daemon):
    daemon = start_daemon(config=CAMERA + "workers.count = 1", wait=False)
    (starting,) = wait_until(psutil.Process(daemon.pid).children, "a worker's process")
    starting.suspend()
    daemon.wait_for_output(f"worker {starting.pid} was stopped")
    daemon.wait_for_output("metrics on")
    for fault in signal.SIGSTOP, signal.SIGKILL:
        wait_for_frames(daemon)
        (worker,) = workers(daemon)
        os.kill(worker["pid"], fault)
        daemon.wait_for_output(f"worker {worker['pid']} was killed")
    assert daemon.metric("sightd_worker_failures_total", reason="died") == 2

    wait_for_frames(daemon)
    orphans = psutil.Process(daemon.pid).children()
    daemon.signal(signal.SIGKILL)
    wait_until(lambda: all(map(has_ended, orphans)), "the workers to follow the daemon")


def test_objects_end_while_there_is_no_worker_and_the_camera_resumes(start_daemon, subscribe):
    daemon = start_daemon(config=CAMERA + "workers.count = 1")
    subscriber = subscribe(daemon.events, "object/", "camera/")
    first = subscriber.wait_for(type="new", timeout=150)
    set_worker_count(daemon, 0)
    assert subscriber.wait_for(type="end")["id"] == first["id"]
    assert daemon.ask("health").returncode == 1
    assert "door: no worker is ready" in daemon.ask("status").stdout

    set_worker_count(daemon, 1)
    assert subscriber.wait_for(type="new", timeout=150)["id"] > first["id"]
    assert not any(event["type"] == "offline" for event in subscriber.events)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_second_daemon_is_refused_and_a_stopped_subscriber_catches_up(
    tmp_path, start_daemon, start_process, subscribe
):
    daemon = start_daemon(config=CAMERA)
    healthy = subscribe(daemon.events)
    stopped = start_process(*SIGHTD, "watch", "--events", daemon.events, "--json", "--since", 0)
    stopped.wait_for_output('"online"', timeout=150)
    stopped.signal(signal.SIGSTOP)

    second = sightd(*daemon.command[len(SIGHTD) :])
    assert second.returncode == 1
    assert (
        second.stderr == f"sightd: another sightd is already running on the state folder {daemon.state_dir}\n"
    )
    call(daemon.state_dir, "pause", camera="door")
    last = healthy.wait_for(type="offline")["seq"]

    stopped.signal(signal.SIGCONT)
    stopped.wait_for_output('"offline"')
    with Client(daemon.events, since=0) as late:
        assert [late.receive(60)["seq"] for _ in range(last)] == list(range(1, last + 1))


def test_subscribers_and_remote_workers_outlast_a_restart(tmp_path, start_daemon, start_process, subscribe):
    address = f"tcp://127.0.0.1:{free_port()}"
    worker = start_process(*SIGHTD, "worker", "--connect", address)
    daemon = start_daemon(config=CAMERA + f'workers = {{count = 0, listen = "{address}"}}')
    subscriber = subscribe(daemon.events)
    before = subscriber.wait_for(type="new", timeout=150)
    daemon.start()
    after = subscriber.wait_for(type="new")
    assert (after["log"], after["seq"] > before["seq"], after["id"] > before["id"]) == (
        before["log"],
        True,
        True,
    )
    assert worker.stop() == 0
    daemon.wait_for_output(" left")
    assert daemon.metric("sightd_workers", kind="remote") == 0


@pytest.fixture
def two_hosts(cleanup):
    return make_two_hosts(cleanup)


def test_another_machine_needs_a_listed_key_and_survives_a_cut_link(
    tmp_path, two_hosts, cleanup, start_process
):
    here, there = ([need("ip"), "netns", "exec", name] for name in two_hosts)
    key_file, barn = make_keys(tmp_path, ["barn"], "worker")
    _, phone = make_keys(tmp_path, ["phone"], "subscriber")
    only_barn = key_file.read_text()
    _, shed = make_keys(tmp_path, ["shed"], "worker")
    with_shed = key_file.read_text()
    key_file.write_text(only_barn)
    address, events = "tcp://192.0.2.1:7000", "tcp://192.0.2.1:7001"
    settings = f'key_file = "daemon.key"\nworkers = {{count = 0, listen = "{address}"}}'
    daemon = cleanup.enter_context(DaemonProcess(tmp_path, config=CAMERA + settings))
    daemon.command = [*here, *daemon.command, "--events", events]
    daemon.start(wait=False).wait_for_output("workers on")

    def join(*key):
        return start_process(*there, *SIGHTD, "worker", "--connect", address, *key)

    def watch(*key):
        return start_process(*there, *SIGHTD, "watch", "--events", events, "--json", "frame/", *key)

    worker, unlisted, keyless = join("--key", barn), join("--key", shed), join()
    subscriber, stranger = watch("--key", phone), watch()
    subscriber.wait_for_output('"detections"', timeout=150)
    assert (unlisted.process.wait(60), keyless.process.wait(60)) == (1, 1)
    assert "not on the daemon's allow-list" in unlisted.output
    assert "give --key" in keyless.output

    ip(f"-n {two_hosts[1]} link set dev wire down")
    daemon.wait_until(lambda: not workers(daemon), "the worker to be given up")
    worker.wait_for_output("waiting for the daemon")
    ip(f"-n {two_hosts[1]} link set dev wire up")
    wait_for_frames(daemon)
    assert '"type"' not in stranger.output

    key_file.write_text(with_shed)
    call(daemon.state_dir, "reload")
    unlisted.start().wait_for_output("working for")
    key_file.write_text(only_barn)
    assert "withdrawing a key needs a restart" in daemon.ask("reload").stderr
