"""Turns a connection's packets into ones that can be stored: copies, on a timeline without jumps."""

import math
import re
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from sightd.daemon.clips.encoder import H264Encoder, detach
from sightd.daemon.clips.parameter_sets import SYNTAXES, ParameterSets
from sightd.pipeline.video import VideoDecoder

COPIED_VIDEO_CODECS = frozenset({"h264", "hevc", "mjpeg", "mpeg4", "vp9"})
"""Any other video, such as a webcam's raw frames, is encoded as H.264."""
MAX_ENCODED_FPS = 15
MAX_TIMESTAMP_ERROR_S = 1.0
"""Timestamps that step back by more than this, or outrun the packets' arrival by more, have jumped."""
MAX_AUDIO_OFFSET_S = 2.0

_JPEG_SIZE = re.compile(rb"\xff[\xc0-\xc2]\x00[\x0b\x11]\x08(....)", re.DOTALL)


class ClipPacket(NamedTuple):
    data: bytes
    time: float
    """When it is shown or heard, in seconds from an arbitrary start."""
    is_keyframe: bool
    is_audio: bool = False


@dataclass(eq=False)
class StreamFormat:
    """What a muxer must know of packets. It outlives their connection; a new one starts a new file."""

    video: av.VideoStream
    audio: av.AudioStream | None
    extradata: bytes | None
    aspect: float | None
    stated_pixel_aspect: Fraction | None
    has_b_frames: bool = False
    last_audio_at: float = -math.inf
    """By `time.monotonic`. Some cameras announce audio and never send any."""
    audio_error: str | None = None
    """Why the sound is left out."""


class PacketCopier:
    """For one connection, on the thread that reads it."""

    def __init__(
        self, container: InputContainer, decoder: VideoDecoder, aspect: float | None, has_timestamps: bool
    ) -> None:
        self._video, self._has_timestamps = decoder.stream, has_timestamps
        self._tick = float(self._video.time_base or 0)
        self._codec = decoder.codec.codec.canonical_name
        self._timeline = _Timeline(decoder.frame_interval)
        self._audio = next((track for track in container.streams.audio if track.codec_context), None)
        self._audio_is_aac = self._audio is not None and self._audio.codec_context.name == "aac"
        self._audio_tick = float(self._audio.time_base or 0) if self._audio else 0.0
        extradata = decoder.codec.extradata
        is_annex_b = self._codec in SYNTAXES and (not extradata or extradata[0] == 0)
        self._parameter_sets = ParameterSets(self._codec, extradata) if is_annex_b else None
        self._audio_offset = 0.0
        self._decoder = None if self._codec in COPIED_VIDEO_CODECS else decoder.copy_codec()
        self._encoder: H264Encoder | None = None
        self._next_frame_due = -math.inf
        self._signature: object = None
        self.format = StreamFormat(
            detach(self._video) if self._decoder is None else H264Encoder(2, 2, "ultrafast").stream,
            self._audio and detach(self._audio),
            extradata,
            aspect,
            decoder.container_pixel_aspect,
        )
        if container.streams.audio and not self._audio:
            self.format.audio_error = "FFmpeg does not know its codec"

    def copy(self, packet: "av.Packet[Any]", arrived_at: float) -> list[ClipPacket]:
        """Read `format` after this: a keyframe may change it."""
        if not packet.size:
            return []
        if packet.stream is self._audio:
            return self._copy_audio(packet, arrived_at)
        if packet.stream is not self._video:
            return []
        timestamp = None if packet.pts is None else packet.pts * self._tick
        time = self._timeline.place(timestamp if self._has_timestamps else arrived_at, arrived_at)
        if self._decoder:
            return self._encode(self._decoder, packet, time)
        if time < self._timeline.latest:
            self.format.has_b_frames = True
        data = bytes(packet)
        if self._parameter_sets:
            data = self._parameter_sets.follow(data, packet.is_keyframe)
        if packet.is_keyframe:
            self._follow_format(data)
        return [ClipPacket(data, time, packet.is_keyframe)]

    def _copy_audio(self, packet: "av.Packet[Any]", arrived_at: float) -> list[ClipPacket]:
        if packet.pts is None:
            return []
        time = packet.pts * self._audio_tick + self._timeline.offset + self._audio_offset
        error = self._timeline.expected(arrived_at) - time
        if abs(error) > MAX_AUDIO_OFFSET_S:  # its clock is not the video's
            self._audio_offset += error
            time += error
        self.format.last_audio_at = arrived_at
        data = bytes(packet)
        if self._audio_is_aac and self.format.audio and _is_adts(data):
            config, data = _split_adts(data)
            if not self.format.audio.codec_context.extradata:
                self.format.audio.codec_context.extradata = config
        return [ClipPacket(data, time, is_keyframe=True, is_audio=True)]

    def _encode(
        self, decoder: av.VideoCodecContext, packet: "av.Packet[Any]", time: float
    ) -> list[ClipPacket]:
        """All the time, since buffering raw frames for the start of a clip would take too much memory."""
        try:
            pictures = decoder.decode(packet)
        except av.FFmpegError:
            return []
        if not pictures or time < self._next_frame_due:
            return []
        self._next_frame_due = max(self._next_frame_due + 1 / MAX_ENCODED_FPS, time + 0.5 / MAX_ENCODED_FPS)
        size = pictures[-1].width, pictures[-1].height
        if not self._encoder or size != self._signature:
            self._signature = size
            self._encoder = H264Encoder(*size, preset="ultrafast")
            self._change_format(self._encoder.stream, self._encoder.stream.codec_context.extradata)
        encoded = self._encoder.encode(pictures[-1], time)
        return [ClipPacket(bytes(each), time, each.is_keyframe) for each in encoded]

    def _follow_format(self, keyframe: bytes) -> None:
        """Notice a change of resolution without decoding."""
        sets, signature = self._parameter_sets, b""
        if sets:
            signature = sets.sequence
        elif self._codec == "mjpeg" and (sizes := _JPEG_SIZE.search(keyframe)):
            signature = sizes[1]
        if signature and signature != self._signature:
            self._signature = signature
            self._change_format(self.format.video, sets.annex_b() if sets else self.format.extradata)

    def _change_format(self, video: av.VideoStream, extradata: bytes | None) -> None:
        self.format = replace(self.format, video=video, extradata=extradata)


class _Timeline:
    """Follows a stream's timestamps while they are plausible, and the packets' arrival when they are not."""

    def __init__(self, frame_interval: float) -> None:
        self.offset = 0.0
        self.latest = 0.0
        self._frame_interval = frame_interval
        self._mean_elapsed = min(frame_interval, 1)
        self._arrived_at: float | None = None
        self._is_anchored = False

    def expected(self, now: float) -> float:
        return self.latest + now - (self._arrived_at or now)

    def place(self, timestamp: float | None, arrived_at: float) -> float:
        elapsed = arrived_at - (self._arrived_at or arrived_at)
        time = self.latest + max(elapsed, min(self._frame_interval, 0.1))
        # RTSP states no frame rate, and at a low one B-frames are reordered by seconds.
        self._mean_elapsed += (min(elapsed, 1) - self._mean_elapsed) / 8
        if timestamp is not None:
            step = timestamp + self.offset - self.latest
            limit = max(MAX_TIMESTAMP_ERROR_S, 8 * self._mean_elapsed)
            if self._is_anchored and -limit < step < elapsed + limit and step != 0:
                time = timestamp + self.offset
            else:
                self.offset = time - timestamp
        self._is_anchored = timestamp is not None
        self._arrived_at = arrived_at
        self.latest = max(self.latest, time)
        return time


def _is_adts(frame: bytes) -> bool:
    """Some cameras send its header even over RTP, where MP4's muxer would refuse the frame."""
    return len(frame) > 9 and frame[0] == 0xFF and frame[1] & 0xF6 == 0xF0


def _split_adts(frame: bytes) -> tuple[bytes, bytes]:
    """The AudioSpecificConfig and the payload. FFmpeg does this itself only for unfragmented MP4."""
    object_type, rate_index = (frame[2] >> 6) + 1, frame[2] >> 2 & 0xF
    channels = (frame[2] & 1) << 2 | frame[3] >> 6
    header_size = 7 if frame[1] & 1 else 9
    return (object_type << 11 | rate_index << 7 | channels << 3).to_bytes(2), frame[header_size:]
