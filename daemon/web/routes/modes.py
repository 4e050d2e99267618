"""Routes for the mode, and for snoozing rules and cameras."""

from typing import Annotated

from pydantic import Field

from sightd.daemon.mode_service import ModeReport, PauseReport
from sightd.daemon.modes import MAX_SNOOZE_S, ModeName
from sightd.daemon.sinks.alerts.service import RuleReport
from sightd.daemon.web.errors import ApiError
from sightd.daemon.web.routing import VIEWER, Input, new_router
from sightd.daemon.web.services import Services

router = new_router("modes")

Seconds = Annotated[float, Field(gt=0, le=MAX_SNOOZE_S)]


class ModeChoice(Input):
    mode: ModeName


class Snooze(Input):
    seconds: Seconds


class Pausing(Input):
    paused: bool
    seconds: Seconds | None = None
    """After which it resumes by itself."""


@router.get("/mode", openapi_extra=VIEWER)
async def get_mode(daemon: Services) -> ModeReport:
    return daemon.modes.report()


@router.put("/mode")
async def set_mode(body: ModeChoice, daemon: Services) -> ModeReport:
    return await daemon.modes.switch(body.mode)


@router.put("/rules/{rule}/snooze")
async def snooze_rule(rule: str, body: Snooze, daemon: Services) -> RuleReport:
    """Disarm the rule for a time. Arming it ends that early."""
    if rule not in (each["name"] for each in daemon.alerts.rules()):
        raise ApiError(404, "no alert rule has that name")
    return await daemon.alerts.set_armed(rule, False, body.seconds)


@router.put("/cameras/{camera}/paused")
async def pause_camera(camera: str, body: Pausing, daemon: Services) -> PauseReport:
    """Disconnect from a camera, for a time or until it is resumed, or resume it."""
    daemon.running_camera(camera)
    if body.paused:
        return await daemon.modes.pause(camera, body.seconds)
    if body.seconds:
        raise ApiError(400, "only a pause can be for a time")
    return await daemon.modes.resume(camera)
