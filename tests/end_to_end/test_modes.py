"""Modes, snoozing and links in a real daemon, through the commands and the API."""

import json
import select
import socket
import time

from tests.support import clips
from tests.support.page_client import Api, fetch, link_of
from tests.support.receivers import HttpReceiver
from tests.support.servers import free_port


def test_modes_snoozing_and_links(start_daemon, cleanup, tmp_path):
    webhook = cleanup.enter_context(HttpReceiver())
    indoor = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    started = time.time()
    address = f"127.0.0.1:{free_port()}"
    daemon = start_daemon(
        config=f"""
        web = {{ address = "{address}", public_url = "http://{address}" }}
        workers.count = 1
        [clips]
        [cameras.door]
        source = "{clips.write_clip(tmp_path / "pacing.mp4", clips.pacing())}"
        loop = true
        min_size = 90
        [cameras.indoor]
        source = "rtsp://127.0.0.1:{indoor.getsockname()[1]}/"
        modes = "night"
        [alerts.visitor]
        modes = "home"
        message = "{{label}} at the {{camera}}"
        webhook = "{webhook.url}"
        """
    )
    api = Api(link_of(daemon))

    def camera(name):
        return next(each for each in api.get("status")["cameras"] if each["name"] == name)

    daemon.wait_until(lambda: camera("door")["objects"], "a visitor", timeout=150)
    assert (camera("indoor")["state"], camera("indoor")["reason"]) == ("paused", "off in mode away")
    assert "stays off until the mode is night" in daemon.ask("resume", "indoor").stderr
    assert "there are: home, away, night" in daemon.ask("mode", "holiday").stderr
    assert not webhook.requests
    assert daemon.ask("mode", "Home").stdout == "home\n"

    alert = webhook.wait_for(1)[0].json
    assert alert["message"].startswith("person at the door")
    assert api.token not in alert["link"]
    shared = Api(alert["link"])
    assert fetch(alert["link"]).status == 200
    assert shared.get("session")["expires"] > time.time()
    assert shared.get(f"objects/{alert['object']['id']}")["camera"] == "door"
    assert shared.put("mode", {"mode": "away"}).status == 403

    assert "disarmed until" in daemon.ask("alerts", "disarm", "visitor", "--for", "2h").stdout
    assert json.loads(daemon.ask("pause", "door", "--for", "1h", "--json").stdout)["until"] > time.time()
    daemon.kill()
    daemon.start()
    daemon.wait_until(lambda: daemon.output.count("Live page") == 2, "the page")
    assert api.get("mode")["mode"] == "home"
    assert camera("door")["reason"].startswith("snoozed until")
    assert api.get("rules")["items"][0]["snoozed_until"] > time.time()

    assert api.put("cameras/door/paused", {"paused": True, "seconds": 1}).json()["state"] == "paused"
    assert not api.put("rules/visitor/snooze", {"seconds": 1}).json()["armed"]
    daemon.wait_until(lambda: camera("door")["state"] == "online", "the camera to wake", timeout=150)
    assert api.get("rules")["items"][0]["armed"]

    assert not select.select([indoor], [], [], 0)[0], "a camera that was off has been connected to"
    timeline = f"cameras/indoor/timeline?since={started}&until={started + 3600}"
    daemon.wait_until(lambda: "the camera was off in mode home" in str(api.get(timeline)), "the gap's reason")
    assert api.put("mode", {"mode": "night"}).json()["mode"] == "night"
    assert select.select([indoor], [], [], 60)[0]
