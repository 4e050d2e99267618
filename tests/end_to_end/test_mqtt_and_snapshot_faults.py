"""Exceptions in one camera's snapshots and in the MQTT sink of a real daemon."""

import json

import pytest

from tests.support.clips import pacing, write_clip
from tests.support.servers import need

INJECTION = """
import itertools, sys

if {"run", "sightd.daemon.workers"} & set(sys.orig_argv):
    from sightd.daemon.events import object_images
    from sightd.daemon.sinks.mqtt.sink import MqttSink

    encode_images, deliver, deliveries = object_images.encode_images, MqttSink.deliver, itertools.count()

    def fail_for_the_first_camera(frame, requests):
        if frame.size[0] == 400:
            raise RuntimeError("injected")
        return encode_images(frame, requests)

    def fail_twice(self, events):
        if next(deliveries) in (0, 2):
            raise RuntimeError("injected")
        deliver(self, events)

    object_images.encode_images, MqttSink.deliver = fail_for_the_first_camera, fail_twice
"""


@pytest.mark.timeout(300)
def test_the_daemon_goes_on_and_no_event_is_missed(tmp_path, start_daemon, start_process, mqtt_broker):
    (tmp_path / "sitecustomize.py").write_text(INJECTION)
    clips = write_clip(tmp_path / "a.mp4", pacing((400, 300))), write_clip(tmp_path / "b.mp4", pacing())
    listen = [need("mosquitto_sub"), "-h", "127.0.0.1", "-p", str(mqtt_broker.port)]
    listener = start_process(*listen, "-t", "sightd/object/#", "-t", "sightd/camera/#")
    options = "--loop", "--min-size", 80, "--workers", 1, "--mqtt", mqtt_broker.url
    daemon = start_daemon(*clips, *options, env={"PYTHONPATH": str(tmp_path)})

    def forwarded():
        return [json.loads(line) for line in listener.output.splitlines() if line.endswith("}")]

    def first_objects():
        return {event["camera"]: event["id"] for event in reversed(forwarded()) if event["type"] == "new"}

    daemon.wait_until(lambda: len(first_objects()) == 2, "an object on each camera", 150)
    for command in "pause", "resume":  # more deliveries, in case one batch held all events so far
        assert daemon.ask(command, "cam1").returncode == 0
    daemon.wait_until(lambda: daemon.metric("sightd_errors_total", part="sink") == 2, "both exceptions")
    daemon.wait_until(lambda: daemon.metric("sightd_sink_up", sink="mqtt"), "the sink's restart")
    assert daemon.metric("sightd_errors_total", part="snapshot") >= 1
    assert daemon.stop() == 0

    stored = [json.loads(line) for line in daemon.ask("events", "--json").stdout.splitlines()]

    def identities(events):
        """A loaded machine's slow disk can add a gap, and send events without their seq."""
        return [(each["type"], each["camera"], each["time"]) for each in events if each["type"] != "gap"]

    listener.wait_until(lambda: len(forwarded()) >= len(identities(stored)), "every event")
    assert identities(forwarded()) == identities(stored)
    for camera, exit_code in ("cam1", 1), ("cam2", 0):
        snapshot = daemon.ask("events", "snapshot", first_objects()[camera], "--out", tmp_path / "a.jpg")
        assert snapshot.returncode == exit_code
