"""Live images. A browser requests each one, so nothing is encoded or queued for one that is slow or gone."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cv2
from fastapi import WebSocket, status
from pydantic import BaseModel, Field, ValidationError

from sightd.daemon.cameras.camera import Camera
from sightd.pipeline.detections import Regions
from sightd.pipeline.stream.types import TrackedDetection
from sightd.pipeline.video import Frame

JPEG_QUALITY = 80
MIN_SIDE_PX = 64
MAX_CORE_FRACTION = 0.25
"""The most that encoding takes, for all cameras and browsers together."""
POLL_INTERVAL_S = 0.02
MAX_WAIT_S = 1.0
"""A request that finds no new frame in this time gets an empty answer."""
MAX_DETECTION_LAG_S = 1.0
"""When detection is further behind the camera, the newest frame is shown, without boxes."""


class FrameRequest(BaseModel):
    width: int = Field(ge=1)
    """Of the image on the screen, in device pixels."""
    regions: bool = False


class _PreviewFrame(NamedTuple):
    frame: Frame
    detections: Sequence[TrackedDetection]
    regions: Regions | None
    """None if the whole frame was searched."""


class PreviewEncoder:
    """Encodes one image at a time, and each only once however many browsers want it."""

    def __init__(self) -> None:
        self._jpegs: WeakKeyDictionary[Frame, dict[int, bytes]] = WeakKeyDictionary()
        self._lock = asyncio.Lock()
        self._next_encode_at = 0.0

    async def serve(self, socket: WebSocket, get_camera: Callable[[], Camera | None]) -> None:
        """Answer each `FrameRequest` with a line of JSON and a JPEG. A reload may replace the camera."""
        last_sent: Frame | None = None
        while (message := await socket.receive())["type"] == "websocket.receive":
            try:
                request = FrameRequest.model_validate_json(message.get("text") or "")
            except ValidationError:
                await socket.close(status.WS_1003_UNSUPPORTED_DATA)
                return
            answer = b""
            if await _wait_for_new_frame(get_camera, last_sent):
                async with self._lock:
                    await asyncio.sleep(self._next_encode_at - time.monotonic())
                    if preview := _newest(get_camera()):
                        last_sent = preview.frame
                        jpeg = await self._jpeg(preview.frame, request.width)
                        answer = json.dumps(_describe(preview, request.regions)).encode() + b"\n" + jpeg
            await socket.send_bytes(answer)

    async def picture(self, camera: Camera) -> bytes | None:
        """The newest frame as a JPEG of full size."""
        async with self._lock:
            await asyncio.sleep(self._next_encode_at - time.monotonic())
            frame = camera.frame
            return await self._jpeg(frame, frame.size[0]) if frame else None

    async def _jpeg(self, frame: Frame, wanted_width: int) -> bytes:
        # Whole factors, so that screens of similar sizes share an image.
        shrink = max(1, min(round(frame.size[0] / wanted_width), min(frame.size) // MIN_SIDE_PX))
        jpegs = self._jpegs.setdefault(frame, {})
        if shrink not in jpegs:
            jpegs[shrink], seconds = await asyncio.to_thread(_encode, frame, shrink)
            self._next_encode_at = time.monotonic() + seconds * (1 / MAX_CORE_FRACTION - 1)
        return jpegs[shrink]


async def _wait_for_new_frame(get_camera: Callable[[], Camera | None], last_sent: Frame | None) -> bool:
    """Polled, so that a camera does no work for the page."""
    for _ in range(round(MAX_WAIT_S / POLL_INTERVAL_S)):
        preview = _newest(get_camera())
        if preview and preview.frame is not last_sent:
            return True
        await asyncio.sleep(POLL_INTERVAL_S)
    return False


def _newest(camera: Camera | None) -> _PreviewFrame | None:
    """The frame that was processed last, since its boxes fit it exactly."""
    if not camera or not (decoded := camera.frame):
        return None
    processed = camera.processor.last if camera.processor else None
    if not processed or decoded.time - processed.frame.time > MAX_DETECTION_LAG_S:
        return _PreviewFrame(decoded, (), {})
    return _PreviewFrame(processed.frame, processed.result.detections, processed.plan.regions)


def _describe(preview: _PreviewFrame, with_regions: bool) -> dict[str, Any]:
    """Boxes become fractions of the image: detections are in source pixels, and regions in square ones."""
    frame = preview.frame
    detections = [{**each, "box": _fractions(each["box"], frame.source_size)} for each in preview.detections]
    if not with_regions:
        regions = []
    elif preview.regions is None:
        regions = [[0.0, 0.0, 1.0, 1.0]]
    else:
        regions = [_fractions(row[:4], frame.size) for rows in preview.regions.values() for row in rows]
    return {"aspect": frame.size[0] / frame.size[1], "detections": detections, "regions": regions}


def _fractions(box: Sequence[float], size: tuple[int, int]) -> list[float]:
    return [round(min(max(float(edge) / side, 0), 1), 4) for edge, side in zip(box, size * 2, strict=True)]


def _encode(frame: Frame, shrink: int) -> tuple[bytes, float]:
    """Also returns the wall-clock seconds that it took, so that the page backs off on a busy machine."""
    started_at = time.monotonic()
    _, jpeg = cv2.imencode(".jpg", frame.colour(shrink), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    return jpeg.tobytes(), time.monotonic() - started_at
