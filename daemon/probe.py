"""Connects to sources once, to say what they deliver or why they don't."""

import asyncio
import time
from collections.abc import Callable, Sequence
from itertools import pairwise, repeat
from typing import NotRequired, TypedDict

from sightd.daemon.cameras.connection import Connection
from sightd.daemon.cameras.reader import SLOW_START_TIMEOUT_S, SourceReader
from sightd.daemon.cameras.sources import Source
from sightd.daemon.limits import check_frame_size
from sightd.models.errors import SightdError
from sightd.pipeline.aspect import likely_aspect
from sightd.pipeline.video import Frame

MEASURE_S = 2.5
MIN_FRAMES, MAX_FRAMES = 50, 150
MAX_KEYFRAME_WAIT_S = 30.0
MAX_AT_ONCE = 32

OnFrame = Callable[[Frame], object]


class ProbeResult(TypedDict):
    """Either `error`, or the rest."""

    error: NotRequired[str]
    codec: NotRequired[str]
    width: NotRequired[int]
    height: NotRequired[int]
    fps: NotRequired[float]
    keyframe_interval: NotRequired[float]
    """Seconds. If only one keyframe was seen, for how long none followed it."""
    likely_aspect: NotRequired[str]
    """If the size is one that recorders squeeze, and the stream doesn't say so."""


def probe_sources(sources: Sequence[Source], rotations: Sequence[int] = ()) -> list[ProbeResult]:
    """`rotations` has the `rotate` setting of each source, if any has one."""

    async def probe_all() -> list[ProbeResult]:
        slots = asyncio.Semaphore(MAX_AT_ONCE)
        pairs = zip(sources, rotations or repeat(0), strict=False)
        return await asyncio.gather(*(probe_source(source, rotate, slots) for source, rotate in pairs))

    return asyncio.run(probe_all())


async def probe_source(
    source: Source, rotate: int, slots: asyncio.Semaphore, on_frame: OnFrame | None = None
) -> ProbeResult:
    """`on_frame` is given the last frame, on another thread."""
    results: list[ProbeResult] = []
    reader = SourceReader(
        source, lambda connection: results.append(_measure(connection, rotate, on_frame)), lambda _: None
    )
    reader.stall_timeout = SLOW_START_TIMEOUT_S
    async with slots:
        try:
            await reader.read_once()
        except SightdError as error:
            return {"error": str(error)}
    return results[0]


def _measure(connection: Connection, rotate: int, on_frame: OnFrame | None) -> ProbeResult:
    decoder = connection.decoder
    decoder.rotate = rotate
    deadline = time.monotonic() + MAX_KEYFRAME_WAIT_S
    frame, times, keyframes = None, list[float](), []
    try:
        for packet, now, _ in connection.packets(real_time=False):
            for picture in (packet.stream is decoder.stream and decoder.decode(packet)) or ():
                frame = decoder.frame(0, 0, picture)
                check_frame_size(*frame.size)
                deadline = min(deadline, now + MEASURE_S)
                stated = len(times) * decoder.frame_interval if picture.pts is None else picture.time
                times.append(stated if connection.has_timestamps else now)
                keyframes += times[-1:] if picture.key_frame else []
            if now > deadline or len(times) >= (MIN_FRAMES if len(keyframes) > 1 else MAX_FRAMES):
                break
    except SightdError:
        if len(times) < 2:
            raise
    if frame is None:
        raise SightdError("it connects, but sends no frame that can be decoded")
    if on_frame:
        on_frame(frame)
    span = times[-1] - times[0]
    fps = (len(times) - 1) / span if span > 0 else 1 / decoder.frame_interval
    width, height = frame.source_size
    result = ProbeResult(
        codec=decoder.codec.codec.canonical_name, width=width, height=height, fps=round(fps, 1)
    )
    if keyframes and span > 0:
        gaps = [later - earlier for earlier, later in pairwise([*keyframes, times[-1]])]
        result["keyframe_interval"] = round(max(gaps), 2)
    if aspect := likely_aspect(frame):
        result["likely_aspect"] = aspect
    return result
