"""When an outage fires a rule, on a simulated clock."""

from datetime import datetime
from types import SimpleNamespace

import pytest

from sightd.daemon.modes import Modes
from sightd.daemon.sinks.alerts.memory import CameraMemory
from sightd.daemon.sinks.alerts.outages import OutageAlerts
from sightd.daemon.sinks.alerts.rules import DisarmedRules, Rule
from sightd.daemon.sinks.alerts.settings import RuleSettings

DOWN = "Camera door has been offline for 5 minutes."
BACK = "Camera door is back online."


@pytest.mark.parametrize(
    ("table", "states", "messages"),
    [
        ({}, [("offline", 290), ("online", 60), ("offline", 290)], []),
        ({}, [("connecting", 3600), ("online", 60)] * 2, [DOWN, BACK] * 2),
        ({}, [("offline", 55), ("online", 2)] * 20, [DOWN]),
        ({}, [("paused", 3600), ("connecting", 2), ("online", 60)], []),
        ({"cameras": "yard"}, [("offline", 3600), ("online", 60)], []),
        ({"hours": "22:00-06:00"}, [("offline", 3700)], ["Camera door has been offline for 60 minutes."]),
    ],
)
def test_what_counts_as_an_outage(tmp_path, monkeypatch, table, states, messages):
    now = datetime(2026, 1, 9, 21).timestamp()
    monkeypatch.setattr("sightd.daemon.sinks.alerts.outages.time", SimpleNamespace(monotonic=lambda: now))
    rule = Rule("down", RuleSettings(offline_minutes=5, **table), DisarmedRules(tmp_path), Modes(tmp_path))
    outages = OutageAlerts("door", CameraMemory())
    alerts = []
    for state, seconds in states:
        for _ in range(seconds):
            alerts += outages.on_tick(now, [rule], state)
            now += 1
    assert [alert["message"] for alert in alerts] == messages


def test_a_pause_is_not_given_as_the_reason_for_the_outage_after_it(tmp_path):
    rule = Rule("down", RuleSettings(offline_minutes=1e-12), DisarmedRules(tmp_path), Modes(tmp_path))
    outages = OutageAlerts("door", CameraMemory())
    outages.reason = "off in mode home"
    states = "paused", "connecting", "connecting"
    [alert] = (each for state in states for each in outages.on_tick(0, [rule], state))
    assert "mode" not in alert["message"]
