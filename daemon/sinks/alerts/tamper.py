"""Deciding when tampering with one camera fires a rule. There is no I/O here."""

from collections.abc import Sequence

from sightd.daemon.events.emitter import TamperState
from sightd.daemon.events.protocol import alert_event
from sightd.daemon.events.types import AlertEvent
from sightd.daemon.sinks.alerts.memory import CameraMemory
from sightd.daemon.sinks.alerts.messages import own_message, tamper_message
from sightd.daemon.sinks.alerts.rules import Rule


def tamper_alerts(
    camera: str, tamper: TamperState, now: float, rules: Sequence[Rule], memory: CameraMemory
) -> list[AlertEvent]:
    """A rule fires once, even across restarts, and once more when the camera is back."""
    message = tamper_message(camera, tamper.state == "clear", tamper.reason)
    if tamper.state == "clear":
        reported_by, memory.tamper_reported_by = memory.tamper_reported_by, []
        return [
            alert_event(rule.name, camera, now, message, None)
            for rule in rules
            if rule.name in reported_by and rule.is_armed and rule.is_in_mode
        ]
    alerts = []
    for rule in rules:
        if rule.settings.tamper and rule.name not in memory.tamper_reported_by and rule.applies(camera, now):
            memory.tamper_reported_by.append(rule.name)
            own = None if rule.settings.is_about_objects else own_message(rule, camera, now)
            alerts.append(alert_event(rule.name, camera, now, own or message, None))
    return alerts
