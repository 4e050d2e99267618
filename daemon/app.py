"""The daemon: starts its parts in order, hands each what it needs, and stops them in reverse."""

import asyncio
import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, closing
from functools import partial
from typing import TYPE_CHECKING, Any

import cv2

from sightd.daemon import memory, state_dir, systemd
from sightd.daemon.cameras.camera import Camera
from sightd.daemon.cameras.registry import CameraChanges, CameraRegistry
from sightd.daemon.cameras.spec import CameraSpec
from sightd.daemon.clips.service import ClipService
from sightd.daemon.commands import camera_commands
from sightd.daemon.config import Config, ConfigFile
from sightd.daemon.events.bus import EventBus
from sightd.daemon.finetune.service import FinetuneService
from sightd.daemon.http import metrics_app, serve_http
from sightd.daemon.metrics import Metrics
from sightd.daemon.mode_service import ModeService
from sightd.daemon.reload import check_reloadable, describe_changes
from sightd.daemon.settings.configuration import Configuration
from sightd.daemon.settings.display import changes_toml, merged_toml
from sightd.daemon.settings.service import Commit, SettingsService
from sightd.daemon.sinks.alerts.checks import find_warnings
from sightd.daemon.sinks.alerts.service import AlertService
from sightd.daemon.sinks.manager import SinkManager
from sightd.daemon.sinks.registry import create_sinks
from sightd.daemon.transport import control
from sightd.daemon.transport.context import SecureContext
from sightd.daemon.transport.web_settings import WebSettings
from sightd.daemon.triggers import Triggers
from sightd.daemon.workers.pool import WorkerPool
from sightd.daemon.workers.supervisor import WorkerSupervisor
from sightd.models.errors import SightdError

if TYPE_CHECKING:
    from sightd.daemon.web.server import PageServer

log = logging.getLogger(__name__)

CHECK_INTERVAL_S = 1.0
TRIM_INTERVAL_S = 10.0


class Daemon:
    cameras: CameraRegistry

    def __init__(self, read_file: Callable[[], ConfigFile]) -> None:
        cv2.setNumThreads(1)
        self.settings = SettingsService(read_file, self._apply)
        self.metrics = Metrics()
        self.addresses: dict[str, str] = {}
        """By purpose, with the ports that were really bound."""
        self.listening = asyncio.Event()
        """Set once every socket is bound."""
        self.ready = asyncio.Event()
        """Set once frames can be processed."""
        self._page: PageServer | None = None
        self._tasks = asyncio.TaskGroup()
        self._clips: ClipService | None = None
        self._clips_stack = AsyncExitStack()
        self._started_at = time.monotonic()

    @property
    def config(self) -> Config:
        return self.settings.current.config

    async def run(self) -> None:
        """Until it is cancelled, or every source has ended."""
        try:
            async with AsyncExitStack() as stack:
                async with self.settings.lock:
                    await self._start(stack)
                await self._supervise()
        except* _EverySourceEnded:
            log.info("every source has ended")

    async def reload(self) -> CameraChanges:
        """Apply the config as it is now, or raise SightdError and change nothing."""
        try:
            changes = await self.settings.reload()
        except SightdError as error:
            self.metrics.reloads.labels("refused").inc()
            log.error("reload refused, nothing changed: %s", error)
            raise
        self.metrics.reloads.labels("applied").inc()
        log.info("reloaded: %s", describe_changes(changes))
        return changes

    def status(self) -> dict[str, Any]:
        return {
            "pid": os.getpid(),
            "uptime_seconds": round(time.monotonic() - self._started_at, 1),
            "ready": self.ready.is_set(),
            "state_dir": str(self.config.state_dir),
            "addresses": self.addresses,
            "mode": self._sinks.context.modes.current,
            "cameras": self.cameras.status(),
            "disabled": [name for name in self.cameras.configs if name not in self.cameras],
            "workers": [worker.status() for worker in self._pool.ready],
            "clips": self._clips and self._clips.status(),
            "events": self._bus.status(),
            "sinks": self._sinks.status(),
            "config_warnings": self.settings.current.warnings(),
        }

    def health(self) -> dict[str, Any]:
        """An offline camera doesn't make the daemon unhealthy, since a restart would not help."""
        workers = len(self._pool.ready)
        return {
            "healthy": self.ready.is_set() and workers > 0,
            "workers": workers,
            "cameras": len(self.cameras),
            "online": sum(camera.state == "online" for camera in self.cameras.values()),
        }

    async def _start(self, stack: AsyncExitStack) -> None:
        """The stack stops them in reverse: servers, tasks, cameras, sinks, clips, events, sockets."""
        stack.enter_context(state_dir.lock(self.config.state_dir))
        self._context = stack.enter_context(closing(SecureContext(self.config.read_key())))
        worker_address = self._open_pool(stack)
        await self._open_storage(stack)
        self.settings.start()
        await self._open_cameras_and_sinks(stack)
        await stack.enter_async_context(self._tasks)

        self._workers = WorkerSupervisor(worker_address, self._tasks, self._pool)
        self._workers.resize(self._worker_count())  # early, since they take a second to start
        self.metrics.processes.worker_pids = self._workers.pids
        await self.cameras.configure(self.config.cameras, self.settings.current.specs)
        if self.config.web:  # before the sinks start, since alerts carry its links
            self._page = self._create_page(self.config.web)
        await self._apply_settings()
        await self._open_admin_servers(stack)
        stack.callback(systemd.notify, "STOPPING=1")

        self._tasks.create_task(self.cameras.run(self._bus.feedback))

    async def _apply(self, new: Configuration, commit: Commit) -> CameraChanges:
        old = self.settings.current
        is_reload = new.base is not old.base
        key = new.config.read_key() if is_reload else self._context.key
        check_reloadable(old.config, new.config, self._context.key, key)
        unchanged = [name for name, spec in new.specs.items() if spec is old.specs.get(name)]
        changes = await self.cameras.configure(new.config.cameras, new.specs, unchanged, commit)
        self._context.key = key
        if bool(old.config.clips) != bool(new.config.clips):
            await self._switch_clips()
        await self._apply_settings()
        if self._page and new.config.web and (is_reload or new.config.web != old.config.web):
            self._page.configure(new.config.web)
        return changes

    async def _switch_clips(self) -> None:
        """A camera opens its stream with or without sound and a recorder, so each is replaced."""
        self._clips = None
        await self._start_clips()
        await self.cameras.restart(f"clips were turned {'on' if self._clips else 'off'}")
        if not self._clips:
            await self._clips_stack.aclose()

    async def _start_clips(self) -> None:
        if self.config.clips:
            clips = ClipService(self.config.state_dir, self.config.clips, self._bus.age_cutoff)
            self._clips = await self._clips_stack.enter_async_context(clips)
            self.metrics.registry.register(clips)
            self._clips_stack.callback(self.metrics.registry.unregister, clips)

    async def _apply_settings(self) -> None:
        """All of the config that can change while running, other than the cameras."""
        config = self.config
        self._bus.writer.settings = config.events
        if self._clips and config.clips:
            self._clips.configure(config.clips)
        self._workers.resize(self._worker_count())
        self._modes.configure(config.alerts.values())
        await self._alerts.apply(config.alerts, create_sinks(config, self._sinks.context))
        await self._finetune.write_manifest()

    def _open_pool(self, stack: AsyncExitStack) -> str:
        """Returns the address for local workers."""
        self._pool = stack.enter_context(closing(WorkerPool(self._context, self.metrics)))
        address = "ipc://" + stack.enter_context(state_dir.socket_path(self.config.state_dir, "workers.sock"))
        self._pool.listen(address, local=True)
        if self.config.workers.listen:
            self.addresses["workers"] = self._pool.listen(self.config.workers.listen, local=False)
        return address

    async def _open_storage(self, stack: AsyncExitStack) -> None:
        config = self.config
        bus = EventBus(config.events, config.state_dir, self._context, self.metrics.errors)
        self._bus = await stack.enter_async_context(bus)
        self.addresses |= bus.addresses
        self.metrics.registry.register(bus.metrics)
        await stack.enter_async_context(self._clips_stack)
        await self._start_clips()

    async def _open_cameras_and_sinks(self, stack: AsyncExitStack) -> None:
        def make_camera(spec: CameraSpec) -> Camera:
            return Camera(spec, self._bus, self.metrics, self._pool, self._clips)

        cameras = self.cameras = CameraRegistry(self.config.state_dir, make_camera, self._pool)
        self._sinks = await stack.enter_async_context(SinkManager(self._bus, cameras, self.metrics.errors))
        self.metrics.registry.register(self._sinks)
        stack.callback(cameras.close)  # before the sinks stop, so that they deliver the last events
        self._alerts = AlertService(self._sinks, partial(find_warnings, cameras))
        self._triggers = Triggers(cameras, self._bus)
        self._sinks.context.trigger = self._triggers.fire_from_thread
        self._modes = ModeService(self._sinks.context.modes, cameras)
        self._finetune = FinetuneService(cameras)

    async def _open_admin_servers(self, stack: AsyncExitStack) -> None:
        config = self.config
        commands: dict[str, control.Command] = {
            "status": control.as_command(self.status),
            "health": control.as_command(self.health),
            "reload": self.reload,
            "config": self._config_command,
            "page": control.as_command(list),  # no links, unless the page is served
            **camera_commands(self.cameras),
            **self._alerts.commands,
            **self._modes.commands,
            **self._triggers.commands,
            **self._finetune.commands,
        }
        if self._page:
            self.addresses["page"] = await stack.enter_async_context(self._page.serve())
            commands |= self._page.commands
        count_error = self.metrics.errors.labels("command").inc
        await stack.enter_async_context(control.serve_commands(config.state_dir, commands, count_error))
        application = metrics_app(self.metrics.registry, self.health)
        address = await stack.enter_async_context(serve_http(application, config.metrics, "metrics"))
        self.addresses["metrics"] = f"http://{address}/metrics"
        log.info("%s", ", ".join(f"{purpose} on {address}" for purpose, address in self.addresses.items()))
        self.listening.set()

    async def _config_command(self, changes: bool) -> str:
        current = self.settings.current
        return changes_toml(current.all_changes) if changes else merged_toml(current.document)

    def _create_page(self, settings: WebSettings) -> "PageServer":
        """A daemon without a page doesn't spend the time and memory to import one."""
        from sightd.daemon.web.access import Access
        from sightd.daemon.web.server import PageServer
        from sightd.daemon.web.services import PageServices

        access = Access(self.config.state_dir, settings.public_url)
        services = PageServices(
            self.cameras,
            self.settings,
            access,
            self._bus,
            self._finetune,
            self._alerts,
            self._modes,
            self._triggers,
            worker_count=lambda: len(self._pool.ready),
            clip_status=lambda: self._clips.status() if self._clips else None,
            count_exception=self.metrics.errors.labels("page").inc,
        )
        self._sinks.context.share_link = services.access.share_link
        return PageServer(settings, services)

    async def _supervise(self) -> None:
        """systemd's watchdog is notified from here, so that it fires if the event loop hangs."""
        self._tasks.create_task(self._announce_ready())
        self._tasks.create_task(self._modes.wake_cameras())
        self._tasks.create_task(_trim_memory_periodically())
        notifier = systemd.StatusNotifier()
        while not self.cameras or any(camera.state != "ended" for camera in self.cameras.values()):
            self._pool.check()
            notifier.update("{online} of {cameras} cameras online, {workers} workers".format(**self.health()))
            await asyncio.sleep(min(CHECK_INTERVAL_S, notifier.max_interval_s))
        raise _EverySourceEnded

    async def _announce_ready(self) -> None:
        await self._pool.until_ready(min(1, self._worker_count()))
        self.ready.set()
        systemd.notify("READY=1")
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._on_sighup)
        # The command blocks SIGHUP from its first moment, so one that came earlier is delivered now.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])

    def _on_sighup(self) -> None:
        async def reload() -> None:
            try:
                await self.reload()
            except SightdError:
                pass  # already logged
            except Exception:
                self.metrics.errors.labels("command").inc()
                log.exception("the reload failed")

        self._tasks.create_task(reload())

    def _worker_count(self) -> int:
        return self.config.workers.local_count(sum(each.enabled for each in self.config.cameras.values()))


class _EverySourceEnded(Exception):  # noqa: N818
    """Raised to leave the task group without waiting for its tasks."""


async def _trim_memory_periodically() -> None:
    while True:
        await asyncio.sleep(TRIM_INTERVAL_S)
        await asyncio.to_thread(memory.trim)
