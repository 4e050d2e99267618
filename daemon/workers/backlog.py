"""A camera's packets in the daemon: those that wait for its worker, and those that another would need."""

import math
from collections import deque
from collections.abc import Iterable
from itertools import chain

from sightd.daemon.workers.protocol import PROGRESS_BYTES, Packet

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


class _PacketQueue(deque[Packet]):
    """It knows its size, provided that only these methods change it."""

    def __init__(self, packets: Iterable[Packet] = ()) -> None:
        super().__init__(packets)
        self.size = sum(packet.header.size + PACKET_OVERHEAD_BYTES for packet in self)

    def put(self, packet: Packet) -> None:
        self.append(packet)
        self.size += packet.header.size + PACKET_OVERHEAD_BYTES

    def take(self) -> Packet:
        self.size -= self[0].header.size + PACKET_OVERHEAD_BYTES
        return self.popleft()


class PacketBacklog:
    """Packets wait, are in flight, and are then kept until a checkpoint is past the next keyframe.

    Waiting packets are dropped only in favour of a keyframe that has arrived, or when memory is at its limit.
    So a delay never blinds a camera whose keyframes are far apart.
    """

    def __init__(self) -> None:
        self.dropped = 0
        """Packets that no worker got."""
        self._waiting, self._in_flight, self._kept = _PacketQueue(), _PacketQueue(), _PacketQueue()
        self._acknowledged = 0
        self.keyframe_due_at = self._keyframe_time = self._dropped_at = -math.inf
        self._needs_keyframe = False

    @property
    def size(self) -> int:
        return self._waiting.size + self._in_flight.size + self._kept.size

    def add(self, packet: Packet) -> None:
        header = packet.header
        if header.is_keyframe:
            self.keyframe_due_at = 2 * header.time - self._keyframe_time
            self._keyframe_time, self._needs_keyframe = header.time, False
            is_overloaded = header.arrived_at - self._dropped_at < OVERLOAD_MEMORY_S
            if self.delay(header.arrived_at) > (OVERLOADED_MAX_WAIT_S if is_overloaded else MAX_WAIT_S):
                self._drop_waiting(header.arrived_at)
        if self.size + header.size > MAX_BYTES:
            self._kept = _PacketQueue()
        if self.size + header.size > MAX_BYTES:
            self._drop_waiting(header.arrived_at)
            self._needs_keyframe = not header.is_keyframe
        if self._needs_keyframe and header.size:
            self.dropped += 1
        else:
            self._waiting.put(packet)

    def take(self, idle_interval: float = 0) -> list[Packet]:
        """The packets to send now. For a worker that is idle, they wait for the next keyframe."""
        waiting, in_flight, taken = self._waiting, self._in_flight, []
        while waiting:
            header, newest = waiting[0].header, waiting[-1].header
            may_wait = idle_interval and newest.size and newest.time - self._keyframe_time <= idle_interval
            if may_wait and not header.is_keyframe and header.time >= self._keyframe_time:
                break
            seconds = header.arrived_at - in_flight[0].header.arrived_at if in_flight else 0
            if seconds > WINDOW_S or in_flight.size > WINDOW_BYTES:
                break
            taken.append(waiting.take())
            in_flight.put(taken[-1])
        return taken

    def acknowledge(self, number: int) -> None:
        """The worker has taken the packets up to this one."""
        while self._in_flight and self._in_flight[0].header.number <= number:
            self._kept.put(self._in_flight.take())
            self._acknowledged = max(self._acknowledged, self._kept[-1].header.number)

    def release(self, number: int) -> None:
        """Forget the packets that a decoder doesn't need in order to go on after this one."""
        headers = (packet.header for packet in reversed(self._kept))
        keyframe = next((each.number for each in headers if each.is_keyframe and each.number <= number), 0)
        while self._kept and self._kept[0].header.number < keyframe:
            self._kept.take()

    def rewind(self) -> None:
        """Everything is to be sent again, to another worker."""
        self._waiting = _PacketQueue(chain(self._kept, self._in_flight, self._waiting))
        self._in_flight, self._kept = _PacketQueue(), _PacketQueue()

    def delay(self, now: float) -> float:
        """Seconds since the oldest packet arrived that no worker has taken."""
        headers = (packet.header for packet in chain(self._in_flight, self._waiting))
        return next((now - each.arrived_at for each in headers if each.number > self._acknowledged), 0.0)

    def count_waiting(self) -> int:
        """Of the waiting packets, those that no worker has taken."""
        return sum(bool(each.data) and each.header.number > self._acknowledged for each in self._waiting)

    def _drop_waiting(self, now: float) -> None:
        self.dropped += self.count_waiting()
        self._waiting, self._dropped_at = _PacketQueue(), now
