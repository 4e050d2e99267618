"""The route that makes an object from outside."""

from sightd.daemon.triggers import Trigger, Triggered
from sightd.daemon.web.routing import new_router
from sightd.daemon.web.services import Services

router = new_router("triggers")


@router.post("/cameras/{camera}/trigger", status_code=201)
async def trigger_camera(camera: str, daemon: Services, body: Trigger | None = None) -> Triggered:
    """Make an object, such as for a doorbell. It gets a picture, a clip and alerts like any other."""
    return await daemon.triggers.fire(daemon.running_camera(camera).name, body or Trigger())
