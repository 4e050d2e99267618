"""Routes for the video of an object or of a period, as one file. No request names a path.

A file's URL says all that is needed to make it, so it still works after a restart, or once the cached copy
has gone. It also names the file's end: a player reads in many ranges, while recording may go on.
"""

import asyncio
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, NamedTuple
from urllib.parse import quote, urlencode

from fastapi import Query
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel, StrictBool

from sightd.daemon.clips.exports import ClipExports
from sightd.daemon.clips.gaps import why_no_clip, why_no_video
from sightd.daemon.clips.library import MAX_WRITE_DELAY_S, Clip, ClipLibrary
from sightd.daemon.clips.preview import make_preview
from sightd.daemon.events.keep import set_kept
from sightd.daemon.events.protocol import MAX_UNIX_TIME
from sightd.daemon.identities import Identities
from sightd.daemon.web.errors import ApiError
from sightd.daemon.web.routes.objects import find_object
from sightd.daemon.web.routing import SHARED, VIEWER, Input, ObjectId, UnixTime, media, new_router
from sightd.daemon.web.services import PageServices, Services

CACHED_PREVIEWS = 200
MP4 = media("video/mp4")

router = new_router("clips")


class ClipQuery(Input):
    until: UnixTime = MAX_UNIX_TIME
    convert: bool = False
    """To H.264, which any browser plays."""


class PeriodQuery(ClipQuery):
    since: UnixTime
    margins: bool = False
    """Add the seconds before and after that an object's clip has."""


class Keeping(Input):
    kept: StrictBool


class ClipInfo(BaseModel):
    exists: bool
    reason: str | None = None
    """Why there is no video."""
    camera: str
    start_time: float
    """When the object appeared, or the period starts."""
    url: str | None = None
    """Of the video so far."""
    is_partial: bool = False
    """Whether more is being recorded."""
    offset: float | None = None
    """Seconds into the file at which `start_time` lies. Only once it has been exported."""


class _Found(NamedTuple):
    info: ClipInfo
    clip: Clip | None

    def require(self) -> Clip:
        if not self.clip:
            raise ApiError(404, f"No video is stored: {self.info.reason}.")
        return self.clip


class _Clips:
    def __init__(self, daemon: PageServices) -> None:
        self._daemon, self._library = daemon, ClipLibrary(daemon.state_dir)
        self._exports = ClipExports(daemon.state_dir)
        self._make_preview = lru_cache(CACHED_PREVIEWS)(make_preview)
        self._previewing = asyncio.Lock()

    async def of_object(self, object_id: int, query: ClipQuery) -> _Found:
        record = await find_object(object_id, self._daemon)
        event = record["event"].copy()
        if record["expired"] and event["end_time"] is None:
            event["end_time"] = event["time"]  # it was marked while in view, and its end is no longer known
        info = ClipInfo(exists=False, camera=event["camera"], start_time=event["start_time"])
        clip = await self._daemon.disk.run(self._library.for_object, event, query.until)
        if not clip:
            info.reason = await self._daemon.disk.run(why_no_clip, self._library, event)
            return _Found(info, None)
        info.is_partial = event["end_time"] is None
        return _located(info, clip, f"objects/{object_id}/clip.mp4", {}, query)

    async def of_period(self, name: str, query: PeriodQuery) -> _Found:
        disk, camera = self._daemon.disk, await camera_id(name, self._daemon)
        since, until = query.since, query.until
        if until <= since:
            raise ApiError(422, "the period must end after it starts")
        if query.margins:
            since, until = await disk.run(self._library.with_margins, since, until)
        info = ClipInfo(exists=False, camera=name, start_time=query.since)
        if clip := await disk.run(self._library.find, camera, since, until):
            return _located(info, clip, f"cameras/{quote(name)}/clip.mp4", {"since": clip.start}, query)
        info.reason = await disk.run(why_no_video, self._library, camera, since, until)
        return _Found(info, None)

    async def export(self, found: _Found, query: ClipQuery) -> ClipInfo:
        exported = await self._exports.get(found.require(), convert=query.convert)
        return found.info.model_copy(update={"offset": max(found.info.start_time - exported.start, 0)})

    async def send(self, found: _Found, query: ClipQuery) -> Response:
        return FileResponse((await self._exports.get(found.require(), convert=query.convert)).path)

    async def preview(self, clip: Clip) -> bytes:
        async with self._previewing:  # so that a screen of cards takes one core, and no thread of the page's
            return await asyncio.to_thread(self._make_preview, clip)


def _located(info: ClipInfo, clip: Clip, path: str, parameters: dict[str, float], query: ClipQuery) -> _Found:
    if clip.is_growing and (written := clip.segments[-1].end - MAX_WRITE_DELAY_S) > clip.start:
        clip = replace(clip, end=written)
    info.exists, info.is_partial = True, info.is_partial or clip.is_growing
    info.url = f"{path}?{urlencode({**parameters, 'until': clip.end, 'convert': int(query.convert)})}"
    return _Found(info, clip)


async def camera_id(name: str, daemon: PageServices) -> str:
    """Also of a camera that has been disabled or removed, since its video stays."""

    def find() -> str | None:
        identities = Identities.read(daemon.state_dir)
        found = identities.camera_id(name)
        is_known = found in identities.cameras or found in ClipLibrary(daemon.state_dir).cameras()
        return found if is_known and identities.camera_name(found) == name else None

    if name in daemon.cameras:
        return daemon.cameras[name].spec.config.identity.id
    if found := await daemon.disk.run(find):
        return found
    raise ApiError(404, f"no camera is named {name}")


@router.get("/objects/{object_id}/clip", openapi_extra=SHARED)
async def find_clip(object_id: ObjectId, daemon: Services) -> ClipInfo:
    """Whether video of the object is stored, and where."""
    return (await daemon.instance(_Clips).of_object(object_id, ClipQuery())).info


@router.get("/objects/{object_id}/clip/export", openapi_extra=SHARED)
async def export_clip(
    object_id: ObjectId, query: Annotated[ClipQuery, Query()], daemon: Services
) -> ClipInfo:
    """The same, once the file is ready."""
    clips = daemon.instance(_Clips)
    return await clips.export(await clips.of_object(object_id, query), query)


@router.get("/objects/{object_id}/clip.mp4", openapi_extra=SHARED, response_class=Response, responses=MP4)
async def get_clip(object_id: ObjectId, query: Annotated[ClipQuery, Query()], daemon: Services) -> Response:
    """The object's video."""
    clips = daemon.instance(_Clips)
    return await clips.send(await clips.of_object(object_id, query), query)


@router.put("/objects/{object_id}/kept")
async def keep_object(object_id: ObjectId, body: Keeping, daemon: Services) -> Keeping:
    """Keep the object's events, pictures and video whatever retention says, or let them expire again."""
    await find_object(object_id, daemon)
    await daemon.disk.run(set_kept, daemon.state_dir, object_id, body.kept)
    return body


@router.get("/cameras/{camera}/clip", openapi_extra=VIEWER)
async def find_period(camera: str, query: Annotated[PeriodQuery, Query()], daemon: Services) -> ClipInfo:
    """Whether video of the period is stored, and where."""
    return (await daemon.instance(_Clips).of_period(camera, query)).info


@router.get("/cameras/{camera}/clip/export", openapi_extra=VIEWER)
async def export_period(camera: str, query: Annotated[PeriodQuery, Query()], daemon: Services) -> ClipInfo:
    """The same, once the file is ready."""
    clips = daemon.instance(_Clips)
    return await clips.export(await clips.of_period(camera, query), query)


@router.get("/cameras/{camera}/clip.mp4", openapi_extra=VIEWER, response_class=Response, responses=MP4)
async def get_period(camera: str, query: Annotated[PeriodQuery, Query()], daemon: Services) -> Response:
    """The period's video, with its gaps cut out."""
    clips = daemon.instance(_Clips)
    return await clips.send(await clips.of_period(camera, query), query)


@router.get(
    "/cameras/{camera}/preview.webp",
    openapi_extra=VIEWER,
    response_class=Response,
    responses=media("image/webp"),
)
async def get_preview(camera: str, query: Annotated[PeriodQuery, Query()], daemon: Services) -> Response:
    """The period's video as a small, looping picture."""
    clips = daemon.instance(_Clips)
    period = query.model_copy(update={"until": max(query.until, query.since + 2 * MAX_WRITE_DELAY_S)})
    clip = (await clips.of_period(camera, period)).require()
    return Response(await clips.preview(clip), media_type="image/webp")
