"""The `aspect` setting, for streams that don't state the shape of their pixels."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sightd.pipeline.video import Frame

_RECORDER_ASPECTS = {
    **dict.fromkeys([(960, 1080), (944, 1080), (1280, 1440), (1344, 1520), (1920, 2160), (640, 720)], "16:9"),
    **dict.fromkeys([(960, 576), (960, 480), (928, 576), (928, 480)], "16:9"),
    **dict.fromkeys([(704, 288), (704, 240), (720, 288), (720, 240), (1296, 1944), (1280, 1944)], "4:3"),
}
"""The squeezed sizes of analogue recorders, and what they usually show."""


def likely_aspect(frame: "Frame") -> str | None:
    """For a frame that claims square pixels, but probably has others."""
    stored = _RECORDER_ASPECTS.get((frame.picture.width, frame.picture.height))
    if not stored or frame.pixel_aspect != 1:
        return None
    return ":".join(reversed(stored.split(":"))) if frame.orientation.transpose else stored


def aspect_advice(aspect: str) -> str:
    return f'recorders squeeze video to this size; if people look too thin or wide, set aspect = "{aspect}"'
