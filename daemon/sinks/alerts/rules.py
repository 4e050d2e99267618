"""The running rules, and which of them are disarmed."""

import logging
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from sightd.daemon.modes import Modes
from sightd.daemon.sinks.alerts.schedule import is_scheduled
from sightd.daemon.sinks.alerts.settings import RuleSettings, is_among
from sightd.daemon.state_file import StateFile

log = logging.getLogger(__name__)


class _Disarmed(BaseModel):
    v: Literal[1] = 1
    rules: list[str] = []
    """Until they are armed."""
    snoozed: dict[str, float] = {}
    """Until these times."""


class DisarmedRules:
    """Kept in the state folder. Any thread may use it."""

    def __init__(self, state_dir: Path) -> None:
        self.file = StateFile(
            state_dir / "disarmed.json", _Disarmed, if_unreadable="every alert rule is armed"
        )
        self._lock = threading.Lock()

    def __contains__(self, name: str) -> bool:
        return name in self.file.value.rules or self.snoozed_until(name) is not None

    def snoozed_until(self, name: str) -> float | None:
        until = self.file.value.snoozed.get(name, 0)
        return until if until > time.time() else None

    def set_armed(self, name: str, is_armed: bool, until: float | None = None) -> None:
        with self._lock:
            saved = self._of({*self.file.value.rules, *self.file.value.snoozed} - {name})
            if not is_armed and until:
                saved.snoozed[name] = until
            elif not is_armed:
                saved.rules = sorted([*saved.rules, name])
            self.file.save(saved)

    def keep_only(self, names: Collection[str]) -> None:
        """A rule that is removed, and one day written again, starts armed."""
        with self._lock:
            self.file.save(self._of(names))

    def _of(self, names: Collection[str]) -> _Disarmed:
        saved = self.file.value
        return _Disarmed(
            rules=[name for name in saved.rules if name in names],
            snoozed={name: until for name, until in saved.snoozed.items() if name in names},
        )


@dataclass(frozen=True)
class Rule:
    """It is also the `RuleControl` that other sinks see."""

    name: str
    settings: RuleSettings
    disarmed: DisarmedRules
    modes: Modes

    @property
    def is_armed(self) -> bool:
        return self.name not in self.disarmed

    @property
    def is_in_mode(self) -> bool:
        return self.modes.allows(self.settings.modes)

    def set_armed(self, is_armed: bool, until: float | None = None) -> None:
        """Disarmed with `until`, it arms itself then."""
        if is_armed != self.is_armed:
            log.info("alert rule %s: %s", self.name, "armed" if is_armed else "disarmed")
        self.disarmed.set_armed(self.name, is_armed, until)

    def applies(self, camera: str, time: float) -> bool:
        settings = self.settings
        return (
            self.is_armed
            and self.is_in_mode
            and is_among(camera, settings.cameras)
            and is_scheduled(settings.hours, settings.days, time)
        )
