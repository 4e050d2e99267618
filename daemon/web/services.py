"""All that routes may use of the daemon. A route gets it by declaring a parameter of the type `Services`."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar, cast

from fastapi import Depends
from starlette.requests import HTTPConnection

from sightd.daemon.cameras.camera import Camera
from sightd.daemon.cameras.registry import CameraRegistry
from sightd.daemon.clips.service import ClipStatus
from sightd.daemon.events.bus import EventBus
from sightd.daemon.finetune.service import FinetuneService
from sightd.daemon.mode_service import ModeService
from sightd.daemon.settings.service import SettingsService
from sightd.daemon.sinks.alerts.service import AlertService
from sightd.daemon.triggers import Triggers
from sightd.daemon.web.access import Access
from sightd.daemon.web.errors import ApiError
from sightd.models.errors import SightdError

DISK_THREADS = 2
"""So that images still load while one slow search runs."""

P = ParamSpec("P")
T = TypeVar("T")


class DiskExecutor:
    """The page's own threads, so that a slow disk or a busy browser can't use up the daemon's."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(DISK_THREADS, "page")

    async def run(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self._threads.submit(function, *args, **kwargs))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


@dataclass(frozen=True)
class PageServices:
    cameras: CameraRegistry
    settings: SettingsService
    access: Access
    bus: EventBus
    finetuning: FinetuneService
    alerts: AlertService
    modes: ModeService
    triggers: Triggers
    worker_count: Callable[[], int]
    clip_status: Callable[[], ClipStatus | None]
    count_exception: Callable[[], None]
    disk: DiskExecutor = field(default_factory=DiskExecutor)
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)
    """Unwound when the server stops."""
    _instances: dict[object, Any] = field(default_factory=dict)

    @property
    def state_dir(self) -> Path:
        return self.cameras.state_dir

    def instance(self, factory: Callable[["PageServices"], T]) -> T:
        """For what routes keep between requests: made on first use, and then the same each time."""
        if factory not in self._instances:
            self._instances[factory] = factory(self)
        return cast(T, self._instances[factory])

    def running_camera(self, name: str) -> Camera:
        try:
            return self.cameras.named(name)
        except SightdError as error:
            raise ApiError(404, str(error)) from None


async def _services(connection: HTTPConnection) -> PageServices:
    return cast(PageServices, connection.app.state.services)


Services = Annotated[PageServices, Depends(_services)]
