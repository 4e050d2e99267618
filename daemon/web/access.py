"""The server's tokens, and the links that carry them."""

import socket
import time
from pathlib import Path

import psutil

from sightd.daemon.config_fields import Address
from sightd.daemon.events.types import AlertEvent
from sightd.daemon.web.auth import SHARE_HOURS, Authenticator
from sightd.daemon.web.middleware import OpenStreams


class Access:
    def __init__(self, state_dir: Path, public_url: str | None) -> None:
        self.authenticator = Authenticator(state_dir)
        self.streams = OpenStreams()
        self.public_url = public_url

    def reread(self) -> None:
        """After a token was added, revoked or replaced."""
        self.authenticator.reread()
        self.streams.close(lambda token: not self.authenticator.session_of(token))

    def share_link(self, alert: AlertEvent) -> str | None:
        """From any thread. An alert about a camera has none while the event log can't be written."""
        expires = round(time.time() + SHARE_HOURS * 3600)
        if alert["object"]:
            token = self.authenticator.share_token("object_id", alert["object"]["id"], expires)
        elif alert["seq"]:
            token = self.authenticator.share_token("alert_seq", alert["seq"], expires)
        else:
            return None
        return self.public_link(token)

    def public_link(self, token: str) -> str | None:
        """A token in `public_url` is left out: it is easy to paste the page's whole link there."""
        if not self.public_url:
            return None
        parts = (part for part in self.public_url.split("/") if not self.authenticator.session_of(part))
        return "/".join([*parts, token, ""])


def page_links(scheme: str, address: Address, token: str) -> list[str]:
    return [f"{scheme}://{Address(host, address.port)}/{token}/" for host in reachable_hosts(address.host)]


def reachable_hosts(host: str) -> list[str]:
    """A wildcard is no use in a link, so it is replaced by each of the machine's addresses."""
    family = {"0.0.0.0": socket.AF_INET, "::": socket.AF_INET6}.get(host)
    if not family:
        return [host]
    return [
        each.address
        for addresses in psutil.net_if_addrs().values()
        for each in addresses
        if each.family == family and "%" not in each.address
    ]
