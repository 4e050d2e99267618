"""The messages between a worker's DEALER and the daemon's ROUTER. docs/architecture.md describes them.

A message is two frames: a JSON header, and a payload that is empty unless the header's class says otherwise.
Nothing that is received is used before `decode` has validated it. Every busy frame takes two messages, so
they use msgspec, which is quicker than pydantic.
"""

import hashlib
from collections.abc import Collection, Sequence
from typing import Annotated

import msgspec
from msgspec import Meta

from sightd.daemon.limits import MAX_CAMERAS, MAX_MODEL_BYTES, MAX_PIXELS, MAX_SIDE
from sightd.models.errors import SightdError
from sightd.models.gallery import DESCRIPTOR_LENGTH

VERSION = 2
HEARTBEAT_INTERVAL_S = 1.0
MAX_HEADER_BYTES = 2 << 20
MAX_PAYLOAD_BYTES = 2 * MAX_MODEL_BYTES
MAX_MODELS = 18
MAX_DETECTIONS = 2000
MAX_REGIONS = 1000
"""Per model."""
MAX_PATCHES = 16384
MAX_CROPS = 64
MAX_COORDINATE = 1e6

Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
Digests = Annotated[frozenset[Digest], Meta(max_length=2 * MAX_CAMERAS * MAX_MODELS)]
Name = Annotated[str, Meta(max_length=256)]
SafeInt = Annotated[int, Meta(ge=0, lt=1 << 53)]
ModelIndex = Annotated[int, Meta(ge=0, lt=MAX_MODELS)]
Dimension = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
PixelIndex = Annotated[int, Meta(ge=0, le=MAX_SIDE)]
Coordinate = Annotated[float, Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Score = Annotated[float, Meta(ge=0, le=1)]
Seconds = Annotated[float, Meta(ge=0, le=3600)]
Stage = Annotated[str, Meta(pattern=r"^[a-z_]{1,32}\Z")]

Patch = tuple[PixelIndex, PixelIndex, PixelIndex, PixelIndex]
"""x1, y1, x2, y2."""
RegionRow = tuple[Coordinate, Coordinate, Coordinate, Coordinate, Coordinate, Coordinate]
DetectionRow = tuple[ModelIndex, Name, Score, tuple[Coordinate, Coordinate, Coordinate, Coordinate]]
AppearanceRow = tuple[
    Annotated[list[Coordinate], Meta(min_length=DESCRIPTOR_LENGTH, max_length=DESCRIPTOR_LENGTH)], bool
]
"""The descriptor, and whether the crop was aligned."""


class ProtocolError(SightdError):
    """A peer sent something that isn't a valid message."""


class _Message(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The tag is its `type`."""


class Heartbeat(_Message, tag="hello", frozen=True):
    """Sent on connecting, on loading a model, and after every second without another message."""

    version: SafeInt
    host: Annotated[str, Meta(pattern=r"^[\w.-]{0,64}\Z")]
    pid: SafeInt
    models: Digests


class Fetch(_Message, tag="fetch", frozen=True):
    model: Digest


class JobResult(_Message, tag="result", frozen=True):
    job: SafeInt
    detections: Annotated[tuple[DetectionRow, ...], Meta(max_length=MAX_DETECTIONS)] = ()
    appearances: Annotated[tuple[AppearanceRow, ...], Meta(max_length=MAX_CROPS)] = ()
    """Parallel to the job's `recognition_crops`."""
    seconds: dict[Stage, Seconds] = msgspec.field(default_factory=dict)
    windows: dict[Stage, SafeInt] = msgspec.field(default_factory=dict)
    error: Annotated[str, Meta(pattern=r"^[^\x00-\x1f]{1,500}\Z")] | None = None
    """Why the job could not be done."""

    def __post_init__(self) -> None:
        if any(x2 - x1 < 0.5 or y2 - y1 < 0.5 for *_, (x1, y1, x2, y2) in self.detections):
            raise ValueError("a box has no area")

    def check_against(self, job: "Job", labels: Sequence[Collection[str]]) -> None:
        """`labels` has, for each of the job's models, those that it can report."""
        if not self.error and len(self.appearances) != len(job.recognition_crops):
            raise ProtocolError("it did not answer each of the job's crops")
        if any(model >= len(labels) or label not in labels[model] for model, label, *_ in self.detections):
            raise ProtocolError("it reported a label that the job's model doesn't have")


class Bye(_Message, tag="bye", frozen=True):
    """The worker is leaving."""


class SetModels(_Message, tag="wanted", frozen=True):
    """The models to hold from now on. Like `Heartbeat`, every version can read it, to report a mismatch."""

    models: Digests
    version: SafeInt = VERSION


class ModelFile(_Message, tag="model", frozen=True):
    """The payload is the file."""

    name: Name


class Job(_Message, tag="job", frozen=True):
    """The payload is the pixels of the patches, the colour crops and the recognition crops, in that order."""

    id: SafeInt
    models: Annotated[tuple[Digest, ...], Meta(min_length=1, max_length=MAX_MODELS)]
    min_size: Annotated[float, Meta(gt=0)] | None
    width: Dimension
    height: Dimension
    regions: dict[ModelIndex, Annotated[list[RegionRow], Meta(max_length=MAX_REGIONS)]]
    patches: Annotated[tuple[Patch, ...], Meta(max_length=MAX_PATCHES)] | None = ()
    """The parts of the grey frame that are in the payload; None if it is in the worker's shared memory."""
    colour_crops: Annotated[tuple[tuple[Dimension, Dimension], ...], Meta(max_length=MAX_REGIONS)] = ()
    """Width and height of each BGR crop that the detector needs for these regions."""
    recognition_crops: Annotated[
        tuple[tuple[Dimension, Dimension, bool], ...], Meta(max_length=MAX_CROPS)
    ] = ()
    """Width and height of each grey crop, and whether it shows a face."""

    def __post_init__(self) -> None:
        if self.width * self.height > MAX_PIXELS:
            raise ValueError("the frame is too large")
        if max(self.regions, default=0) >= len(self.models):
            raise ValueError("there are regions for a model that the job doesn't have")
        for x1, y1, x2, y2 in self.patches or ():
            if not (x1 < x2 <= self.width and y1 < y2 <= self.height):
                raise ValueError("a patch lies outside the frame")


FromWorker = Heartbeat | Fetch | JobResult | Bye
FromDaemon = SetModels | ModelFile | Job
Message = FromWorker | FromDaemon
_DECODER: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)
_ENCODER = msgspec.json.Encoder(enc_hook=lambda numpy_scalar: numpy_scalar.item())


def encode(message: Message) -> bytes:
    return _ENCODER.encode(message)


def check(message: Message) -> None:
    """Validate before sending: a receiver drops the connection on a bad message, and cameras share it."""
    decode([encode(message), b""])


def decode(frames: Sequence[bytes]) -> tuple[Message, bytes]:
    if len(frames) != 2 or len(frames[0]) > MAX_HEADER_BYTES:
        raise ProtocolError(f"a message is two frames, the first at most {MAX_HEADER_BYTES >> 20} MB")
    try:
        return _DECODER.decode(frames[0]), frames[1]
    except (ValueError, RecursionError) as error:
        raise ProtocolError(ascii(str(error)[:200])) from None


def digest_of(name: str, data: bytes) -> str:
    """The name is included, since an OpenCV cascade takes its label from it."""
    return hashlib.sha256(name.encode() + b"\0" + data).hexdigest()
