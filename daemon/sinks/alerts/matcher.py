"""The sink that runs the rules over events, and publishes an `alert` event when one fires."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from pydantic import ValidationError

from sightd.daemon.events.protocol import alert_moment, is_object_event
from sightd.daemon.events.types import AlertEvent, StoredEvent
from sightd.daemon.sinks.alerts.memory import CameraMemory, MatcherMemory
from sightd.daemon.sinks.alerts.objects import ObjectAlerts
from sightd.daemon.sinks.alerts.outages import OutageAlerts
from sightd.daemon.sinks.alerts.rules import Rule
from sightd.daemon.sinks.alerts.tamper import tamper_alerts
from sightd.daemon.sinks.base import Sink
from sightd.daemon.sinks.context import SinkContext
from sightd.models.errors import SightdError

MATCHER_NAME = "alerts"

log = logging.getLogger(__name__)


class _CameraAlerts(NamedTuple):
    objects: ObjectAlerts
    outages: OutageAlerts


class RuleMatcher(Sink):
    """It asks for the rules each time, so a reload leaves it running and it forgets no open object."""

    topics = ("object/", "camera/")
    checkpoint_interval_s = 5.0
    """Events that are read again after a crash fire nothing twice, since the log knows what has fired."""

    def __init__(self, rules: Callable[[], Sequence[Rule]], context: SinkContext) -> None:
        super().__init__(MATCHER_NAME, settings=None)
        self._rules = rules
        self._context = context
        self._memory = MatcherMemory()
        self._cameras: dict[str, _CameraAlerts] = {}
        self._unpublished: deque[tuple[AlertEvent, bool]] = deque()
        """Each with whether an event has fired it, and not the passing of time."""
        self._last_picture: tuple[str, bytes | None] = "", None
        """With its moment, which several rules may share."""
        self._counts: Counter[str] = Counter()

    def last_fired(self, rule: str) -> float | None:
        return self._memory.last_fired.get(rule)

    def open(self) -> None:
        if self._cameras:  # it is being opened again after an exception
            return
        try:
            self._memory = MatcherMemory.model_validate(self.state)
        except ValidationError:
            log.error(
                "%s.json is damaged; cooldowns start afresh, and a parked car may be reported", self.name
            )
        for name, emitter in self._context.emitters().items():  # a reload may have brought the first rule
            objects = self._camera(name).objects
            objects.online_since = time.time() if emitter.is_online else None
            for event in emitter.objects.copy().values():
                objects.adopt(event)

    def deliver(self, events: Sequence[StoredEvent]) -> None:
        rules = self._rules()
        for event in events:
            camera = self._camera(event["camera"])
            if is_object_event(event):
                self._publish(camera.objects.on_event(event, rules), is_from_event=True)
            elif event["type"] == "online":
                camera.objects.online_since = event["time"]
                camera.outages.reason = None
            elif event["type"] == "offline":
                camera.objects.online_since = None
                camera.outages.reason = event["reason"]
        self.state = self._memory.model_dump()

    def tick(self) -> None:
        if self.stopping.is_set():
            return
        now = time.time()
        rules = self._rules()
        for name, emitter in self._context.emitters().items():
            camera = self._camera(name)
            self._publish(camera.objects.on_tick(now, rules, emitter.objects))
            if control := self._context.cameras.get(name):
                self._publish(camera.outages.on_tick(now, rules, control.state))
            if tamper := emitter.tamper:
                # With a time of their own, since alerts of one time share a picture.
                alerts = tamper_alerts(name, tamper, time.time(), rules, self._memory.cameras[name])
                if alerts:
                    self._last_picture = alert_moment(alerts[0]), tamper.picture or None
                    self._publish(alerts)
        self.state = self._memory.model_dump()

    def status(self) -> Mapping[str, Any]:
        rules = self._rules()
        return {"target": f"{sum(rule.is_armed for rule in rules)} of {len(rules)} rules armed"}

    def metrics(self) -> Iterator[Metric]:
        fired = CounterMetricFamily("sightd_alerts", "Alerts that a rule has fired.", labels=["rule"])
        armed = GaugeMetricFamily("sightd_alert_rule_armed", "Whether a rule is armed.", labels=["rule"])
        for rule in self._rules():
            fired.add_metric([rule.name], self._counts[rule.name])
            armed.add_metric([rule.name], rule.is_armed)
        yield fired
        yield armed

    def _camera(self, name: str) -> _CameraAlerts:
        if name not in self._cameras:
            memory = self._memory.cameras.setdefault(name, CameraMemory())
            self._cameras[name] = _CameraAlerts(ObjectAlerts(memory), OutageAlerts(name, memory))
        return self._cameras[name]

    def _publish(self, alerts: Sequence[AlertEvent], is_from_event: bool = False) -> None:
        """An alert that an exception interrupts stays in the queue: its rule will not fire for it again."""
        self._unpublished += ((alert, is_from_event) for alert in alerts)
        while self._unpublished:
            alert, is_from_event = self._unpublished[0]
            if not self._is_in_log(alert):
                self._context.publish(alert, self._picture(alert, is_from_event))
                self._counts[alert["rule"]] += 1
                log.info("alert %s: %s", alert["rule"], alert["message"])
            self._memory.last_fired[alert["rule"]] = alert["time"]
            self._unpublished.popleft()

    def _picture(self, alert: AlertEvent, is_from_event: bool) -> bytes | None:
        """Of the moment that fired it: the frame of the object's event, or else what the camera shows now."""
        if alert["object"] and self._last_picture[0] != alert_moment(alert):
            sources = [
                partial(self._context.current_view, alert["camera"], alert["object"]["id"]),
                partial(self._context.outlined_scene, alert["object"]["id"]),
            ]
            pictures = (source() for source in (reversed(sources) if is_from_event else sources))
            try:
                self._last_picture = alert_moment(alert), next(filter(None, pictures), None)
            except Exception:  # an alert without a picture is better than none
                log.exception("%s: cannot make a picture for the alert", alert["camera"])
                return None
        return self._last_picture[1] if self._last_picture[0] == alert_moment(alert) else None

    def _is_in_log(self, alert: AlertEvent) -> bool:
        with suppress(SightdError):  # with the log unreadable, a repeat is better than silence
            if alert["object"] and (record := self._context.bus.objects.get(alert["object"]["id"])):
                return alert["rule"] in record["rules"]
        return False
