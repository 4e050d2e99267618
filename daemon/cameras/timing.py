"""When a camera's packets were sent, by our clock."""

from collections import deque

CLOCK_JUMP_S = 10.0
"""A larger step between timestamps is a discontinuity, and not time that has passed."""
MAX_CLOCK_DRIFT = 0.002
"""A camera's clock may run slower than ours by this fraction without being taken for delay."""
ON_TIME_S = 0.25
CATCH_UP_S = 3.0


class StreamClock:
    """Relates a stream's timestamps to ours, so that the burst after a pause of the link keeps its timing.

    Cameras' clocks jump, drift and claim rates that they don't keep. So a delay counts only while packets are
    queued: it is forgotten when several reads in a row block, or when it hasn't been made up in `CATCH_UP_S`.
    Without real timestamps, one blocked read is enough.
    """

    def __init__(self, has_timestamps: bool = True) -> None:
        self._delay = self._now = 0.0
        self._timestamp: float | None = None
        self._is_late = False
        self._delayed_since: float | None = None
        self._reads_blocked: deque[bool] = deque(maxlen=4 if has_timestamps else 1)

    def time_of(self, timestamp: float, now: float, waited: float) -> float:
        """When a packet that took `waited` seconds to read would have arrived with no delay."""
        if self._timestamp is None or abs(timestamp - self._timestamp) > CLOCK_JUMP_S:
            self._timestamp, self._delay = timestamp, 0.0
        else:
            step = max(timestamp - self._timestamp, 0.0)  # B-frames arrive out of order
            self._timestamp += step
            was_late, self._is_late = self._is_late, now - self._now - step > ON_TIME_S
            if self._is_late and not was_late:  # only the reads from here on tell whether it was a pause
                self._reads_blocked.clear()
            self._reads_blocked.append(waited > max(step / 2, 0.01))
            self._delay = max(self._delay + now - self._now - step - MAX_CLOCK_DRIFT * waited, 0.0)
        self._delayed_since = (self._delayed_since or now) if self._delay > ON_TIME_S else None
        is_lasting = now - (self._delayed_since or now) > CATCH_UP_S
        if is_lasting or self._reads_blocked.count(True) == self._reads_blocked.maxlen:
            self._delay = 0.0
        self._now = now
        return now - self._delay + timestamp - self._timestamp
