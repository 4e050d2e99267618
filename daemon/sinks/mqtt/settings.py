"""The `[mqtt]` table of the config."""

import ssl
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr

from sightd.daemon.config_fields import File, Login


def _broker_url(url: SecretStr) -> SecretStr:
    try:
        parts = urlsplit(url.get_secret_value())
        has_host = bool((parts.hostname or "").encode("idna")) and parts.port != 0
        has_extras = parts.path not in ("", "/") or parts.query or parts.fragment
        is_valid = parts.scheme in ("mqtt", "mqtts") and has_host and not has_extras
    except ValueError:  # its message could quote part of a password
        is_valid = False
    if not is_valid:
        raise ValueError("expected mqtt://HOST[:PORT] or mqtts://HOST[:PORT], any password percent-encoded")
    return url


def _topic_prefix(prefix: str) -> str:
    if not prefix.isprintable() or {"+", "#", "$"} & set(prefix) or "" in prefix.rstrip("/").split("/"):
        raise ValueError("expected topic levels such as sightd/barn, without +, # or $")
    return prefix.rstrip("/")


def _certificate_file(path: Path) -> Path:
    try:
        ssl.create_default_context(cafile=path)
    except OSError as error:
        raise ValueError(f"cannot use {path}: {error.strerror}") from None
    return path


class MqttSettings(Login):
    url: Annotated[SecretStr, AfterValidator(_broker_url)]
    ca_file: Annotated[File, AfterValidator(_certificate_file)] | None = None
    """The authority to trust for `mqtts`; by default, the system's."""
    prefix: Annotated[str, Field(max_length=200), AfterValidator(_topic_prefix)] = "sightd"
    home_assistant: bool = True
    commands: bool = False
    """Let the broker's clients switch the mode, arm and disarm rules, and pause cameras."""
    view_interval: float = Field(default=10, ge=0)
    """Seconds between images of each camera's current view, for Home Assistant. 0 sends none."""

    @property
    def sends_views(self) -> bool:
        return self.home_assistant and self.view_interval > 0

    @property
    def redacted_url(self) -> str:
        url = urlsplit(self.url.get_secret_value())
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
