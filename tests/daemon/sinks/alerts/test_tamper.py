"""From a camera's pictures to events and alerts, on a clock that runs a second for each picture."""

import time
from importlib.resources import files
from itertools import count
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from sightd.daemon.sinks.alerts import tamper_monitor
from sightd.pipeline.video import read_video
from tests.support.event_bus import SCHEMA
from tests.support.servers import wait_until
from tests.support.tampering import with_noise

STREET = next(read_video(files("sightd.daemon") / "assets" / "demo.mp4")).colour(2)
COVER = np.full_like(STREET, 120)


class Lens:
    def __init__(self, camera):
        self.picture, self.looks = STREET, 0
        self._random = np.random.default_rng(0)
        camera.view_from_thread, camera.keyframes = self._view, 0

    def _view(self, width=None):
        self.looks += 1
        jpeg = cv2.imencode(".jpg", with_noise(self._random, self.picture, 1))[1].tobytes()
        return SimpleNamespace(image=jpeg, time=self.looks)

    def show(self, picture, seconds):
        self.picture, until = picture, self.looks + seconds
        wait_until(lambda: self.looks > until, "pictures")


@pytest.fixture(autouse=True)
def quick_clock(monkeypatch):
    monkeypatch.setattr(tamper_monitor.TamperMonitor, "tick_interval_s", 0.005)
    monkeypatch.setattr(tamper_monitor, "time", SimpleNamespace(time=time.time, monotonic=count().__next__))


def shows_street(jpeg):
    return (
        np.abs(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).astype(int) - STREET).mean() < 5
    )


def test_a_cover_fires_once_with_the_last_good_picture_and_once_when_gone_even_across_a_restart(start_alerts):
    bus = start_alerts()
    lens, other = Lens(bus.controls["door"]), Lens(bus.controls["door2"])
    bus.reload(lens={"tamper": True, "cameras": "door"})
    assert bus.report("lens")["description"] == "Camera door tampered with"
    lens.show(STREET, 5)
    assert (bus.bus.emitters["door"].tamper.state, bus.bus.emitters["door2"].tamper) == ("clear", None)
    lens.show(COVER, 35)
    [alert] = bus.wait_for_alerts(1)
    assert (alert["message"], alert["object"]) == ("Check camera door: it seems to be covered.", None)
    assert shows_street(bus.sinks.context.alert_image(alert))
    gauge = next(metric for metric in bus.sinks.collect() if metric.name == "sightd_camera_tampered")
    assert [(sample.labels, sample.value) for sample in gauge.samples] == [({"camera": "door"}, 1)]

    bus.restart()
    lens.show(COVER, 40)
    assert bus.bus.emitters["door"].tamper.state == "covered"
    lens.show(STREET, 8)
    assert other.looks == 0
    bus.visit()
    assert [alert["message"] for alert in bus.wait_for_alerts(2)[1:]] == [
        "Camera door is back: it shows its usual view again."
    ]
    events = [event for event in bus.stored() if event["type"] == "tamper"]
    assert [(event["state"], round(event["time"] - event["since"])) for event in events] == [
        ("covered", 30),
        ("clear", 5),
    ]
    assert all(map(SCHEMA.is_valid, events))

    bus.reload(people={"labels": "person"})
    assert bus.bus.emitters["door"].tamper is None


def test_a_rule_that_is_armed_during_the_tampering_fires_then_with_its_own_message(start_alerts):
    bus = start_alerts()
    lens, _ = Lens(bus.controls["door"]), Lens(bus.controls["door2"])
    bus.reload(lens={"tamper": True, "cameras": "door", "message": "Look at {camera}"})
    bus.call(bus.service.set_armed, "lens", False)
    lens.show(STREET, 5)
    lens.show(COVER, 40)
    assert bus.alerts() == []
    bus.call(bus.service.set_armed, "lens", True)
    assert [alert["message"] for alert in bus.wait_for_alerts(1)] == ["Look at door"]


def test_a_damaged_checkpoint_is_reported_and_the_view_is_learned_anew(start_alerts, tmp_path, daemon_log):
    bus = start_alerts()
    lens = Lens(bus.controls["door"])
    bus.reload(lens={"tamper": True, "cameras": "door"})
    lens.show(STREET, 5)
    lens.show(COVER, 35)
    bus.stop()
    saved = tmp_path / "tamper.json"
    saved.write_text(saved.read_text().replace("last_good", "other"))
    bus.start(lens={"tamper": True, "cameras": "door"})
    lens.show(STREET, 3)
    assert "tamper.json is damaged" in daemon_log.getvalue()
    assert bus.bus.emitters["door"].tamper.state == "clear"
