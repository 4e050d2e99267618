"""Switching the mode, pausing and snoozing cameras, and keeping each camera on or off accordingly."""

import asyncio
import time
from collections.abc import Iterable
from datetime import datetime
from typing import NoReturn

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from sightd.daemon.cameras.camera import Camera
from sightd.daemon.cameras.registry import CameraRegistry
from sightd.daemon.modes import Modes, snooze_end
from sightd.daemon.sinks.alerts.settings import RuleSettings
from sightd.daemon.transport.control import Command
from sightd.models.errors import SightdError

CHECK_INTERVAL_S = 1.0


class ModeReport(TypedDict):
    mode: str
    modes: list[str]
    """All that can be chosen."""
    in_use: bool
    """Whether any rule or camera names a mode."""
    cameras_off: list[str]
    """Those that are off in this mode."""
    snoozed_cameras: dict[str, float]
    """By name, until when."""
    warning: str | None


class PauseReport(TypedDict):
    camera: str
    state: str
    until: float | None
    """When it wakes by itself."""


class ModeService:
    """Use it on the event loop."""

    def __init__(self, modes: Modes, cameras: CameraRegistry) -> None:
        self.commands: dict[str, Command] = {"mode": self.switch, "pause": self.pause, "resume": self.resume}
        self._modes = modes
        self._cameras = cameras
        loop = asyncio.get_running_loop()
        modes.on_change = lambda: loop.call_soon_threadsafe(self._switch_cameras)
        cameras.on_configured = self._switch_camera

    def configure(self, rules: Iterable[RuleSettings]) -> None:
        lists = [*(rule.modes for rule in rules), *(each.modes for each in self._cameras.configs.values())]
        self._modes.configured = frozenset(mode for modes in lists for mode in modes)

    async def wake_cameras(self) -> NoReturn:
        """It polls, since a timer would not follow the wall clock through a suspend."""
        while True:
            await asyncio.sleep(CHECK_INTERVAL_S)
            self._switch_cameras()

    def report(self) -> ModeReport:
        ends = {name: self._snoozed_until(camera) for name, camera in self._cameras.items()}
        return ModeReport(
            mode=self._modes.current,
            modes=self._modes.choices,
            in_use=bool(self._modes.configured),
            cameras_off=[
                name
                for name, camera in self._cameras.items()
                if not self._modes.allows(camera.spec.config.modes)
            ],
            snoozed_cameras={name: until for name, until in ends.items() if until},
            warning=self._modes.file.error,
        )

    async def switch(self, name: str | None = None) -> ModeReport:
        if name is not None:
            await asyncio.to_thread(self._modes.switch, name)
        return self.report()

    async def pause(self, camera: str, seconds: float | None = None) -> PauseReport:
        """For that long, even across a restart, or else until it is resumed."""
        await self._snooze(
            camera, None if seconds is None else snooze_end(seconds), is_paused=seconds is None
        )
        return self._pause_report(camera)

    async def resume(self, camera: str) -> PauseReport:
        await self._snooze(camera, None, is_paused=False)
        if not self._modes.allows(modes := self._cameras.named(camera).spec.config.modes):
            raise SightdError(f"{camera} stays off until the mode is {' or '.join(modes)}")
        return self._pause_report(camera)

    async def _snooze(self, name: str, until: float | None, is_paused: bool) -> None:
        """In this order, the camera doesn't connect for a moment between one kind of pause and the other."""
        camera = self._cameras.named(name)
        if is_paused:
            camera.pause()
        await asyncio.to_thread(self._modes.snooze, camera.spec.config.identity.id, until)
        if not is_paused:
            self._cameras.named(name).resume()

    def _pause_report(self, name: str) -> PauseReport:
        camera = self._cameras.named(name)
        return PauseReport(camera=name, state=camera.state, until=self._snoozed_until(camera))

    def _snoozed_until(self, camera: Camera) -> float | None:
        return self._modes.snoozed_until(camera.spec.config.identity.id)

    def _switch_cameras(self) -> None:
        for camera in self._cameras.values():
            self._switch_camera(camera)

    def _switch_camera(self, camera: Camera) -> None:
        if not self._modes.allows(camera.spec.config.modes):
            camera.switch_off(f"off in mode {self._modes.current}")
        elif until := self._snoozed_until(camera):
            day = "%F " if until - time.time() > 86400 else ""
            camera.switch_off(f"snoozed until {datetime.fromtimestamp(until):{day}%H:%M}")
        else:
            camera.switch_off(None)
