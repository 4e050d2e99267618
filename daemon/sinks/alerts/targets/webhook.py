"""Posting alerts as JSON."""

import asyncio
import base64
import time
from email.utils import mktime_tz, parsedate_tz
from importlib import import_module
from typing import Any, Self

from sightd.daemon.sinks.alerts.targets.base import (
    CONNECT_TIMEOUT_S,
    DEADLINE_S,
    Notification,
    SendError,
    Target,
    check_url_text,
    host_and_port,
)


class WebhookTarget(Target):
    # A program reads it, so it takes more than a person would.
    max_single_alerts = 100
    max_summarised_alerts = 1000

    @classmethod
    def parse(cls, url: str) -> Self:
        """Raises ValueError, which quotes no part of the URL."""
        check_url_text(url)
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError("expected an http:// or https:// URL; those of other services go in notify")
        address = host_and_port(url)
        if not address or " " in address:
            raise ValueError(
                "expected a URL such as http://host:8123/path, "
                "with any password percent-encoded, and any @ after the host written as %40"
            )
        return cls(url, f"webhook at {address}")

    @property
    def key(self) -> str:
        """A rule has only one, so its backlog follows it to any new address."""
        return "webhook"

    def prepare(self) -> None:
        import_module("aiohttp")

    def _send(self, notification: Notification) -> None:
        status, retry_after = asyncio.run(self._post(_payload(notification)))
        if not 200 <= status < 300:
            raise SendError.from_status(status, _seconds_until(retry_after))

    async def _post(self, payload: dict[str, Any]) -> tuple[int, str]:
        import aiohttp

        timeout = aiohttp.ClientTimeout(total=DEADLINE_S, connect=CONNECT_TIMEOUT_S)
        try:
            async with (
                aiohttp.ClientSession(timeout=timeout, trust_env=False) as session,
                session.post(self.url, json=payload, allow_redirects=False) as response,
            ):
                return response.status, response.headers.get("Retry-After", "")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise SendError.from_details(f"{error!r} {error.__cause__!r}") from None


def _seconds_until(retry_after: str) -> float | None:
    """The header holds seconds or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return mktime_tz(date) - time.time() if date and date[0] <= 9999 else None


def _payload(notification: Notification) -> dict[str, Any]:
    snapshot = base64.b64encode(notification.jpeg).decode() if notification.jpeg else None
    payload = {**notification.alert, "message": notification.text, "snapshot": snapshot}
    if notification.link:
        payload["link"] = notification.link
    if notification.backlog:
        payload["backlog"] = notification.backlog
    if notification.is_test:
        payload["test"] = True
    return payload
