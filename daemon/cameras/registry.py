"""The running cameras by name, and every change to them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, TypedDict

from sightd.daemon.cameras.camera import Camera
from sightd.daemon.cameras.settings import CameraConfig
from sightd.daemon.cameras.spec import CameraSpec, load_false_positives, load_specs, model_files
from sightd.daemon.events.feedback import FeedbackStore
from sightd.daemon.workers.pool import WorkerPool
from sightd.models.catalog import missing_network_hint
from sightd.models.errors import SightdError, suggest_from_part
from sightd.pipeline.stream.false_positives import FalsePositive

log = logging.getLogger(__name__)

MARKS_POLL_INTERVAL_S = 2.0


class CameraChanges(TypedDict):
    added: list[str]
    changed: list[str]
    removed: list[str]


class CameraRegistry(Mapping[str, Camera]):
    """Use it on the event loop. A reload may replace a camera, so look one up by name each time."""

    def __init__(
        self,
        state_dir: Path,
        make_camera: Callable[[str, CameraSpec], Camera],
        pool: WorkerPool,
        feedback: FeedbackStore,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self.state_dir = state_dir
        self.configs: Mapping[str, CameraConfig] = {}
        """Of every camera in the config, including disabled ones."""
        self.on_configured: Callable[[Camera], None] = lambda camera: None
        """Called with each new or changed camera, before it can connect."""
        self._make_camera = make_camera
        self._pool = pool
        self._feedback = feedback
        self._tasks = tasks
        self._false_positives: dict[str, tuple[FalsePositive, ...]] = {}
        """By camera id."""
        self._cameras: dict[str, Camera] = {}
        self._supervisors: dict[str, asyncio.Task[None]] = {}
        self._processing = False
        self._has_hinted = False
        self._lock = asyncio.Lock()

    def __getitem__(self, name: str) -> Camera:
        return self._cameras[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._cameras)

    def __len__(self) -> int:
        return len(self._cameras)

    def named(self, name: str) -> Camera:
        """Like indexing, for a name that a user typed."""
        if name in self._cameras:
            return self._cameras[name]
        if name in self.configs:
            raise SightdError(f"{name} is disabled: the config has enabled = false for it")
        raise SightdError(explain_unknown_camera(name, list(self._cameras)))

    def status(self) -> list[dict[str, Any]]:
        return [
            camera.status() | {"network": camera.spec.network, "warnings": camera.spec.warnings}
            for camera in self._cameras.values()
        ]

    def start_processing(self) -> None:
        """Until this is called, cameras connect but their frames are not processed."""
        self._processing = True
        self._hint_at_missing_network()
        self._tasks.create_task(self._watch_marks())
        for name in self._cameras:
            self._supervise(name)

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
            if self._cameras:  # or there is no gap to avoid, and a worker's first model takes long
                await self._pool.prepare(model_files(specs.values()))
            if commit:
                await commit()
            self.configs = configs
            return await self._apply(specs)

    async def reload(self, name: str) -> None:
        """Read one camera's files again, such as its learned models, and swap them in with no gap."""
        async with self._lock:
            fresh = await asyncio.to_thread(load_specs, {name: self.named(name).spec.config}, self.state_dir)
            specs = self._specs() | fresh
            await self._pool.prepare(model_files(specs.values()))
            await self._apply(specs)

    async def restart(self, reason: str) -> None:
        """Replace each camera, because `make_camera` has changed."""
        async with self._lock:
            for name, camera in list(self._cameras.items()):
                if camera.state != "ended":
                    self._remove(name, reason)
                    self._add(name, camera.spec, camera)

    async def refresh_false_positives(self) -> None:
        """Give each camera the objects that are now marked Wrong."""
        async with self._lock:
            await self._load_false_positives(self._specs())
            for camera in self._cameras.values():
                camera.change(self._with_false_positives(camera.spec))

    async def _watch_marks(self) -> NoReturn:
        """Notices marks made by other processes, such as `sightd events mark`."""
        applied = None
        while True:
            await asyncio.sleep(MARKS_POLL_INTERVAL_S)
            with suppress(SightdError, OSError):  # loading the marks has reported it
                if (version := await asyncio.to_thread(self._feedback.version)) != applied:
                    applied = version
                    await self.refresh_false_positives()

    def close(self) -> None:
        for camera in self._cameras.values():
            camera.close("the daemon stopped")

    async def _load_false_positives(self, specs: Mapping[str, CameraSpec]) -> None:
        def load() -> None:
            cameras = {spec.config.identity.id for spec in specs.values()}
            self._false_positives = {each: load_false_positives(self._feedback, each) for each in cameras}

        try:
            await asyncio.to_thread(load)
        except Exception as error:  # noqa: BLE001 (a damaged mark must not stop the cameras)
            log.warning("cannot apply the Wrong marks: %s", error)

    def _with_false_positives(self, spec: CameraSpec) -> CameraSpec:
        return replace(spec, false_positives=self._false_positives.get(spec.config.identity.id, ()))

    def _specs(self) -> dict[str, CameraSpec]:
        return {name: camera.spec for name, camera in self._cameras.items()}

    async def _apply(self, specs: Mapping[str, CameraSpec]) -> CameraChanges:
        if any(spec.config.identity.id not in self._false_positives for spec in specs.values()):
            await self._load_false_positives(specs)
        old = self._specs()
        changes = CameraChanges(
            added=[name for name in specs if name not in old],
            changed=[name for name in specs if name in old and specs[name] != old[name]],
            removed=[name for name in old if name not in specs],
        )
        by_id = {camera.spec.config.identity.id: camera for camera in self._cameras.values()}
        new_names = {config.identity.id: name for name, config in self.configs.items()}
        for name, spec in old.items():
            new_name = new_names.get(spec.config.identity.id)
            if new_name != name:
                self._remove(name, f"renamed to {new_name}" if new_name else "removed from the config")
            elif name not in specs:
                self._remove(name, "disabled")
        for name in changes["changed"] + changes["added"]:
            self._put(
                name, self._with_false_positives(specs[name]), by_id.get(specs[name].config.identity.id)
            )
        self._pool.use(model_files(specs.values()))
        if self._processing:
            self._hint_at_missing_network()
        return changes

    def _hint_at_missing_network(self) -> None:
        """Once, however many cameras it concerns."""
        hints = (missing_network_hint(spec.models, spec.config.network) for spec in self._specs().values())
        if not self._has_hinted and (hint := next(filter(None, hints), None)):
            self._has_hinted = True
            log.info("%s", hint)

    def _put(self, name: str, spec: CameraSpec, predecessor: Camera | None) -> None:
        for warning in spec.warnings:
            log.warning("%s: %s", name, warning)
        running = self._cameras.get(name)
        if running and not running.needs_restart(spec):
            running.change(spec)
            self.on_configured(running)
            return
        if running:
            self._remove(name, "its source changed")
        self._add(name, spec, predecessor)

    def _add(self, name: str, spec: CameraSpec, predecessor: Camera | None) -> None:
        self._cameras[name] = self._make_camera(name, spec)
        self.on_configured(self._cameras[name])
        if predecessor and predecessor.is_paused:
            self._cameras[name].pause()
        if self._processing:
            self._supervise(name)

    def _supervise(self, name: str) -> None:
        self._supervisors[name] = self._tasks.create_task(self._cameras[name].run(self._pool))

    def _remove(self, name: str, reason: str) -> None:
        if name in self._supervisors:
            self._supervisors.pop(name).cancel()
        self._cameras.pop(name).close(reason)


def explain_unknown_camera(name: str, known: list[str]) -> str:
    suggestion = suggest_from_part(name, known)
    return f"no camera is named {name}; there are: {', '.join(known) or 'none'}{suggestion}"
