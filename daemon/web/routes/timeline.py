"""Routes for a camera's timeline, and for playing it from any moment as HLS."""

import asyncio
from functools import partial
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import Query, Response
from pydantic import BaseModel, Field

from sightd.daemon.clips.gaps import Reason, why_no_video
from sightd.daemon.clips.library import ClipLibrary
from sightd.daemon.clips.playback import Fragment, Part, Playlist, Rendition, cut_fragment, find_playlist
from sightd.daemon.clips.timeline import read_timeline
from sightd.daemon.web.errors import ApiError
from sightd.daemon.web.routes.clips import MP4, camera_id
from sightd.daemon.web.routing import VIEWER, Input, UnixTime, media, new_router
from sightd.daemon.web.services import PageServices, Services

MAX_TIMELINE_DAYS = 8
PLAYLIST_TYPE = "application/vnd.apple.mpegurl"

router = new_router("timeline")


class TimelineQuery(Input):
    since: UnixTime
    until: UnixTime


class RenditionQuery(Input):
    convert: bool = False
    """To H.264, which any browser plays."""
    sound: bool = False
    keyframes: bool = False
    """Only those, for high speeds, if they are close enough together."""

    def rendition(self) -> Rendition:
        return Rendition(self.convert, self.sound, self.keyframes)


class PlaybackQuery(RenditionQuery):
    time: UnixTime


class FragmentQuery(RenditionQuery):
    segment: UnixTime
    first: int = Field(ge=0)
    stop: int = Field(ge=1)
    origin: UnixTime
    header: bool = False


class TimelineGap(BaseModel):
    start: float
    end: float
    reason: Reason
    text: str


class TimelineObject(BaseModel):
    id: int
    label: str
    start: float
    end: float | None
    kept: bool


class TimelineResponse(BaseModel):
    video: list[tuple[float, float]]
    gaps: list[TimelineGap]
    objects: list[TimelineObject]
    alerts: list[float]
    """Their times."""
    previous_object: float | None
    """When the last object before the period appeared."""
    next_object: float | None


class Playback(BaseModel):
    url: str | None = None
    """Of a playlist, unless there is no video of that time."""
    start: float | None = None
    """The Unix time of the playlist's first frame."""
    end: float | None = None
    codec: str | None = None
    reason: str | None = None
    """Why there is no video."""
    next_video: float | None = None
    """When there is video again."""


class _ConversionLock:
    """One fragment is converted at a time, and on no thread of the page's."""

    def __init__(self, _: PageServices) -> None:
        self.lock = asyncio.Lock()


@router.get("/cameras/{camera}/timeline", openapi_extra=VIEWER)
async def get_camera_timeline(
    camera: str, query: Annotated[TimelineQuery, Query()], daemon: Services
) -> TimelineResponse:
    """The camera's video, its gaps with their reasons, its objects and its alerts."""
    if not 0 < query.until - query.since <= MAX_TIMELINE_DAYS * 86_400:
        raise ApiError(422, f"a timeline must end after it starts, and within {MAX_TIMELINE_DAYS} days")
    known = await camera_id(camera, daemon)
    timeline = await daemon.disk.run(read_timeline, daemon.state_dir, known, query.since, query.until)
    gaps = [gap._asdict() | {"text": gap.describe()} for gap in timeline.gaps]
    objects = [each._asdict() for each in timeline.objects]
    return TimelineResponse.model_validate(timeline._asdict() | {"gaps": gaps, "objects": objects})


@router.get("/cameras/{camera}/playback", openapi_extra=VIEWER)
async def get_playback(camera: str, query: Annotated[PlaybackQuery, Query()], daemon: Services) -> Playback:
    """How to play from a moment on. When the playlist ends, ask again."""
    if playlist := await _find_playlist(camera, query, daemon):
        url = f"cameras/{quote(camera)}/playlist.m3u8?{_parameters(playlist.rendition, time=query.time)}"
        start, end = playlist.fragments[0].start, playlist.fragments[-1].end
        return Playback(url=url, start=start, end=end, codec=playlist.codec)
    library, known = ClipLibrary(daemon.state_dir), await camera_id(camera, daemon)
    return Playback(
        reason=await daemon.disk.run(why_no_video, library, known, query.time, query.time + 1),
        next_video=await daemon.disk.run(library.next_start, known, query.time),
    )


@router.get(
    "/cameras/{camera}/playlist.m3u8",
    openapi_extra=VIEWER,
    response_class=Response,
    responses=media(PLAYLIST_TYPE),
)
async def get_playlist(camera: str, query: Annotated[PlaybackQuery, Query()], daemon: Services) -> Response:
    """About ten minutes from a moment on, or up to the next gap."""
    playlist = await _find_playlist(camera, query, daemon)
    if not playlist:
        raise ApiError(404, "there is no video of that time")
    first = playlist.fragments[0]

    def url(each: Fragment, header: bool = False) -> str:
        place = each.part._asdict() | {"origin": first.start}
        return f"fragment.mp4?{_parameters(playlist.rendition, **place, header=header)}"

    return Response(playlist.m3u8(url(first, header=True), url), media_type=PLAYLIST_TYPE)


@router.get("/cameras/{camera}/fragment.mp4", openapi_extra=VIEWER, response_class=Response, responses=MP4)
async def get_fragment(camera: str, query: Annotated[FragmentQuery, Query()], daemon: Services) -> Response:
    """A part of a playlist, which gives the parameters."""
    library, known = ClipLibrary(daemon.state_dir), await camera_id(camera, daemon)
    part = Part(query.segment, query.first, query.stop)
    cut = partial(cut_fragment, library, known, part, query.origin, query.rendition(), header=query.header)
    if query.convert:
        async with daemon.instance(_ConversionLock).lock:
            data = await asyncio.to_thread(cut)
    else:
        data = await daemon.disk.run(cut)
    if data is None:
        raise ApiError(404, "that video is no longer stored")
    return Response(data, media_type="video/mp4")


async def _find_playlist(camera: str, query: PlaybackQuery, daemon: PageServices) -> Playlist | None:
    library, known = ClipLibrary(daemon.state_dir), await camera_id(camera, daemon)
    return await daemon.disk.run(find_playlist, library, known, query.time, query.rendition())


def _parameters(rendition: Rendition, **others: float) -> str:
    return urlencode(
        {name: value for name, value in (others | rendition._asdict()).items() if value is not False}
    )
