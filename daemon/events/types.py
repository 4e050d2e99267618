"""The fields of each event. `schema.json` is generated from these types and their docstrings.

Stored events outlive releases, so a field that is added later must be `NotRequired`.
"""

from typing import Literal, NotRequired

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from sightd.pipeline.stream.types import ObjectState, TrackedDetection


class _Header(TypedDict):
    v: Literal[1]
    time: float
    """Unix seconds. For an event that comes from a frame, when the frame reached the daemon."""


class StoredHeader(_Header):
    camera: str
    camera_id: NotRequired[str]
    """The camera's lasting id, where a rename has made that differ from its name."""
    log: str | None
    """The event log's random id. Null, like `seq`, if the event was published before it was stored."""
    seq: int | None
    """The event's position in the log, from 1."""


class ObjectEvent(StoredHeader, ObjectState):
    """An object has appeared, changed or gone."""

    type: Literal["new", "update", "end"]
    clip: NotRequired[bool]
    """Whether the camera records a clip of the object."""
    interrupted: NotRequired[Literal[True]]
    """Only on an `end` that was written at start-up, after a crash."""
    cut_short: NotRequired[Literal[True]]
    """Only on an `end` that came because the camera or the daemon stopped. The visit may have gone on."""


class CameraEvent(StoredHeader):
    """A camera's stream has started or stopped."""

    type: Literal["online", "offline"]
    reason: str


class TamperEvent(StoredHeader):
    """A camera that a `tamper` rule watches seems to be tampered with, or is back."""

    type: Literal["tamper"]
    state: Literal["covered", "blinded", "blurred", "turned", "frozen", "clear"]
    since: float
    """When that began."""
    reason: str
    """The same in words."""


class AlertEvent(StoredHeader):
    """An alert rule has fired."""

    type: Literal["alert"]
    rule: str
    message: str
    """What happened, as a sentence."""
    object: ObjectState | None
    """The object that matched the rule. Null if the alert is about the camera itself."""


class GapEvent(StoredHeader):
    """The event log could not be written for a while, or has lost events."""

    type: Literal["gap"]
    since: float
    until: float
    unnumbered: int | None
    """How many events were published with a null `seq`. Null if that is unknown."""
    lost: int | None
    """How many events are missing from the log. Null if that is unknown."""
    reason: str


class FrameEvent(_Header):
    """The detections on one frame. It is not stored."""

    type: Literal["frame"]
    camera: str
    frame: int
    width: int
    height: int
    detections: list[TrackedDetection]


class HeartbeatEvent(_Header):
    """Sent every second, so that a subscriber can tell that it is behind. It is not stored."""

    type: Literal["heartbeat"]
    log: str | None
    seq: int | None
    """The latest in the log."""
    replay_port: int


StoredEvent = ObjectEvent | CameraEvent | TamperEvent | AlertEvent | GapEvent
Event = StoredEvent | FrameEvent | HeartbeatEvent
