"""`sightd events clip` and `sightd events keep`."""

import logging
import math
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sightd.daemon.cli.events import Since, Until, folder_with_log
from sightd.daemon.cli.options import StateDir
from sightd.models.errors import SightdError, suggest

if TYPE_CHECKING:
    from sightd.daemon.clips.library import Clip

log = logging.getLogger(__name__)


def clip(
    context: typer.Context,
    object_id: Annotated[
        int | None, typer.Argument(metavar="[ID]", help="The object's id, from `sightd events`.")
    ] = None,
    camera: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --since, in place of an ID.")
    ] = None,
    since: Since = None,
    until: Until = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default ID.mp4 or CAMERA-TIME.mp4.")
    ] = None,
    h264: Annotated[
        bool, typer.Option("--h264", help="Convert it, for players without H.265 or MJPEG.")
    ] = False,
    state_dir: StateDir = None,
) -> None:
    """Save the video of an object, or of a camera for a span of time, as MP4."""
    from sightd.daemon.clips.export import export_clip

    folder = folder_with_log(state_dir or context.obj)
    if object_id is not None and not (camera or since or until):
        found, name = _of_object(folder, object_id), str(object_id)
    elif object_id is None and camera and since:
        found = _of_span(folder, camera, since, until)
        name = f"{camera}-{datetime.fromtimestamp(found.start):%Y%m%d-%H%M%S}"
    else:
        raise SightdError("give either an object's ID, or --camera and --since (and perhaps --until)")
    exported = export_clip(found, out or Path(f"{name}.mp4"), convert=h264)
    log.info("%.1f s of video from %s", exported.duration, _local_time(exported.start))
    if found.is_growing:
        log.warning("the clip is partial: recording goes on")
    print(exported.path)


def keep(
    context: typer.Context,
    object_id: Annotated[
        int | None, typer.Argument(metavar="[ID]", help="Without one, the kept objects are listed.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Let it expire like any other.")] = False,
    state_dir: StateDir = None,
) -> None:
    """Keep an object's events, pictures and video, whatever retention says."""
    from sightd.daemon.events.keep import kept_objects, set_kept

    folder = folder_with_log(state_dir or context.obj)
    if object_id is None:
        if undo:
            raise SightdError("give the ID of the object that is no longer to be kept")
        for event in (record["event"] for record in kept_objects(folder)):
            print(event["id"], _local_time(event["start_time"]), event["camera"], event["label"], sep="  ")
        return
    set_kept(folder, object_id, not undo)
    print(f"object {object_id} is {'no longer kept' if undo else 'kept'}")
    if not undo:
        try:
            _of_object(folder, object_id)
        except SightdError as error:
            log.warning("%s", error)


def _of_object(folder: Path, object_id: int) -> "Clip":
    from sightd.daemon.clips.gaps import why_no_clip
    from sightd.daemon.clips.library import ClipLibrary
    from sightd.daemon.events.objects import ObjectQueries

    library, record = ClipLibrary(folder), ObjectQueries(folder).get(object_id)
    if record is None:
        raise SightdError(f"the event log has no object {object_id}")
    if found := library.for_object(record["event"]):
        return found
    raise SightdError(f"object {object_id} has no clip: {why_no_clip(library, record['event'])}")


def _of_span(folder: Path, camera: str, since: str, until: str | None) -> "Clip":
    from sightd.daemon.cli.event_format import parse_period
    from sightd.daemon.clips.gaps import CLIPS_OFF, why_no_video
    from sightd.daemon.clips.library import ClipLibrary
    from sightd.daemon.identities import Identities

    library, identities = ClipLibrary(folder), Identities.read(folder)
    camera_id = identities.camera_id(camera)
    start, end = parse_period(since, until)
    start, end = start or 0, math.inf if end is None else end
    if not library.folder.exists():
        raise SightdError(CLIPS_OFF)
    if found := library.find(camera_id, start, end):
        return found
    if camera_id not in library.cameras() and camera_id not in identities.cameras:
        recorded = [identities.camera_name(each) for each in library.cameras()]
        others = f"there are clips of: {', '.join(recorded) or 'no camera'}{suggest(camera, recorded)}"
        raise SightdError(f"no clip of {camera} is stored; {others}")
    message = f"{camera} has no video for that time: {why_no_video(library, camera_id, start, end)}"
    if nearest := library.nearest(camera_id, start, end):
        message += "; the nearest is from {} to {}".format(*map(_local_time, nearest))
    raise SightdError(message)


def _local_time(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}"
