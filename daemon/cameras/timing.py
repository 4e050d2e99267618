"""What a stream's timestamps say: whether decoding has fallen behind, and whether a frame went missing."""

import math
from collections import deque

MAX_LAG_S = 1.0
CATCH_UP_S = 3.0
"""Decoding skips only if it has been behind for this long, and has gained nothing."""
CAUGHT_UP_LAG_S = 0.25
CLOCK_JUMP_S = 10.0
"""A larger step between timestamps is a discontinuity, and not time that has passed."""
MAX_CLOCK_DRIFT = 0.002
"""A camera's clock may run slower than ours by this fraction without being taken for lag."""
MIN_STEADY_INTERVALS = 5
MAX_CORRUPTION_S = 30.0
"""Streams with intra refresh recover without a keyframe."""


class StreamClock:
    """Relates a stream's timestamps to ours, and decides when to skip ahead to a keyframe.

    Cameras' clocks jump, drift and claim rates that they don't keep. So lag counts only while packets are
    queued: it is reset when several reads in a row block, or when skipping does not reduce it. Without
    real timestamps, one blocked read is enough.
    """

    def __init__(self, has_timestamps: bool = True) -> None:
        self.lag = 0.0
        self.offset = 0.0
        """Our time minus the stream's, with no lag."""
        self._timestamp: float | None = None
        self._now = 0.0
        self._reads_blocked: deque[bool] = deque(maxlen=4 if has_timestamps else 1)
        self._is_skipping = False
        self._checked_at: float | None = None
        self._checked_lag = 0.0

    def update(self, timestamp: float, now: float, waited: float) -> None:
        """Note a packet that took `waited` seconds to read."""
        if self._timestamp is None or abs(timestamp - self._timestamp) > CLOCK_JUMP_S:
            self._timestamp = timestamp
            self.lag = 0.0
        else:
            step = max(timestamp - self._timestamp, 0.0)  # B-frames arrive out of order
            self._timestamp += step
            self._reads_blocked.append(waited > max(step / 2, 0.01))
            self.lag = max(self.lag + now - self._now - step - MAX_CLOCK_DRIFT * waited, 0.0)
            if self._reads_blocked.count(True) == self._reads_blocked.maxlen:
                self.lag = 0.0
        self._now = now
        self.offset = now - self.lag - self._timestamp

    def should_skip(self, is_keyframe: bool) -> bool:
        """Whether to leave the latest packet undecoded."""
        if self.lag <= MAX_LAG_S and not self._is_skipping:
            self._checked_at = None
        elif self._checked_at is None:
            self._checked_at, self._checked_lag = self._now, self.lag
        elif self._now - self._checked_at > (1 if self._is_skipping else CATCH_UP_S):
            if self.lag > self._checked_lag - 0.1:  # it is not catching up
                if self._is_skipping or any(self._reads_blocked):
                    self.lag = 0.0
                else:
                    self._is_skipping = True
            self._checked_at, self._checked_lag = self._now, self.lag
        if is_keyframe and self.lag <= CAUGHT_UP_LAG_S:
            self._is_skipping = False
        return self._is_skipping


class CorruptionDetector:
    """Whether frames may show decoding artefacts: from a lost or corrupt packet until the next keyframe.

    Decoders conceal a lost frame silently, so a gap in a steady run of timestamps counts too.
    """

    def __init__(self) -> None:
        self._corrupt_until = -math.inf
        self._time = self._interval = 0.0
        self._steady_intervals = 0

    def check(self, time: float, *, keyframe: bool, corrupt: bool) -> bool:
        interval = time - self._time
        gap = self._steady_intervals >= MIN_STEADY_INTERVALS and interval > 1.75 * self._interval
        is_steady = abs(interval - self._interval) < 0.25 * interval
        self._steady_intervals = self._steady_intervals + 1 if is_steady else 0
        self._time, self._interval = time, interval
        if corrupt or (gap and not keyframe):
            self._corrupt_until = time + MAX_CORRUPTION_S
        elif keyframe:
            self._corrupt_until = -math.inf
        return time < self._corrupt_until
