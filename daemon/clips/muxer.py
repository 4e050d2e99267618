"""Writes packets to an MP4 file as they are."""

import heapq
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from sightd.daemon.clips.encoder import TIME_BASE
from sightd.daemon.clips.packets import ClipPacket

FRAGMENTED = {
    "movflags": "empty_moov+delay_moov+default_base_moof+skip_trailer",
    "frag_duration": "500000",
    "flush_packets": "1",
    "max_interleave_delta": "250000",
}
"""Playable while it is written, and after a crash."""
SEEKABLE = {"movflags": "faststart"}
MAX_REORDERED_FRAMES = 4

_FIRST_INTERVAL_S = 0.1
_MAX_INTERVAL_S = 1.0


class Mp4Writer:
    """Time 0 is the first packet, which must be a video keyframe. Raises av.FFmpegError if the disk fails."""

    def __init__(
        self,
        path: Path,
        options: dict[str, str],
        video: av.VideoStream,
        audio: av.AudioStream | None,
        has_b_frames: bool,
    ) -> None:
        self._container = av.open(f"file:{path}", "w", format="mp4", container_options=options)
        self.video = add_video_track(self._container, video)
        """Its codec parameters may be changed until the first packet is written."""
        self.audio = audio and self._container.add_stream_from_template(audio, opaque=True)
        self._origin: float | None = None
        self._last_pts = 0
        self._interval = round(_FIRST_INTERVAL_S / TIME_BASE)
        self._last_audio_pts = -1
        # RTP carries no decoding times. They are the presentation times, sorted and delayed by a few frames.
        delay = MAX_REORDERED_FRAMES if has_b_frames else 0
        self._unused_pts = [self._interval * step for step in range(-delay, 0)]
        self._last_dts = self._interval * (-delay - 1)

    @property
    def duration(self) -> float:
        return float((self._last_pts + self._interval) * TIME_BASE)

    def write(self, packet: ClipPacket) -> None:
        if self._origin is None:
            self._origin = packet.time
        if packet.is_audio:
            self._write_audio(packet.data, packet.time - self._origin)
            return
        pts = round((packet.time - self._origin) / TIME_BASE)
        dts = max(heapq.heappushpop(self._unused_pts, pts), self._last_dts + 1)
        if dts > 0:
            self._interval = min(dts - self._last_dts, round(_MAX_INTERVAL_S / TIME_BASE))
        self._last_dts = dts
        self._last_pts = max(self._last_pts, pts, dts)
        output = _packet(packet.data, self.video, TIME_BASE, max(pts, dts), dts)
        output.duration, output.is_keyframe = self._interval, packet.is_keyframe
        self._container.mux_one(output)

    def close(self) -> None:
        self._container.close()

    def abandon(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()

    def _write_audio(self, data: bytes, time: float) -> None:
        if not self.audio or time < 0:
            return
        rate = self.audio.codec_context.sample_rate
        pts = round(time * rate)
        if pts > self._last_audio_pts:
            self._last_audio_pts = pts
            output = _packet(data, self.audio, Fraction(1, rate), pts, pts)
            output.is_keyframe = True
            self._container.mux_one(output)


def add_video_track(container: av.container.OutputContainer, template: av.VideoStream) -> av.VideoStream:
    track = container.add_stream_from_template(template, opaque=True)
    track.time_base = TIME_BASE
    if track.codec_context.codec.canonical_name == "hevc":
        track.codec_context.codec_tag = "hvc1"  # the only one that Apple's players accept
    if isinstance(template.container, av.container.InputContainer) and template.sample_aspect_ratio:
        track.codec_context.sample_aspect_ratio = template.sample_aspect_ratio  # the file's, not the codec's
    return track


def _packet(data: bytes, stream: Any, time_base: Fraction, pts: int, dts: int) -> "av.Packet[Any]":
    packet: av.Packet[Any] = av.Packet(data)
    packet.stream, packet.time_base, packet.pts, packet.dts = stream, time_base, pts, dts
    return packet
