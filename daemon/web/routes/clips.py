"""Routes for the video of an object, an alert or a period, as one file. No request names a path.

A file's URL says all that is needed to make it, so it still works after a restart, or once the cached copy
has gone. It also names the file's end: a player reads in many ranges, while recording may go on.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Annotated, NamedTuple
from urllib.parse import quote, urlencode

from fastapi import Depends, Query
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel, StrictBool

from sightd.daemon.clips.exports import ClipExports
from sightd.daemon.clips.gaps import why_no_clip, why_no_video
from sightd.daemon.clips.library import MAX_WRITE_DELAY_S, Clip, ClipLibrary, camera_of
from sightd.daemon.clips.preview import make_preview
from sightd.daemon.events.keep import set_kept
from sightd.daemon.events.protocol import MAX_UNIX_TIME
from sightd.daemon.identities import Identities
from sightd.daemon.web.errors import ApiError
from sightd.daemon.web.routes.objects import find_object, get_alert
from sightd.daemon.web.routing import SHARED, VIEWER, Input, ObjectId, UnixTime, media, new_router
from sightd.daemon.web.services import PageServices, Services

ALERT_MARGIN_S, ALERT_LEAD_IN_S = 30, 10
"""An alert about a camera has this much video on each side of what it reports, and plays from this early."""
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
    clip: Clip | None = None
    convert: bool = False

    def require(self) -> Clip:
        if not self.clip:
            raise ApiError(404, f"No video is stored: {self.info.reason}.")
        return self.clip


class _Caches:
    def __init__(self, daemon: PageServices) -> None:
        self.exports = ClipExports(daemon.state_dir)
        self._make_preview = lru_cache(CACHED_PREVIEWS)(make_preview)
        self._previewing = asyncio.Lock()

    async def preview(self, clip: Clip) -> bytes:
        async with self._previewing:  # so that a screen of cards takes one core, and no thread of the page's
            return await asyncio.to_thread(self._make_preview, clip)


async def _of_object(object_id: ObjectId, query: Annotated[ClipQuery, Query()], daemon: Services) -> _Found:
    library, record = ClipLibrary(daemon.state_dir), await find_object(object_id, daemon)
    event = record["event"].copy()
    if record["expired"] and event["end_time"] is None:
        event["end_time"] = event["time"]  # it was marked while in view, and its end is no longer known
    info = ClipInfo(exists=False, camera=event["camera"], start_time=event["start_time"])
    if clip := await daemon.disk.run(library.for_object, event, query.until):
        info.is_partial = event["end_time"] is None
        return _located(info, clip, f"objects/{object_id}", {}, query)
    info.reason = await daemon.disk.run(why_no_clip, library, event)
    return _Found(info)


async def _of_alert(alert_seq: ObjectId, query: Annotated[ClipQuery, Query()], daemon: Services) -> _Found:
    library, alert = ClipLibrary(daemon.state_dir), await get_alert(alert_seq, daemon)
    if alert["object"]:
        return await _of_object(alert["object"]["id"], query, daemon)
    onset = await daemon.disk.run(daemon.bus.query.onset, alert)
    period = camera_of(alert), onset - ALERT_MARGIN_S, min(onset + ALERT_MARGIN_S, query.until)
    info = ClipInfo(exists=False, camera=alert["camera"], start_time=onset - ALERT_LEAD_IN_S)
    if clip := await daemon.disk.run(library.find, *period):
        return _located(info, clip, f"alerts/{alert_seq}", {}, query)
    info.reason = await daemon.disk.run(why_no_video, library, *period)
    return _Found(info)


async def _of_period(camera: str, query: Annotated[PeriodQuery, Query()], daemon: Services) -> _Found:
    library, known = ClipLibrary(daemon.state_dir), await camera_id(camera, daemon)
    since, until = query.since, query.until
    if until <= since:
        raise ApiError(422, "the period must end after it starts")
    if query.margins:
        since, until = await daemon.disk.run(library.with_margins, since, until)
    info = ClipInfo(exists=False, camera=camera, start_time=query.since)
    if clip := await daemon.disk.run(library.find, known, since, until):
        return _located(info, clip, f"cameras/{quote(camera)}", {"since": clip.start}, query)
    info.reason = await daemon.disk.run(why_no_video, library, known, since, until)
    return _Found(info)


def _located(info: ClipInfo, clip: Clip, path: str, parameters: dict[str, float], query: ClipQuery) -> _Found:
    if clip.is_growing and (written := clip.segments[-1].end - MAX_WRITE_DELAY_S) > clip.start:
        clip = replace(clip, end=written)
    info.exists, info.is_partial = True, info.is_partial or clip.is_growing
    parameters = {**parameters, "until": clip.end, "convert": int(query.convert)}
    info.url = f"{path}/clip.mp4?{urlencode(parameters)}"
    return _Found(info, clip, query.convert)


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


def _add_clip_routes(
    subject: str, path: str, role: dict[str, str], find: Callable[..., Awaitable[_Found]]
) -> None:
    get = partial(router.get, openapi_extra=role)

    @get(f"{path}/clip", name=f"find_{subject}_clip")
    async def find_clip(found: Annotated[_Found, Depends(find)]) -> ClipInfo:
        """Whether video of it is stored, and where."""
        return found.info

    @get(f"{path}/clip/export", name=f"export_{subject}_clip")
    async def export_clip(found: Annotated[_Found, Depends(find)], daemon: Services) -> ClipInfo:
        """The same, once the file is ready."""
        exported = await daemon.instance(_Caches).exports.get(found.require(), convert=found.convert)
        return found.info.model_copy(update={"offset": max(found.info.start_time - exported.start, 0)})

    @get(f"{path}/clip.mp4", name=f"get_{subject}_clip", response_class=Response, responses=MP4)
    async def get_clip(found: Annotated[_Found, Depends(find)], daemon: Services) -> Response:
        """Its video, with any gaps cut out."""
        exported = await daemon.instance(_Caches).exports.get(found.require(), convert=found.convert)
        return FileResponse(exported.path)


_add_clip_routes("object", "/objects/{object_id}", SHARED, _of_object)
_add_clip_routes("alert", "/alerts/{alert_seq}", SHARED, _of_alert)
_add_clip_routes("period", "/cameras/{camera}", VIEWER, _of_period)


@router.put("/objects/{object_id}/kept")
async def keep_object(object_id: ObjectId, body: Keeping, daemon: Services) -> Keeping:
    """Keep the object's events, pictures and video whatever retention says, or let them expire again."""
    await find_object(object_id, daemon)
    await daemon.disk.run(set_kept, daemon.state_dir, object_id, body.kept)
    return body


@router.get(
    "/cameras/{camera}/preview.webp",
    openapi_extra=VIEWER,
    response_class=Response,
    responses=media("image/webp"),
)
async def get_preview(camera: str, query: Annotated[PeriodQuery, Query()], daemon: Services) -> Response:
    """The period's video as a small, looping picture."""
    period = query.model_copy(update={"until": max(query.until, query.since + 2 * MAX_WRITE_DELAY_S)})
    clip = (await _of_period(camera, period, daemon)).require()
    return Response(await daemon.instance(_Caches).preview(clip), media_type="image/webp")
