"""The control socket's commands that act on one camera."""

import asyncio
import base64

import cv2

from sightd.daemon.cameras.registry import CameraRegistry
from sightd.daemon.events.snapshots import decode_image
from sightd.daemon.transport.control import Command
from sightd.daemon.workers.protocol import View
from sightd.models.errors import SightdError
from sightd.pipeline.drawing import draw_detections, draw_places
from sightd.pipeline.stream.settings import SceneSettings


def camera_commands(cameras: CameraRegistry) -> dict[str, Command]:
    async def snapshot(camera: str, suffix: str, draw: bool) -> str:
        """The image file in base64, since the daemon may not be allowed to write where the user can."""
        chosen = cameras.named(camera)
        view = await chosen.view(image_format="png" if draw or suffix == ".png" else "jpeg")
        if view is None:
            state = "its worker sent none" if chosen.state == "online" else f"it is {chosen.state}"
            raise SightdError(f"{camera} has no image: {state}")
        image = await asyncio.to_thread(annotate, view, chosen.spec.config, suffix) if draw else view.image
        return base64.b64encode(image).decode()

    return {"snapshot": snapshot}


def annotate(view: View, shapes: SceneSettings, suffix: str) -> bytes:
    """An image file of a whole view, with its detections and the camera's zones, lines and masks."""
    image = decode_image(view.image)
    draw_places(image, shapes)
    draw_detections(
        image, view.detections, (view.source_size[0] / view.size[0], view.source_size[1] / view.size[1])
    )
    return cv2.imencode(suffix, image)[1].tobytes()
