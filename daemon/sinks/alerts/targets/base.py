"""What all targets share.

Any part of a target's URL may be a secret, and libraries and servers quote URLs in their errors. So a failure
is described in words from this module, never in theirs.
"""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import TYPE_CHECKING, ClassVar, Self
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from sightd.daemon.events.types import AlertEvent

MAX_URL_LENGTH = 4096
CONNECT_TIMEOUT_S = 5
DEADLINE_S = 20
"""For one send, from connecting to the end of the answer."""
DEFAULT_RATE_LIMIT_WAIT_S = 60
IMAGE_REFUSALS = frozenset({400, 413, 415, 422, 552})
"""HTTP and SMTP statuses that an image may cause. A self-hosted ntfy answers 400 until it allows any."""

_NO_ANSWER = "it did not answer in time"
_CLOSED = "it closed the connection"
_UNKNOWN = "sending failed; check the URL"
_CAUSES = {
    r"certificate.verify.failed": "its TLS certificate is not trusted",
    r"wrong.version.number|record.layer.failure|STARTTLS extension": "it does not speak TLS on this port",
    r"connection ?refused": "connection refused",
    r"name or service not known|name resolution|no address associated": "its host name is not found",
    r"unreachable|no route to host|connect(ion)? ?timeout": "its host is unreachable",
    r"timed out|timeouterror": _NO_ANSWER,
    r"disconnected|connection reset|unexpectedly closed|broken pipe": _CLOSED,
}
_STATUSES = {status.value: status.phrase for status in HTTPStatus} | {
    535: "(wrong user name or password)",
    550: "(sender or recipient refused)",
    552: "(message too large)",
}


@dataclass(frozen=True)
class Notification:
    alert: "AlertEvent"
    text: str
    """For people: the alert's sentence, with its time if it is late, or a summary."""
    jpeg: bytes | None
    link: str | None = None
    backlog: Sequence["AlertEvent"] = ()
    """In a summary, the alerts before `alert`."""
    is_test: bool = False


class SendError(Exception):
    """Its message holds no secret."""

    MAX_WAIT_S = 86400

    def __init__(
        self, message: str, status: int | None = None, may_have_arrived: bool = False, wait_s: float = 0
    ) -> None:
        super().__init__(message)
        self.status = status
        """The server's answer, if it gave one."""
        self.may_have_arrived = may_have_arrived
        self.wait_s = min(wait_s, self.MAX_WAIT_S)
        """How long the server wants to be left alone."""

    @classmethod
    def from_status(cls, status: int, retry_after_s: float | None = None) -> Self:
        message = f"it answered {status} {_STATUSES.get(status, '')}".rstrip()
        if 300 <= status < 400:
            message += "; redirects are not followed, so give the final URL"
        if retry_after_s is None:
            retry_after_s = DEFAULT_RATE_LIMIT_WAIT_S * (status == HTTPStatus.TOO_MANY_REQUESTS)
        # 303 points to the result of a post that worked, and 202 or 204 is a failure only to Apprise.
        may_have_arrived = status < 300 or status in (HTTPStatus.SEE_OTHER, HTTPStatus.GATEWAY_TIMEOUT)
        return cls(message, status, may_have_arrived, retry_after_s)

    @classmethod
    def from_details(cls, details: str) -> Self:
        """`details` is what a library has said."""
        causes = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, details, re.IGNORECASE))
        cause = next(causes, _UNKNOWN)
        return cls(cause, may_have_arrived=cause in (_NO_ANSWER, _CLOSED, _UNKNOWN))


@dataclass(frozen=True)
class Target(ABC):
    url: str = field(repr=False)
    name: str
    """Safe to show: the service, and at most its host and port."""
    recipients: tuple[str, ...] = field(default=("",), repr=False)

    max_single_alerts: ClassVar[int]
    """A longer backlog is sent as one summary."""
    max_summarised_alerts: ClassVar[int]

    @property
    def key(self) -> str:
        """Names its checkpoint. It outlasts a change of token, so that mending one delivers the backlog."""
        return re.sub(r"[^a-z0-9.]+", "-", self.name.lower()).strip("-")[:100]

    @property
    def fingerprints(self) -> tuple[str, str]:
        """Of its URL and its recipients. They are too short to give a secret away."""
        url, recipients = (
            hashlib.sha256(text.encode()).hexdigest()[:6] for text in (self.url, ",".join(self.recipients))
        )
        return url, recipients

    def split(self) -> list["Target"]:
        """One target for each recipient."""
        return [self]

    def send(self, notification: Notification) -> str | None:
        """Blocks, and raises SendError. Returns a warning if only the text got through."""
        try:
            self._send(notification)
        except SendError as error:
            if not notification.jpeg or error.status not in IMAGE_REFUSALS:
                raise
            self._send(replace(notification, jpeg=None))
            return f"it refuses images ({error}), so alerts are sent without one"
        return None

    def prepare(self) -> None:  # noqa: B027
        """Do slow set-up now, and not when the first alert is due."""

    @abstractmethod
    def _send(self, notification: Notification) -> None: ...


def check_url_text(url: str) -> None:
    if len(url) > MAX_URL_LENGTH:
        raise ValueError(f"the URL is longer than the limit of {MAX_URL_LENGTH} characters")
    if not url.isprintable() or re.search(r"[\s,;]\w+://", url.partition("?")[0]):
        raise ValueError("expected one URL, on one line")


def host_and_port(url: str) -> str | None:
    """None if they are invalid, or if a later @ shows that they could be part of a password."""
    try:
        parts = urlsplit(url)
        is_valid = (parts.hostname or "").encode("idna") and parts.port != 0
    except ValueError:
        return None
    if not is_valid or url.count("@") > parts.netloc.count("@"):
        return None
    return parts.netloc.rpartition("@")[2]
