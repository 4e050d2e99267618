"""Objects from outside, by the command, the API and MQTT, on a camera that sees nobody."""

import json
import subprocess

import pytest

from sightd.daemon.events.feedback import FeedbackStore
from sightd.daemon.events.objects import ObjectQueries
from sightd.daemon.events.snapshots import decode_image
from sightd.daemon.triggers import MAX_OPEN_PER_CAMERA, Trigger, parse_trigger
from sightd.models.errors import SightdError
from tests.support.clips import assert_plays, scene, write_clip
from tests.support.page_client import Api, link_of
from tests.support.receivers import HttpReceiver
from tests.support.servers import free_port, need


def test_a_trigger_gets_a_picture_a_clip_and_alerts(tmp_path, start_daemon, subscribe, mqtt_broker, cleanup):
    webhook = cleanup.enter_context(HttpReceiver())
    write_clip(tmp_path / "empty.mp4", [scene()] * 100)
    config = f"""
        workers.count = 1
        clips = {{ before = 1, after = 0 }}
        mqtt = {{ url = "{mqtt_broker.url}", commands = true }}
        cameras.door = {{ source = "empty.mp4", loop = true }}
        cameras.shed.source = "rtsp://127.0.0.1:{free_port()}/"
        alerts.bell = {{ labels = ["doorbell"], cooldown = 0, webhook = "{webhook.url}" }}
    """
    daemon = start_daemon("--web", "127.0.0.1:0", config=config)
    api, subscriber = Api(link_of(daemon)), subscribe(daemon.events)
    daemon.wait_until(lambda: daemon.metric("sightd_camera_up", camera="door"), timeout=150)

    made = int(daemon.ask("trigger", "door", "--label", "doorbell", "--seconds", 1).stdout)
    end = subscriber.wait_for(type="end")
    assert (end["id"], end["triggered"], end["clip"], end["box"]) == (made, True, True, [0, 0, 320, 240])
    assert 1 <= end["end_time"] - end["start_time"] < 10
    assert api.post("cameras/door/trigger", {"label": "doorbell"}).json()["has_picture"]
    publish = [need("mosquitto_pub"), "-h", "127.0.0.1", "-p", str(mqtt_broker.port)]
    subprocess.run([*publish, "-t", "sightd/trigger/door/set", "-m", "doorbell"], check=True)
    daemon.wait_until(lambda: len(webhook.requests) == 3)
    for alert in (request.json for request in webhook.requests):
        assert alert["message"] == "Camera door was triggered: doorbell."
        assert alert["snapshot"]

    record = ObjectQueries(daemon.state_dir).get(made)
    assert decode_image(api.request("GET", f"objects/{made}/snapshot.jpg").body).shape == (240, 320, 3)
    daemon.wait_until(lambda: api.get(f"objects/{made}/clip")["exists"])
    assert daemon.ask("events", "clip", made, "--out", tmp_path / "out.mp4").returncode == 0
    assert_plays(tmp_path / "out.mp4")
    marks = FeedbackStore(daemon.state_dir)
    marks.mark(made, False)
    assert marks.samples(record["source"]) == marks.unmarked_samples(record["source"], 9) == []

    offline = daemon.ask("trigger", "shed", "--json", "--seconds", 600)
    assert (json.loads(offline.stdout)["has_picture"], "no picture" in offline.stderr) == (False, True)
    replies = [api.post("cameras/shed/trigger", {"seconds": 600}) for _ in range(MAX_OPEN_PER_CAMERA)]
    assert [each.status for each in replies] == [201] * (MAX_OPEN_PER_CAMERA - 1) + [400]
    assert api.post("cameras/door/trigger").status == 201
    assert api.post("cameras/door/trigger", {"label": "a/#"}).error(422)["field"] == "label"
    assert api.post("cameras/dor/trigger").error(404)
    assert "seconds: " in daemon.ask("trigger", "door", "--seconds", "nan").stderr
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.output


def test_a_message_is_a_label_or_json_or_nothing():
    assert parse_trigger(b"") == parse_trigger(b"ON") == Trigger()
    assert parse_trigger(b"front gate\n") == Trigger(label="front gate")
    assert parse_trigger(b'{"label": "bell", "seconds": 30}') == Trigger(label="bell", seconds=30)
    for bad in b"off", b"{", b'{"seconds": 0}', b'{"lable": "a"}', b"\xff", b" " * 2000:
        with pytest.raises(SightdError):
            parse_trigger(bad)
