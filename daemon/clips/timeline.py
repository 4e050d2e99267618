"""One camera's video, gaps, objects and alerts over a period."""

from pathlib import Path
from typing import NamedTuple

from sightd.daemon.clips.gaps import RecordingGap, find_gaps
from sightd.daemon.clips.library import ClipLibrary, Span
from sightd.daemon.events.layout import events_database

MAX_MARKS = 20_000
"""Of objects, and of alerts."""

_OBJECTS = """
    SELECT id, label, start_time, end_time, id IN kept FROM object_summaries
    WHERE camera = :camera AND start_time < :until AND (end_time ISNULL OR end_time >= :since)
    ORDER BY start_time LIMIT :limit
"""
_NEIGHBOURS = """
    SELECT max(start_time) FILTER (WHERE start_time < :since),
        min(start_time) FILTER (WHERE start_time >= :until)
    FROM object_summaries WHERE camera = :camera
"""
_ALERTS = """
    SELECT time FROM events WHERE time >= :since AND time < :until AND camera = :camera AND type = 'alert'
    ORDER BY time LIMIT :limit
"""


class ObjectMark(NamedTuple):
    id: int
    label: str
    start: float
    end: float | None
    kept: bool


class CameraTimeline(NamedTuple):
    video: list[Span]
    gaps: list[RecordingGap]
    objects: list[ObjectMark]
    alerts: list[float]
    previous_object: float | None
    next_object: float | None


def read_timeline(state_dir: Path, camera: str, since: float, until: float) -> CameraTimeline:
    library = ClipLibrary(state_dir)
    spans = library.spans(camera, since, until)
    values = {"camera": camera, "since": since, "until": until, "limit": MAX_MARKS}
    with events_database(state_dir).reading() as db:
        objects = [ObjectMark(*row) for row in db.execute(_OBJECTS, values)]
        alerts = [time for (time,) in db.execute(_ALERTS, values)]
        previous, following = db.execute(_NEIGHBOURS, values).fetchone()
    gaps = find_gaps(library, camera, spans, since, until)
    return CameraTimeline(spans, gaps, objects, alerts, previous, following)
