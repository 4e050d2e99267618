"""Stored video as upright H.264, which any browser plays."""

from collections.abc import Iterable, Iterator
from typing import Any

import av
from av.container import InputContainer

from sightd.daemon.clips.encoder import TIME_BASE, H264Encoder
from sightd.pipeline.pixels import Orientation
from sightd.pipeline.video import Frame, VideoDecoder

MAX_CONVERTED_SIDE = 1080
"""The shorter one."""


class Transcoder:
    """It starts in the format of `first`, whose first frame it reads, and stays at that size.

    Times are seconds, and none may be negative.
    """

    def __init__(self, first: InputContainer, preset: str) -> None:
        decoder = VideoDecoder(first, "the clip")
        pixel_aspect = float(decoder.stream.sample_aspect_ratio or 1)
        width = decoder.codec.width * max(pixel_aspect, 1)
        height = decoder.codec.height / min(pixel_aspect, 1)
        pictures = decoder.decode(next(first.demux(decoder.stream))) or decoder.decode(av.Packet())
        decoder.codec.flush_buffers()
        if pictures and Orientation.of(pictures[0]).transpose:
            width, height = height, width
        scale = min(MAX_CONVERTED_SIDE / min(width, height), 1)
        self._encoder = H264Encoder(width * scale, height * scale, preset)
        self.stream = self._encoder.stream
        self._decoder = decoder

    def switch_to(self, container: InputContainer) -> Iterator["av.Packet[Any]"]:
        """Use this file's format from now on. Yields what is left of the one before."""
        yield from self.flush()
        self._decoder = VideoDecoder(container, "the clip")

    def prime(self, frames: Iterable[bytes]) -> None:
        """Decode frames that later ones refer to, and leave them out."""
        for data in frames:
            self._decoder.decode(av.Packet(data))

    def convert(self, data: bytes, time: float) -> Iterator["av.Packet[Any]"]:
        packet: av.Packet[Any] = av.Packet(data)
        packet.pts = round(time / TIME_BASE)
        return self._recode(packet)

    def flush(self) -> Iterator["av.Packet[Any]"]:
        return self._recode(av.Packet())

    def _recode(self, packet: "av.Packet[Any]") -> Iterator["av.Packet[Any]"]:
        for picture in self._decoder.decode(packet) or ():
            if picture.pts is not None:
                yield from self._encoder.encode(_upright(picture), float(picture.pts * TIME_BASE))


def _upright(picture: av.VideoFrame) -> av.VideoFrame:
    if not any(Orientation.of(picture)):
        return picture
    return av.VideoFrame.from_ndarray(Frame(0, 0, picture).colour(), "bgr24")
