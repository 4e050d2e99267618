"""What a scene asks for, and what it reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, NotRequired

from pydantic import Field
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from sightd.pipeline.detections import Image, Regions
from sightd.pipeline.stream.geometry import Box

if TYPE_CHECKING:
    from sightd.pipeline.recognition.recogniser import Crop


class _RecognitionFields(TypedDict):
    identity: NotRequired[str | None]
    """The recognised name, or null for a stranger. Only for labels that have a gallery."""
    pose: NotRequired[float | None]
    """The recognised angle in degrees. Only for galleries that have angles."""


class TrackedDetection(_RecognitionFields):
    """One box on one frame."""

    label: str
    score: float
    box: Annotated[list[float], Field(min_length=4, max_length=4)]
    """x1, y1, x2, y2 in source pixels."""
    track: NotRequired[int]
    """The id of the object that it belongs to, if any."""


class LineCrossing(TypedDict):
    line: str
    direction: Literal["in", "out"]
    count: int
    """The camera's crossings of this line in this direction, this one included."""


class ObjectState(_RecognitionFields):
    """The whole state of an object, ready for JSON."""

    id: int
    label: str
    score: float
    top_score: float
    box: Annotated[list[float], Field(min_length=4, max_length=4)]
    """x1, y1, x2, y2 in source pixels."""
    start_time: float
    end_time: float | None
    velocity: Annotated[list[float], Field(min_length=2, max_length=2)]
    """x and y, in source pixels per second."""
    stationary: bool
    zones: list[str]
    dwell: dict[str, float]
    """Seconds spent in each zone that it has visited."""
    crossed: list[LineCrossing]
    """The lines that it has just crossed."""
    approaching: bool
    time_to_contact: float | None
    """Seconds."""
    distance: float | None
    """Metres."""
    triggered: NotRequired[Literal[True]]
    """Only if it was made from outside, as by a doorbell. Its box is then the whole frame."""


class SearchPlan(NamedTuple):
    """The work that one frame needs."""

    regions: Regions
    """Where each model is to search."""
    luma: Image
    time: float
    """Seconds on a clock that never runs backwards."""
    stamp: float
    """The frame's time in events."""
    damaged: bool = False
    crops: Sequence["Crop"] = ()
    """Objects to recognise, cut from earlier frames."""
    network: int | None = None
    """The key of the neural network's regions, if it has any."""

    @property
    def idle(self) -> bool:
        return not self.regions and not self.crops


class ObjectChange(NamedTuple):
    """An object has started, changed or ended."""

    type: Literal["new", "update", "end"]
    state: ObjectState


class BestShot(NamedTuple):
    """This frame shows the object `id` better than any before. `box` is in the pixels of the luma image."""

    id: int
    label: str
    box: Box


@dataclass(frozen=True, slots=True)
class FrameResult:
    detections: Sequence[TrackedDetection] = ()
    changes: Sequence[ObjectChange] = ()
    best_shots: Sequence[BestShot] = ()
