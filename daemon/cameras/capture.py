"""Numbers and times a camera's video packets, on the thread of its connection, for a worker to decode."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import av

from sightd.daemon.cameras.connection import Connection, TimedPackets
from sightd.daemon.cameras.timing import StreamClock
from sightd.daemon.workers.protocol import Packet, PacketHeader
from sightd.pipeline.pixels import Orientation
from sightd.pipeline.video import VideoFormat
from sightd.pipeline.video_damage import FileDamage

CONTAINERS_WITH_ROTATION = "mov", "matroska"
MAX_PAUSE_S = 0.2
"""While packets are only being held, they are read a few at a time, which wakes the CPU less often."""
MAX_PAUSED_PACKET_BYTES = 8 << 10
"""Larger ones might fill the socket's buffer meanwhile."""


class Capture:
    """Packet numbers keep increasing from one connection to the next.

    `deliver` may return a time before which it has no use for the next packets.
    """

    def __init__(
        self, deliver: Callable[[Packet], float | None], on_first_packet: Callable[[], object] = lambda: None
    ) -> None:
        self.connection: tuple[int, VideoFormat] | None = None
        """The number and format of the one that is delivering video."""
        self.codec = ""
        self.keyframes = 0
        self.damage: FileDamage | None = None
        """Of a file that has been read to its end."""
        self._deliver, self._on_first_packet = deliver, on_first_packet
        self._number = 0

    def consume(self, connection: Connection, packets: TimedPackets) -> None:
        """Returns at the end of a file, or when the connection is stopped."""
        decoder, clock = connection.decoder, StreamClock(connection.has_timestamps)
        tick, timestamp = float(decoder.stream.time_base or 0), 0.0
        is_file = connection.source.kind == "file"
        damage = FileDamage(connection.container, decoder.stream, decoder.frame_interval) if is_file else None
        identity = None
        for packet, now, waited in packets:
            if damage:
                damage.note_packet(packet)
            if packet.stream is not decoder.stream or not packet.size:
                continue
            pts = None if packet.pts is None else packet.pts * tick
            timestamp = timestamp + decoder.frame_interval if pts is None else pts
            sent_at = clock.time_of(timestamp, now, waited)
            identity = identity or (self._number + 1, _format_of(connection, packet))
            with connection.delivery_lock:
                if connection.stopping.is_set():
                    return
                is_first = self.connection is not identity
                if is_first:
                    self.connection, self.codec = identity, decoder.codec.codec.canonical_name
                self._number += 1
                self.keyframes += packet.is_keyframe
                header = PacketHeader(self._number, packet.size, packet.is_keyframe, pts, sent_at, now)
                needed_at = self._deliver(Packet(header, bytes(packet), identity))
                if is_first:
                    self._on_first_packet()
            is_on_time = now - sent_at < MAX_PAUSE_S / 2  # or more packets are waiting to be read
            if needed_at and is_on_time and packet.size < MAX_PAUSED_PACKET_BYTES:
                time.sleep(max(min(needed_at - now, MAX_PAUSE_S), 0))
        if not connection.stopping.is_set():
            self.damage = damage

    def end(self) -> None:
        """After a connection has been stopped: have the worker finish its frames."""
        if self.connection:
            self._number += 1
            now = time.monotonic()
            self._deliver(Packet(PacketHeader(self._number, 0, False, None, now, now), b"", self.connection))
            self.connection = None


def _format_of(connection: Connection, first: "av.Packet[Any]") -> VideoFormat:
    decoder = connection.decoder
    video = decoder.video_format()
    if connection.container.format.name.startswith(CONTAINERS_WITH_ROTATION):
        pictures = (decoder.decode(first) or []) + decoder.flush()
        if pictures and any(orientation := Orientation.of(pictures[0])):
            return replace(video, orientation=orientation)
    return video
