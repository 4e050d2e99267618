"""A recording at a glance: each object's best picture, with its time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from sightd.pipeline.detections import Image
from sightd.pipeline.drawing import FONT, GREY, PALETTE, WHITE, Colour
from sightd.pipeline.stream.types import FrameResult, ObjectState
from sightd.pipeline.video import Frame

PICTURES_PER_SHEET = 720
"""More would make an image that some formats and phones can't open."""

_SIDE = 192
_GAP = 6
_LINE = 20
_MIN_COLUMNS, _MAX_COLUMNS = 4, 12
_CONTEXT = 1.4
"""A picture's side, in longer sides of its object."""
_BACKGROUND = 28


@dataclass
class _Object:
    video: Path
    state: ObjectState
    jpeg: bytes
    """Compressed, since a day of a street has thousands."""


class ContactSheet:
    """Give it every frame of one or more videos, in order."""

    def __init__(self) -> None:
        self._objects: dict[tuple[int, int], _Object] = {}
        self._videos: list[Path] = []
        self._seconds: list[float] = []

    def add(self, video: Path, frame: Frame, result: FrameResult) -> None:
        if frame.number == 0 or not self._videos:
            self._videos.append(video)
            self._seconds.append(0)
        self._seconds[-1] = frame.time
        number = len(self._videos)
        for _, state in result.changes:
            if known := self._objects.get((number, state["id"])):
                known.state = state
            else:
                box = np.divide(state["box"], frame.source_scale * 2).tolist()
                self._objects[number, state["id"]] = _Object(video, state, _picture(frame, box))
        for shot in result.best_shots:
            if known := self._objects.get((number, shot.id)):
                known.jpeg = _picture(frame, shot.box)

    @property
    def has_frames(self) -> bool:
        return bool(self._videos)

    def draw(self, warning: str = "") -> Iterator[Image]:
        """BGR sheets, with the objects in order of arrival. There is one even if nothing was found."""
        keys = sorted(self._objects, key=lambda key: (key[0], self._objects[key].state["start_time"]))
        objects = [self._objects[key] for key in keys]
        starts = range(0, max(len(objects), 1), PICTURES_PER_SHEET)
        for number, start in enumerate(starts, 1):
            title = self._videos[0].name if len(self._videos) == 1 else f"{len(self._videos)} videos"
            title += f", {_clock(sum(self._seconds))} long"
            if len(starts) > 1:
                title += f", sheet {number} of {len(starts)}"
            heading = [title, _tally(objects), *filter(None, [warning])]
            yield self._draw_sheet(heading, objects[start : start + PICTURES_PER_SHEET])

    def _draw_sheet(self, heading: Sequence[str], objects: Sequence[_Object]) -> Image:
        captions = [self._caption(each) for each in objects]
        columns = min(max(round((1.6 * len(objects)) ** 0.5), _MIN_COLUMNS), _MAX_COLUMNS)
        rows = -(-len(objects) // columns)
        row_height = _SIDE + _LINE * max(map(len, captions), default=0) + 2 * _GAP
        top, width = _LINE * len(heading) + 3 * _GAP, columns * (_SIDE + _GAP) + _GAP
        sheet = np.full((top + rows * row_height, width, 3), _BACKGROUND, np.uint8)
        _write(sheet, heading, _GAP, _GAP, width - 2 * _GAP)
        for index, (each, caption) in enumerate(zip(objects, captions, strict=True)):
            x, y = _GAP + index % columns * (_SIDE + _GAP), top + index // columns * row_height
            picture = cv2.imdecode(np.frombuffer(each.jpeg, np.uint8), cv2.IMREAD_COLOR)
            sheet[y : y + _SIDE, x : x + _SIDE] = cast(Image, picture)
            _write(sheet, caption, x, y + _SIDE, _SIDE)
        return sheet

    def _caption(self, found: _Object) -> list[str]:
        state = found.state
        end = "" if state["end_time"] is None else f" to {_clock(state['end_time'])}"
        name = f"{state.get('identity') or state['label']} #{state['id']}"
        return [_clock(state["start_time"]) + end, name, *([found.video.name] * (len(self._videos) > 1))]


def _picture(frame: Frame, box: Sequence[float]) -> bytes:
    """A square around the object, kept within the frame where it fits, with the object outlined."""
    corners, size = np.reshape(box, (2, 2)), np.array(frame.size)
    extent = (corners[1] - corners[0]).max()
    side = max(min(_CONTEXT * extent, max(extent, size.min())), _SIDE / 4)
    slack = size - side
    origin = np.where(slack < 0, slack / 2, np.clip(corners.mean(axis=0) - side / 2, 0, slack))
    picture = frame.colour_crop([*origin, *(origin + side)], (_SIDE, _SIDE))
    top_left, bottom_right = ((corners - origin) * _SIDE / side).round().astype(int).tolist()
    cv2.rectangle(picture, top_left, bottom_right, PALETTE[4])
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


def _tally(objects: Sequence[_Object]) -> str:
    counts = Counter(each.state["label"] for each in objects).most_common()
    return ", ".join(f"{label}: {count}" for label, count in counts) or "No objects were found"


def _clock(seconds: float) -> str:
    minutes, second = divmod(int(max(seconds, 0)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def _write(sheet: Image, lines: Sequence[str], x: int, top: int, width: int) -> None:
    """The first line stands out. One too wide loses its middle, since file names differ at the end."""
    for number, line in enumerate(lines):
        text = shown = line.encode(errors="replace").decode()
        kept = min(len(text) // 2, width // 8)
        while kept and cv2.getTextSize(shown, FONT, 0.5, 1)[0][0] > width:
            shown, kept = f"{text[:kept]}...{text[-kept:]}", kept - 1
        colour: Colour = GREY if number else WHITE
        cv2.putText(sheet, shown, (x, top + _LINE * (number + 1) - 4), FONT, 0.5, colour, 1, cv2.LINE_AA)
