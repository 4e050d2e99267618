"""Deciding when one camera's outage fires a rule. There is no I/O here."""

import time
from collections.abc import Sequence

from sightd.daemon.events.protocol import alert_event
from sightd.daemon.events.types import AlertEvent
from sightd.daemon.sinks.alerts.memory import CameraMemory
from sightd.daemon.sinks.alerts.messages import offline_message, online_message, own_message
from sightd.daemon.sinks.alerts.rules import Rule

RECOVERY_S = 10.0
"""A camera that connects for less than this is still down."""


class OutageAlerts:
    """A rule fires once in an outage, even across restarts, and once more when the camera is back."""

    def __init__(self, camera: str, memory: CameraMemory) -> None:
        self.reason: str | None = None
        """Why the camera is offline."""
        self._camera = camera
        self._memory = memory
        # On the monotonic clock.
        self._down_since: float | None = None
        self._up_since: float | None = None

    def on_tick(self, now: float, rules: Sequence[Rule], state: str) -> list[AlertEvent]:
        if state == "online":
            return self._while_up(now, rules)
        self._up_since = None
        if state in ("offline", "connecting"):
            return self._while_down(now, rules)
        self._down_since = self.reason = None  # a paused camera, or a file that has ended, is no outage
        return []

    def _while_up(self, now: float, rules: Sequence[Rule]) -> list[AlertEvent]:
        if self._up_since is None:
            self._up_since = time.monotonic()
        if time.monotonic() - self._up_since < RECOVERY_S:
            return []
        self._down_since = None
        reported_by = self._memory.outage_reported_by
        self._memory.outage_reported_by = []
        return [
            alert_event(rule.name, self._camera, now, online_message(self._camera), None)
            for rule in rules
            if rule.name in reported_by and rule.is_armed and rule.is_in_mode
        ]

    def _while_down(self, now: float, rules: Sequence[Rule]) -> list[AlertEvent]:
        if self._down_since is None:
            self._down_since = time.monotonic()
        down_minutes = (time.monotonic() - self._down_since) / 60
        alerts = []
        for rule in rules:
            limit = rule.settings.offline_minutes
            if limit is None or down_minutes < limit or rule.name in self._memory.outage_reported_by:
                continue
            if rule.applies(self._camera, now):
                self._memory.outage_reported_by.append(rule.name)
                message = offline_message(self._camera, max(limit, int(down_minutes)), self.reason)
                if not rule.settings.is_about_objects:
                    message = own_message(rule, self._camera, now) or message
                alerts.append(alert_event(rule.name, self._camera, now, message, None))
        return alerts
