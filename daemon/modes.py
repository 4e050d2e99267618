"""The household's mode, such as home or away, and the cameras that are snoozed. Both survive a restart."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from sightd.daemon.config_fields import as_list
from sightd.daemon.state_file import StateFile
from sightd.models.errors import SightdError, suggest

BUILT_IN_MODES = ("home", "away")
MAX_SNOOZE_S = 366 * 86400

log = logging.getLogger(__name__)


def _normalised(name: str) -> str:
    if not (name.strip() and name.isprintable()) or "://" in name:
        raise ValueError("expected the name of a mode, such as home or away")
    return name.strip().lower()


ModeName = Annotated[str, Field(max_length=32), AfterValidator(_normalised)]
ModeNames = Annotated[tuple[ModeName, ...], BeforeValidator(as_list), Field(max_length=32)]
"""Those in which a rule or a camera is on. Empty means all."""


def snooze_end(seconds: float) -> float:
    if not 0 < seconds <= MAX_SNOOZE_S:
        raise SightdError("a snooze lasts more than 0 seconds, and at most a year")
    return round(time.time() + seconds, 3)


def find_likely_typos(names: Iterable[str]) -> list[str]:
    """Any word makes a new mode, so a typo would switch its rule or camera off for good."""
    return [
        f"{name!r} is a mode of its own{hint}"
        for name in names
        if name not in BUILT_IN_MODES and (hint := suggest(name, BUILT_IN_MODES))
    ]


class _Saved(BaseModel):
    v: Literal[1] = 1
    mode: str = "away"
    snoozed_cameras: dict[str, float] = {}
    """By id, until when."""


class Modes:
    """Any thread may use it. A change may block, and is in effect even if it can't be saved."""

    def __init__(self, state_dir: Path) -> None:
        self.configured: frozenset[str] = frozenset()
        """The modes that rules and cameras name."""
        self.on_change: Callable[[], object] = lambda: None
        self.file = StateFile(state_dir / "mode.json", _Saved, if_unreadable="the mode is away")
        self._lock = threading.Lock()

    @property
    def current(self) -> str:
        return self.file.value.mode

    @property
    def choices(self) -> list[str]:
        """A mode that the config no longer names lasts until it is left, or cameras would turn on."""
        return [*BUILT_IN_MODES, *sorted({*self.configured, self.current}.difference(BUILT_IN_MODES))]

    def allows(self, modes: tuple[str, ...]) -> bool:
        return not modes or self.current in modes

    def switch(self, name: str) -> None:
        mode = name.strip().lower()
        if mode not in self.choices:
            raise SightdError(f"no mode is named {name[:64]!r}; there are: {', '.join(self.choices)}")
        with self._lock:
            if mode != self.current:
                log.info("mode: %s", mode)
            self.file.save(self.file.value.model_copy(update={"mode": mode}))
        self.on_change()

    def snoozed_until(self, camera_id: str) -> float | None:
        until = self.file.value.snoozed_cameras.get(camera_id, 0)
        return until if until > time.time() else None

    def snooze(self, camera_id: str, until: float | None) -> None:
        """None wakes the camera."""
        with self._lock:
            ends = self.file.value.snoozed_cameras | {camera_id: until or 0}
            snoozed = {camera: end for camera, end in ends.items() if end > time.time()}
            self.file.save(self.file.value.model_copy(update={"snoozed_cameras": snoozed}))
        self.on_change()
