"""The running cameras by name, and every change to them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, TypedDict

from sightd.daemon.cameras.camera import Camera
from sightd.daemon.cameras.settings import CameraConfig
from sightd.daemon.cameras.spec import CameraSpec, model_files
from sightd.daemon.events.feedback import FeedbackStore
from sightd.daemon.workers.pool import WorkerPool
from sightd.models.catalog import missing_network_hint
from sightd.models.errors import SightdError, suggest_from_part

log = logging.getLogger(__name__)

MARKS_POLL_INTERVAL_S = 2.0


class CameraChanges(TypedDict):
    added: list[str]
    changed: list[str]
    removed: list[str]


class CameraRegistry(dict[str, Camera]):
    """Use it on the event loop. A reload may replace a camera, so look one up by name each time."""

    def __init__(
        self, state_dir: Path, make_camera: Callable[[CameraSpec], Camera], pool: WorkerPool
    ) -> None:
        self.state_dir, self._make_camera, self._pool = state_dir, make_camera, pool
        self.configs: Mapping[str, CameraConfig] = {}
        """Of every camera in the config, including disabled ones."""
        self.on_configured: Callable[[Camera], None] = lambda camera: None
        """Called with each new or changed camera, before it can connect."""
        self._is_running = self._has_hinted = False
        self._lock = asyncio.Lock()

    def named(self, name: str) -> Camera:
        """Like indexing, for a name that a user typed."""
        if name in self:
            return self[name]
        if name in self.configs:
            raise SightdError(f"{name} is disabled: the config has enabled = false for it")
        raise SightdError(explain_unknown_camera(name, list(self)))

    def status(self) -> list[dict[str, Any]]:
        return [camera.status() for camera in self.values()]

    async def run(self, feedback: FeedbackStore) -> NoReturn:
        """Before this, cameras connect but get no worker. It notices marks that other processes make."""
        self._is_running, applied = True, None
        self._use_models()
        while True:
            await asyncio.sleep(MARKS_POLL_INTERVAL_S)
            with suppress(SightdError, OSError):  # loading the marks has reported it
                if (version := await asyncio.to_thread(feedback.version)) != applied:
                    applied = version
                    await self.refresh_false_positives()

    async def configure(
        self,
        configs: Mapping[str, CameraConfig],
        specs: Mapping[str, CameraSpec],
        unchanged: Collection[str] = (),
        commit: Callable[[], Awaitable[None]] | None = None,
    ) -> CameraChanges:
        """Run these cameras and no others, or raise SightdError and change nothing.

        The `unchanged` ones keep the spec that they run, which may have learned since. `commit` is the last
        step that may refuse.
        """
        async with self._lock:
            specs = {name: self[name].spec if name in unchanged else spec for name, spec in specs.items()}
            await self._pool.prepare(model_files(specs.values()))
            if commit:
                await commit()
            self.configs = configs
            return self._apply(specs)

    async def reload(self, name: str, load: Callable[[CameraConfig], CameraSpec]) -> None:
        """Read one camera's files again, such as its learned models, and swap them in with no gap."""
        async with self._lock:
            fresh = await asyncio.to_thread(load, self.named(name).spec.config)
            await self._pool.prepare(model_files([fresh]))
            self._apply(self._specs() | {name: fresh})

    async def restart(self, reason: str) -> None:
        """Replace each camera, because `make_camera` has changed."""
        async with self._lock:
            for name, camera in list(self.items()):
                if camera.state != "ended":
                    self.pop(name).close(reason)
                    self._put(name, camera.spec, camera.is_paused)

    async def refresh_false_positives(self) -> None:
        for camera in list(self.values()):
            await camera.load_marks()

    def close(self) -> None:
        for camera in self.values():
            camera.close("the daemon stopped")

    def _specs(self) -> dict[str, CameraSpec]:
        return {name: camera.spec for name, camera in self.items()}

    def _apply(self, specs: Mapping[str, CameraSpec]) -> CameraChanges:
        changes = CameraChanges(
            added=[name for name in specs if name not in self],
            changed=[name for name in specs if name in self and specs[name] != self[name].spec],
            removed=[name for name in self if name not in specs],
        )
        paused = {camera.spec.config.identity.id for camera in self.values() if camera.is_paused}
        new_names = {config.identity.id: name for name, config in self.configs.items()}
        for name, camera in list(self.items()):
            if (new_name := new_names.get(camera.spec.config.identity.id)) != name:
                self.pop(name).close(f"renamed to {new_name}" if new_name else "removed from the config")
            elif name not in specs or camera.needs_restart(specs[name]):
                self.pop(name).close("its source changed" if name in specs else "disabled")
        for name in changes["changed"] + changes["added"]:
            for warning in specs[name].warnings:
                log.warning("%s: %s", name, warning)
            self._put(name, specs[name], specs[name].config.identity.id in paused)
        if self._is_running:
            self._use_models()
        return changes

    def _put(self, name: str, spec: CameraSpec, is_paused: bool) -> None:
        if name in self:
            self[name].change(spec)
        else:
            self[name] = self._make_camera(spec)
        self.on_configured(self[name])
        if is_paused:
            self[name].pause()

    def _use_models(self) -> None:
        specs = self._specs().values()
        self._pool.use(model_files(specs))
        hints = (missing_network_hint(spec.models, spec.config.network) for spec in specs)
        if not self._has_hinted and (hint := next(filter(None, hints), None)):
            self._has_hinted = True  # once, however many cameras it concerns
            log.info("%s", hint)


def explain_unknown_camera(name: str, known: list[str]) -> str:
    suggestion = suggest_from_part(name, known)
    return f"no camera is named {name}; there are: {', '.join(known) or 'none'}{suggestion}"
