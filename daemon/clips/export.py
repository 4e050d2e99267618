"""Joins a clip's segments into one ordinary MP4 file."""

import math
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from sightd.daemon.clips.encoder import TIME_BASE
from sightd.daemon.clips.index import SegmentIndex, opened, read_indexes
from sightd.daemon.clips.library import MAX_JOINED_GAP_S, Clip
from sightd.daemon.clips.muxer import SEEKABLE, Mp4Writer
from sightd.daemon.clips.packets import ClipPacket
from sightd.daemon.clips.segments import MAX_AUDIO_DELAY_S
from sightd.daemon.clips.transcoder import Transcoder
from sightd.models.errors import SightdError


class ExportedClip(NamedTuple):
    path: Path
    start: float
    """The Unix time of its first frame: the last keyframe before the clip's start."""
    duration: float
    codec: str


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


def _write(clip: Clip, parts: list[SegmentIndex], path: Path, convert: bool) -> tuple[float, float]:
    """Returns the Unix time of the first frame, and the duration."""
    with_audio = next((part for part in parts if part.audio_format), parts[0])
    with opened(parts[0].segment) as first, opened(with_audio.segment) as sound:
        transcoder = _Converter(first, parts[0].segment.start) if convert else None
        video = transcoder.stream if transcoder else first.streams.video[0]
        has_b_frames = not convert and any(part.has_b_frames for part in parts)
        writer = Mp4Writer(path, SEEKABLE, video, next(iter(sound.streams.audio), None), has_b_frames)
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
    clip: Clip, parts: list[SegmentIndex], audio_format: object, transcoder: "_Converter | None"
) -> Iterator[ClipPacket]:
    """The packets of all parts on one timeline, which starts at their Unix time."""
    removed = 0.0
    for previous, part in zip([None, *parts], parts, strict=False):
        gap = part.segment.start - previous.segment.end if previous else 0
        if not -0.01 < gap < MAX_JOINED_GAP_S:  # a time without video is cut out
            removed += gap
        with opened(part.segment) as container:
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
    started, has_ended, keyframe_time = False, False, -math.inf
    for each in container.demux():
        if each.pts is None or each.is_corrupt:  # the end, or a fragment that is still being written
            continue
        time = origin + float(each.pts * each.time_base)
        packet = ClipPacket(bytes(each), time, each.is_keyframe, each.stream.type == "audio")
        has_ended |= time > clip.end and not packet.is_audio
        if has_ended:  # but sound is stored a little after the video of its time
            if time > clip.end + MAX_AUDIO_DELAY_S:
                break
            if not packet.is_audio or time > clip.end:
                continue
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


class _Converter:
    """For the packets of several segments, whose formats may differ."""

    def __init__(self, first: InputContainer, origin: float) -> None:
        self._transcoder, self._origin = Transcoder(first, "veryfast"), origin
        self.stream = self._transcoder.stream
        self._format: tuple[object, ...] = ()
        self._has_started = False

    def encode(
        self, part: SegmentIndex, container: InputContainer, packets: Iterator[ClipPacket]
    ) -> Iterator[ClipPacket]:
        # With open GOPs, a segment's first frames refer to the segment before it.
        if part.video_format != self._format:
            self._format = part.video_format
            yield from self._timed(self._transcoder.switch_to(container))
        for packet in packets:
            if not packet.is_audio:
                yield from self._timed(self._transcoder.convert(packet.data, packet.time - self._origin))
            elif self._has_started:
                yield packet

    def flush(self) -> Iterator[ClipPacket]:
        return self._timed(self._transcoder.flush())

    def _timed(self, packets: Iterator["av.Packet[Any]"]) -> Iterator[ClipPacket]:
        for each in packets:
            self._has_started = True
            yield ClipPacket(bytes(each), self._origin + float((each.pts or 0) * TIME_BASE), each.is_keyframe)


def _parts(clip: Clip) -> list[SegmentIndex]:
    if parts := list(read_indexes(clip.segments)):
        return parts
    raise SightdError("the video of that time cannot be read")
