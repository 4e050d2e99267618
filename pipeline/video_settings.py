"""What a user can configure for one video, be it a camera's or a file's."""

import math
from typing import Annotated, Literal

from pydantic import Field, PlainValidator

from sightd.pipeline.aspect import parse_aspect
from sightd.pipeline.stream.settings import SceneSettings

Rate = Annotated[float, Field(ge=0.1, le=1000)]
Aspect = Annotated[float, PlainValidator(parse_aspect, json_schema_input_type=str)]


class VideoSettings(SceneSettings):
    fps: Rate | None = None
    """At most this many frames per second are processed."""
    aspect: Aspect | None = None
    """The upright picture's true width over its height, in place of what the stream states."""
    rotate: Literal[0, 90, 180, 270] = 0
    """Degrees clockwise that turn the picture upright."""


class FrameRateLimit:
    """Chooses the frames that `fps` lets through."""

    def __init__(self, fps: float | None) -> None:
        self.fps = fps
        self._next_due = -math.inf

    def is_due(self, time: float) -> bool:
        return time >= self._next_due

    def take(self, time: float) -> bool:
        """Whether the frame at this time is to be processed."""
        if not self.is_due(time):
            return False
        if self.fps:
            self._next_due = max(self._next_due + 1 / self.fps, time + 0.5 / self.fps)
        return True
