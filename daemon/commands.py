"""The control socket's commands that act on one camera."""

import asyncio
import base64
from collections.abc import Sequence

import cv2

from sightd.daemon.cameras.registry import CameraRegistry
from sightd.daemon.transport.control import Command
from sightd.models.errors import SightdError
from sightd.pipeline.drawing import draw_detections, draw_places
from sightd.pipeline.stream.settings import SceneSettings
from sightd.pipeline.stream.types import TrackedDetection
from sightd.pipeline.video import Frame


def camera_commands(cameras: CameraRegistry) -> dict[str, Command]:
    async def snapshot(camera: str, suffix: str, draw: bool) -> str:
        """The image file in base64, since the daemon may not be allowed to write where the user can."""
        chosen = cameras.named(camera)
        processed = chosen.processor.last if draw and chosen.processor else None
        frame = processed.frame if processed else chosen.frame
        if frame is None:
            raise SightdError(f"{camera} has no image: it is {chosen.state}")
        shapes = chosen.spec.config if draw else None
        detections = processed.result.detections if processed else ()
        return await asyncio.to_thread(_encode, frame, suffix, shapes, detections)

    return {"snapshot": snapshot}


def _encode(
    frame: Frame, suffix: str, shapes: SceneSettings | None, detections: Sequence[TrackedDetection]
) -> str:
    image = frame.colour()
    if shapes:
        draw_places(image, shapes)
    draw_detections(image, detections)
    return base64.b64encode(cv2.imencode(suffix, image)[1].tobytes()).decode()
