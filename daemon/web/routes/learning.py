"""Routes for Learn and Undo. They run in the background, since a phone may well sleep through them."""

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from sightd.daemon.cameras.camera import Camera
from sightd.daemon.web.errors import describe_exception
from sightd.daemon.web.routing import new_router
from sightd.daemon.web.services import PageServices, Services
from sightd.models.errors import SightdError

log = logging.getLogger(__name__)
router = new_router("cameras")

UNFINISHED_FOLDER = "learning"
"""In the state folder: an empty file for each camera that is learning, which a restart leaves behind."""
CUT_OFF = "sightd stopped before it had finished learning. Press Learn again."

Action = Literal["learn", "undo"]


class LearningState(TypedDict, total=False):
    """Empty if there is nothing to tell."""

    running: Action
    time: float
    text: str
    adopted: bool
    error: str
    marks_changed: bool


class _Outcome(NamedTuple):
    report: LearningState
    digests: tuple[str, ...]
    """Of the camera's models afterwards. Once they change, the report is out of date."""
    marks: dict[int, bool] | None
    """Those that it learned from."""


class Learning:
    def __init__(self, daemon: PageServices) -> None:
        self._daemon = daemon
        self._running: dict[str, tuple[Action, asyncio.Task[None]]] = {}
        """By camera, the action and its task."""
        self._outcomes = {
            name: _Outcome({"error": CUT_OFF}, camera.spec.digests, None)
            for name, camera in daemon.cameras.items()
            if self._unfinished_file(name).exists()
        }
        daemon.cleanup.push_async_callback(self._close)

    def start(self, camera: Camera, action: Action) -> LearningState:
        if camera.name in self._running:
            raise SightdError(f"{camera.name} is still learning")
        self._running[camera.name] = action, asyncio.create_task(self._run(camera, action))
        return {"running": action}

    async def state_of(self, camera: Camera) -> LearningState:
        if camera.name in self._running:
            action, _ = self._running[camera.name]
            return {"running": action}
        outcome = self._outcomes.get(camera.name)
        if not outcome or outcome.digests != camera.spec.digests:
            return {}
        if outcome.marks is not None and outcome.marks != await self._marks(camera):
            return {"time": outcome.report["time"], "marks_changed": True}
        return outcome.report

    async def _close(self) -> None:
        tasks = [task for _, task in self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, camera: Camera, action: Action) -> None:
        daemon, name = self._daemon, camera.name
        unfinished = self._unfinished_file(name)
        marks = None
        report: LearningState
        try:
            if action == "learn":
                await daemon.disk.run(_create, unfinished)
                marks = await self._marks(camera)
            result = await (daemon.finetuning.learn if action == "learn" else daemon.finetuning.undo)(name)
            report = {"text": result["text"], "adopted": result.get("adopted", False)}
        except SightdError as error:
            report = {"error": str(error)}
        except Exception as error:
            log.exception("%s: the page's request to %s failed", name, action)
            daemon.count_exception()
            report = {"error": describe_exception(error)}
        finally:
            del self._running[name]
        if name in daemon.cameras:
            report["time"] = time.time()
            self._outcomes[name] = _Outcome(report, daemon.cameras[name].spec.digests, marks)
        with suppress(OSError):
            await daemon.disk.run(unfinished.unlink)

    async def _marks(self, camera: Camera) -> dict[int, bool] | None:
        """None if they can't be read, which `learn` reports."""
        with suppress(SightdError):
            return await self._daemon.disk.run(
                self._daemon.bus.feedback.verdicts_of, camera.spec.config.identity.id
            )
        return None

    def _unfinished_file(self, name: str) -> Path:
        return self._daemon.state_dir / UNFINISHED_FOLDER / name


@router.post("/cameras/{camera}/learn", status_code=202)
async def learn(camera: str, daemon: Services) -> LearningState:
    """Start learning from the camera's marks. `status` reports the result."""
    return daemon.instance(Learning).start(daemon.running_camera(camera), "learn")


@router.post("/cameras/{camera}/undo", status_code=202)
async def undo_learning(camera: str, daemon: Services) -> LearningState:
    """Start taking back what the camera learned last."""
    return daemon.instance(Learning).start(daemon.running_camera(camera), "undo")


def _create(path: Path) -> None:
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        path.touch()
