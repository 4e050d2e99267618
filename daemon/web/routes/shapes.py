"""Routes for a camera's zones, lines and masks."""

from sightd.daemon.web.routing import Input, new_router
from sightd.daemon.web.services import Services
from sightd.daemon.web.shapes import DrawnShape, from_drawn

router = new_router("shapes")


class Drawing(Input):
    shapes: list[DrawnShape]


@router.put("/cameras/{camera}/shapes")
async def put_shapes(camera: str, body: Drawing, daemon: Services) -> Drawing:
    shapes = from_drawn(body.shapes)
    # Saving the config's own shapes would only hide its later changes.
    overrides_config = shapes != daemon.running_camera(camera).spec.configured_shapes
    await daemon.cameras.save_shapes(camera, shapes if overrides_config else None)
    return body
