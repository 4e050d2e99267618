"""What a reload can change, and how its result is described."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sightd.models.errors import SightdError

if TYPE_CHECKING:
    from sightd.daemon.config import Config
    from sightd.daemon.transport.keys import DaemonKey


def check_reloadable(
    old: "Config", new: "Config", old_key: "DaemonKey | None", new_key: "DaemonKey | None"
) -> None:
    """Raise SightdError if the new config differs in something that only a restart can change."""
    before = _fixed_at_start(old)
    for name, value in _fixed_at_start(new).items():
        if value != before[name]:
            raise SightdError(f"{name}: changing this needs a restart")
    if old_key and new_key and not new_key.extends(old_key):
        raise SightdError("key_file: withdrawing a key needs a restart, which disconnects its holder")


def describe_changes(changes: Mapping[str, Any]) -> str:
    parts = [f"{what} {', '.join(names)}" for what, names in changes.items() if names]
    return "; ".join(parts) or "no camera changed"


def _fixed_at_start(config: "Config") -> dict[str, object]:
    return {
        "state_dir": config.state_dir,
        "key_file": config.key_file is None,
        "metrics": config.metrics,
        "web": config.web and config.web.address,
        "web (HTTPS on or off)": config.web and config.web.uses_tls,
        "workers.listen": config.workers.listen,
        "events.address": config.events.address,
        "events.replay": config.events.replay,
        "events.public": config.events.public,
    }
