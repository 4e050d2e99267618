"""Decodes a camera's packets, on the thread of its connection, and hands on the frames that are wanted."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import av

from sightd.daemon.cameras.connection import Connection, TimedPackets
from sightd.daemon.cameras.timing import CorruptionDetector, StreamClock
from sightd.daemon.limits import check_frame_size
from sightd.daemon.metrics import CameraMetrics
from sightd.models.errors import SightdError
from sightd.pipeline.threads import CORES
from sightd.pipeline.video import Frame
from sightd.pipeline.video_damage import FileDamage

log = logging.getLogger(__name__)

MAX_KEYFRAME_WAIT_S = 60
_decoding = threading.Semaphore(CORES)
"""Under overload, a hundred runnable decoders would leave the event loop and workers a hundredth each."""


class CapturedFrame(NamedTuple):
    frame: Frame
    decoded_at: float
    """By `time.monotonic`."""
    wall_time: float
    """The same moment in Unix seconds."""
    damaged: bool


class CaptureListener(Protocol):
    """Everything here is used on the capture thread."""

    @property
    def fps(self) -> float | None: ...
    @property
    def aspect(self) -> float | None: ...
    @property
    def rotate(self) -> int: ...
    def wants(self, time: float) -> bool: ...
    def on_first_frame(self, connection: Connection, frame: Frame) -> None: ...
    def on_frame(self, captured: CapturedFrame) -> None: ...


class Capture:
    """Frame numbers and times keep increasing from one connection to the next."""

    def __init__(self, listener: CaptureListener, metrics: CameraMetrics) -> None:
        self.latest: Frame | None = None
        """The last frame decoded, wanted or not."""
        self._listener, self._metrics = listener, metrics
        self._number = 0
        self._time = self._next_frame_due = -math.inf
        self._has_checked_file = False

    def consume(self, connection: Connection, packets: TimedPackets) -> None:
        """Returns at the end of a file, or when the connection is stopped."""
        decoder, corruption = connection.decoder, CorruptionDetector()
        size = None
        for picture, stream_time, clock_offset in self._pictures(connection, packets):
            decoder.aspect, decoder.rotate = self._listener.aspect, self._listener.rotate
            self._time = max(stream_time + clock_offset, self._time + 0.001)
            frame = decoder.frame(self._number, self._time, picture)
            if size != (picture.width, picture.height):
                check_frame_size(*frame.size)
                if size is None:
                    self._listener.on_first_frame(connection, frame)
                size = picture.width, picture.height
            damaged = corruption.check(stream_time, keyframe=picture.key_frame, corrupt=picture.is_corrupt)
            with connection.delivery_lock:
                if connection.stopping.is_set():
                    return
                self._offer(frame, damaged)
        if size is None and not connection.stopping.is_set():
            raise SightdError("it has no frame that can be decoded")

    def _pictures(
        self, connection: Connection, packets: TimedPackets
    ) -> Iterator[tuple[av.VideoFrame, float, float]]:
        """Each picture, its time by the stream's clock, and what to add to that for `time.monotonic`."""
        decoder, clock = connection.decoder, StreamClock(connection.has_timestamps)
        tick, is_intra_only = float(decoder.stream.time_base or 0), decoder.codec.codec.intra_only
        damage = None
        if connection.source.kind == "file" and not self._has_checked_file:
            damage = FileDamage(connection.container, decoder.stream, decoder.frame_interval)
        timestamp, last_picture_at = 0.0, time.monotonic()
        for packet, now, waited in packets:
            if damage:
                damage.note_packet(packet)
            if packet.stream is not decoder.stream:
                continue
            timestamp = timestamp + decoder.frame_interval if packet.pts is None else packet.pts * tick
            if packet.size:
                clock.update(timestamp, now, waited)
                self._metrics.lag = clock.lag
                if clock.should_skip(packet.is_keyframe):
                    self._number += 1
                    self._metrics.dropped.inc()
                    continue
            # A frame that `fps` would discard needs decoding only if other frames refer to it.
            unwanted = packet.size > 0 and timestamp + clock.offset < self._next_frame_due
            pictures = [] if unwanted and is_intra_only else self._decode(connection, packet, unwanted)
            if damage:
                damage.note_decoded(packet, pictures)
            if pictures:
                last_picture_at = now
            elif unwanted:
                self._number += 1
                self._metrics.skipped.inc()
            elif now - last_picture_at > MAX_KEYFRAME_WAIT_S:
                raise SightdError(f"nothing could be decoded for {MAX_KEYFRAME_WAIT_S} s")
            for picture in pictures or ():
                yield picture, timestamp if picture.pts is None else picture.pts * tick, clock.offset
                if not packet.size:  # at the end of a file the decoder returns all its delayed frames at once
                    connection.stopping.wait(decoder.frame_interval)
        if damage and not connection.stopping.is_set():
            self._has_checked_file = True
            if losses := damage.describe():
                log.warning("%s is damaged: %s", connection.source, losses)

    def _decode(
        self, connection: Connection, packet: "av.Packet[Any]", unwanted: bool
    ) -> list[av.VideoFrame] | None:
        connection.decoder.codec.skip_frame = "NONREF" if unwanted else "DEFAULT"
        with _decoding:
            started_at = time.monotonic()
            pictures = connection.decoder.decode(packet)
            self._metrics.observe("decode", time.monotonic() - started_at)
        return pictures

    def _offer(self, frame: Frame, damaged: bool) -> None:
        self.latest = frame
        self._number += 1
        if frame.time < self._next_frame_due or not self._listener.wants(frame.time):
            self._metrics.skipped.inc()
            return
        if fps := self._listener.fps:
            self._next_frame_due = max(self._next_frame_due + 1 / fps, frame.time + 0.5 / fps)
        self._listener.on_frame(CapturedFrame(frame, time.monotonic(), time.time(), damaged))
