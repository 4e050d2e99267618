"""A clip as a small picture that moves: a looping WebP of a few frames from start to end."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

import av
import numpy as np
from PIL import Image

from sightd.daemon.clips.index import SegmentIndex, keyframe_at, keyframe_timestamps, opened, read_indexes
from sightd.daemon.clips.library import Clip
from sightd.models.errors import SightdError
from sightd.pipeline.video import Frame, VideoDecoder

LONGER_SIDE = 320
MAX_FRAMES = 12
MIN_KEYFRAMES = 6
"""With this many in the clip, no other frame is decoded."""
MAX_DECODED_FRAMES = 1500
FRAME_MS = 250

T = TypeVar("T")


def make_preview(clip: Clip) -> bytes:
    indexes = list(read_indexes(_evenly(clip.segments)))
    keyframes = [
        (index, number)
        for index in indexes
        for number, time in enumerate(index.keyframes)
        if clip.start <= index.segment.start + time <= clip.end
    ]
    images: list[Image.Image] = []
    with suppress(av.FFmpegError, IndexError):  # a segment has just expired
        if len(keyframes) >= MIN_KEYFRAMES:
            images.extend(image for each in _evenly(keyframes) for image in _keyframe(*each))
        if len(images) < MIN_KEYFRAMES:
            images.clear()
            images.extend(_decode_through(clip, indexes))
    if not images:
        raise SightdError("the video of that time cannot be read")
    file, others = io.BytesIO(), [image.resize(images[0].size) for image in images[1:]]
    images[0].save(file, "WEBP", save_all=True, append_images=others, duration=FRAME_MS, quality=50, method=0)
    return file.getvalue()


def _evenly(items: Sequence[T]) -> list[T]:
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, min(len(items), MAX_FRAMES))]


def _keyframe(index: SegmentIndex, number: int) -> Iterator[Image.Image]:
    """None, if it is only part of a picture, as with intra refresh."""
    with opened(index.segment) as container:
        decoder = VideoDecoder(container, "the clip")
        packet = keyframe_at(container, keyframe_timestamps(decoder.stream)[number])
        pictures = decoder.decode(packet) or decoder.decode(av.Packet()) or []
        yield from (_shrunk(each, decoder) for each in pictures[:1] if not each.is_corrupt)


def _decode_through(clip: Clip, indexes: list[SegmentIndex]) -> Iterator[Image.Image]:
    due, decoded, step = clip.start, 0, (clip.end - clip.start) / MAX_FRAMES
    for index in indexes:
        with opened(index.segment) as container:
            decoder = VideoDecoder(container, "the clip")
            container.seek(round(max(clip.start - index.segment.start, 0) * av.time_base))
            for packet in container.demux(decoder.stream):
                for picture in decoder.decode(packet) or ():
                    time, decoded = index.segment.start + (picture.time or 0), decoded + 1
                    if (time >= due and not picture.is_corrupt) or decoded == MAX_DECODED_FRAMES:
                        due = time + step
                        yield _shrunk(picture, decoder)
                    if due > clip.end or decoded == MAX_DECODED_FRAMES:
                        return


def _shrunk(picture: av.VideoFrame, decoder: VideoDecoder) -> Image.Image:
    frame = Frame(0, 0, picture, decoder.pixel_aspect(picture))
    image = Image.fromarray(frame.colour(max(max(frame.size) // LONGER_SIDE, 1))[..., ::-1])
    image.thumbnail((LONGER_SIDE, LONGER_SIDE))
    return image
