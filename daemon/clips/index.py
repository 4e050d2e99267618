"""What a segment's headers say: its formats, and where its keyframes are."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from sightd.daemon.clips.boxes import track_matrix
from sightd.daemon.clips.library import Segment
from sightd.pipeline.video import open_container

_IDR_SLICE = 5
_HEADERS_ONLY = {"codec_whitelist": "none", "probesize": "32"}
"""FFmpeg would decode the first frame on opening, which takes twenty times as long as all else."""


class SegmentIndex(NamedTuple):
    segment: Segment
    codec: str
    video_format: tuple[object, ...]
    audio_format: tuple[object, ...] | None
    """It starts with the codec's name."""
    has_b_frames: bool
    has_idr_frames: bool
    """False with H.264's intra refresh or open GOPs, whose keyframes depend on the frames before."""
    keyframes: list[float]
    """In seconds of decoding time since the first."""
    duration: float
    """Of what the file holds so far."""


def read_indexes(segments: Iterable[Segment]) -> Iterator[SegmentIndex]:
    """Of those that can be read. One may have expired by now, or have no whole fragment yet."""
    for segment in segments:
        with suppress(av.FFmpegError, OSError, IndexError):
            yield _read_index(segment)


@contextmanager
def opened(segment: Segment) -> Iterator[InputContainer]:
    with open_container(
        f"file:{segment.current_path()}", format="mp4", container_options=_HEADERS_ONLY
    ) as container:
        yield container


def keyframe_timestamps(stream: av.VideoStream) -> list[int]:
    """Decoding times, in the stream's time base."""
    return [entry.timestamp for entry in stream.index_entries if entry.is_keyframe]


def keyframe_at(container: InputContainer, timestamp: int) -> "av.Packet[Any]":
    """Raises IndexError if the file ends before it."""
    stream = container.streams.video[0]
    container.seek(timestamp, stream=stream)
    for packet in container.demux(stream):
        if packet.dts == timestamp:
            return packet
    raise IndexError(timestamp)


def _is_idr(frame: "av.Packet[Any]") -> bool:
    """For H.264 as MP4 stores it, with each NAL unit after its length."""
    data, position = bytes(frame), 0
    while position + 4 < len(data):
        if (kind := data[position + 4] & 0x1F) <= _IDR_SLICE:
            return kind == _IDR_SLICE
        position += 4 + int.from_bytes(data[position : position + 4])
    return True


@lru_cache(maxsize=256)  # an unfinished segment's `end` changes as its file grows
def _read_index(segment: Segment) -> SegmentIndex:
    with opened(segment) as container:
        stream = container.streams.video[0]
        video, tick = stream.codec_context, float(stream.time_base or 0)
        audio = next((track.codec_context for track in container.streams.audio), None)
        codec, keyframes = video.codec.canonical_name, keyframe_timestamps(stream)
        first, last = keyframes[0], stream.index_entries[-1].timestamp
        frame_ticks = (last - first) / max(len(stream.index_entries) - 1, 1)
        packet = keyframe_at(container, first)
        sample = keyframe_at(container, keyframes[:2][-1])  # a stream's very first is always an IDR frame
        return SegmentIndex(
            segment,
            codec,
            (codec, video.width, video.height, video.extradata, track_matrix(segment.current_path())),
            (audio.name, audio.sample_rate, audio.extradata) if audio else None,
            packet.pts != packet.dts,
            codec != "h264" or _is_idr(sample),
            [(each - first) * tick for each in keyframes],
            (last - first + frame_ticks) * tick,
        )
