"""Sending alerts to people, through any service that Apprise knows."""

import logging
import re
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, Self

from sightd.daemon.sinks.alerts.targets.apprise_urls import asset, check_url, load_service
from sightd.daemon.sinks.alerts.targets.base import (
    DEADLINE_S,
    Notification,
    SendError,
    Target,
    check_url_text,
)

MAX_SENDS_IN_PROGRESS = 4
"""A send that passes its deadline can't be stopped, and keeps its thread until the server lets go."""
TAP_ACTIONS = {"ntfy": "click", "Bark": "click", "Pushover": "supplemental_url"}
"""By service, the attribute that holds the URL which the notification opens."""

_HTTP_STATUS = re.compile(r"error=([1-5]\d\d)(?:\d\d)?\b")
"""As Apprise logs it. ntfy adds two digits of its own."""
_SMTP_STATUS = re.compile(r"Socket Exception: .*?\(([45]\d\d), b")


@dataclass
class _Clients:
    """Apprise's clients for one target. They are used again, since some log in, which servers limit."""

    idle: list[Any] = field(default_factory=list)
    room: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(MAX_SENDS_IN_PROGRESS))


@dataclass(frozen=True)
class AppriseTarget(Target):
    _only: str | None = field(default=None, repr=False)
    """One recipient of several."""
    _clients: _Clients = field(default_factory=_Clients, init=False, repr=False, compare=False)

    max_single_alerts = 3
    max_summarised_alerts = 10_000

    @classmethod
    def parse(cls, url: str) -> Self:
        """Raises ValueError, which quotes no part of the URL."""
        check_url_text(url)
        return cls(url, *check_url(url))

    def split(self) -> list[Target]:
        if len(self.recipients) == 1:
            return [self]
        return [
            replace(self, name=f"{self.name}, recipient {number}", recipients=(recipient,), _only=recipient)
            for number, recipient in enumerate(self.recipients, 1)
        ]

    def _send(self, notification: Notification) -> None:
        """On a thread of its own, since Apprise limits only the wait for each byte."""
        if not self._clients.room.acquire(blocking=False):
            raise SendError("it has not finished answering earlier alerts")
        outcome: Future[None] = Future()
        threading.Thread(target=self._run, args=[notification, outcome], name="apprise", daemon=True).start()
        try:
            outcome.result(DEADLINE_S)
        except TimeoutError:
            raise SendError.from_details("timed out") from None

    def _run(self, notification: Notification, outcome: Future[None]) -> None:
        try:
            service = self._take_client()
            try:
                _notify(service, notification)
            finally:
                self._clients.idle.append(service)
        except Exception as error:  # noqa: BLE001
            outcome.set_exception(error)
        else:
            outcome.set_result(None)
        finally:
            self._clients.room.release()

    def _take_client(self) -> Any:
        try:
            return self._clients.idle.pop()
        except IndexError:
            return load_service(self.url, self._only)


def _notify(service: Any, notification: Notification) -> None:
    from apprise import Apprise, NotifyFormat
    from apprise.attachment.memory import AttachMemory

    image = None
    if notification.jpeg and service.attachment_support:
        image = AttachMemory(notification.jpeg, "alert.jpg", "image/jpeg")
    text = notification.text
    tap_action = TAP_ACTIONS.get(str(service.service_name))
    if tap_action and getattr(service, tap_action):  # the URL has set one
        tap_action = None
    if tap_action:
        setattr(service, tap_action, notification.link)
    elif notification.link:
        text += f"\n{notification.link}"
    arrived = _watch_parts(service)
    try:
        with Apprise([service], asset=asset()).notify(
            text,
            title=f"sightd: {notification.alert['rule']}",
            body_format=NotifyFormat.TEXT,
            attach=image,
            log_level=logging.DEBUG,
        ) as result:
            if not result:
                failure = _failure([entry.message for entry in result.logs()])
                failure.may_have_arrived |= arrived.is_set()
                raise failure
    finally:
        if tap_action:
            setattr(service, tap_action, None)


def _watch_parts(service: Any) -> threading.Event:
    """It is set once a part of the alert has arrived. Many services send the text and the image apart."""
    arrived = threading.Event()

    def mark_delivered(*arguments: Any, **options: Any) -> None:
        arrived.set()
        type(service).mark_delivered(service, *arguments, **options)

    service.mark_delivered = mark_delivered
    return arrived


def _failure(messages: list[str]) -> SendError:
    for message in messages:
        if status := _HTTP_STATUS.search(message) or _SMTP_STATUS.match(message):
            return SendError.from_status(int(status[1]))
    return SendError.from_details("\n".join(message for message in messages if "Exception" in message))
