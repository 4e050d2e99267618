"""Rules, the event log and targets together, on a real bus with made-up objects."""

import base64
import json
import socket
import time
from datetime import datetime
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from sightd.daemon.events.protocol import alert_event
from sightd.daemon.sinks.alerts.messages import notification_text
from sightd.models.errors import SightdError
from tests.support.event_bus import BLUE, GREEN, RED, SCHEMA
from tests.support.servers import wait_until


def colour_of_object(jpeg):
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert image.shape == (240, 320, 3)
    return tuple(255 * (image[120, 160] > 127))


def object_ids(requests):
    return [request.json["object"]["id"] for request in requests]


@pytest.fixture
def always_late(monkeypatch):
    monkeypatch.setattr("sightd.daemon.sinks.alerts.messages.LATE_AFTER_S", 0)


def test_a_webhook_gets_the_stored_event_and_the_scene_in_which_it_matched(start_alerts, receiver):
    bus = start_alerts(porch={"zones": "drive", "webhook": receiver.url})
    visitor = bus.emit("new", colour=RED)
    bus.emit("new", colour=BLUE)
    bus.emit("update", visitor, zones=["drive"], colour=GREEN, is_best=False)
    [request] = receiver.wait_for(1)
    [alert] = bus.alerts()
    SCHEMA.validate(alert)
    payload = request.json
    assert colour_of_object(base64.b64decode(payload.pop("snapshot"))) == GREEN
    assert payload | {"message": alert["message"]} == alert
    assert (alert["rule"], alert["camera"], alert["object"]["id"]) == ("porch", "door", visitor)


def test_each_rule_reaches_only_its_own_targets_and_cools_down_by_camera(
    start_alerts, receiver, second_receiver
):
    bus = start_alerts(
        people={"labels": "person", "cooldown": 600, "webhook": receiver.url},
        faces={"labels": "face", "webhook": second_receiver.url},
    )
    first = bus.visit()
    bus.visit()
    face = bus.visit(label="face")
    at_other_door = bus.visit(camera="door2")
    assert object_ids(receiver.wait_for(2)) == [first, at_other_door]
    assert object_ids(second_receiver.wait_for(1)) == [face]


def test_a_target_that_hangs_delays_no_other(start_alerts, receiver):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hanging = f"ntfy://127.0.0.1:{silent.getsockname()[1]}/topic?rto=600"
        bus = start_alerts(porch={"cooldown": 0, "notify": [hanging, receiver.ntfy_url]})
        for colour in RED, GREEN, BLUE:
            bus.visit(colour=colour)
        assert [colour_of_object(request.body) for request in receiver.wait_for(3)] == [RED, GREEN, BLUE]


@pytest.mark.usefixtures("always_late")
def test_after_an_outage_and_a_restart_programs_get_each_alert_and_people_a_summary(
    start_alerts, receiver, smtp
):
    bus = start_alerts(porch={"cooldown": 0, "notify": smtp.url, "webhook": receiver.url})
    receiver.status = 503
    smtp.stop()
    visitors = [bus.visit() for _ in range(11)] + [bus.visit(colour=GREEN)]
    bus.wait_for_alerts(12)
    assert bus.wait_for_error("porch", target=1) == "it answered 503 Service Unavailable"
    bus.stop()
    receiver.status = 200
    smtp.start()
    bus.restart()

    assert object_ids(receiver.wait_for(12)) == visitors
    assert "This happened at" in receiver.requests[0].json["message"]
    [summary] = smtp.wait_for(1)
    assert summary.get_body().get_content().startswith("12 alerts from")
    assert colour_of_object(next(summary.iter_attachments()).get_content()) == GREEN
    bus.restart()
    bus.stop()
    assert (len(receiver.requests), len(smtp.messages)) == (12, 1)


@pytest.mark.usefixtures("always_late")
def test_a_long_backlog_is_one_post_that_holds_every_alert(start_alerts, receiver):
    bus = start_alerts(porch={"cooldown": 0, "webhook": receiver.url})
    receiver.stop()
    bus.flood(110)
    alerts = bus.wait_for_alerts(110)
    bus.stop()
    receiver.start()
    bus.restart()
    [request] = receiver.wait_for(1)
    assert request.json["backlog"] == alerts[:-1]
    assert request.json["seq"] == alerts[-1]["seq"]


@pytest.mark.usefixtures("berlin_time")
def test_late_alerts_say_when_they_happened():
    night = datetime(2026, 1, 9, 23, 58, 7).timestamp()
    alerts = [alert_event("porch", "door", night + 60 * each, f"Visit {each}.", None) for each in range(12)]
    assert notification_text(alerts[:1], night + 2) == "Visit 0."
    assert (
        notification_text(alerts[:1], night + 30)
        == "Visit 0. This happened at 23:58:07; the alert was delayed."
    )
    assert notification_text(alerts, night + 3600).splitlines()[:2] == [
        "12 alerts from 23:58:07 on Fri 9 Jan to 00:09:07 were delayed. The last 10:",
        "00:00:07 Visit 2.",
    ]


def test_an_alert_that_the_target_cannot_take_does_not_block_the_rest(start_alerts, receiver, caplog):
    receiver.status = lambda request: 500 if request.json["object"]["label"] == "face" else 200
    bus = start_alerts(porch={"cooldown": 0, "webhook": receiver.url})
    bus.visit(label="face")
    people = [bus.visit(), bus.visit()]
    assert sorted(object_ids(receiver.wait_for(2))) == people
    wait_until(lambda: "giving up the alert" in caplog.text)
    bus.stop()
    assert len(receiver.requests) == 2


def test_a_target_that_refuses_everything_for_a_while_loses_nothing(start_alerts, receiver):
    receiver.status = 500
    bus = start_alerts(porch={"cooldown": 0, "webhook": receiver.url})
    visitors = [bus.visit() for _ in range(3)]
    wait_until(lambda: len(receiver.refused) > 15)
    receiver.status = 200
    assert sorted(object_ids(receiver.wait_for(3))) == visitors


def test_each_recipient_gets_each_alert_once_whatever_happens_to_the_others(start_alerts, receiver, smtp):
    receiver.status = lambda request: 403 if "bad" in request.path else 200
    mail = f"{smtp.url},typo@example.com&cc=partner@example.com"
    bus = start_alerts(porch={"cooldown": 0, "notify": [f"{receiver.ntfy_url}/bad", mail]})
    visited_at = time.time()
    for _ in range(2):
        bus.visit()
    receiver.wait_for(2), smtp.wait_for(4)
    wait_until(lambda: len(receiver.refused) > 5 and bus.call(bus.service.summary)["waiting"] == 4)
    assert len(receiver.requests) == 2
    assert (
        sorted(each["To"] for each in smtp.messages)
        == ["owner@example.com"] * 2 + ["partner@example.com"] * 2
    )
    bus.restart()
    summary = wait_until(lambda: (each := bus.call(bus.service.summary))["waiting"] == 4 and each)
    assert visited_at <= summary["failing_since"] <= bus.alerts()[0]["time"]
    assert [name.split(", ")[1] for name in summary["failing"]] == ["recipient 2"] * 2

    bus.reload(porch={"cooldown": 0, "notify": receiver.ntfy_url.replace("/topic", "/mended/topic")})
    assert [each.path.split("?")[0] for each in receiver.wait_for(4)[2:]] == ["/mended"] * 2


def test_an_alert_that_may_have_arrived_is_repeated_only_so_often(start_alerts, receiver, monkeypatch):
    monkeypatch.setattr("sightd.daemon.sinks.alerts.delivery.NO_ANSWER_WAITS_S", (0, 0))
    receiver.status = 504
    bus = start_alerts(porch={"cooldown": 0, "webhook": receiver.url})
    first = bus.visit()
    wait_until(lambda: len(receiver.refused) == 3)
    bus.restart()
    bus.wait_for_error("porch")
    second = bus.visit()
    wait_until(lambda: len(receiver.refused) >= 6)
    time.sleep(0.5)
    assert object_ids(receiver.refused) == [first] * 3 + [second] * 3
    receiver.status = 200
    third = bus.visit()
    assert object_ids(receiver.wait_for(3)) == [third, first, second]


def test_a_target_that_asks_for_a_pause_gets_it_and_says_how_many_wait(start_alerts, receiver):
    receiver.status, receiver.reply_headers = 429, {"Retry-After": "600"}
    bus = start_alerts(porch={"cooldown": 0, "webhook": receiver.url})
    bus.visit()
    bus.wait_for_error("porch")
    bus.restart()
    bus.visit()
    wait_until(lambda: bus.report("porch")["targets"][0]["waiting"] == 2)
    assert "429" in bus.wait_for_error("porch")
    assert len(receiver.refused) == 1


@pytest.mark.parametrize("is_from_earlier_release", [False, True])
def test_a_target_keeps_its_checkpoint_wherever_it_is_in_the_list(
    start_alerts, receiver, tmp_path, is_from_earlier_release
):
    receiver.status = lambda request: 503 if "second" in request.path else 200
    first, second = (f"{receiver.ntfy_url}-{name}" for name in ("first", "second"))
    bus = start_alerts(porch={"cooldown": 0, "notify": [first, second]})
    bus.visit()
    receiver.wait_for(1)
    bus.stop()
    if is_from_earlier_release:  # which had one checkpoint for all of a URL's recipients
        for path in tmp_path.glob("alerts/porch/*.json"):
            path.write_text(json.dumps({"v": 1, "cursor": json.loads(path.read_text())["cursor"]}))
        second += "/second2"
    bus.start(porch={"cooldown": 0, "notify": [first, second]})
    bus.reload(porch={"cooldown": 0, "notify": second})
    receiver.status = 200
    expected = ["/topic-first", "/topic-second"] + ["/second2"] * is_from_earlier_release
    receiver.wait_for(len(expected))
    bus.stop()
    assert sorted(each.path.split("?")[0] for each in receiver.requests) == sorted(expected)


def test_the_most_rules_that_are_allowed_deliver_every_alert(start_alerts, receiver):
    bus = start_alerts(**{f"rule{n}": {"cooldown": 0, "webhook": receiver.url} for n in range(128)})
    bus.visit()
    assert len({request.json["rule"] for request in receiver.wait_for(128)}) == 128
    assert all(request.json["snapshot"] for request in receiver.requests)


def test_the_picture_is_of_the_moment_that_fired_even_if_it_is_sent_later(start_alerts, receiver):
    receiver.stop()
    bus = start_alerts(porch={"labels": "car", "zones": "drive", "cooldown": 0, "webhook": receiver.url})
    bus.emit("new", label="car", zones=["drive"], stationary=True)
    bus.wait_for_alerts(1)
    bus.restart()
    car = bus.emit("new", label="car", zones=["drive"], stationary=True, colour=RED)
    away = {"label": "car", "is_best": False, "box": [0, 0, 30, 30]}
    bus.emit("update", car, label="car", stationary=True, colour=RED, is_best=False)
    bus.emit("update", car, colour=GREEN, **away)
    bus.wait_for_alerts(2)
    bus.emit("update", car, zones=["road"], colour=BLUE, **away)
    bus.settle()
    receiver.start()
    assert colour_of_object(base64.b64decode(receiver.wait_for(2)[1].json["snapshot"])) == GREEN
    assert len(bus.alerts()) == 2


def test_an_alert_without_an_image_of_its_own_shows_the_camera_now(start_alerts, receiver, monkeypatch):
    monkeypatch.setattr("sightd.daemon.sinks.context.SinkContext.scene", lambda *_: None)
    start_alerts(porch={"webhook": receiver.url}).emit("new")
    assert colour_of_object(base64.b64decode(receiver.wait_for(1)[0].json["snapshot"])) == BLUE


def test_mending_a_token_delivers_what_was_missed(start_alerts, receiver, daemon_log):
    receiver.status = lambda request: 200 if "right" in request.path else 403
    bus = start_alerts(porch={"notify": receiver.ntfy_url + "-SECRET"})
    bus.visit()
    assert bus.wait_for_error("porch") == "it answered 403 Forbidden"
    shown = [bus.call(bus.sinks.status), bus.report("porch"), bus.stored(), daemon_log.getvalue()]
    assert "SECRET" not in str(shown)
    bus.reload(porch={"notify": receiver.ntfy_url + "-right"})
    assert receiver.wait_for(1)[0].ntfy_message.startswith("A person was seen")
    wait_until(lambda: not bus.report("porch")["targets"][0]["error"])


def test_a_reload_keeps_what_has_fired_and_a_new_rule_ignores_what_is_parked(start_alerts):
    bus = start_alerts(old={"cooldown": 0})
    parked = bus.emit("new", stationary=True)
    walking = bus.emit("new")
    bus.wait_for_alerts(2)
    bus.reload(old={"cooldown": 0, "labels": "person"}, new={"cooldown": 0})
    bus.wait_for_alerts(3)
    last = bus.visit()
    fired = [(alert["rule"], alert["object"]["id"]) for alert in bus.wait_for_alerts(5)]
    assert fired == [("old", parked), ("old", walking), ("new", walking), ("old", last), ("new", last)]


def test_the_first_rule_of_a_running_daemon_knows_what_is_already_there(start_alerts):
    bus = start_alerts()
    parked = bus.emit("new", stationary=True)
    walking = bus.emit("new")
    bus.settle()
    bus.reload(porch={"cooldown": 0})
    bus.wait_for_alerts(1)
    bus.emit("update", parked, stationary=False)
    bus.emit("update", parked, stationary=True)
    last = bus.visit()
    assert [alert["object"]["id"] for alert in bus.wait_for_alerts(2)] == [walking, last]


def test_a_rule_that_is_removed_and_added_again_starts_from_the_present(start_alerts, receiver):
    rule = {"cooldown": 0, "webhook": receiver.url}
    receiver.stop()
    bus = start_alerts(porch=rule)
    bus.visit()
    bus.wait_for_error("porch")
    bus.call(bus.service.set_armed, "porch", False)
    bus.reload()
    bus.visit()
    bus.settle()
    receiver.start()
    bus.reload(porch=rule)
    visitor = bus.visit()
    assert object_ids(receiver.wait_for(1)) == [visitor]


def test_a_run_without_the_config_loses_no_alert_and_arms_no_rule(start_alerts, receiver):
    rule = {"cooldown": 0, "webhook": receiver.url}
    receiver.stop()
    bus = start_alerts(porch=rule)
    visitor = bus.visit()
    bus.wait_for_error("porch")
    bus.call(bus.service.set_armed, "porch", False)
    bus.stop()
    bus.start().stop()
    receiver.start()
    bus.start(porch=rule)
    assert object_ids(receiver.wait_for(1)) == [visitor]
    assert not bus.report("porch")["armed"]


def test_an_alert_whose_image_is_damaged_is_sent_without_it(start_alerts, receiver, monkeypatch):
    monkeypatch.setattr("sightd.daemon.events.snapshots.encode_scene", lambda image: bytes(100))
    bus = start_alerts(porch={"webhook": receiver.url})
    bus.controls["door"].view_from_thread = lambda width: None
    bus.visit()
    assert receiver.wait_for(1)[0].json["snapshot"] is None
    assert bus.errors("sink") == 0


def test_events_that_are_read_again_after_a_crash_fire_nothing_twice(start_alerts, tmp_path):
    bus = start_alerts(porch={"cooldown": 0})
    checkpoint = tmp_path / "alerts.json"
    wait_until(checkpoint.exists)
    before = checkpoint.read_bytes()
    first = bus.visit()
    bus.wait_for_alerts(1)
    bus.stop()
    checkpoint.write_bytes(before)
    bus.restart()
    second = bus.visit()
    assert [alert["object"]["id"] for alert in bus.wait_for_alerts(2)] == [first, second]


def test_a_parked_car_is_remembered_across_a_restart(start_alerts):
    bus = start_alerts(porch={"cooldown": 0})
    car = bus.emit("new", label="car", stationary=True)
    bus.wait_for_alerts(1)
    bus.restart()
    bus.emit("new", label="car", stationary=True)
    visitor = bus.visit()
    assert [alert["object"]["id"] for alert in bus.wait_for_alerts(2)] == [car, visitor]


def test_disarming_survives_a_restart(start_alerts):
    bus = start_alerts(porch={}, other={})
    bus.call(bus.service.set_armed, "porch", False)
    bus.restart()
    assert not bus.report("porch")["armed"]
    bus.visit()
    assert [alert["rule"] for alert in bus.wait_for_alerts(1)] == ["other"]
    bus.sinks.context.rules["porch"].set_armed(True)
    bus.restart()
    assert bus.report("porch")["armed"]
    assert wait_until(lambda: bus.report("other")["last_fired"])
    with pytest.raises(SightdError, match="did you mean 'porch'"):
        bus.call(bus.service.set_armed, "proch", True)


def test_a_snoozed_rule_stays_so_across_a_restart_and_wakes_by_itself(start_alerts, monkeypatch):
    bus = start_alerts(porch={}, other={})
    report = bus.call(bus.service.set_armed, "porch", False, 3600)
    assert report["snoozed_until"] == pytest.approx(time.time() + 3600, abs=60)
    bus.restart()
    bus.visit()
    assert [alert["rule"] for alert in bus.wait_for_alerts(1)] == ["other"]
    monkeypatch.setattr(
        "sightd.daemon.sinks.alerts.rules.time", SimpleNamespace(time=lambda: time.time() + 3601)
    )
    assert (bus.report("porch")["armed"], bus.report("porch")["snoozed_until"]) == (True, None)
    bus.visit()
    assert bus.wait_for_alerts(2)[1]["rule"] == "porch"
    with pytest.raises(SightdError, match="at most a year"):
        bus.call(bus.service.set_armed, "porch", False, float("nan"))


def test_damaged_state_leaves_rules_armed_and_working(start_alerts, tmp_path, caplog):
    (tmp_path / "disarmed.json").write_bytes(b"\0" * 20)
    (tmp_path / "alerts.json").write_text('{"v": 1, "cameras": 7}')
    bus = start_alerts(porch={})
    bus.visit()
    assert bus.wait_for_alerts(1)
    assert "every alert rule is armed" in caplog.text
    assert "alerts.json is damaged" in caplog.text


def test_arming_that_cannot_be_saved_takes_effect_and_says_so(start_alerts, tmp_path):
    bus = start_alerts(porch={})
    (tmp_path / "disarmed.json").mkdir()
    report = bus.call(bus.service.set_armed, "porch", False)
    assert not report["armed"]
    assert "will not survive a restart" in report["warnings"][0]


def test_an_outage_fires_once_even_across_a_restart_and_once_more_when_it_ends(
    start_alerts, receiver, monkeypatch
):
    monkeypatch.setattr("sightd.daemon.sinks.alerts.outages.RECOVERY_S", 0)
    bus = start_alerts(down={"offline_minutes": 0.01, "webhook": receiver.url})
    bus.controls["door2"].state = "paused"
    bus.call(bus.bus.emitters["door"].offline, "connection refused")
    went_down_at = time.time()
    bus.controls["door"].state = "offline"
    [first] = receiver.wait_for(1)
    assert first.json["time"] - went_down_at >= 0.59
    assert (first.json["object"], first.json["snapshot"]) == (None, None)
    bus.restart()
    time.sleep(1)
    bus.controls["door"].state = "online"
    assert [alert["message"] for alert in bus.wait_for_alerts(2)] == [
        "Camera door has been offline for 0.01 minutes: connection refused.",
        "Camera door is back online.",
    ]


def test_a_test_reports_on_each_target_and_stores_nothing(
    start_alerts, receiver, second_receiver, monkeypatch
):
    second_receiver.stop()
    bus = start_alerts(
        porch={"cameras": "door2", "notify": second_receiver.ntfy_url, "webhook": receiver.url}
    )
    bus.call(bus.service.set_armed, "porch", False)
    assert [target["error"] for target in bus.call(bus.service.test, "porch")] == ["connection refused", None]
    payload = receiver.requests[0].json
    assert (payload["test"], payload["camera"]) == (True, "door2")
    assert colour_of_object(base64.b64decode(payload["snapshot"])) == BLUE
    assert not bus.alerts()
    results = [target["test"] for target in bus.report("porch")["targets"]]
    assert [(each["error"], time.time() - each["time"] < 60) for each in results] == [
        ("connection refused", True),
        (None, True),
    ]
    monkeypatch.setattr("sightd.daemon.sinks.alerts.service.TEST_RESULT_LIFE_S", 0)
    assert [target["test"] for target in bus.report("porch")["targets"]] == [None, None]
