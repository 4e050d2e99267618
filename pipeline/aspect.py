"""The shape of an image, for streams that don't state the shape of their pixels."""

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sightd.pipeline.video import Frame

MAX_ASPECT = 8
_RECORDER_ASPECTS = {
    **dict.fromkeys([(960, 1080), (944, 1080), (1280, 1440), (1344, 1520), (1920, 2160), (640, 720)], "16:9"),
    **dict.fromkeys([(960, 576), (960, 480), (928, 576), (928, 480)], "16:9"),
    **dict.fromkeys([(704, 288), (704, 240), (720, 288), (720, 240), (1296, 1944), (1280, 1944)], "4:3"),
}
"""The squeezed sizes of analogue recorders, and what they usually show."""


def parse_aspect(value: Any) -> float:
    """Width over height, from "16:9", "16/9", "16x9" or a number."""
    parts = re.fullmatch(r"\s*(\d*\.?\d+)\s*(?:[:/x]\s*(\d*\.?\d+)\s*)?", str(value), re.IGNORECASE)
    width, height = (float(parts[1]), float(parts[2] or 1)) if parts else (0, 0)
    if not height / MAX_ASPECT <= width <= height * MAX_ASPECT or not height:
        raise ValueError('expected the shape of the image as width:height, such as "16:9"')
    return width / height


def likely_aspect(frame: "Frame") -> str | None:
    """For a frame that claims square pixels, but probably has others."""
    stored = _RECORDER_ASPECTS.get((frame.picture.width, frame.picture.height))
    if not stored or frame.pixel_aspect != 1:
        return None
    return ":".join(reversed(stored.split(":"))) if frame.orientation.transpose else stored


def aspect_advice(aspect: str) -> str:
    return f'recorders squeeze video to this size; if people look too thin or wide, set aspect = "{aspect}"'
