"""Joins a clip's segments into one ordinary MP4 file."""

import math
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from sightd.daemon.clips.boxes import track_matrix
from sightd.daemon.clips.encoder import TIME_BASE, H264Encoder
from sightd.daemon.clips.library import MAX_JOINED_GAP_S, Clip, Segment
from sightd.daemon.clips.muxer import SEEKABLE, Mp4Writer
from sightd.daemon.clips.packets import ClipPacket
from sightd.models.errors import SightdError
from sightd.pipeline.pixels import Orientation
from sightd.pipeline.video import Frame, VideoDecoder, open_container

MAX_CONVERTED_SIDE = 1080
"""The shorter one."""


class ExportedClip(NamedTuple):
    path: Path
    start: float
    """The Unix time of its first frame: the last keyframe before the clip's start."""
    duration: float
    codec: str


class _Part(NamedTuple):
    """A segment that can be read."""

    segment: Segment
    codec: str
    video_format: tuple[object, ...]
    audio_format: tuple[object, ...] | None
    has_b_frames: bool


def needs_encoding(clip: Clip) -> bool:
    """Whether the camera changed its codec, resolution or rotation within the clip."""
    return len({part.video_format for part in _parts(clip)}) > 1


def export_clip(clip: Clip, path: Path, *, convert: bool = False) -> ExportedClip:
    """Copy the packets. With `convert`, or if `needs_encoding`, encode the video as H.264 instead."""
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110 (Path's raises in a forbidden folder)
        raise SightdError(f"cannot write {path}: it is not a regular file")
    parts = _parts(clip)
    convert = convert or len({part.video_format for part in parts}) > 1
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        start, duration = _write(clip, parts, draft, convert)
        draft.replace(path)
    except (OSError, av.FFmpegError) as error:
        raise SightdError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()
    return ExportedClip(path, start, duration, "h264" if convert else parts[0].codec)


def _write(clip: Clip, parts: list[_Part], path: Path, convert: bool) -> tuple[float, float]:
    """Returns the Unix time of the first frame, and the duration."""
    with_audio = next((part for part in parts if part.audio_format), parts[0])
    with _opened(parts[0].segment) as first, _opened(with_audio.segment) as sound:
        transcoder = _Transcoder(first) if convert else None
        video = transcoder.stream if transcoder else first.streams.video[0]
        has_b_frames = not convert and any(part.has_b_frames for part in parts)
        writer = Mp4Writer(path, SEEKABLE, video, next(iter(sound.streams.audio), None), has_b_frames)
        if not transcoder and video.sample_aspect_ratio:  # the container's, which a template leaves out
            writer.video.codec_context.sample_aspect_ratio = video.sample_aspect_ratio
    start = None
    try:
        for packet in _joined(clip, parts, with_audio.audio_format, transcoder):
            start = packet.time if start is None else start
            writer.write(packet)
        if start is None:
            raise SightdError("there is no video for that time yet")
        writer.close()
    except BaseException:
        writer.abandon()
        raise
    return start, writer.duration


def _joined(
    clip: Clip, parts: list[_Part], audio_format: object, transcoder: "_Transcoder | None"
) -> Iterator[ClipPacket]:
    """The packets of all parts on one timeline, which starts at their Unix time."""
    removed = 0.0
    for previous, part in zip([None, *parts], parts, strict=False):
        gap = part.segment.start - previous.segment.end if previous else 0
        if not -0.01 < gap < MAX_JOINED_GAP_S:  # a time without video is cut out
            removed += gap
        with _opened(part.segment) as container:
            packets = (
                packet._replace(time=packet.time - removed)
                for packet in _packets(container, part.segment.start, clip, is_first=not previous)
                if not packet.is_audio or part.audio_format == audio_format
            )
            yield from transcoder.encode(part, container, packets) if transcoder else packets
    if transcoder:
        yield from transcoder.flush()


def _packets(container: InputContainer, origin: float, clip: Clip, *, is_first: bool) -> Iterator[ClipPacket]:
    """From the last keyframe before the clip's start to its end, at their Unix times."""
    lead_in: list[ClipPacket] = []
    started, keyframe_time = False, -math.inf
    for each in container.demux():
        if each.pts is None or each.is_corrupt:  # the end, or a fragment that is still being written
            continue
        time = origin + float(each.pts * each.time_base)
        packet = ClipPacket(bytes(each), time, each.is_keyframe, each.stream.type == "audio")
        if time > clip.end and not packet.is_audio:
            break
        if not started and packet.is_keyframe and not packet.is_audio and (time <= clip.start or not lead_in):
            lead_in, keyframe_time = [packet], time
        elif time < keyframe_time and is_first:  # a B-frame that needs frames before the keyframe
            continue
        elif started:
            yield packet
        elif lead_in:
            lead_in.append(packet)
        if not started and lead_in and time > clip.start and not packet.is_audio:
            started = True
            yield from lead_in
    if not started:
        yield from lead_in


class _Transcoder:
    """To upright H.264 that any browser plays, at the size of the clip's first segment."""

    def __init__(self, first: InputContainer) -> None:
        decoder = VideoDecoder(first, "the clip")
        pixel_aspect = float(decoder.stream.sample_aspect_ratio or 1)
        width = decoder.codec.width * max(pixel_aspect, 1)
        height = decoder.codec.height / min(pixel_aspect, 1)
        picture = next(first.decode(video=0), None)
        if picture and Orientation.of(picture).transpose:
            width, height = height, width
        scale = min(MAX_CONVERTED_SIDE / min(width, height), 1)
        self._encoder = H264Encoder(width * scale, height * scale, "veryfast")
        self.stream = self._encoder.stream
        self._decoder = decoder
        self._format: tuple[object, ...] = ()
        self._origin: float | None = None

    def encode(
        self, part: _Part, container: InputContainer, packets: Iterator[ClipPacket]
    ) -> Iterator[ClipPacket]:
        # With open GOPs, a segment's first frames refer to the segment before it.
        if part.video_format != self._format:
            yield from self.flush()
            self._decoder, self._format = VideoDecoder(container, "the clip"), part.video_format
        for packet in packets:
            if not packet.is_audio:
                compressed = av.Packet(packet.data)
                compressed.pts = round(packet.time / TIME_BASE)
                yield from self._encode(self._decoder.decode(compressed))
            elif self._origin is not None:
                yield packet

    def flush(self) -> Iterator[ClipPacket]:
        return self._encode(self._decoder.decode(av.Packet()) if self._format else None)

    def _encode(self, pictures: list[av.VideoFrame] | None) -> Iterator[ClipPacket]:
        for picture in pictures or ():
            time = float((picture.pts or 0) * TIME_BASE)
            if self._origin is None:
                self._origin = time
            for each in self._encoder.encode(_upright(picture), time - self._origin):
                yield ClipPacket(bytes(each), time, each.is_keyframe)


def _upright(picture: av.VideoFrame) -> av.VideoFrame:
    if not any(Orientation.of(picture)):
        return picture
    return av.VideoFrame.from_ndarray(Frame(0, 0, picture).colour(), "bgr24")


def _parts(clip: Clip) -> list[_Part]:
    parts = []
    for segment in clip.segments:
        try:
            with _opened(segment) as container:
                matrix = track_matrix(segment.current_path())
                video = container.streams.video[0].codec_context
                audio = next((track.codec_context for track in container.streams.audio), None)
                codec = video.codec.canonical_name
                video_format = codec, video.width, video.height, video.extradata, matrix
                audio_format = (audio.name, audio.sample_rate, audio.extradata) if audio else None
                parts.append(_Part(segment, codec, video_format, audio_format, _has_b_frames(container)))
        except (av.FFmpegError, OSError, IndexError, StopIteration):
            continue  # deleted by retention, or with no whole fragment yet
    if not parts:
        raise SightdError("the video of that time cannot be read")
    return parts


def _has_b_frames(container: InputContainer) -> bool:
    first = next(container.demux(video=0))
    return first.pts != first.dts


@contextmanager
def _opened(segment: Segment) -> Iterator[InputContainer]:
    with open_container(f"file:{segment.current_path()}", format="mp4") as container:
        yield container
