"""H.264 for video that can't be copied: a webcam's raw frames, or a clip that a browser can't play."""

import io
import math
from fractions import Fraction
from typing import Any

import av
from av.video.frame import PictureType

from sightd.pipeline.pixels import convert_picture

TIME_BASE = Fraction(1, 90_000)
KEYFRAME_INTERVAL_S = 2.0


class H264Encoder:
    """Scales every picture to one size, and holds no frame back."""

    def __init__(self, width: float, height: float, preset: str) -> None:
        options = {"preset": preset, "tune": "zerolatency", "crf": "25", "forced-idr": "1"}
        container = scratch_container()
        self.stream = container.add_stream("libx264", 15, options)
        self._codec = self.stream.codec_context
        self._codec.width, self._codec.height = (max(int(side) // 2 * 2, 2) for side in (width, height))
        self._codec.time_base, self._codec.thread_count = TIME_BASE, 1
        container.start_encoding()  # which fills in the stream's codec parameters
        self._last_pts = -1
        self._last_keyframe_time = -math.inf

    def encode(self, picture: av.VideoFrame, time: float) -> list["av.Packet[av.VideoStream]"]:
        size = {"width": self._codec.width, "height": self._codec.height}
        picture = convert_picture(picture, "yuv420p", dst_color_range="MPEG", **size)
        self._last_pts = max(round(time / TIME_BASE), self._last_pts + 1)
        picture.pts, picture.time_base, picture.pict_type = self._last_pts, TIME_BASE, PictureType.NONE
        if abs(time - self._last_keyframe_time) >= KEYFRAME_INTERVAL_S:
            self._last_keyframe_time = time
            picture.pict_type = PictureType.I
        return self._codec.encode(picture)


def scratch_container(muxer: str = "mp4") -> av.container.OutputContainer:
    """PyAV has no codec parameters without a stream, and no stream without a container."""
    return av.open(io.BytesIO(), "w", format=muxer)


def detach(track: Any) -> Any:
    """A copy of a track's codec parameters, and its codec, that stays valid when its container closes."""
    return scratch_container("null").add_stream_from_template(track, opaque=True)
