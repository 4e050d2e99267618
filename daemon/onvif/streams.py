"""A camera's streams, and which of them to search and to record."""

from collections.abc import Sequence

from pydantic import BaseModel

MIN_DETECTION_HEIGHT = 240
"""In a smaller stream, such as a thumbnail, people are too small to find."""


class Profile(BaseModel):
    name: str
    source: str
    codec: str
    width: int
    height: int
    fps: float | None
    video_input: str
    """A recorder has one for each of its cameras."""


class Streams(BaseModel):
    profiles: list[Profile]
    source: str
    """Proposed for detection."""
    record_source: str | None
    """Proposed for recording, if there is a larger one."""


def propose(profiles: Sequence[Profile]) -> Streams:
    """Both are of the first video input. MJPEG is the last choice, since it takes far more bandwidth."""
    same_view = [each for each in profiles if each.video_input == profiles[0].video_input]
    by_size = sorted(
        [each for each in same_view if each.codec != "jpeg"] or same_view,
        key=lambda each: each.width * each.height,
    )
    large = by_size[-1]
    small = next((each for each in by_size if min(each.width, each.height) >= MIN_DETECTION_HEIGHT), large)
    is_larger = large.width * large.height > small.width * small.height
    return Streams(
        profiles=list(profiles), source=small.source, record_source=large.source if is_larger else None
    )
