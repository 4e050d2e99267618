"""Reading an Apprise URL more strictly than Apprise does.

Apprise takes a host that it can't read for a token of the public service, and drops a recipient that it can't
read. Both are refused here. Errors are ValueErrors that quote no part of the URL.
"""

import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from sightd.daemon.sinks.alerts.targets.base import CONNECT_TIMEOUT_S, DEADLINE_S, host_and_port

if TYPE_CHECKING:
    from apprise import AppriseAsset

MAX_RECIPIENTS = 32
DEFAULT_RECIPIENT = ""
"""Whom the service sends to if it is given nobody, such as an e-mail's sender."""

_TOKEN = re.compile(r"(?=.*\d)\w{16,}", re.ASCII)
"""What nobody would call a machine."""
_COMPLAINT = re.compile(r"dropp|ignor|invalid", re.IGNORECASE)
_BAD_RECIPIENT = (
    "one of its recipients or options is not valid, and Apprise would leave it out; "
    "any password must be percent-encoded"
)


def load_service(url: str, recipient: str | None = None) -> Any:
    """Apprise's client for the URL, or for only one of its recipients. None if the URL is not valid."""
    from apprise import Apprise

    if not (arguments := _arguments(url)):
        return None
    if recipient is not None:
        arguments["targets"] = [recipient] if recipient else []
        arguments.pop("cc", None)
        arguments.pop("bcc", None)
    arguments.setdefault("cto", CONNECT_TIMEOUT_S)
    arguments.setdefault("rto", DEADLINE_S)
    if arguments["schema"].startswith("matrix") and "discovery" not in arguments["qsd"]:
        arguments["discovery"] = False  # like a redirect, it leads to another host
    return Apprise.instantiate(arguments, asset=asset())


def check_url(url: str) -> tuple[str, tuple[str, ...]]:
    """Returns a name for it that is safe to show, and its recipients."""
    service = _load_strictly(url, None)
    if service is None and url.lower().startswith(("http://", "https://")):
        raise ValueError("Apprise does not know this service; to post JSON to it, use webhook")
    if service is None:
        raise ValueError(
            "Apprise cannot use this URL; expected one such as ntfys://HOST/TOPIC, "
            "with any password percent-encoded"
        )
    arguments = _arguments(url)
    assert arguments
    _check_host(service, url, arguments)
    if service.service_name == "ntfy" and not service.topics:
        raise ValueError("it needs a topic, as in ntfys://HOST/TOPIC")
    if service.service_name == "Telegram" and not service.targets:
        raise ValueError("it needs a chat id, as in tgram://BOT_TOKEN/CHAT_ID")
    return _describe(service, url), _recipients(service, url, arguments)


@cache
def asset() -> "AppriseAsset":
    """Sets Apprise up so that it logs no URL, and contacts only the hosts that URLs name."""
    from apprise import AppriseAsset

    for logger in map(logging.getLogger, ("apprise", "urllib3")):
        logger.propagate = False
        logger.addHandler(logging.NullHandler())
    logging.getLogger("apprise").setLevel(logging.DEBUG)  # it gives a failure's cause only at this level
    os.environ["no_proxy"] = "*"  # Apprise has no setting for proxies, and takes them from the environment
    return AppriseAsset(
        app_id="sightd",
        app_desc="sightd",
        image_url_mask="",  # or phones would fetch an icon from Apprise's site
        image_url_logo="",
        http_redirects=False,
        async_mode=False,
        service_timeout=0,  # a limit would move the work to a thread pool that all targets share
    )


def _arguments(url: str) -> dict[str, Any] | None:
    from apprise.plugins import url_to_dict

    asset()
    arguments: dict[str, Any] | None = url_to_dict(url)  # type: ignore[no-untyped-call]
    return arguments


def _load_strictly(url: str, recipient: str | None) -> Any:
    with _warnings() as warnings:
        service = load_service(url, recipient)
    if service is not None and any(map(_COMPLAINT.search, warnings)):
        raise ValueError(_BAD_RECIPIENT)
    return service


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """Those that Apprise logs on this thread."""
    messages: list[str] = []
    thread = threading.get_ident()

    def note(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno == logging.WARNING:
            messages.append(record.getMessage())
        return True

    logger = logging.getLogger("apprise")
    logger.addFilter(note)
    try:
        yield messages
    finally:
        logger.removeFilter(note)


def _check_host(service: Any, url: str, arguments: dict[str, Any]) -> None:
    """Refuse a URL that may mean the user's own server, and would go elsewhere."""
    if not any("{host" in template for template in service.templates) or url.lower().startswith("http"):
        return
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise ValueError("its host or port is not valid; any password must be percent-encoded") from None
    if hasattr(service, "smtp_host"):
        if not (arguments["host"] or arguments.get("smtp_host") or host in ("", "_")):
            raise ValueError("its host is not valid")
    elif not service.host or getattr(service, "mode", None) == "cloud":
        is_token = _TOKEN.fullmatch(host) and service.service_name != "ntfy"  # a topic is any word
        is_asked_for = (
            host == urlsplit(service.service_url).hostname or is_token or "mode" in arguments["qsd"]
        )
        if port or not is_asked_for:
            raise ValueError(
                f"it would go to {service.service_name}'s public service, which it does not name; for your "
                "own server, check the host and what must follow it, as in ntfys://HOST/TOPIC; for the "
                "public one, add ?mode=cloud"
            )


def _recipients(service: Any, url: str, arguments: dict[str, Any]) -> tuple[str, ...]:
    """Several only if Apprise sends to each by itself, so that one may fail alone."""
    listed = _split(arguments.get("targets"))
    copies = _split(arguments.get("cc")) + _split(arguments.get("bcc"))
    recipients = list(dict.fromkeys([*(listed or [DEFAULT_RECIPIENT]), *copies]))
    if len(recipients) > MAX_RECIPIENTS:
        raise ValueError(f"it has more than the limit of {MAX_RECIPIENTS} recipients")
    # Apprise's readers of lists skip what they don't recognise, so each entry is tried alone.
    as_written = [entry for key in ("to", "cc", "bcc") for entry in _split(arguments["qsd"].get(key))]
    if "targets" in arguments:
        for recipient in {*recipients, *as_written} - {DEFAULT_RECIPIENT}:
            if _load_strictly(url, recipient) is None:
                raise ValueError(_BAD_RECIPIENT)
    return tuple(recipients) if len(service) > 1 or copies else (",".join(listed),)


def _split(entries: Any) -> list[str]:
    """At commas, semicolons, and spaces after an e-mail address."""
    text = entries if isinstance(entries, str) else ",".join(map(str, entries or ()))
    return [entry.strip() for entry in re.split("[,;]", re.sub(r"(\w@\S+)\s", r"\1,", text)) if entry.strip()]


def _describe(service: Any, url: str) -> str:
    """Many services have a token where the host would be."""
    name = str(service.service_name)
    if name == "ntfy" and service.mode == "cloud":
        return "ntfy at ntfy.sh"
    address = host_and_port(url)
    always_has_host = all("{host}" in template for template in service.templates if "://" in template)
    has_host = name in ("ntfy", "E-Mail") or (service.templates and always_has_host)
    return f"{name} at {address}" if address and has_host else name
