"""Decoded frames, the same whatever the codec, pixel format or rotation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import cast

import av
import cv2
import numpy as np
from av.codec.context import Flags
from av.container import InputContainer
from av.video.reformatter import ColorRange, VideoReformatter

from sightd.models.errors import SightdError
from sightd.pipeline.detections import Image

ASSUMED_RATE = 25
"""Frames a second, for video that has no clock at all."""


@dataclass(eq=False)
class Frame:
    """One decoded picture. Nothing is converted until it is asked for."""

    number: int
    time: float
    """Seconds since the first frame, by the stream's clock."""
    picture: av.VideoFrame
    _luma: Image | None = None

    @property
    def luma(self) -> Image:
        """Upright 8-bit grey in video range (16..235). Never write to it: it may be the decoder's memory."""
        if self._luma is None:
            self._luma = self._upright(_luma(self.picture))
        return self._luma

    def colour(self, shrink: int = 1) -> Image:
        """Upright BGR in a new array, with each side divided by `shrink`."""
        picture = _convert(self.picture, "bgr24", shrink=shrink)
        return np.ascontiguousarray(self._upright(cast(Image, picture.to_ndarray())))

    def _upright(self, image: Image) -> Image:
        turns = round(self.picture.rotation / 90) % 4
        return np.ascontiguousarray(np.rot90(image, turns)) if turns else image


def read_video(path: Path | str) -> Iterator[Frame]:
    """Every frame of a file that can be decoded, in order. Times never decrease."""
    count = 0
    try:
        with av.open(f"file:{path}", metadata_errors="replace") as container:
            stream = video_stream(container, str(path))
            step = 1 / float(stream.guessed_rate or ASSUMED_RATE)
            time, stamp = -step, None
            for packet in container.demux(stream):
                for picture in decode(packet):
                    previous, stamp = stamp, picture.time
                    running = previous is not None and stamp is not None and stamp > previous
                    time += stamp - cast(float, previous) if running else step
                    yield Frame(count, round(time, 6), picture)
                    count += 1
    except av.FFmpegError as error:
        raise SightdError(f"cannot read {path}: {error.strerror}") from error
    if not count:
        raise SightdError(f"cannot read {path}: it has no frame that can be decoded")


def video_stream(container: InputContainer, name: str) -> av.VideoStream:
    """The main video track, set to decode on the calling thread."""
    tracks = container.streams.video
    if not tracks:
        raise SightdError(f"{name} has no video track")
    stream = cast(av.VideoStream, container.streams.best("video") or tracks[0])
    if stream.codec_context is None:
        raise SightdError(f"{name} uses a video codec that FFmpeg cannot decode")
    stream.codec_context.thread_count = 1
    # Otherwise H.265 gives nothing from a lost packet until the next keyframe.
    stream.codec_context.flags |= Flags.output_corrupt
    return stream


def decode(packet: "av.Packet[av.VideoStream]") -> list[av.VideoFrame]:
    """The pictures that a packet completes; none if it is garbled, since the next may be sound."""
    try:
        return packet.decode()
    except av.FFmpegError:
        return []


@lru_cache
def _has_luma_plane(name: str) -> bool:
    layout = av.VideoFormat(name)
    first = [part for part in layout.components if part.plane == 0]
    return len(first) == 1 and first[0].is_luma and first[0].bits == 8 and not layout.has_palette


def _luma(picture: av.VideoFrame) -> Image:
    if not _has_luma_plane(picture.format.name):
        picture = _convert(picture, "yuv420p", ColorRange.MPEG)
    plane = picture.planes[0]
    luma: Image = np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))  # type: ignore[arg-type]
    if picture.color_range == ColorRange.JPEG:
        # The common case costs nothing, so the others are brought to its range.
        return cast(Image, cv2.convertScaleAbs(luma, alpha=219 / 255, beta=16))
    return luma


def _convert(
    picture: av.VideoFrame, layout: str, levels: ColorRange | None = None, shrink: int = 1
) -> av.VideoFrame:
    # The frame's own reformatter isn't safe when two threads convert one frame.
    width, height = picture.width // shrink, picture.height // shrink
    return VideoReformatter().reformat(picture, width, height, layout, dst_color_range=levels, threads=1)
