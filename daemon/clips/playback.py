"""Stored video as HLS, for a player that can start anywhere.

A playlist covers a few minutes of video without a gap or a change of format, so that a player's time maps
to Unix time by one offset. Its fragments are cut from the segments on request, and nothing is written.
"""

import io
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import av
from av.container import InputContainer, OutputContainer

from sightd.daemon.clips.boxes import top_level_boxes
from sightd.daemon.clips.encoder import TIME_BASE
from sightd.daemon.clips.index import SegmentIndex, keyframe_timestamps, opened, read_indexes
from sightd.daemon.clips.library import MAX_JOINED_GAP_S, ClipLibrary, Segment
from sightd.daemon.clips.muxer import add_video_track
from sightd.daemon.clips.transcoder import Transcoder
from sightd.models.errors import SightdError

PLAYLIST_S = 600
FRAGMENT_S = 4
"""At least, since a fragment starts with a keyframe. All of the first is loaded before a picture shows."""
KEYFRAME_FRAGMENT_S = 20
MIN_KEYFRAME_STEP_S = 0.95
MAX_KEYFRAME_STEP_S = 5
"""Keyframes that are further apart would skip a whole visit."""
FIRST_TIMESTAMP_S = 60
"""MP4 has no negative times, and B-frames are decoded before they are shown."""

_MUXER_OPTIONS = {
    "movflags": "empty_moov+default_base_moof+frag_custom+frag_discont+skip_trailer",
    "use_editlist": "0",
    "avoid_negative_ts": "disabled",
}


Packets = Iterator["av.Packet[Any]"]


class Rendition(NamedTuple):
    convert: bool = False
    """To H.264."""
    sound: bool = False
    keyframes: bool = False
    """Only those, for high speeds."""


class Part(NamedTuple):
    """A range of one segment's groups of pictures."""

    segment: float
    """Its start."""
    first: int
    stop: int


class Fragment(NamedTuple):
    part: Part
    start: float
    end: float


class Playlist(NamedTuple):
    fragments: list[Fragment]
    rendition: Rendition
    """What was asked for, as far as this video allows."""
    codec: str

    def m3u8(self, header_url: str, fragment_url: Callable[[Fragment], str]) -> str:
        longest = max(each.end - each.start for each in self.fragments)
        lines = ["#EXTM3U", "#EXT-X-VERSION:7", "#EXT-X-PLAYLIST-TYPE:VOD"]
        lines += [f"#EXT-X-TARGETDURATION:{math.ceil(longest)}", f'#EXT-X-MAP:URI="{header_url}"']
        for each in self.fragments:
            lines += [f"#EXTINF:{each.end - each.start:.3f},", fragment_url(each)]
        return "\n".join([*lines, "#EXT-X-ENDLIST", ""])


def find_playlist(library: ClipLibrary, camera: str, time: float, wanted: Rendition) -> Playlist | None:
    """From the start of the segment that holds a Unix time. None if there is no video of that time."""
    indexes = _continuous(library.segments(camera, time, time + PLAYLIST_S), time, wanted.sound)
    if not indexes:
        return None
    first = indexes[0]
    # Browsers start a stream only at an IDR frame, and play no MJPEG.
    has_idr_frames = all(index.has_idr_frames for index in indexes)
    convert = wanted.convert or first.codec == "mjpeg" or not has_idr_frames
    keyframes = (
        wanted.keyframes and has_idr_frames and first.duration <= MAX_KEYFRAME_STEP_S * len(first.keyframes)
    )
    has_aac = first.audio_format is not None and first.audio_format[0] == "aac"
    rendition = Rendition(convert, wanted.sound and has_aac and not keyframes, keyframes)
    length = KEYFRAME_FRAGMENT_S if keyframes else FRAGMENT_S
    fragments = [each for index in indexes for each in _fragments(index, length)]
    return Playlist(fragments, rendition, first.codec)


def cut_fragment(
    library: ClipLibrary,
    camera: str,
    part: Part,
    origin: float,
    rendition: Rendition,
    *,
    header: bool = False,
) -> bytes | None:
    """Its `moof` and `mdat`, or else the header that they need. `origin` is the playlist's Unix time.

    None if its segment is gone.
    """
    start, first, stop = part
    nearby = library.segments(camera, start - MAX_JOINED_GAP_S, start + MAX_JOINED_GAP_S)
    previous = next((each for each in nearby if each.end == start), None)
    segment = next((each for each in nearby if each.start == start), None)
    if not segment:
        return None
    file = io.BytesIO()
    try:
        with (
            opened(segment) as source,
            av.open(file, "w", format="mp4", container_options=_MUXER_OPTIONS) as output,
        ):
            transcoder = Transcoder(source, "ultrafast") if rendition.convert else None
            tracks = _add_tracks(output, source, transcoder, rendition.sound)
            packets = _read_packets(source, first, stop, rendition.sound)
            if rendition.keyframes:
                packets = _keyframes_only(packets)
            packets = islice(packets, 1 if header else None)
            if transcoder:
                packets = _converted(
                    packets, transcoder, () if header else _lead_in(segment, first, previous)
                )
            for packet in packets:
                shift = round((segment.start - origin + FIRST_TIMESTAMP_S) / packet.time_base)
                packet.pts, packet.dts = (packet.pts or 0) + shift, (packet.dts or 0) + shift
                packet.stream = tracks[packet.stream.type]
                output.mux_one(packet)
    except (av.FFmpegError, IndexError):
        raise SightdError("that part of the video cannot be read") from None
    header_size = max((end for kind, end in top_level_boxes(file) if kind == b"moov"), default=0)
    return file.getvalue()[:header_size] if header else file.getvalue()[header_size:]


def _continuous(segments: list[Segment], time: float, with_sound: bool) -> list[SegmentIndex]:
    """The one at this time, and those that follow it. After a clock was set back, others lie in between."""
    found: list[SegmentIndex] = []
    for segment in segments:
        gap = segment.start - (found[-1].segment.end if found else time)
        if gap >= MAX_JOINED_GAP_S:
            break
        if found and gap <= -MAX_JOINED_GAP_S:
            continue
        for index in read_indexes([segment]):
            if found and (
                index.video_format != found[0].video_format
                or (with_sound and index.audio_format != found[0].audio_format)
            ):
                return found
            if segment.start + index.duration > time:
                found.append(index)
    return found


def _fragments(index: SegmentIndex, length: float) -> Iterator[Fragment]:
    start, times = index.segment.start, [*index.keyframes, index.duration]
    first = 0
    for stop in range(1, len(times)):
        if times[stop] - times[first] >= length - 0.1 or stop == len(times) - 1:
            yield Fragment(Part(start, first, stop), start + times[first], start + times[stop])
            first = stop


def _lead_in(segment: Segment, first: int, previous: Segment | None) -> Iterator[bytes]:
    """The frames from the keyframe before, if this one depends on them."""
    before = segment if first else previous
    if not before or all(index.has_idr_frames for index in read_indexes([segment])):
        return
    with opened(before) as source:
        stop = first or len(keyframe_timestamps(source.streams.video[0]))
        yield from map(bytes, _read_packets(source, stop - 1, stop, sound=False))


def _read_packets(source: InputContainer, first: int, stop: int, sound: bool) -> Packets:
    video = source.streams.video[0]
    keyframes, tick = keyframe_timestamps(video), video.time_base or TIME_BASE
    start, end = keyframes[first] * tick, keyframes[stop] * tick if stop < len(keyframes) else math.inf
    source.seek(keyframes[first], stream=video)
    unfinished = {video, *source.streams.audio[:sound]}
    for packet in source.demux(*unfinished):
        if packet.dts is None or packet.is_corrupt:  # the end, or a fragment that is still being written
            continue
        if (time := packet.dts * packet.time_base) >= end:
            unfinished.discard(packet.stream)
            if not unfinished:
                return
        elif time >= start:
            yield packet


def _keyframes_only(packets: Packets) -> Packets:
    """Each lasts until the next."""
    held = None
    for packet in packets:
        if held and not (packet.is_keyframe and (held.duration or 0) * held.time_base >= MIN_KEYFRAME_STEP_S):
            held.duration = (packet.dts or 0) - (held.dts or 0) + (packet.duration or 0)
        else:
            yield from filter(None, [held])
            held = packet
    yield from filter(None, [held])


def _converted(packets: Packets, transcoder: Transcoder, lead_in: Iterable[bytes]) -> Packets:
    all_packets = list(packets)  # first, since seeking resets the decoder
    transcoder.prime(lead_in)
    encoded: list[av.Packet[Any]] = []
    end = 0
    for packet in all_packets:
        if packet.stream.type == "audio":
            yield packet
        else:
            time = (packet.pts or 0) * packet.time_base
            encoded += transcoder.convert(bytes(packet), float(time))
            end = max(end, round((time + (packet.duration or 0) * packet.time_base) / TIME_BASE))
    encoded += transcoder.flush()
    for packet, next_pts in zip(encoded, [*(each.pts for each in encoded[1:]), end], strict=False):
        packet.stream, packet.duration = transcoder.stream, max((next_pts or 0) - (packet.pts or 0), 1)
        yield packet


def _add_tracks(
    output: OutputContainer, source: InputContainer, transcoder: Transcoder | None, sound: bool
) -> dict[str, Any]:
    tracks: dict[str, Any] = {
        "video": add_video_track(output, transcoder.stream if transcoder else source.streams.video[0])
    }
    if sound:
        tracks["audio"] = output.add_stream_from_template(source.streams.audio[0], opaque=True)
    return tracks
