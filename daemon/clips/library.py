"""The clips folder. Its file names are the index, so there is no database to fall out of step with it.

clips/CAMERA/2027-01-31/START-END.mp4    a segment; Unix milliseconds, in the folder of its UTC day
clips/CAMERA/2027-01-31/START.mp4        the one being written
clips/.exports/                          whole clips, cached for the page
clips/history.db                         what each recorder was doing; see history.py
clips/margins.json                       `before` and `after`, for commands that have no config

CAMERA, like every `camera` here, is the lasting id.
"""

import json
import math
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from sightd.daemon.clips.settings import ClipSettings
from sightd.models.files import atomic_write

DETECTION_DELAY_S = 2.0
"""An object may be first detected this long after it begins to enter the view."""
MAX_SEGMENT_S = 3600
MAX_WRITE_DELAY_S = 2.0
"""Video reaches its file within this time."""
MAX_JOINED_GAP_S = 1.0
"""Segments with less time between them are continuous video."""

_DAY_NAME = re.compile(r"\d{4}-\d\d-\d\d")
_SEGMENT_NAME = re.compile(r"(\d+)(?:-(\d+))?\.mp4")
_DAY_S = 86_400
_LAST_DAY = datetime(9999, 1, 1, tzinfo=UTC).timestamp()

Span = tuple[float, float]
"""From one Unix time to another."""


class Segment(NamedTuple):
    """One file of continuous video. Objects that overlap in time share it."""

    start: float
    end: float
    path: Path

    @property
    def is_finished(self) -> bool:
        return "-" in self.path.name

    def current_path(self) -> Path:
        """One that was unfinished may have been finished since it was listed."""
        if self.is_finished:
            return self.path
        return next(self.path.parent.glob(f"{self.path.stem}-*.mp4"), self.path)

    def finished_path(self, end: float) -> Path:
        return self.path.with_name(segment_name(self.start, end))


@dataclass(frozen=True)
class Clip:
    """The video that there is of a camera between two Unix times."""

    camera: str
    start: float
    end: float
    segments: tuple[Segment, ...]
    is_growing: bool = False
    """Whether more of the time that was asked for is being recorded."""


class ClipLibrary:
    """Usable from any thread or process, with or without a daemon. Every call may block."""

    def __init__(self, state_dir: Path) -> None:
        self.folder = state_dir / "clips"
        self.exports_folder = self.folder / ".exports"
        self.margins_file = self.folder / "margins.json"

    def for_object(self, event: Mapping[str, Any], until: float = math.inf) -> Clip | None:
        """`event` is the object's latest. One that is still in view gets its video so far."""
        start, end = self.object_span(event)
        clip = self.find(camera_of(event), start, min(end, until))
        # The margins alone may touch another object's video.
        return clip if clip and max(each.end for each in clip.segments) > event["start_time"] else None

    def object_span(self, event: Mapping[str, Any]) -> Span:
        """The time that an object's clip covers."""
        start, end = self.with_margins(event["start_time"], event.get("end_time") or math.inf)
        if event.get("interrupted"):
            # Its `end_time` is only that of its last event, and the video goes on until the crash.
            spans = self.spans(camera_of(event), event["end_time"], event["end_time"] + MAX_SEGMENT_S)
            if spans and spans[0][0] < event["end_time"] + MAX_JOINED_GAP_S:
                end = spans[0][1]
        return start, end

    def with_margins(self, start: float, end: float) -> Span:
        margins = self._margins()
        return start - DETECTION_DELAY_S - margins.before, end + margins.after

    def find(self, camera: str, start: float, end: float) -> Clip | None:
        segments = tuple(self.segments(camera, start, end)) if start < end else ()
        if not segments:
            return None
        last = max(segments, key=lambda segment: segment.end)
        is_live = not last.is_finished and time.time() - last.end < 5 * MAX_WRITE_DELAY_S
        is_growing = is_live and end > last.end - MAX_WRITE_DELAY_S
        return Clip(camera, max(start, segments[0].start), min(end, last.end), segments, is_growing)

    def spans(self, camera: str, start: float, end: float) -> list[Span]:
        """The stretches of time that have video, in order."""
        spans: list[Span] = []
        for since, until, _, _ in self._entries(camera, start, end):
            if spans and since - spans[-1][1] < MAX_JOINED_GAP_S:
                spans[-1] = spans[-1][0], max(spans[-1][1], min(until, end))
            else:
                spans.append((max(since, start), min(until, end)))
        return spans

    def nearest(self, camera: str, start: float, end: float) -> Span | None:
        """The stretch of video that comes closest to a time that has none."""
        reach = 3600.0
        while not (spans := self.spans(camera, start - reach, end + reach)) and reach < _LAST_DAY:
            reach *= 24
        closest = min(spans, key=lambda span: max(span[0] - end, start - span[1]), default=None)
        if closest is None:
            return None
        whole = self.spans(camera, closest[0] - _DAY_S, closest[1] + _DAY_S)  # `reach` may have cut it
        return next((span for span in whole if span[1] >= closest[1]), closest)

    def next_start(self, camera: str, moment: float) -> float | None:
        """When the first segment after a Unix time starts."""
        days = _names(self.folder / camera) if camera in self.cameras() else []
        for day in days:
            starts = (start for start, _, _ in list_day(self.folder / camera / day) if start > moment)
            if day >= _day(moment) and (first := min(starts, default=None)):
                return first
        return None

    def cameras(self) -> list[str]:
        return [name for name in _names(self.folder) if (self.folder / name).is_dir() and name[0] != "."]

    def segments(self, camera: str, start: float = 0, end: float = math.inf) -> list[Segment]:
        """Those that overlap the span, oldest first."""
        entries = self._entries(camera, start, end)
        return [Segment(since, until, folder / name) for since, until, name, folder in entries]

    def day_folders(self) -> Iterator[tuple[str, int]]:
        """The path of each, and its modification time in nanoseconds."""
        for camera in self.cameras():
            for day in filter(_DAY_NAME.fullmatch, _names(self.folder / camera)):
                path = f"{self.folder}/{camera}/{day}"
                with suppress(FileNotFoundError):
                    yield path, os.stat(path).st_mtime_ns  # noqa: PTH116 (there are hundreds)

    def new_segment(self, camera: str, start: float) -> Segment:
        path = self.folder / camera / _day(start) / segment_name(start)
        path.parent.mkdir(parents=True, exist_ok=True)
        return Segment(start, start, path)

    def save_margins(self, settings: ClipSettings) -> None:
        margins = {"version": 1, "before": settings.before, "after": settings.after}
        atomic_write(self.margins_file, json.dumps(margins).encode())

    def _entries(self, camera: str, start: float, end: float) -> list[tuple[float, float, str, Path]]:
        if camera not in self.cameras():  # so that no name leads out of the folder
            return []
        first, last = _day(start - MAX_SEGMENT_S), _day(end)
        folders = [self.folder / camera / day for day in _names(self.folder / camera) if first <= day <= last]
        return sorted(entry for folder in folders for entry in _entries_in(folder, start, end))

    def _margins(self) -> ClipSettings:
        try:
            margins = json.loads(self.margins_file.read_bytes())
            return ClipSettings(before=margins["before"], after=margins["after"])
        except (OSError, ValueError, KeyError, TypeError):
            return ClipSettings()


def camera_of(event: Mapping[str, Any]) -> str:
    """The lasting id of its camera. Events from before there were ids have only the name."""
    return str(event.get("camera_id", event["camera"]))


def segment_name(start: float, end: float | None = None) -> str:
    return f"{round(start * 1000)}.mp4" if end is None else f"{round(start * 1000)}-{round(end * 1000)}.mp4"


def list_day(folder: Path) -> Iterator[tuple[float, float | None, str]]:
    """The start, end and name of each segment, in any order. An unfinished one has no end."""
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if (times := _SEGMENT_NAME.fullmatch(entry.name)) and entry.is_file(follow_symlinks=False):
                yield int(times[1]) / 1000, int(times[2]) / 1000 if times[2] else None, entry.name


def _day(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(min(max(moment, 0), _LAST_DAY)))


def _names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 (a day may have thousands of files)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _entries_in(folder: Path, since: float, until: float) -> list[tuple[float, float, str, Path]]:
    entries = []
    for start, end, name in list_day(folder):
        if start < until:
            try:
                written_until = end or min((folder / name).stat().st_mtime, start + MAX_SEGMENT_S)
            except FileNotFoundError:  # it has just been finished, under a name that may have been missed
                return _entries_in(folder, since, until)
            if written_until > since:
                entries.append((start, written_until, name, folder))
    return entries
