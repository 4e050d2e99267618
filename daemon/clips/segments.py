"""Writes a camera's packets to segment files, and finishes the files that a crash has left."""

import math
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import av

from sightd.daemon.clips.audio import AacConverter, AudioError
from sightd.daemon.clips.boxes import top_level_boxes
from sightd.daemon.clips.buffer import PacketRun
from sightd.daemon.clips.geometry import Geometry, read_geometry
from sightd.daemon.clips.library import MAX_SEGMENT_S, ClipLibrary, Segment
from sightd.daemon.clips.muxer import FRAGMENTED, Mp4Writer
from sightd.daemon.clips.packets import MAX_AUDIO_OFFSET_S, ClipPacket, StreamFormat
from sightd.models.errors import SightdError
from sightd.pipeline.video import open_container

SEGMENT_S = 60
SEGMENT_BYTES = 32 << 20
"""A segment ends at the first keyframe past either. It is the unit in which video is deleted."""
MAX_CLOCK_ERROR_S = 2.0
"""When the camera's clock and ours differ by more, a new segment starts at the right time."""
TOLERATED_DRIFT_S = 0.25
SLEW_S = 0.02
"""A larger drift is corrected by this much in each segment, which is less than a frame and leaves no gap."""
MAX_AUDIO_DELAY_S = 1.0
"""A segment stays open for this long after the next has begun, for the end of its sound."""


@dataclass
class _OpenSegment:
    segment: Segment
    writer: Mp4Writer
    first_time: float
    """Of its first packet, by the stream's clock."""
    size: int = 0
    end: float | None = None
    """The start of the next segment, if that follows without a gap."""


class SegmentWriter:
    """For the writer thread. Raises OSError, av.FFmpegError or SightdError; call `abandon`, and carry on.

    `open_paths` is shared by all writers: an unfinished file that is not in it was left by a crash.
    """

    def __init__(self, camera: str, library: ClipLibrary, open_paths: set[Path]) -> None:
        self.max_bytes: float = SEGMENT_BYTES
        self.rotate = 0
        self.finished = 0
        """How many segments so far."""
        self.clock_gaps: list[tuple[float, float]] = []
        """Unix times that have no video because a clock jumped. The caller empties the list."""
        self._camera, self._library, self._open_paths = camera, library, open_paths
        self._open: _OpenSegment | None = None
        self._previous: _OpenSegment | None = None
        self._format: StreamFormat | None = None
        self._geometry: Geometry | None = None
        self._applied_rotate = 0
        self._audio: AacConverter | None = None
        self._gop = 0
        self._stream_offset = self._gop_offset = 0.0
        """`time.monotonic` minus the packets' time: as it is applied, and as the latest GOP showed it."""
        self._to_wall = 0.0

    @property
    def open_size(self) -> tuple[int, float]:
        """The bytes and seconds of the segment that is being written. Any thread may ask."""
        current = self._open
        return (current.size, current.writer.duration) if current else (0, 0.0)

    def write(self, runs: list[PacketRun]) -> int:
        """Returns the number of packets that no file could take, for want of a keyframe that decodes."""
        if self._open and not self._open.segment.path.exists():
            raise SightdError("the file that was being written has been deleted")
        least_delays: dict[StreamFormat, float] = {}
        for run in runs:
            least_delays[run.format] = min(run.clock_offset, least_delays.get(run.format, math.inf))
        skipped = 0
        for run in runs:
            first = run.packets[0]
            if first.is_keyframe and not first.is_audio:
                self._at_keyframe(run, least_delays[run.format])
            elif self.open_size[1] > MAX_SEGMENT_S:
                self.close()
            self._gop_offset = least_delays[run.format]
            if self._open:
                self._write_packets(self._open, run)
            else:
                skipped += len(run.packets)
        return skipped

    def close(self) -> None:
        audio, self._audio = self._audio, None
        if self._open and audio:
            self._write_audio(self._open, audio.flush())
        self._close_previous()
        self._previous, self._open = self._open, None
        self._close_previous()

    def abandon(self) -> None:
        """After a failure: keep what can be played."""
        segments = filter(None, (self._previous, self._open))
        self._previous = self._open = self._audio = None
        with ExitStack() as steps:  # each runs, whichever fails
            for each in segments:
                steps.callback(self._open_paths.discard, each.segment.path)
                steps.callback(recover, each.segment)
                steps.callback(each.writer.abandon)

    def _write_packets(self, current: _OpenSegment, run: PacketRun) -> None:
        for packet in run.packets:
            if not packet.is_audio:
                current.writer.write(packet)
                current.size += len(packet.data)
            elif self._audio:
                try:
                    self._write_audio(current, self._audio.convert(packet))
                except AudioError as error:
                    run.format.audio_error, self._audio = str(error), None
        if self._previous and (not self._audio or current.writer.duration > MAX_AUDIO_DELAY_S):
            self._close_previous()

    def _write_audio(self, current: _OpenSegment, packets: Iterable[ClipPacket]) -> None:
        for packet in packets:
            target = self._previous if self._previous and packet.time < current.first_time else current
            target.writer.write(packet)
            target.size += len(packet.data)

    def _at_keyframe(self, run: PacketRun, stream_offset: float) -> None:
        keyframe, to_wall = run.packets[0], time.time() - time.monotonic()
        # A link that pauses delays one GOP. Only a clock that is wrong delays the one before it too.
        drift = min(stream_offset, self._gop_offset) - self._stream_offset + to_wall - self._to_wall
        follows = self._open is not None and run.gop == self._gop + 1
        is_same = run.format is self._format and self.rotate == self._applied_rotate
        self._format, self._applied_rotate, self._gop = run.format, self.rotate, run.gop
        if not is_same:
            self._geometry = None
        if not (follows and is_same) or abs(drift) > MAX_CLOCK_ERROR_S:
            old_start = keyframe.time + self._stream_offset + self._to_wall
            self.close()
            self._stream_offset, self._to_wall = stream_offset, to_wall
            if follows and is_same and drift > 0:
                self.clock_gaps.append((old_start, keyframe.time + stream_offset + to_wall))
            self._start(run)
        elif self._open and self._is_due(self._open, run):
            if abs(drift) > TOLERATED_DRIFT_S:
                self._stream_offset += math.copysign(SLEW_S, drift)
            self._close_previous()
            self._previous, self._open = self._open, None
            self._previous.end = keyframe.time + self._stream_offset + self._to_wall
            self._start(run)

    def _is_due(self, current: _OpenSegment, run: PacketRun) -> bool:
        sound_began = _has_sound(run) and not current.writer.audio
        return sound_began or current.writer.duration >= SEGMENT_S or current.size >= self.max_bytes

    def _start(self, run: PacketRun) -> None:
        stream_format, keyframe = run.format, run.packets[0]
        geometry = self._geometry = self._geometry or read_geometry(stream_format, keyframe.data, self.rotate)
        if geometry is None:
            return
        try:
            if not (stream_format.audio and _has_sound(run)):
                self._audio = None
            elif not self._audio:
                self._audio = AacConverter(stream_format.audio)
        except AudioError as error:
            stream_format.audio_error = str(error)
        sound = self._audio.stream if self._audio else None
        segment = self._library.new_segment(self._camera, keyframe.time + self._stream_offset + self._to_wall)
        has_b_frames = geometry.has_b_frames or stream_format.has_b_frames
        writer = Mp4Writer(segment.path, FRAGMENTED, stream_format.video, sound, has_b_frames)
        self._open = _OpenSegment(segment, writer, keyframe.time)
        self._open_paths.add(segment.path)
        segment.path.touch()  # FFmpeg creates it only with the first packet
        if writer.audio and sound:
            writer.audio.codec_context.extradata = sound.codec_context.extradata
        codec = writer.video.codec_context
        codec.width, codec.height, codec.extradata = geometry.width, geometry.height, stream_format.extradata
        codec.sample_aspect_ratio = geometry.pixel_aspect
        if codec.codec.canonical_name == "hevc":
            codec.codec_tag = "hev1"  # as hvc1, FFmpeg strips the parameter sets out of Annex B frames
        if geometry.matrix:
            writer.video.set_display_matrix(geometry.matrix)

    def _close_previous(self) -> None:
        if previous := self._previous:
            previous.writer.close()
            _finish(previous.segment, previous.end or previous.segment.start + previous.writer.duration)
            self._open_paths.discard(previous.segment.path)
            self._previous = None
            self.finished += 1


def recover(segment: Segment) -> None:
    """Cut an unfinished segment after its last whole fragment and finish it, or delete it if none plays."""
    try:
        with segment.path.open("r+b") as file:
            file.truncate(max((end for kind, end in top_level_boxes(file) if kind == b"mdat"), default=0))
        with open_container(f"file:{segment.path}", format="mp4") as container:
            duration = max(
                float((packet.pts + (packet.duration or 0)) * packet.time_base)
                for packet in container.demux(video=0)
                if packet.pts is not None
            )
    except (av.FFmpegError, FileNotFoundError, IndexError, ValueError):
        segment.path.unlink(missing_ok=True)
    else:
        _finish(segment, segment.start + duration)


def _finish(segment: Segment, end: float) -> None:
    segment.path.rename(segment.finished_path(end))


def _has_sound(run: PacketRun) -> bool:
    stream_format, started_at = run.format, run.packets[0].time + run.clock_offset
    return not stream_format.audio_error and stream_format.last_audio_at > started_at - MAX_AUDIO_OFFSET_S
