"""The `[events]` and `[mqtt]` tables of the config."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr

from sightd.daemon.events.protocol import EVENTS_ADDRESS, REPLAY_ADDRESS


def _tcp_address(address: str) -> str:
    parts = urlsplit(address)
    if parts.scheme != "tcp" or not parts.hostname or parts.port is None:
        raise ValueError("expected tcp://HOST:PORT")
    return f"tcp://{parts.netloc.lower().replace('localhost:', '127.0.0.1:')}"


def _broker_url(url: SecretStr) -> SecretStr:
    try:
        parts = urlsplit(url.get_secret_value())
        sound = parts.scheme in ("mqtt", "mqtts") and parts.port != 0 and parts.path in ("", "/")
        sound = sound and bool((parts.hostname or "").encode("idna")) and not (parts.query or parts.fragment)
    except ValueError:  # its message could quote part of a password
        sound = False
    if not sound:
        raise ValueError("expected mqtt://HOST[:PORT] or mqtts://HOST[:PORT], any password percent-encoded")
    return url


def _topic_prefix(prefix: str) -> str:
    if not prefix.isprintable() or {"+", "#", "$"} & set(prefix) or "" in prefix.rstrip("/").split("/"):
        raise ValueError("expected topic levels such as sightd/barn, without +, # or $")
    return prefix.rstrip("/")


class EventSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    address: Annotated[str, AfterValidator(_tcp_address)] = EVENTS_ADDRESS
    replay: Annotated[str, AfterValidator(_tcp_address)] = REPLAY_ADDRESS
    public: bool = False
    """Serve both addresses without CURVE, even off loopback."""
    retention_days: float = Field(default=30, gt=0)
    retention_gb: float = Field(default=2, gt=0)


class MqttSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    url: Annotated[SecretStr, AfterValidator(_broker_url)]
    username: str | None = None
    password: SecretStr | None = None
    ca_file: Path | None = None
    """Whom to trust for `mqtts`; by default, the system's authorities."""
    prefix: Annotated[str, Field(max_length=200), AfterValidator(_topic_prefix)] = "sightd"
    home_assistant: bool = True
