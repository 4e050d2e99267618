"""Images of objects: a crop, which also serves for fine-tuning, and the whole scene."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, cast

import cv2
import numpy as np

from sightd.models.errors import SightdError
from sightd.pipeline.detections import Image
from sightd.pipeline.stream.types import ObjectState
from sightd.pipeline.video import Frame

MARGIN = 0.5
"""On every side, as a fraction of the box's longer side: room to shift or scale a detector's window."""
MAX_BOX_PX = 320
"""A box with a longer side is scaled down to this."""
MAX_SCENE_PX = 1280
SNAPSHOT_QUALITY = 88
SCENE_QUALITY = 75
OUTLINE_BGR = (0, 215, 255)

ImageKind = Literal["best", "entry"]
"""The object's best shot, or the frame of its last change that could fire an alert."""


@dataclass(frozen=True)
class Snapshot:
    """An object and its surroundings."""

    jpeg: bytes
    box: tuple[float, ...]
    """The object's x1, y1, x2, y2 in this image. The margin is cut short only by the frame's border."""

    @classmethod
    def crop(cls, image: Image, box: Sequence[float]) -> Self:
        corners = np.reshape(box, (2, 2))
        size = np.array(image.shape[1::-1])
        longer_side = max(float((corners[1] - corners[0]).max()), 1.0)
        start = np.clip(np.floor(corners[0] - MARGIN * longer_side), 0, size - 1).astype(int)
        stop = np.clip(np.ceil(corners[1] + MARGIN * longer_side), start + 1, size).astype(int)
        crop = image[start[1] : stop[1], start[0] : stop[0]]
        scaled_size = np.ceil((stop - start) * min(1.0, MAX_BOX_PX / longer_side)).astype(int)
        scaled = cv2.resize(crop, scaled_size.tolist(), interpolation=cv2.INTER_AREA)
        scaled_box = (corners - start) * scaled_size / (stop - start)
        return cls(_encode(scaled, SNAPSHOT_QUALITY), tuple(scaled_box.round(1).ravel().tolist()))

    def decode(self) -> Image:
        """BGR. Raises SightdError if it is damaged."""
        return decode_image(self.jpeg)


@dataclass(frozen=True)
class SceneImage:
    """A whole frame with square pixels and nothing drawn on it, and where one object is."""

    jpeg: bytes
    box: tuple[float, ...]
    """The object's x1, y1, x2, y2 in source pixels, as in events."""
    source_size: tuple[int, int]
    """Width and height."""

    def outlined(self) -> bytes:
        """A JPEG with the box drawn, to show which object is meant. Raises SightdError if it is damaged."""
        image = decode_image(self.jpeg)
        scale = np.divide(image.shape[1::-1], self.source_size)
        top_left, bottom_right = (np.reshape(self.box, (2, 2)) * scale).round().astype(int).tolist()
        cv2.rectangle(image, top_left, bottom_right, OUTLINE_BGR, max(2, len(image) // 240))
        return _encode(image, SCENE_QUALITY)


class ImageRequest(NamedTuple):
    object_id: int
    kind: ImageKind
    box: Sequence[float]
    """In the pixels of the luma image."""


class ObjectImage(NamedTuple):
    object_id: int
    kind: ImageKind
    scene: SceneImage
    snapshot: Snapshot | None
    """Only for a best shot."""


def needs_scene(previous: ObjectState | None, state: ObjectState) -> bool:
    """Whether a change could fire an alert, which is then to show this frame."""
    if previous is None or state["crossed"]:
        return True
    return any(state.get(key) != previous.get(key) for key in ("zones", "stationary", "label", "identity"))


def encode_images(frame: Frame, requests: Sequence[ImageRequest]) -> list[ObjectImage]:
    """The images of several objects in one frame, which is converted and encoded once."""
    image = frame.colour()
    jpeg = encode_scene(image)
    images = []
    for object_id, kind, box in requests:
        source_box = (np.reshape(box, (2, 2)) * frame.source_scale).round(1).ravel().tolist()
        scene = SceneImage(jpeg, tuple(source_box), frame.source_size)
        snapshot = Snapshot.crop(image, box) if kind == "best" else None
        images.append(ObjectImage(object_id, kind, scene, snapshot))
    return images


def encode_scene(image: Image) -> bytes:
    height, width = image.shape[:2]
    scale = MAX_SCENE_PX / max(width, height)
    if scale < 1:
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
        # Bilinear is several times quicker, and aliases only below half size.
        interpolation = cv2.INTER_LINEAR if scale >= 0.5 else cv2.INTER_AREA
        image = cast(Image, cv2.resize(image, size, interpolation=interpolation))
    return _encode(image, SCENE_QUALITY)


def _encode(image: cv2.typing.MatLike, quality: int) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def decode_image(jpeg: bytes) -> Image:
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR) if jpeg else None
    if image is None:
        raise SightdError("the stored image is damaged")
    return cast(Image, image)
