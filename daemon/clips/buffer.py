"""A camera's last few seconds of packets, and those that wait to be written."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from sightd.daemon.clips.packets import ClipPacket, StreamFormat

MAX_BUFFER_BYTES = 64 << 20
PACKET_OVERHEAD_BYTES = 200
"""Python's own, so that a flood of tiny packets is capped too."""
MAX_KEYFRAME_WAIT_S = 60
"""A connection starts between two keyframes. What comes before the first is a loss only after this long."""


@dataclass
class _Gop:
    """A keyframe and the packets up to the next one. It is recorded whole or not at all."""

    number: int
    format: StreamFormat
    is_wanted: bool
    ended_at: float
    clock_offset: float = math.inf
    packets: list[ClipPacket] = field(default_factory=list)
    size: int = 0


class PacketRun(NamedTuple):
    """Consecutive packets of one group of pictures. Its first run starts with the keyframe."""

    gop: int
    """Consecutive numbers mean that nothing is missing in between."""
    format: StreamFormat
    packets: list[ClipPacket]
    clock_offset: float
    """`time.monotonic` minus the packets' time, for the packet that was delayed least."""


class PacketBuffer:
    """The capture thread adds, the event loop asks for spans of time, and the writer takes.

    Times are by `time.monotonic`. No call waits for I/O.
    """

    def __init__(self, history: float, max_bytes: int = MAX_BUFFER_BYTES) -> None:
        self.history = history
        """Seconds to keep, in case an object appears."""
        self.size = 0
        self.lost_packets = 0
        """That were wanted, but dropped because the buffer was full."""
        self.skipped_packets = 0
        """That were wanted, but whose keyframe never came, or had been dropped."""
        self.format: StreamFormat | None = None
        """Of the latest packet. None between connections."""
        self._max_bytes = max_bytes
        self._gops: deque[_Gop] = deque()
        self._current: _Gop | None = None
        self._count = 0
        self._keyframe_due_at = math.inf
        self._last_added_at = -math.inf
        self._wanted_until = -math.inf
        self._lock = threading.Lock()

    @property
    def is_recording(self) -> bool:
        """Whether more packets are expected for the last run that was taken."""
        current = self._current
        return current is not None and current.is_wanted

    @property
    def is_wanted(self) -> bool:
        """Whether packets may yet be recorded without another call of `want`."""
        return self.is_recording or time.monotonic() <= self._wanted_until

    @property
    def has_keyframe(self) -> bool:
        """Whether the packets that arrive now can be recorded."""
        return self._current is not None

    @property
    def has_video(self) -> bool:
        return self._last_added_at > time.monotonic() - self.history

    def add(self, packet: ClipPacket, stream_format: StreamFormat, now: float) -> None:
        with self._lock:
            if self.format is None:
                self._keyframe_due_at = now + MAX_KEYFRAME_WAIT_S
            self.format = stream_format
            if packet.is_keyframe and not packet.is_audio:
                self._start_gop(stream_format, now)
            gop = self._current
            if gop is None:
                self.skipped_packets += self._keyframe_due_at <= now <= self._wanted_until
                return
            size = len(packet.data) + PACKET_OVERHEAD_BYTES
            gop.packets.append(packet)
            gop.size += size
            gop.ended_at = self._last_added_at = now
            if not packet.is_audio:
                gop.clock_offset = min(gop.clock_offset, now - packet.time)
            self.size += size
            while self.size > self._max_bytes:
                self._drop_oldest()

    def end_stream(self) -> None:
        with self._lock:
            self._current = self.format = None

    def take_losses(self) -> tuple[int, int]:
        """`lost_packets` and `skipped_packets`, which start again from 0."""
        with self._lock:
            losses = self.lost_packets, self.skipped_packets
            self.lost_packets = self.skipped_packets = 0
            return losses

    def want(self, since: float, until: float) -> None:
        """Record from `since`, as far as that is still buffered. `until` replaces the one given before."""
        with self._lock:
            self._wanted_until = until
            for gop in self._gops:
                if gop.ended_at >= since or (gop is self._current and until >= gop.ended_at):
                    gop.is_wanted = True

    def take(self) -> list[PacketRun]:
        """The wanted packets that have not been taken yet."""
        with self._lock:
            runs = []
            while any(gop.is_wanted and gop.packets for gop in self._gops):
                while not self._gops[0].is_wanted:
                    self._drop_oldest()
                while self._gops and self._gops[0].is_wanted:
                    gop = self._gops[0]
                    if gop.packets:
                        runs.append(PacketRun(gop.number, gop.format, gop.packets, gop.clock_offset))
                    self.size -= gop.size
                    gop.packets, gop.size = [], 0
                    if gop is self._current:
                        break
                    self._gops.popleft()
            return runs

    def _start_gop(self, stream_format: StreamFormat, now: float) -> None:
        while self._gops and not self._gops[0].is_wanted and self._gops[0].ended_at < now - self.history:
            self._drop_oldest()
        self._count += 1
        self._keyframe_due_at = now
        self._current = _Gop(self._count, stream_format, is_wanted=now <= self._wanted_until, ended_at=now)
        self._gops.append(self._current)

    def _drop_oldest(self) -> None:
        gop = self._gops.popleft()
        self.size -= gop.size
        if gop.is_wanted:
            self.lost_packets += len(gop.packets)
        if gop is self._current:
            self._current = None
