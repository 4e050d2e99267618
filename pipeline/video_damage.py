"""What is missing from a damaged video file, or from a stream."""

import math
from typing import Any

import av
from av.container import InputContainer

MAX_OVERHEAD_BYTES = {"matroska": 256, "flv": 256, "asf": 1 << 16}
"""Between two packets, by format. With more, the demuxer may have skipped damaged data."""
MAX_UNREAD_FRACTION = 0.1
"""At the end of an MPEG transport stream, which states no duration."""
MAX_DECODER_DELAY = 8
"""In frames. A gap in time shows up to this long after the damage that caused it."""
MIN_STEADY_INTERVALS = 5
MAX_CORRUPTION_S = 30.0
"""Streams with intra refresh recover without a keyframe."""


class FileDamage:
    """Counts what is missing from a file as it is read, since FFmpeg passes over damage in silence.

    A gap in time counts as lost frames only next to a sign of damage, since the frame rate may vary.
    """

    def __init__(self, container: InputContainer, stream: av.VideoStream, frame_interval: float) -> None:
        self._container, self._stream, self._frame_interval = container, stream, frame_interval
        self._format = container.format.name.split(",")[0]
        self._stated_end = self._stated_duration()
        self._file_bytes = container.size or 0
        self._read_bytes = self._video_end_byte = 0
        self._end = 0.0
        self._last_picture_time: float | None = None
        self._recent_interval = frame_interval
        self._pictures_since_damage = math.inf
        self._rejected = self._missing = self._corrupt = 0

    def note_packet(self, packet: "av.Packet[Any]") -> None:
        """Every packet, of any track."""
        is_video = packet.stream is self._stream
        if is_video or self._format in ("matroska", "flv"):
            time = float(packet.pts * packet.time_base) if packet.pts is not None else self._end
            self._end = max(self._end, time + float((packet.duration or 0) * packet.time_base))
        if packet.size and packet.pos is not None:
            if 0 < self._read_bytes < packet.pos - MAX_OVERHEAD_BYTES.get(self._format, math.inf):
                self._pictures_since_damage = 0
            self._read_bytes = packet.pos + packet.size
            if is_video:
                self._video_end_byte = self._read_bytes

    def note_decoded(self, packet: "av.Packet[Any]", pictures: list[av.VideoFrame] | None) -> None:
        """What came of a video packet."""
        if pictures is None and packet.size:
            self._rejected += 1
            self._pictures_since_damage = 0
        elif packet.is_corrupt or any(picture.is_corrupt for picture in pictures or ()):
            self._corrupt += 1
            self._pictures_since_damage = 0

    def note_errors(self, rejected: int, corrupt: int) -> None:
        """In place of `note_decoded`: the packets that another decoder refused, or decoded with errors."""
        self._rejected += rejected
        self._corrupt += corrupt

    def frames_lost_before(self, picture: av.VideoFrame) -> int:
        """Call it for each picture in turn."""
        if picture.time is None or self._last_picture_time is None:
            count = max(self._rejected - self._missing, 0)
        elif self._pictures_since_damage <= MAX_DECODER_DELAY:
            count = max(round((picture.time - self._last_picture_time) / self._recent_interval) - 1, 0)
        else:
            count = 0
            self._recent_interval = max(picture.time - self._last_picture_time, self._frame_interval)
        self._last_picture_time = picture.time
        self._pictures_since_damage += 1
        self._missing += count
        return count

    def describe(self) -> str:
        losses = []
        if lost := max(self._rejected, self._missing):
            losses.append(f"{lost} of its frames could not be read")
        if self._corrupt:
            losses.append(f"{self._corrupt} of its frames decoded with errors")
        if self._stated_end - self._end > max(0.25, 3 * self._frame_interval):
            losses.append(f"only {self._end:.1f} s of its {self._stated_end:.1f} s could be read")
        if self._format == "mpegts" and self._video_end_byte < (1 - MAX_UNREAD_FRACTION) * self._file_bytes:
            losses.append(f"its video track ends {self._video_end_byte / self._file_bytes:.0%} into the file")
        return ", and ".join(losses)

    def _stated_duration(self) -> float:
        """Of the video track, or of the longest in Matroska and FLV. 0 where FFmpeg only estimates it."""
        stream = self._stream
        if self._format == "avi":
            return float(stream.frames * (stream.time_base or 0))
        if self._format == "mov":
            return float((stream.duration or 0) * (stream.time_base or 0))
        if self._format in ("matroska", "flv"):
            return (self._container.duration or 0) / av.time_base
        return 0.0


class CorruptionDetector:
    """Whether frames may show decoding artefacts: from a lost or corrupt packet until the next keyframe.

    Decoders conceal a lost frame silently, so a gap in a steady run of timestamps counts too.
    """

    def __init__(self) -> None:
        self._corrupt_until = -math.inf
        self._time = self._interval = 0.0
        self._steady_intervals = 0

    def check(self, time: float, keyframe: bool, corrupt: bool) -> bool:
        interval = time - self._time
        gap = self._steady_intervals >= MIN_STEADY_INTERVALS and interval > 1.75 * self._interval
        is_steady = abs(interval - self._interval) < 0.25 * interval
        self._steady_intervals = self._steady_intervals + 1 if is_steady else 0
        self._time, self._interval = time, interval
        if corrupt or (gap and not keyframe):
            self._corrupt_until = time + MAX_CORRUPTION_S
        elif keyframe:
            self._corrupt_until = -math.inf
        return time < self._corrupt_until
