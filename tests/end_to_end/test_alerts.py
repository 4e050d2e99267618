"""Alerts from a real daemon and an RTSP camera, to real receivers."""

import base64
import json

from sightd.daemon.sinks.alerts.messages import LATE_AFTER_S
from tests.daemon.sinks.alerts.scenarios import (
    alerts_in_mails,
    is_outlined,
    outage_and_crash,
    snapshot_of,
    stored_events,
)
from tests.daemon.sinks.mqtt_client import Listener
from tests.support.receivers import HttpReceiver, SmtpReceiver
from tests.support.servers import free_port, sightd, wait_until

GATE = "lines.gate = [[0.6, 0], [0.6, 1]]"


def test_each_person_who_crosses_a_line_reaches_every_target(
    start_daemon, rtsp_server, mqtt_broker, subscribe, cleanup
):
    webhook, ntfy, smtp = map(cleanup.enter_context, (HttpReceiver(), HttpReceiver(), SmtpReceiver()))
    daemon = start_daemon(
        config=f"""
        mqtt.url = "{mqtt_broker.url}"
        [cameras.door]
        source = "{rtsp_server.url()}"
        {GATE}
        [alerts.lens]
        tamper = true
        [alerts.gate]
        lines = ["gate"]
        cooldown = 0
        notify = ["ntfy://me:SECRET@127.0.0.1:{free_port()}/SECRET", "{ntfy.ntfy_url}", "{smtp.url}"]
        webhook = "{webhook.url}/SECRET"
        """
    )
    subscriber = subscribe(daemon.events, "alert/door/gate/")
    listener = Listener(mqtt_broker)
    cleanup.callback(listener.close)
    rtsp_server.publish()
    daemon.wait_until(lambda: len(webhook.requests) >= 3, "three alerts", timeout=120)
    assert json.loads(daemon.ask("status", "--json").stdout)["cameras"][0]["tamper"]["state"] == "clear"
    assert daemon.ask("pause", "door").returncode == 0

    alerts = stored_events(daemon, "alert")
    crossers = {event["id"] for event in stored_events(daemon, "update") if event["crossed"]}
    assert sorted(alert["object"]["id"] for alert in alerts) == sorted(crossers)
    assert subscriber.drain() == alerts
    payloads = [request.json for request in webhook.wait_for(len(alerts))]
    assert [payload["seq"] for payload in payloads] == [alert["seq"] for alert in alerts]
    assert all(is_outlined(snapshot_of(payload), payload["object"]["box"]) for payload in payloads)
    first_image = base64.b64decode(payloads[0]["snapshot"])
    assert ntfy.wait_for(1)[0].body == first_image
    assert ntfy.requests[0].ntfy_message.startswith("A person crossed line gate going")
    assert next(smtp.wait_for(1)[0].iter_attachments()).get_content() == first_image
    wait_until(lambda: json.loads(listener.states.get("sightd/alert/door/gate", "{}")) == alerts[-1])

    listed = daemon.ask("alerts", "list").stdout
    assert "Anything crossing line gate on any camera" in listed
    assert "failed: connection refused" in listed
    tested = daemon.ask("alerts", "test", "gate")
    assert (tested.returncode, tested.stdout.count(": sent")) == (1, 3)
    assert daemon.metric("sightd_alerts_total", rule="gate") == len(alerts)
    shown = [listed, tested.stdout, tested.stderr, daemon.ask("status", "--json").stdout, daemon.scrape()]
    saved = [(path, path.read_bytes()) for path in daemon.state_dir.rglob("*.json")]
    assert "SECRET" not in str([shown, saved, alerts, daemon.output])


def test_no_alert_is_lost_with_the_receivers_down_and_the_daemon_killed(rtsp_server, tmp_path):
    rtsp_server.publish()
    alerts, payloads, mails = outage_and_crash(tmp_path, rtsp_server.url(), outage_s=LATE_AFTER_S)
    assert len(alerts) > 3
    assert [payload["seq"] for payload in payloads] == [alert["seq"] for alert in alerts]
    assert len({alert["object"]["id"] for alert in alerts}) == len(alerts)
    assert payloads[0]["snapshot"]
    assert "the alert was delayed" in payloads[0]["message"]
    assert len(mails) == 1
    assert alerts_in_mails(mails) == len(alerts)


def test_a_camera_that_is_down_fires_and_reloads_are_checked(start_daemon, cleanup):
    webhook = cleanup.enter_context(HttpReceiver())
    camera = f'[cameras.door]\nsource = "rtsp://me:SECRET@127.0.0.1:{free_port()}/door"\n{GATE}\n'
    daemon = start_daemon(config=camera)
    assert "no alert rules" in daemon.ask("alerts", "list").stdout

    daemon.config.write_text(camera + '[alerts.gate]\nlines = ["gat"]')
    for refused in daemon.ask("reload"), sightd("check", daemon.config):
        assert refused.returncode == 1
        assert "alerts.gate.lines: none of its cameras has the line 'gat'; did you mean" in refused.stderr

    daemon.config.write_text(camera + "enabled = false\n[alerts.gate]")
    checked = sightd("check", daemon.config)
    assert (checked.returncode, checked.stderr) == (
        0,
        "alerts.gate.cameras: none of its cameras is enabled\n",
    )

    daemon.config.write_text(camera + f'[alerts.down]\noffline_minutes = 0.02\nwebhook = "{webhook.url}"')
    assert daemon.ask("reload").returncode == 0
    message = webhook.wait_for(1)[0].json["message"]
    assert message.startswith("Camera door has been offline for")
    assert "SECRET" not in message
    assert daemon.ask("alerts", "disarm", "down").stdout == "down: disarmed\n"
    assert not json.loads(daemon.ask("alerts", "list", "--json").stdout)[0]["armed"]
    assert daemon.ask("alerts", "arm", "down").stdout == "down: armed\n"
