"""A camera's budget for the network."""

import math

from sightd.pipeline.stream.params import NETWORK


class NetworkBudget:
    """Two token buckets: one of input area, which is the same on any machine, and one of measured time."""

    def __init__(self, core_fraction: float) -> None:
        self._core_fraction = core_fraction
        self._rate = core_fraction * NETWORK.inputs_per_core_s
        self._capacity = max(self._rate * NETWORK.burst_s, 2)
        self._inputs = self._capacity
        self._seconds = core_fraction * NETWORK.burst_s
        self._refilled_at = math.inf

    @property
    def fullness(self) -> float:
        return self._inputs / self._capacity

    @property
    def price(self) -> float:
        """The least gain for which a full input is spent. A larger budget buys smaller gains."""
        if self._inputs <= 0 or self._seconds <= 0:
            return math.inf
        return NETWORK.price / (10 * self._core_fraction) / self.fullness**2

    def refill(self, time: float) -> None:
        elapsed = max(time - self._refilled_at, 0)
        self._refilled_at = time
        self._inputs = min(self._inputs + self._rate * elapsed, self._capacity)
        self._seconds = min(
            self._seconds + self._core_fraction * elapsed, self._core_fraction * NETWORK.burst_s
        )

    def spend(self, inputs: float = 0, seconds: float = 0) -> None:
        self._inputs -= inputs
        self._seconds -= seconds
