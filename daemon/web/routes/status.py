"""Routes for how the daemon and its cameras are doing."""

import asyncio
import time
from typing import Any

from fastapi import Request
from pydantic import BaseModel

from sightd.daemon.cameras.camera import Camera
from sightd.daemon.cameras.status import CameraState
from sightd.daemon.clips.service import ClipStatus
from sightd.daemon.mode_service import ModeReport
from sightd.daemon.settings.shapes import Shapes
from sightd.daemon.sinks.alerts.service import DeliverySummary
from sightd.daemon.web.routes.learning import Learning, LearningState
from sightd.daemon.web.routing import VIEWER, new_router
from sightd.daemon.web.services import PageServices, Services
from sightd.daemon.web.shapes import DrawnShape, shapes_version, to_drawn

router = new_router("status")


class TamperStatus(BaseModel):
    state: str
    since: float
    reason: str


class CameraStatus(BaseModel):
    """The fields of `Camera.status` that a viewer may see. The source is not among them."""

    name: str
    id: str
    state: CameraState
    reason: str | None
    since: float
    labels: list[str]
    trigger_labels: list[str]
    learned: bool
    objects: int
    unstable: bool
    fps: float
    latency_ms: dict[str, float | None]
    frames: dict[str, int]
    lag_seconds: float
    record_error: str | None = None
    overload: str | None = None
    overloaded_since: float | None = None
    idle: bool = False
    keyframe_advice: str | None = None
    tamper: TamperStatus | None = None
    """Null unless a rule has the camera checked."""
    warnings: list[str]
    shapes: list[DrawnShape]
    shapes_version: str
    learning: LearningState


class Status(BaseModel):
    time: float
    cameras: list[CameraStatus]
    """Those that are enabled."""
    workers: int
    storage_error: str | None
    alerts: DeliverySummary
    clips: ClipStatus | None
    """Null while recording is off."""
    mode: ModeReport
    config_warnings: list[str]
    """For admins: saved changes that were set aside, and why."""


@router.get("/status", openapi_extra=VIEWER, response_model_exclude_unset=True)
async def get_status(request: Request, daemon: Services) -> Status:
    """The state of the daemon, and of each running camera."""
    cameras = []
    for camera in list(daemon.cameras.values()):
        cameras.append(await _describe(camera, daemon))
        await asyncio.sleep(0)  # frames that are waiting go first
    return Status(
        time=time.time(),
        cameras=cameras,
        workers=daemon.worker_count(),
        storage_error=daemon.bus.status()["error"],
        alerts=daemon.alerts.summary(),
        clips=daemon.clip_status(),
        mode=daemon.modes.report(),
        config_warnings=daemon.settings.current.warnings() if request.auth.role == "admin" else [],
    )


async def _describe(camera: Camera, daemon: PageServices) -> CameraStatus:
    spec = camera.spec
    shapes = Shapes.of(spec.config)
    more: dict[str, Any] = {
        "id": spec.config.identity.id,
        "trigger_labels": spec.config.trigger_labels,
        "warnings": spec.warnings,
        "shapes": to_drawn(shapes),
        "shapes_version": shapes_version(shapes, daemon),
        "learning": await daemon.instance(Learning).state_of(camera),
    }
    return CameraStatus.model_validate(camera.status() | more)
