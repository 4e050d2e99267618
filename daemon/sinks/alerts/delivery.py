"""The sink that sends one rule's alerts to one recipient.

A failure that shows that the alert did not arrive is tried again without limit. Any other failure uses up
some of the alert's allowance. An alert with none left is held until the target takes another, and then gets
one last try. So no alert is repeated without bound, none blocks the rest, and an outage loses none.
"""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, cast

from pydantic import BaseModel, ValidationError

from sightd.daemon.events.protocol import alert_moment
from sightd.daemon.events.types import AlertEvent, StoredEvent
from sightd.daemon.sinks.alerts.messages import is_late, notification_text
from sightd.daemon.sinks.alerts.targets import Notification, SendError, Target
from sightd.daemon.sinks.base import MAX_WAITING_EVENTS, DeliveryError, Sink
from sightd.daemon.sinks.context import SinkContext

REFUSALS = frozenset({400, 413, 415, 422, 500})
"""HTTP statuses that may be about one alert, and not about the target. A 500 may also follow its arrival."""
ALLOWANCE = 20
REFUSAL_COST = 1
NO_ANSWER_COST = 7
NO_ANSWER_WAITS_S = (10, 120)
"""Before the second try and the third, which may each be a repeat."""
YIELD_AFTER = 5
"""Once an alert has used this much of its allowance, later ones go first."""

log = logging.getLogger(__name__)


class DeliveryProgress(BaseModel):
    """It is saved with the checkpoint. Alerts go by `alert_moment`, since they may lack a `seq`."""

    target: tuple[str, str] | None = None
    """Whose checkpoint this is: its `fingerprints`."""
    used: dict[str, int] = {}
    done: set[str] = set()
    """Those that are dealt with, though an earlier one is not."""
    not_before: float = 0
    """The time until which the target has asked to be left alone."""
    repeat_at: float = 0
    """The same for alerts that may have arrived already."""
    error: str = ""
    given_up: int = 0


class TargetSink(Sink):
    tick_interval_s = 0.5
    batch_size = MAX_WAITING_EVENTS

    def __init__(self, name: str, rule: str, target: Target, context: SinkContext) -> None:
        super().__init__(name, settings=target)
        self.rule = rule
        self.target = target
        self.has_worked = False
        """Whether the target has taken an alert or a test since it last failed."""
        self._context = context
        self._warning: str | None = None
        self._tried_at: float | None = None
        self._progress = DeliveryProgress()

    def wants(self, event: StoredEvent) -> bool:
        return event["type"] == "alert" and event["rule"] == self.rule

    def open(self) -> None:
        with suppress(ValidationError):
            self._progress = DeliveryProgress.model_validate(self.state)
        if self._progress.target != self.target.fingerprints:  # a mended URL starts afresh
            self._progress = DeliveryProgress(target=self.target.fingerprints, done=self._progress.done)
        self._save()
        self.target.prepare()

    def deliver(self, events: Sequence[StoredEvent]) -> None:
        progress = self._progress
        alerts = cast(Sequence[AlertEvent], events)
        failure = None
        try:
            while waiting := [alert for alert in alerts if alert_moment(alert) not in progress.done]:
                self._send_next(waiting)
        except SendError as error:
            failure = progress.error = str(error)
        delivered = list(takewhile(progress.done.__contains__, map(alert_moment, alerts)))
        progress.done.difference_update(delivered)
        self._save()
        if failure:
            raise DeliveryError(failure, len(delivered))

    def status(self) -> Mapping[str, Any]:
        return {
            "target": self.target.name,
            "warning": self._warning,
            "tried_at": self._tried_at,
            "given_up": self._progress.given_up,
        }

    def count_waiting(self, queued: int) -> int:
        return max(queued - len(self._progress.done), 0)

    def _send_next(self, waiting: list[AlertEvent]) -> None:
        progress = self._progress
        if _is_ahead(progress.not_before) and not self.has_worked:
            raise SendError(progress.error)
        if chosen := [alert for alert in waiting if self._used(alert) < YIELD_AFTER]:
            self._try(chosen)
        elif self.has_worked:
            self._try(waiting, is_last_try=True)
        elif (least_used := min(map(self._used, waiting))) < ALLOWANCE and not _is_ahead(progress.repeat_at):
            self._try([alert for alert in waiting if self._used(alert) == least_used])
        elif len(waiting) >= MAX_WAITING_EVENTS:  # no later alert could get in
            self._give_up(waiting[:1], progress.error)
        else:
            raise SendError(progress.error)

    def _try(self, waiting: list[AlertEvent], is_last_try: bool = False) -> None:
        """Send the first, or a summary if they are a backlog."""
        is_backlog = len(waiting) > self.target.max_single_alerts and is_late(waiting[0], time.time())
        alerts = waiting[: self.target.max_summarised_alerts if is_backlog else 1]
        try:
            self._send(alerts)
        except SendError as error:
            cost = NO_ANSWER_COST if error.may_have_arrived else REFUSAL_COST * (error.status in REFUSALS)
            if cost and is_last_try:
                self._give_up(alerts, str(error))
                return
            self.has_worked = False
            self._progress.not_before = time.time() + error.wait_s
            if error.may_have_arrived:
                self._progress.repeat_at = time.time() + NO_ANSWER_WAITS_S[self._used(alerts[0]) >= cost]
            if cost:
                self._progress.used |= {alert_moment(alert): self._used(alert) + cost for alert in alerts}
            raise
        self.has_worked = True
        self._finish(alerts)

    def _send(self, alerts: Sequence[AlertEvent]) -> None:
        self._tried_at = round(time.time(), 3)
        latest = alerts[-1]
        jpeg = self._context.alert_image(latest)
        text = notification_text(alerts, time.time())
        link = self._context.share_link(latest)
        warning = self.target.send(Notification(latest, text, jpeg, link, alerts[:-1]))
        if warning and warning != self._warning:
            log.warning("%s: %s", self.name, warning)
        if jpeg:
            self._warning = warning

    def _give_up(self, alerts: Sequence[AlertEvent], reason: str) -> None:
        for alert in alerts:
            log.error("%s: giving up the alert with seq %s: %s", self.name, alert["seq"], reason)
        self._progress.given_up += len(alerts)
        self._finish(alerts)

    def _finish(self, alerts: Sequence[AlertEvent]) -> None:
        for key in map(alert_moment, alerts):
            self._progress.done.add(key)
            self._progress.used.pop(key, None)

    def _used(self, alert: AlertEvent) -> int:
        return self._progress.used.get(alert_moment(alert), 0)

    def _save(self) -> None:
        self.state = self._progress.model_dump(mode="json", exclude_defaults=True)


def _is_ahead(moment: float) -> bool:
    """A clock that is set back can't make a wait longer than any that may be asked for."""
    return 0 < moment - time.time() <= SendError.MAX_WAIT_S
