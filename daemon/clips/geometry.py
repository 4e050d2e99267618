"""The size and orientation that a segment's header states, so that players show it upright.

They are read from the stream's headers. No picture is decoded, since one that crashed the decoder would end
the daemon.
"""

import io
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple, cast

import av
import numpy as np

from sightd.daemon.clips.boxes import matrix_in
from sightd.daemon.clips.packets import StreamFormat

_QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
"""Clockwise, for MP4's row vectors."""
_MAX_VP9_HEADER_BYTES = 128


class Geometry(NamedTuple):
    width: int
    height: int
    pixel_aspect: Fraction
    matrix: list[int] | None
    """MP4's display matrix, unless the stream's own is right."""
    has_b_frames: bool


def read_geometry(stream_format: StreamFormat, keyframe: bytes, rotate: int) -> Geometry | None:
    """None if a file can't start with this frame. `rotate` is in degrees clockwise."""
    codec = stream_format.video.codec_context.codec.canonical_name
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(codec, "r"))
    decoder.extradata, decoder.thread_count = stream_format.extradata, 1
    if codec == "h264":  # this decoder and VP9's tell nothing of a frame that they skip
        headers = _blank_h264_slices(stream_format.extradata or b"")
    elif codec == "vp9":
        headers = (keyframe[:size] for size in range(1, _MAX_VP9_HEADER_BYTES))
    else:
        decoder.skip_frame, headers = "ALL", iter([keyframe])
    for data in headers:
        with suppress(av.FFmpegError):
            decoder.decode(av.Packet(data))
        if decoder.width:
            break
    else:
        return None
    width, height = decoder.width, decoder.height
    matrix = _stated_matrix(stream_format.video) @ np.linalg.matrix_power(_QUARTER_TURN, rotate // 90)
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


def _blank_h264_slices(extradata: bytes) -> Iterator[bytes]:
    """For each id that a PPS may have, an I slice that makes the decoder apply that PPS and its SPS.

    It starts at macroblock 0 and has type 7 (H.264, 7.3.3). Ones are a valid value of every later field.
    """
    for pps_id in range(256):
        exp_golomb = f"{pps_id + 1:b}".zfill(2 * (pps_id + 1).bit_length() - 1)
        unit = b"\x01\x88" + int(exp_golomb.ljust(112, "1"), 2).to_bytes(14)
        has_lengths = len(extradata) > 4 and extradata[0] == 1
        yield (len(unit).to_bytes(extradata[4] % 4 + 1) if has_lengths else b"\0\0\1") + unit


def _stated_matrix(track: av.VideoStream) -> np.ndarray:
    """A file's own display matrix. PyAV shows it only on decoded pictures, but copies it to an MP4."""
    with av.open(file := io.BytesIO(), "w", "mp4", {"movflags": "empty_moov"}) as container:
        copy = container.add_stream_from_template(track, opaque=True).codec_context
        copy.width = copy.height = 2
        container.start_encoding()
    return np.frombuffer(matrix_in(file.getvalue()), ">i4").reshape(3, 3)
