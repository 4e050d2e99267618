"""The messages between a worker's DEALER and the daemon's ROUTER. docs/architecture.md describes them.

A message is two frames: a JSON header, and a payload that is empty unless the header's class says otherwise.
Nothing that is received is used before `decode` has validated it. Every busy frame takes two messages, so
they use msgspec, which is quicker than pydantic.

A *stream* is one camera's stay on one worker. Its number is never used again, so late messages do no harm.
"""

import hashlib
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, field

from sightd.daemon.events.snapshots import ObjectImage
from sightd.daemon.limits import MAX_CAMERAS, MAX_MODEL_BYTES, MAX_SIDE
from sightd.models.errors import SightdError
from sightd.pipeline.stream.types import ObjectChange, ObjectState, TrackedDetection
from sightd.pipeline.video import VideoFormat

VERSION = 3
HEARTBEAT_INTERVAL_S = 1.0
PROGRESS_INTERVAL_S = 0.5
"""A worker acknowledges packets after this long, or after this much video."""
PROGRESS_BYTES = 2 << 20
"""Or after this much data."""
MAX_PART_BYTES = 2 * MAX_MODEL_BYTES
MAX_MODELS = 18
NO_STREAM = 0

Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
Digests = Annotated[frozenset[Digest], Meta(max_length=2 * MAX_CAMERAS * MAX_MODELS)]
Count = Annotated[int, Meta(ge=0, lt=1 << 53)]
Seconds = Annotated[float, Meta(ge=0, le=1e11)]
Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
Size = tuple[Side, Side]
Box = tuple[float, float, float, float]
ImageFormat = Literal["jpeg", "png", "luma"]
"""The last is the grey image that detection sees, as a JPEG of high quality."""


class ProtocolError(SightdError):
    """A peer sent something that isn't a valid message."""


class _Fields(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A message's tag is its `type`."""


# From the daemon.


class SetModels(_Fields, tag="wanted"):
    """The models to hold from now on. Like `Heartbeat`, every version can read it, to report a mismatch."""

    models: Digests
    version: Count


class ModelFile(_Fields, tag="model"):
    """The payload is the file."""

    name: Annotated[str, Meta(max_length=256)]


class MarkedPatch(_Fields):
    """An object that the user marked wrong."""

    label: str
    box: Box
    size: Size
    pixels: bytes


class CameraSetup(_Fields):
    """All that a worker is told of a camera: not its name, its address or its login."""

    models: tuple[tuple[Digest, tuple[str, ...]], ...]
    """Each with the labels that it is to find."""
    settings: dict[str, Any]
    """Those of `VideoSettings`."""
    idle_interval: Seconds = 0.0
    galleries: tuple[bytes, ...] = ()
    false_positives: tuple[MarkedPatch, ...] = ()


class Checkpoint(_Fields):
    """A scene after one frame: what another worker needs to go on from there."""

    time: float
    packet: Count
    """The one that completed the frame."""
    scene: bytes


class Open(_Fields, tag="open"):
    """Take over a camera. The first report says that the worker is ready for its packets."""

    stream: Count
    setup: CameraSetup
    checkpoint: Checkpoint | None = None
    objects_ended: bool = False
    """The daemon has ended the checkpoint's objects, so only its counts go on."""


class Configure(_Fields, tag="configure"):
    stream: Count
    setup: CameraSetup


class PacketHeader(NamedTuple):
    """Times are seconds on the daemon's monotonic clock, unless they say otherwise."""

    number: Count
    size: Count
    """0 marks the end of a connection."""
    is_keyframe: bool
    pts: float | None
    """Seconds on the stream's clock, if the stream says."""
    time: float
    """When it would have arrived with no delay on the way."""
    arrived_at: float


class Packet(NamedTuple):
    """As either end holds it."""

    header: PacketHeader
    data: bytes
    connection: tuple[int, VideoFormat]
    received_at: float = 0.0
    """By the worker's monotonic clock."""


class Packets(_Fields, tag="packets"):
    """The payload is their data."""

    stream: Count
    packets: list[PacketHeader]
    unix_offset: float
    """Unix time minus the daemon's monotonic clock."""
    connection: tuple[Count, VideoFormat] | None = None
    """If these are the stream's first packets of a connection: its number, and its format."""


class GetView(_Fields, tag="look"):
    stream: Count
    request: Count
    format: ImageFormat = "jpeg"
    width: Side | None = None
    """The image is shrunk by the whole factor that comes nearest to this."""
    after: int | None = None
    """For live video: wait for a frame with another number, and decode every frame for a while."""


class Close(_Fields, tag="close"):
    stream: Count


# From a worker.


class Heartbeat(_Fields, tag="hello"):
    """Sent on connecting, on loading a model, and every second."""

    version: Count
    host: Annotated[str, Meta(pattern=r"^[\w.-]{0,64}\Z")]
    pid: Count
    models: Digests


class Fetch(_Fields, tag="fetch"):
    model: Digest


class VideoInfo(_Fields):
    """Of the first frame of a connection, or of a new size."""

    connection: Count
    source_size: Size
    likely_aspect: Annotated[str, Meta(pattern=r"^\d{1,2}:\d{1,2}\Z")] | None = None


class ReportedFrame(_Fields):
    number: Count
    stamp: Seconds
    """Unix time."""
    detections: Sequence[TrackedDetection] = ()


class Progress(_Fields):
    """What a worker has done for a stream since its last `Progress`."""

    packet: Count = 0
    """The last that it has taken."""
    is_idle: bool = False
    """It decodes only keyframes, so the other packets can wait for the next one."""
    keyframe_interval: Seconds | None = None
    busy_seconds: Seconds = 0.0
    skipped: Count = 0
    dropped: Count = 0
    searched: Count = 0
    rejected_packets: Count = 0
    corrupt_packets: Count = 0
    failed_images: Count = 0
    seconds: dict[str, list[Seconds]] = field(default_factory=dict)
    """By stage, each time that it ran."""
    windows: dict[str, Count] = field(default_factory=dict)

    def observe(self, stage: str, seconds: float) -> None:
        self.seconds.setdefault(stage, []).append(seconds)


class Report(_Fields, tag="report"):
    """Changes always come with their checkpoint, so that after a failover none is lost or repeated."""

    stream: Count
    video: VideoInfo | None = None
    frame: ReportedFrame | None = None
    changes: Sequence[ObjectChange] = ()
    images: Sequence[ObjectImage] = ()
    checkpoint: Checkpoint | None = None
    objects: Sequence[ObjectState] = ()
    """Those of the checkpoint, with which the daemon ends them if the stream stops."""
    arrivals: Sequence[float] = ()
    """For each frame processed since the last report: when it arrived, plus its wait for this report."""
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.changes and not self.checkpoint:
            raise ValueError("changes come without a checkpoint")
        states = [*self.objects, *(change.state for change in self.changes)]
        boxes: list[Sequence[float]] = [
            each["box"] for each in (*states, *(self.frame.detections if self.frame else ()))
        ]
        boxes += [image.scene.box for image in self.images]
        if any(len(box) != 4 for box in boxes) or any(len(state["velocity"]) != 2 for state in states):
            raise ValueError("a box has four numbers, and a velocity two")


class View(_Fields, tag="view"):
    """A camera's current picture, upright and with square pixels."""

    stream: Count
    request: Count
    number: Count
    time: Seconds
    """The frame's, in Unix seconds."""
    image: bytes
    size: Size
    """Of the image before it was shrunk. Regions and occupied boxes are in these pixels."""
    source_size: Size
    detections: Sequence[TrackedDetection] = ()
    regions: Sequence[Box] = ()
    """Where this frame was searched."""
    occupied: Sequence[Box] = ()
    """The boxes of all tracks, confirmed or not."""
    seconds: Seconds = 0.0
    """What encoding it took."""


class Failure(_Fields, tag="failure"):
    """The worker has given up a stream."""

    stream: Count
    reason: Annotated[str, Meta(pattern=r"^[^\x00-\x1f]{1,500}\Z")]
    traceback: Annotated[str, Meta(pattern=r"^[^\x00-\x09\x0b-\x1f]{0,20000}\Z")] = ""
    """If the cause is an unexpected exception."""


class Bye(_Fields, tag="bye"):
    """The worker is leaving."""


FromWorker = Heartbeat | Fetch | Report | View | Failure | Bye
FromDaemon = SetModels | ModelFile | Open | Configure | Packets | GetView | Close
Message = FromWorker | FromDaemon
_DECODER: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)
_ENCODER = msgspec.json.Encoder(enc_hook=lambda numpy_value: numpy_value.tolist())


def encode(message: Message) -> bytes:
    return _ENCODER.encode(message)


def decode(frames: Sequence[bytes]) -> tuple[Message, bytes]:
    if len(frames) != 2:
        raise ProtocolError("a message is two frames")
    try:
        return _DECODER.decode(frames[0]), frames[1]
    except (ValueError, RecursionError) as error:
        raise ProtocolError(ascii(str(error)[:200])) from None


def digest_of(name: str, data: bytes) -> str:
    """The name is included, since an OpenCV cascade takes its label from it."""
    return hashlib.sha256(name.encode() + b"\0" + data).hexdigest()
