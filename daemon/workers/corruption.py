"""Whether a stream has lost a packet."""

import math

MIN_STEADY_INTERVALS = 5
MAX_CORRUPTION_S = 30.0
"""Streams with intra refresh recover without a keyframe."""


class CorruptionDetector:
    """Whether frames may show decoding artefacts: from a lost or corrupt packet until the next keyframe.

    Decoders conceal a lost frame silently, so a gap in a steady run of timestamps counts too.
    """

    def __init__(self) -> None:
        self._corrupt_until = -math.inf
        self._time = self._interval = 0.0
        self._steady_intervals = 0

    def check(self, time: float, keyframe: bool, corrupt: bool) -> bool:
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
