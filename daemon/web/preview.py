"""Live images. A browser requests each one, so nothing is encoded or queued for one that is slow or gone."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from typing import Any

from fastapi import WebSocket, status
from pydantic import BaseModel, Field, ValidationError

from sightd.daemon.cameras.camera import Camera
from sightd.daemon.limits import MAX_SIDE
from sightd.daemon.workers.protocol import View

MAX_CORE_FRACTION = 0.25
"""The most that workers spend on encoding, for all cameras and browsers together."""
OFFLINE_WAIT_S = 0.5
"""Before the empty answer for a camera that has no picture."""
NO_FRAME = -1


class FrameRequest(BaseModel):
    width: int = Field(ge=1)
    """Of the image on the screen, in device pixels."""
    regions: bool = False


class PreviewEncoder:
    """Gets images from the cameras' workers, which encode each only once however many browsers want it."""

    def __init__(self) -> None:
        self._next_request_at = 0.0

    async def serve(self, socket: WebSocket, get_camera: Callable[[], Camera | None]) -> None:
        """Answer each `FrameRequest` with a line of JSON and a JPEG. A reload may replace the camera."""
        last_sent = NO_FRAME
        while (message := await socket.receive())["type"] == "websocket.receive":
            try:
                request = FrameRequest.model_validate_json(message.get("text") or "")
            except ValidationError:
                await socket.close(status.WS_1003_UNSUPPORTED_DATA)
                return
            answer, asked_at = b"", time.monotonic()
            if (camera := get_camera()) and (view := await self._view(camera, request.width, last_sent)):
                last_sent = view.number
                answer = json.dumps(_describe(view, request.regions)).encode() + b"\n" + view.image
            else:
                await asyncio.sleep(asked_at + OFFLINE_WAIT_S - time.monotonic())
            await socket.send_bytes(answer)

    async def picture(self, camera: Camera) -> bytes | None:
        """The newest frame as a JPEG of full size."""
        view = await self._view(camera, MAX_SIDE, None)
        return view.image if view else None

    async def _view(self, camera: Camera, width: int, after: int | None) -> View | None:
        await asyncio.sleep(self._next_request_at - time.monotonic())
        if view := await camera.view(width, after=after):
            # Wall-clock seconds, so that the page backs off on a busy machine.
            seconds = min(view.seconds, 1)
            self._next_request_at = (
                max(self._next_request_at, time.monotonic() - seconds) + seconds / MAX_CORE_FRACTION
            )
        return view


def _describe(view: View, with_regions: bool) -> dict[str, Any]:
    """Boxes become fractions of the image: detections are in source pixels, and regions in square ones."""
    detections = [{**each, "box": _fractions(each["box"], view.source_size)} for each in view.detections]
    regions = [_fractions(box, view.size) for box in view.regions] if with_regions else []
    return {"aspect": view.size[0] / view.size[1], "detections": detections, "regions": regions}


def _fractions(box: Sequence[float], size: tuple[int, int]) -> list[float]:
    return [round(min(max(float(edge) / side, 0), 1), 4) for edge, side in zip(box, size * 2, strict=True)]
