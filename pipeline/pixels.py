"""Conversions of a decoded picture's pixels: orientation, planes and colour."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self, cast

import av
import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.plane import VideoPlane
from av.video.reformatter import VideoReformatter

from sightd.pipeline.detections import Image

_UNSPECIFIED = 2
_RED_AND_BLUE_WEIGHTS = {
    1: (0.2126, 0.0722),  # BT.709
    _UNSPECIFIED: (0.299, 0.114),  # read as BT.601
    4: (0.30, 0.11),  # FCC
    7: (0.212, 0.087),  # SMPTE 240M
    9: (0.2627, 0.0593),  # BT.2020
}
"""By H.273 matrix number. FFmpeg refuses to convert most others, so they are all read as BT.601."""


class Orientation(NamedTuple):
    """The steps, in this order, that turn a stored image upright."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, picture: av.VideoFrame) -> Self:
        matrix = display_matrix(picture)  # `picture.rotation` ignores mirroring
        if matrix is None:
            return cls()
        a, b, _, c, d = matrix[:5]
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def rotated(self, degrees: int) -> Self:
        """These steps, and then a clockwise turn by a multiple of 90 degrees."""
        transpose, flip_x, flip_y = self
        for _ in range(degrees // 90 % 4):
            transpose, flip_x, flip_y = not transpose, not flip_y, flip_x
        return type(self)(transpose, flip_x, flip_y)

    def apply(self, image: Image) -> Image:
        """A view of the image."""
        if self.transpose:
            image = image.swapaxes(0, 1)
        return image[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]


def display_matrix(picture: av.VideoFrame) -> list[int] | None:
    # `picture.side_data` would make a reference cycle, and so keep the pixels until the next collection.
    side_data = SideDataContainer(picture)  # type: ignore[call-arg]
    matrix = side_data.get("DISPLAYMATRIX") if side_data else None
    return None if matrix is None else memoryview(matrix).cast("i").tolist()


def plane_view(picture: av.VideoFrame, index: int) -> Image:
    plane = VideoPlane(picture, index)  # `picture.planes` would make them all
    return np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))  # type: ignore[arg-type, unused-ignore]


def convert_picture(picture: av.VideoFrame, pixel_format: str, **options: Any) -> av.VideoFrame:
    """`picture.reformat` for any thread and any colour tags. It returns `picture` if nothing changes."""
    # PyAV clears and restores the last two tags around each conversion, which races between threads.
    if picture.colorspace not in _RED_AND_BLUE_WEIGHTS:
        picture.colorspace = _UNSPECIFIED
    picture.color_trc = picture.color_primaries = _UNSPECIFIED
    # The frame's own reformatter is not thread-safe either.
    return VideoReformatter().reformat(picture, format=pixel_format, threads=1, **options)


def crop_plane(plane: Image, fractions: Sequence[float], size: tuple[int, int], fill: int) -> Image:
    height, width = plane.shape
    x1, y1 = min(round(fractions[0] * width), width - 1), min(round(fractions[1] * height), height - 1)
    x2, y2 = max(round(fractions[2] * width), x1 + 1, 1), max(round(fractions[3] * height), y1 + 1, 1)
    crop: Any = plane[max(y1, 0) : y2, max(x1, 0) : x2]
    outside = max(-y1, 0), max(y2 - height, 0), max(-x1, 0), max(x2 - width, 0)
    if any(outside):
        crop = cv2.copyMakeBorder(crop, *outside, cv2.BORDER_CONSTANT, value=(fill,))
    # Halving first avoids aliasing, at a fraction of the cost of INTER_AREA.
    while crop.shape[1] > 2 * size[0] and crop.shape[0] > 2 * size[1]:
        crop = cv2.resize(crop, (crop.shape[1] // 2, crop.shape[0] // 2))
    return cast(Image, cv2.resize(crop, size))


@lru_cache
def yuv_to_bgr(colorspace: int, full_range: bool) -> "np.ndarray[Any, Any]":
    """The 3x4 affine transform of 8-bit Y, U and V."""
    red, blue = _RED_AND_BLUE_WEIGHTS.get(colorspace, _RED_AND_BLUE_WEIGHTS[_UNSPECIFIED])
    green = 1 - red - blue
    u, v = 2 * (1 - blue), 2 * (1 - red)
    matrix = np.array([[1, u, 0], [1, -u * blue / green, -v * red / green], [1, 0, v]])
    if not full_range:
        matrix *= [255 / 219, 255 / 224, 255 / 224]
    black = [0 if full_range else 16, 128, 128]
    return np.column_stack([matrix, -matrix @ black]).astype(np.float32)
