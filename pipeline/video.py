"""Decoded frames as a player shows them, whatever the codec, pixel format, rotation or pixel aspect."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
import cv2
import numpy as np
from av.codec.context import Flags
from av.container import InputContainer
from av.video.reformatter import ColorRange

from sightd.models.errors import SightdError
from sightd.pipeline.detections import Image
from sightd.pipeline.pixels import Orientation, convert_picture, crop_plane, plane_view, yuv_to_bgr
from sightd.pipeline.video_damage import FileDamage

log = logging.getLogger(__name__)

SUFFIXES = frozenset(
    ".264 .265 .3g2 .3gp .3gpp .asf .avi .dav .divx .dv .f4v .flv .h263 .h264 .h265 .hevc .ivf "  # noqa: SIM905
    ".m2ts .m2v .m4v .mjp .mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogv .qt .ts .vob .webm "
    ".wmv .y4m".split()
)
ASSUMED_FPS = 25
"""For video that has no timestamps at all."""
MAX_PIXEL_ASPECT = 4.0
"""A stream that claims pixels wider or taller than this is wrong, and is read as having square ones."""

_PLANAR_YUV = frozenset(f"yuv{full}{chroma}p" for full in ("", "j") for chroma in (420, 422, 444))
_CODEC_PARAMETERS = (
    *("codec_tag", "width", "height", "pix_fmt"),
    *("bits_per_coded_sample", "color_range", "colorspace", "extradata"),
)
# PyAV 18 fails on metadata that is not UTF-8 unless it is told otherwise; 19 has no such argument.
_LENIENT_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


@dataclass(eq=False)
class Frame:
    """One decoded image, upright and with square pixels. Nothing is converted until it is asked for.

    Any number of threads may use a frame at once.
    """

    number: int
    time: float
    """Seconds since the first frame, by the stream's clock."""
    picture: av.VideoFrame
    pixel_aspect: float = 1.0
    """A stored pixel's width over its height."""
    rotate: int = 0
    """Degrees clockwise, on top of the rotation that the stream states."""
    stated_orientation: Orientation | None = None
    """By default, that of the picture's display matrix."""
    _luma: Image | None = field(default=None, repr=False)
    _yuv: av.VideoFrame | None = field(default=None, repr=False)
    _orientation: Orientation | None = field(default=None, repr=False)

    @property
    def orientation(self) -> Orientation:
        if self._orientation is None:
            self._orientation = (self.stated_orientation or Orientation.of(self.picture)).rotated(self.rotate)
        return self._orientation

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of `luma` and `colour()`. Non-square pixels are stretched, never merged."""
        return self._swap_if_transposed(*self._stretched_size())

    @property
    def source_size(self) -> tuple[int, int]:
        """The upright width and height in stored pixels."""
        return self._swap_if_transposed(self.picture.width, self.picture.height)

    @property
    def source_scale(self) -> tuple[float, float]:
        """The x and y factors from `luma` pixels to source pixels."""
        if self.pixel_aspect == 1:
            return 1.0, 1.0
        source, shown = self.source_size, self.size
        return source[0] / shown[0], source[1] / shown[1]

    @property
    def luma(self) -> Image:
        """8-bit grey in video range (16..235). Never write to it: it may be the decoder's memory."""
        if self._luma is None:
            yuv = self._planar_yuv()
            luma = plane_view(yuv, 0)
            if yuv.color_range == ColorRange.JPEG:
                luma = cast(Image, cv2.convertScaleAbs(luma, alpha=219 / 255, beta=16))
            if self.pixel_aspect != 1:
                luma = cast(Image, cv2.resize(luma, self._stretched_size(), interpolation=cv2.INTER_CUBIC))
            if any(self.orientation):
                luma = np.ascontiguousarray(self.orientation.apply(luma))
            self._luma = luma
        return self._luma

    def colour(self, shrink: int = 1) -> Image:
        """BGR in a new array, with each side divided by `shrink`."""
        width, height = (max(side // shrink, 1) for side in self._stretched_size())
        bgr = convert_picture(self.picture, "bgr24", width=width, height=height)
        image = self.orientation.apply(cast(Image, bgr.to_ndarray()))
        return image.copy() if bgr is self.picture else np.ascontiguousarray(image)

    def colour_crop(self, box: Sequence[float], size: tuple[int, int]) -> Image:
        """The box (x1, y1, x2, y2 in `luma` pixels) as BGR of this (width, height).

        Only the box is converted. Its edges are rounded to whole pixels; what is outside the frame is black.
        """
        yuv = self._planar_yuv()
        width, height = self.size
        fractions = box[0] / width, box[1] / height, box[2] / width, box[3] / height
        planes = [
            crop_plane(self.orientation.apply(plane_view(yuv, index)), fractions, size, fill)
            for index, fill in enumerate((0, 128, 128))
        ]
        matrix = yuv_to_bgr(yuv.colorspace, yuv.color_range == ColorRange.JPEG)
        return cast(Image, cv2.transform(cv2.merge(planes), matrix))

    def _planar_yuv(self) -> av.VideoFrame:
        if self._yuv is None:
            if self.picture.format.name in _PLANAR_YUV:
                self._yuv = self.picture
            else:
                self._yuv = convert_picture(self.picture, "yuv420p", dst_color_range=ColorRange.MPEG)
        return self._yuv

    def _stretched_size(self) -> tuple[int, int]:
        width, height = self.picture.width, self.picture.height
        if self.pixel_aspect >= 1:
            return round(width * self.pixel_aspect), height
        return width, round(height / self.pixel_aspect)

    def _swap_if_transposed(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self.orientation.transpose else (width, height)


@dataclass(frozen=True)
class VideoFormat:
    """All that is needed to decode a track's packets away from their container."""

    decoder: str
    """FFmpeg's name for it."""
    codec_tag: str
    width: int
    height: int
    pix_fmt: str | None
    bits_per_coded_sample: int
    color_range: int
    colorspace: int
    extradata: bytes | None
    pixel_aspect: float
    """As the container states it, or else the codec."""
    container_states_aspect: bool
    orientation: Orientation | None = None
    """As the container states it."""

    def create_codec(self) -> av.VideoCodecContext:
        try:
            codec = cast(av.VideoCodecContext, av.CodecContext.create(self.decoder, "r"))
        except ValueError:
            raise SightdError(f"FFmpeg has no decoder {self.decoder!r} here") from None
        for name in _CODEC_PARAMETERS:
            if (value := getattr(self, name)) is not None:
                setattr(codec, name, value)
        codec.sample_aspect_ratio = Fraction(self.pixel_aspect).limit_denominator(10_000)
        codec.thread_count = 1
        return codec


class PacketDecoder:
    """Decodes video packets on the calling thread.

    `aspect` is the width over the height of the upright image, and overrides what the stream states.
    `rotate` is as for `Frame`.
    """

    def __init__(self, codec: av.VideoCodecContext, aspect: float | None = None, rotate: int = 0) -> None:
        self.codec, self.aspect, self.rotate = codec, aspect, rotate
        self.container_pixel_aspect: Fraction | None = None
        self.container_orientation: Orientation | None = None
        codec.thread_count = 1
        # Otherwise H.265 gives nothing from a lost packet until the next keyframe.
        codec.flags |= Flags.output_corrupt

    @staticmethod
    def for_format(video: VideoFormat) -> "PacketDecoder":
        decoder = PacketDecoder(video.create_codec())
        decoder.container_orientation = video.orientation
        if video.container_states_aspect:
            decoder.container_pixel_aspect = decoder.codec.sample_aspect_ratio
        return decoder

    def decode(self, packet: "av.Packet[Any]") -> list[av.VideoFrame] | None:
        """The images that a packet completes, or None if it is corrupt. The next may still decode."""
        try:
            return self.codec.decode(packet)
        except av.FFmpegError:
            return None

    def flush(self) -> list[av.VideoFrame]:
        """The images that the decoder has held back for reordering. The next packet must be a keyframe."""
        pictures = self.decode(av.Packet())
        self.codec.flush_buffers()
        return pictures or []

    def frame(self, number: int, time: float, picture: av.VideoFrame) -> Frame:
        """For an image that has just been decoded."""
        stated = self.container_orientation
        return Frame(number, time, picture, self.pixel_aspect(picture), self.rotate, stated)

    def pixel_aspect(self, picture: av.VideoFrame) -> float:
        if self.aspect:
            stated = self.container_orientation or Orientation.of(picture)
            stored_aspect = 1 / self.aspect if stated.rotated(self.rotate).transpose else self.aspect
            ratio = stored_aspect * picture.height / picture.width
        else:
            ratio = float(self.container_pixel_aspect or self.codec.sample_aspect_ratio or 1)
        plausible = 1 / MAX_PIXEL_ASPECT <= ratio <= MAX_PIXEL_ASPECT
        return ratio if plausible and abs(ratio - 1) > 0.02 else 1.0


class VideoDecoder(PacketDecoder):
    """Decodes a container's first video track."""

    def __init__(
        self, container: InputContainer, name: str, aspect: float | None = None, rotate: int = 0
    ) -> None:
        cover_art = av.stream.Disposition.attached_pic
        tracks = [track for track in container.streams.video if cover_art not in track.disposition]
        if not tracks:
            raise SightdError(f"{name} has no video track")
        self.stream = tracks[0]
        if self.stream.codec_context is None:
            raise SightdError(f"{name} uses a video codec that FFmpeg cannot decode")
        super().__init__(self.stream.codec_context, aspect, rotate)
        self.frame_interval = 1 / float(self.stream.guessed_rate or ASSUMED_FPS)
        # As in players, the container overrules the codec, whose value may change within the stream.
        stated = self.stream.sample_aspect_ratio
        self.container_pixel_aspect = stated if stated != self.codec.sample_aspect_ratio else None

    def video_format(self) -> VideoFormat:
        """It lacks the container's orientation, which PyAV shows only on a decoded image."""
        return VideoFormat(
            decoder=self.codec.name,
            pixel_aspect=float(self.container_pixel_aspect or self.codec.sample_aspect_ratio or 1),
            container_states_aspect=bool(self.container_pixel_aspect),
            **{name: getattr(self.codec, name) for name in _CODEC_PARAMETERS},
        )

    def copy_codec(self) -> av.VideoCodecContext:
        """A second decoder for the same packets."""
        return self.video_format().create_codec()


def open_container(file: Any, **arguments: Any) -> InputContainer:
    """`av.open` for reading."""
    return cast(InputContainer, av.open(file, "r", **arguments, **_LENIENT_METADATA))


def demux(container: InputContainer) -> Iterator["av.Packet[Any]"]:
    """The packets of all tracks. At the end, PyAV fails on any track that appeared after the start."""
    with suppress(IndexError):
        yield from container.demux()


def read_video(
    path: Path | str,
    aspect: float | None = None,
    on_damage: Callable[[str], None] = log.warning,
    rotate: int = 0,
) -> Iterator[Frame]:
    """Every frame of a file that can be decoded, in order. Times never decrease.

    Frames that are lost keep their numbers. After the last frame of a damaged file, `on_damage` gets a
    line that names the file and the loss. `aspect` and `rotate` are as for `VideoDecoder`.
    """
    number = decoded = 0
    try:
        with open_container(f"file:{path}") as container:
            decoder = VideoDecoder(container, str(path), aspect, rotate)
            damage = FileDamage(container, decoder.stream, decoder.frame_interval)
            time, previous = -decoder.frame_interval, None
            for picture in _pictures(container, decoder, damage):
                if previous is not None and picture.time is not None and picture.time > previous:
                    time += picture.time - previous
                else:
                    time += decoder.frame_interval
                previous = picture.time
                number += damage.frames_lost_before(picture)
                yield decoder.frame(number, round(time, 6), picture)
                number += 1
                decoded += 1
    except av.FFmpegError as error:
        raise SightdError(f"cannot read {path}: {error.strerror}") from error
    if not decoded:
        raise SightdError(f"cannot read {path}: it has no frame that can be decoded")
    if losses := damage.describe():
        on_damage(f"{path} is damaged: {losses}")


def _pictures(
    container: InputContainer, decoder: VideoDecoder, damage: FileDamage
) -> Iterator[av.VideoFrame]:
    for packet in demux(container):
        damage.note_packet(packet)
        if packet.stream is decoder.stream:
            pictures = decoder.decode(packet)
            damage.note_decoded(packet, pictures)
            yield from pictures or ()
