"""Routes for finding a camera and trying it before it is saved."""

import asyncio
import base64
from importlib import import_module
from typing import Literal

from pydantic import BaseModel, Field

from sightd.daemon.cameras.settings import CameraConfig
from sightd.daemon.config import InvalidConfigError, validate_tables
from sightd.daemon.events.snapshots import encode_scene
from sightd.daemon.onvif.discovery import Device, discover
from sightd.daemon.onvif.streams import Streams
from sightd.daemon.probe import probe_source
from sightd.daemon.settings.configuration import Configuration
from sightd.daemon.settings.connection import edit_connection
from sightd.daemon.web.errors import ApiError, within
from sightd.daemon.web.routes.cameras import find_camera
from sightd.daemon.web.routing import Input, Page, new_router
from sightd.daemon.web.services import PageServices, Services
from sightd.pipeline.video import Frame

MAX_PROBES = 8
"""At once. Each has a thread, and decodes."""

router = new_router("setup")


class ProbeRequest(Input):
    camera: str | None = None
    """Start from this camera's settings. Its password is used only for its own host."""
    source: str | None = None
    username: str | None = None
    password: str | None = Field(default=None, json_schema_extra={"writeOnly": True})
    verify_tls: bool | None = None
    rotate: Literal[0, 90, 180, 270] | None = None


class ProbeReport(BaseModel):
    error: str | None = None
    """Why there is no video."""
    codec: str | None = None
    width: int | None = None
    height: int | None = None
    fps: float | None = None
    likely_aspect: str | None = None
    """If the picture looks squeezed, the `aspect` to give the camera."""
    picture: str | None = None
    """A JPEG in base 64."""


class OnvifLogin(Input):
    address: str = Field(max_length=2048)
    """As discovery gave it, or HOST or HOST:PORT."""
    username: str = Field(default="", max_length=256)
    password: str = Field(default="", max_length=256, json_schema_extra={"writeOnly": True})


def _probe_slots(_: PageServices) -> asyncio.Semaphore:
    return asyncio.Semaphore(MAX_PROBES)


@router.post("/probe")
async def probe_camera(body: ProbeRequest, daemon: Services) -> ProbeReport:
    """Connect once, and give a picture or the reason why there is none. Nothing is saved."""
    camera = await daemon.disk.run(_camera_to_probe, body, daemon.settings.current)
    slots = daemon.instance(_probe_slots)
    if slots.locked():
        raise ApiError(503, f"more than the limit of {MAX_PROBES} cameras are being tried")
    frames: list[Frame] = []
    result = await probe_source(camera.video, camera.rotate, slots, frames.append)
    picture = (
        await asyncio.to_thread(lambda: base64.b64encode(encode_scene(frames[0].colour())))
        if frames
        else None
    )
    return ProbeReport.model_validate({**result, "picture": picture})


@router.post("/discovery")
async def discover_cameras() -> Page[Device]:
    """Ask the local networks for ONVIF cameras. It takes three seconds."""
    return Page(items=await discover())


@router.post("/discovery/profiles")
async def read_profiles(body: OnvifLogin) -> Streams:
    """Ask an ONVIF camera for its streams, and propose one to search and one to record."""
    client = await asyncio.to_thread(import_module, "sightd.daemon.onvif.client")  # slow, and seldom needed
    streams: Streams = await client.read_streams(body.address, body.username, body.password)
    return streams


def _camera_to_probe(body: ProbeRequest, current: Configuration) -> CameraConfig:
    table = dict(current.document["cameras"][find_camera(body.camera, current)]) if body.camera else {}
    old = current.config.cameras[table.pop("name")] if body.camera else None
    edit_connection(table, old, body.model_dump(exclude_unset=True))
    table |= body.model_dump(include={"verify_tls", "rotate"}, exclude_none=True)
    with within("cameras", "new"):
        try:
            return validate_tables({"cameras": {"new": table}}, current.base.file.folder).cameras["new"]
        except InvalidConfigError as invalid:
            raise invalid.errors[0] from None
