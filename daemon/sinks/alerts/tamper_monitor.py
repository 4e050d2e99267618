"""The sink that looks at each camera of a `tamper` rule once a second, and publishes `tamper` events."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from pydantic import BaseModel, ConfigDict

from sightd.daemon.events.emitter import CameraEmitter, TamperState
from sightd.daemon.events.protocol import header
from sightd.daemon.events.types import StoredEvent, TamperEvent
from sightd.daemon.sinks.alerts.rules import Rule
from sightd.daemon.sinks.alerts.settings import is_among
from sightd.daemon.sinks.base import Sink
from sightd.daemon.sinks.context import SinkContext
from sightd.pipeline.detections import Image
from sightd.pipeline.tamper.comparison import Tampering
from sightd.pipeline.tamper.detector import TamperChange, TamperDetector

MONITOR_NAME = "tamper"
VIEW_WIDTH = 480
"""More than the detector needs, since an alert shows one of these pictures."""
REASONS = {
    "covered": "it seems to be covered",
    "blinded": "it seems to be blinded by a light",
    "blurred": "its picture is blurred",
    "turned": "it seems to be turned away or blocked",
    "frozen": "its picture is frozen",
    "clear": "it shows its usual view again",
    "adopted": "it has kept its new view, which now counts as usual",
}

log = logging.getLogger(__name__)


class _Alarm(BaseModel):
    """It is saved with the checkpoint, or a restart would take a cover for the camera's view."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    state: Tampering
    since: float
    last_good: bytes


@dataclass
class _Watch:
    emitter: CameraEmitter
    detector: TamperDetector = field(default_factory=TamperDetector)
    last_good: bytes = b""
    frame_time: float | None = None


class TamperMonitor(Sink):
    """It runs in the daemon and not in a worker, so that what it has learned outlasts a camera's move."""

    topics = ()
    tick_interval_s = 1.0

    def __init__(self, rules: Callable[[], Sequence[Rule]], context: SinkContext) -> None:
        super().__init__(MONITOR_NAME, settings=None)
        self._rules = rules
        self._context = context
        self._watches: dict[str, _Watch] = {}
        """By the camera's id, as is `state`, which has an `_Alarm` for each that is tampered with."""

    def deliver(self, events: Sequence[StoredEvent]) -> None:
        """It wants none."""

    def tick(self) -> None:
        rules = [rule.settings for rule in self._rules() if rule.settings.tamper]
        for name, emitter in self._context.emitters().items():
            if self.stopping.is_set():
                return
            if any(is_among(name, rule.cameras) for rule in rules):
                self._look(self._watch(emitter))
            else:
                emitter.tamper = None
                self._watches.pop(emitter.info.id, None)
                self.state.pop(emitter.info.id, None)

    def close(self) -> None:
        for watch in self._watches.values():
            watch.emitter.tamper = None
        self._watches = {}

    def status(self) -> Mapping[str, Any]:
        count = sum(emitter.tamper is not None for emitter in self._context.emitters().values())
        return {"target": f"{count} camera{'' if count == 1 else 's'} checked"}

    def metrics(self) -> Iterator[Metric]:
        tampered = GaugeMetricFamily(
            "sightd_camera_tampered", "Whether a camera seems to be tampered with.", labels=["camera"]
        )
        for name, emitter in self._context.emitters().items():
            if tamper := emitter.tamper:
                tampered.add_metric([name], tamper.state != "clear")
        yield tampered

    def _watch(self, emitter: CameraEmitter) -> _Watch:
        """A camera that has been restarted may have another source or rotation, so it is learned anew."""
        camera_id = emitter.info.id
        if (watch := self._watches.get(camera_id)) and watch.emitter is emitter:
            return watch
        watch = self._watches[camera_id] = _Watch(emitter)
        if camera_id in self.state:
            try:
                alarm = _Alarm.model_validate_json(self.state[camera_id])
                watch.detector = TamperDetector.resume(alarm.state, _decode(alarm.last_good))
            except ValueError:
                log.error(
                    "%s.json is damaged; %s's present view counts as usual", self.name, emitter.info.name
                )
                del self.state[camera_id]
            else:
                watch.last_good = alarm.last_good
                emitter.tamper = TamperState(alarm.state, alarm.since, REASONS[alarm.state], alarm.last_good)
        return watch

    def _look(self, watch: _Watch) -> None:
        camera = self._context.cameras.get(watch.emitter.info.name)
        view = camera.view_from_thread(VIEW_WIDTH) if camera else None
        if not (camera and view) or view.time == watch.frame_time:  # a stalled stream is an outage
            return
        watch.frame_time = view.time
        change = watch.detector.update(_decode(view.image), time.monotonic(), camera.keyframes)
        if not watch.detector.tampering and (change or watch.detector.is_good_picture):
            watch.last_good = view.image
        if change:
            self._report(watch, change)
        elif not watch.emitter.tamper:
            watch.emitter.tamper = TamperState("clear", round(time.time(), 3), REASONS["clear"], None)

    def _report(self, watch: _Watch, change: TamperChange) -> None:
        info, now, reason = watch.emitter.info, time.time(), REASONS[change.state]
        since = round(now - change.seconds, 3)
        if tampering := watch.detector.tampering:
            self.state[info.id] = _Alarm(
                state=tampering, since=since, last_good=watch.last_good
            ).model_dump_json()
        else:
            self.state.pop(info.id, None)
        log.log(logging.WARNING if tampering else logging.INFO, "%s: %s", info.name, reason)
        event: TamperEvent = {
            "type": "tamper",
            **header(info.name, now),
            "state": tampering or "clear",
            "since": since,
            "reason": reason,
        }
        try:
            self._context.publish(event)
        finally:
            watch.emitter.tamper = TamperState(event["state"], since, reason, watch.last_good)


def _decode(jpeg: bytes) -> Image:
    grey = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE) if jpeg else None
    if grey is None:
        raise ValueError("a damaged picture")
    return np.asarray(grey, np.uint8)
