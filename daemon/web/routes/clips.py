"""Routes for an object's clip. A request names an object or a prepared clip, and never a path.

A clip is prepared first, and then has a URL of its own: a player reads its file in many ranges, while the
clip of an object that is in view keeps growing.
"""

from pathlib import Path

from fastapi.responses import FileResponse, Response
from pydantic import BaseModel

from sightd.daemon.clips.exports import MAX_FILES, ClipExports
from sightd.daemon.clips.library import Clip, ClipLibrary
from sightd.daemon.events.types import ObjectEvent
from sightd.daemon.web.errors import ApiError
from sightd.daemon.web.routing import SHARED, ObjectId, media, new_router
from sightd.daemon.web.services import PageServices, Services

router = new_router("clips")


class ClipPresence(BaseModel):
    exists: bool


class PreparedClip(BaseModel):
    url: str
    camera: str
    start_time: float
    offset: float
    """Seconds into the file at which the object appears."""


class _Clips:
    def __init__(self, daemon: PageServices) -> None:
        self.exports = ClipExports(daemon.state_dir)
        self.prepared: dict[tuple[int, str], Path] = {}
        """By object and file name, oldest first."""
        self._library = ClipLibrary(daemon.state_dir)
        self._objects = daemon.bus.objects

    def find(self, object_id: int) -> tuple[ObjectEvent, Clip] | None:
        record = self._objects.get(object_id)
        if not record:
            return None
        event = record["event"].copy()
        if record["expired"] and event["end_time"] is None:
            event["end_time"] = event["time"]  # it was marked while in view, and its end is no longer known
        clip = self._library.for_object(event)
        return (event, clip) if clip else None

    def remember(self, object_id: int, path: Path) -> None:
        self.prepared.pop((object_id, path.name), None)
        self.prepared[object_id, path.name] = path
        if len(self.prepared) > MAX_FILES:
            del self.prepared[next(iter(self.prepared))]


@router.get("/objects/{object_id}/clip", openapi_extra=SHARED)
async def find_clip(object_id: ObjectId, daemon: Services) -> ClipPresence:
    """Whether video of the object is stored."""
    return ClipPresence(exists=await daemon.disk.run(daemon.instance(_Clips).find, object_id) is not None)


@router.get("/objects/{object_id}/clip/export", openapi_extra=SHARED)
async def prepare_clip(object_id: ObjectId, daemon: Services, convert: bool = False) -> PreparedClip:
    """Make the object's video into one MP4 file. `convert` makes it H.264."""
    clips = daemon.instance(_Clips)
    found = await daemon.disk.run(clips.find, object_id)
    if not found:
        raise ApiError(404, "No video of this object is stored.")
    event, clip = found
    exported = await clips.exports.get(clip, convert=convert)
    clips.remember(object_id, exported.path)
    return PreparedClip(
        url=f"objects/{object_id}/clip/files/{exported.path.name}",
        camera=event["camera"],
        start_time=event["start_time"],
        offset=max(event["start_time"] - exported.start, 0),
    )


@router.get(
    "/objects/{object_id}/clip/files/{name}",
    openapi_extra=SHARED,
    response_class=Response,
    responses=media("video/mp4"),
)
async def get_clip_file(object_id: ObjectId, name: str, daemon: Services) -> Response:
    path = daemon.instance(_Clips).prepared.get((object_id, name))
    if not path or not path.exists():
        raise ApiError(404, "No such clip has been prepared.")
    return FileResponse(path)
