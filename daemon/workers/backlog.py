"""A camera's packets in the daemon: those that wait for its worker, and those that another would need."""

import math
from collections import deque
from typing import NamedTuple

from sightd.daemon.workers.protocol import PROGRESS_BYTES, PacketHeader
from sightd.pipeline.video import VideoFormat

WINDOW_S = 2.0
WINDOW_BYTES = 4 * PROGRESS_BYTES
"""No more than this is sent before the worker acknowledges some, so a slow link fills no queue."""
MAX_WAIT_S = 10.0
"""A keyframe replaces the waiting packets if detection is this far behind."""
OVERLOADED_MAX_WAIT_S = 3.0
"""The same, if that has happened within the last `OVERLOAD_MEMORY_S`."""
OVERLOAD_MEMORY_S = 30.0
MAX_BYTES = 64 << 20
PACKET_OVERHEAD_BYTES = 400
"""Python's own, so that a flood of tiny packets is capped too."""


class Packet(NamedTuple):
    header: PacketHeader
    data: bytes
    connection: tuple[int, VideoFormat]


class _PacketQueue(deque[Packet]):
    """It knows its size, provided that only these methods change it."""

    size = 0

    def put(self, packet: Packet) -> None:
        self.append(packet)
        self.size += packet.header.size + PACKET_OVERHEAD_BYTES

    def take(self) -> Packet:
        packet = self.popleft()
        self.size -= packet.header.size + PACKET_OVERHEAD_BYTES
        return packet


class PacketBacklog:
    """Packets wait, are in flight, and are then kept until a checkpoint is past the next keyframe.

    Waiting packets are dropped only in favour of a keyframe that has arrived, or when memory is at its limit.
    So a delay never blinds a camera whose keyframes are far apart.
    """

    def __init__(self) -> None:
        self.dropped = 0
        """Packets that no worker got."""
        self._waiting, self._in_flight, self._kept = _PacketQueue(), _PacketQueue(), _PacketQueue()
        self._keyframes: deque[int] = deque()
        """The numbers of the kept ones."""
        self._acknowledged = 0
        self._keyframe_time = self._dropped_at = -math.inf
        self._needs_keyframe = False

    @property
    def is_drained(self) -> bool:
        return not self._waiting and not self._in_flight

    @property
    def size(self) -> int:
        return self._waiting.size + self._in_flight.size + self._kept.size

    def add(self, packet: Packet) -> None:
        header = packet.header
        if header.is_keyframe:
            self._keyframe_time, self._needs_keyframe = header.time, False
            is_overloaded = header.arrived_at - self._dropped_at < OVERLOAD_MEMORY_S
            if self.delay(header.arrived_at) > (OVERLOADED_MAX_WAIT_S if is_overloaded else MAX_WAIT_S):
                self._drop_waiting(header.arrived_at)
        if self.size + header.size > MAX_BYTES:
            self._kept, self._keyframes = _PacketQueue(), deque()
        if self.size + header.size > MAX_BYTES:
            self._drop_waiting(header.arrived_at)
            self._needs_keyframe = not header.is_keyframe
        if self._needs_keyframe and header.size:
            self.dropped += 1
        else:
            self._waiting.put(packet)

    def take(self, idle_interval: float = 0) -> list[Packet]:
        """The packets to send now. For a worker that is idle, they wait for the next keyframe."""
        waiting, in_flight = self._waiting, self._in_flight
        taken = []
        while waiting:
            header = waiting[0].header
            is_after_keyframe = not header.is_keyframe and header.time >= self._keyframe_time
            newest = waiting[-1].header
            if (
                idle_interval
                and is_after_keyframe
                and newest.size
                and newest.time - self._keyframe_time <= idle_interval
            ):
                break
            if in_flight and (
                header.arrived_at - in_flight[0].header.arrived_at > WINDOW_S or in_flight.size > WINDOW_BYTES
            ):
                break
            taken.append(waiting.take())
            in_flight.put(taken[-1])
        return taken

    def acknowledge(self, number: int) -> None:
        """The worker has taken the packets up to this one."""
        while self._in_flight and self._in_flight[0].header.number <= number:
            packet = self._in_flight.take()
            self._kept.put(packet)
            self._acknowledged = max(self._acknowledged, packet.header.number)
            if packet.header.is_keyframe:
                self._keyframes.append(packet.header.number)

    def release(self, number: int) -> None:
        """Forget the packets that a decoder doesn't need in order to go on after this one."""
        keyframe = 0
        while self._keyframes and self._keyframes[0] <= number:
            keyframe = self._keyframes.popleft()
        while self._kept and self._kept[0].header.number < keyframe:
            self._kept.take()

    def rewind(self) -> None:
        """Everything is to be sent again, to another worker."""
        packets = [*self._kept, *self._in_flight, *self._waiting]
        self.clear()
        for packet in packets:
            self._waiting.put(packet)

    def clear(self) -> None:
        self._waiting, self._in_flight, self._kept = _PacketQueue(), _PacketQueue(), _PacketQueue()
        self._keyframes.clear()

    def delay(self, now: float) -> float:
        """Seconds since the oldest packet arrived that no worker has taken."""
        for queue in self._in_flight, self._waiting:
            for packet in queue:
                if packet.header.number > self._acknowledged:
                    return now - packet.header.arrived_at
        return 0.0

    def count_waiting(self) -> int:
        """Of the waiting packets, those that no worker has taken."""
        return sum(
            bool(packet.data) and packet.header.number > self._acknowledged for packet in self._waiting
        )

    def _drop_waiting(self, now: float) -> None:
        self.dropped += self.count_waiting()
        self._waiting, self._dropped_at = _PacketQueue(), now
