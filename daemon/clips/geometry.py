"""The size and orientation that a segment's header states, so that players show it upright."""

from fractions import Fraction
from typing import NamedTuple, cast

import av
import numpy as np
from av.codec.context import Flags

from sightd.daemon.clips.encoder import detach
from sightd.daemon.clips.packets import StreamFormat
from sightd.pipeline.pixels import display_matrix

_IDENTITY = [1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30]
_QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
"""Clockwise, for MP4's row vectors."""


class Geometry(NamedTuple):
    width: int
    height: int
    pixel_aspect: Fraction
    matrix: list[int] | None
    """MP4's display matrix, unless the stream's own is right."""
    has_b_frames: bool


def read_geometry(stream_format: StreamFormat, keyframe: bytes, rotate: int) -> Geometry | None:
    """Decodes the frame. None if a file can't start with it. `rotate` is in degrees clockwise."""
    codec = stream_format.video.codec_context
    if codec.is_decoder:
        decoder = detach(stream_format.video).codec_context  # which has a file's own display matrix
    else:
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(codec.codec.canonical_name, "r"))
    decoder.extradata, decoder.thread_count = stream_format.extradata, 1
    decoder.flags |= Flags.output_corrupt  # with intra refresh, a keyframe is only part of a picture
    try:
        pictures = decoder.decode(av.Packet(keyframe)) or decoder.decode(None)
    except av.FFmpegError:
        return None
    if not pictures:
        return None
    width, height = pictures[0].width, pictures[0].height
    own_matrix = np.reshape(display_matrix(pictures[0]) or _IDENTITY, (3, 3))
    matrix = own_matrix @ np.linalg.matrix_power(_QUARTER_TURN, rotate // 90)
    pixel_aspect = stream_format.stated_pixel_aspect or decoder.sample_aspect_ratio or Fraction(1)
    if aspect := stream_format.aspect:
        is_transposed = abs(matrix[0, 1]) > abs(matrix[0, 0])
        stored_aspect = 1 / aspect if is_transposed else aspect
        pixel_aspect = Fraction(stored_aspect * height / width).limit_denominator(1000)
    return Geometry(
        width,
        height,
        Fraction(pixel_aspect.numerator, pixel_aspect.denominator),
        matrix.ravel().tolist() if rotate else None,
        stream_format.has_b_frames or decoder.has_b_frames,
    )
