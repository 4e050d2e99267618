"""An exception in any one part stays there: the daemon runs on, and another camera misses no event."""

import json
import sys
import urllib.request

import pytest

from sightd.daemon.transport.control import call
from tests.end_to_end import faulty_daemon
from tests.support.clips import pacing, write_clip
from tests.support.servers import SIGHTD, DaemonProcess, free_port, need

CONFIG = """
min_size = 80
loop = true
workers.count = 1
cameras.victim = {source = "victim.mp4", lines.middle = [[0.5, 0], [0.5, 1]]}
cameras.bystander = {source = "bystander.mp4", lines.middle = [[0.5, 0], [0.5, 1]]}
"""
PART_OF_FAULT = {
    "decoding": "camera",
    "planning": "camera",
    "tracking": "camera",
    "snapshots": "snapshot",
    "mqtt": "sink",
    "page": "page",
}


def page_status(daemon):
    try:
        with urllib.request.urlopen(call(daemon.state_dir, "page")[0] + "api/v1/status") as reply:
            return reply.status
    except urllib.request.HTTPError as error:
        return error.code


def wait_for_crossing(subscriber, camera):
    subscriber.drain()
    while not subscriber.wait_for(type="update", camera=camera, timeout=150)["crossed"]:
        pass


@pytest.mark.timeout(300)
def test_a_second_camera_misses_no_event(tmp_path, cleanup, mqtt_broker, start_process, subscribe):
    write_clip(tmp_path / "victim.mp4", pacing((faulty_daemon.VICTIM_WIDTH, 264)))
    write_clip(tmp_path / "bystander.mp4", pacing())
    fault_file = tmp_path / "fault"
    fault_file.touch()
    (tmp_path / "sitecustomize.py").write_text(faulty_daemon.WORKER_HOOK)
    over_mqtt = start_process(need("mosquitto_sub"), "-p", mqtt_broker.port, "-q", 1, "-t", "sightd/#", "-v")
    options = "--mqtt", mqtt_broker.url, "--web", f"127.0.0.1:{free_port()}"
    daemon = cleanup.enter_context(
        DaemonProcess(
            tmp_path, *options, config=CONFIG, env={"FAULT_FILE": fault_file, "PYTHONPATH": tmp_path}
        )
    )
    daemon.command[: len(SIGHTD)] = sys.executable, "-P", faulty_daemon.__file__
    subscriber = subscribe(daemon.events, "object/", "camera/", "gap/")
    daemon.start()
    wait_for_crossing(subscriber, "bystander")

    for fault, part in PART_OF_FAULT.items():
        errors_before = daemon.metric("sightd_errors_total", part=part)
        fault_file.write_text(fault)
        assert page_status(daemon) == (500 if fault == "page" else 200)
        daemon.wait_for_output(f"injected into {fault}")
        daemon.wait_until(lambda: daemon.metric("sightd_errors_total", part=part) > errors_before)  # noqa: B023
        wait_for_crossing(subscriber, "bystander")
        fault_file.write_text("")
    wait_for_crossing(subscriber, "victim")
    assert page_status(daemon) == 200
    assert daemon.metric("sightd_frames_total", camera="bystander", outcome="failed") == 0

    numbers = [event["seq"] for event in subscriber.drain()]
    assert numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    events = [event for event in subscriber.events if event["camera"] == "bystander"]
    assert [event["type"] for event in events if event["type"] != "update"] == ["online", "new"]
    # The person paces across the line, so a missed crossing would show as one direction twice.
    directions = [crossing["direction"] for event in events[1:] for crossing in event["crossed"]]
    assert len(directions) > len(PART_OF_FAULT)
    assert all(map(str.__ne__, directions, directions[1:]))

    def published_over_mqtt():
        payloads = (line.partition(" ")[2] for line in over_mqtt.output.split("\n")[:-1])
        return {
            json.loads(payload)["seq"]
            for payload in payloads
            if payload.startswith("{") and '"seq"' in payload
        }

    daemon.wait_until(
        lambda: {event["seq"] for event in events} <= published_over_mqtt(), "every event over MQTT"
    )
    assert daemon.stop() == 0
