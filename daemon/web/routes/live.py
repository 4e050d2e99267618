"""Routes for what a camera sees now."""

from contextlib import suppress

from fastapi import Response, WebSocket, WebSocketDisconnect

from sightd.daemon.web.errors import ApiError
from sightd.daemon.web.preview import PreviewEncoder
from sightd.daemon.web.routing import JPEG, VIEWER, new_router, require_role
from sightd.daemon.web.services import PageServices, Services

MAX_STREAMS = 256

router = new_router("cameras")


class _LiveImages:
    def __init__(self, _: PageServices) -> None:
        self.encoder = PreviewEncoder()
        self.streams = 0


@router.get("/cameras/{camera}/picture.jpg", openapi_extra=VIEWER, response_class=Response, responses=JPEG)
async def get_picture(camera: str, daemon: Services) -> Response:
    """What the camera sees now."""
    running = daemon.running_camera(camera)
    jpeg = await daemon.instance(_LiveImages).encoder.picture(running)
    if not jpeg:
        raise ApiError(404, f"{camera} has no picture: it is {running.state}")
    return Response(jpeg, media_type="image/jpeg")


@router.websocket("/cameras/{camera}/live")
async def stream_pictures(socket: WebSocket, camera: str, daemon: Services) -> None:
    require_role(socket.auth, "viewer", socket.path_params)
    daemon.running_camera(camera)
    live = daemon.instance(_LiveImages)
    if live.streams >= MAX_STREAMS:
        raise ApiError(503, f"more than the limit of {MAX_STREAMS} live images")
    live.streams += 1
    try:
        with suppress(WebSocketDisconnect):
            await socket.accept()
            await live.encoder.serve(socket, lambda: daemon.cameras.get(camera))
    finally:
        live.streams -= 1
