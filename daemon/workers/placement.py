"""Which worker runs which camera. A cost or a load is a fraction of one worker's time."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

Worker = TypeVar("Worker")
Camera = TypeVar("Camera")

MIN_COST = 0.02
"""A still camera costs less, but may wake at any time."""
BUSY_LOAD = 0.7
MIN_GAIN = 0.1
"""A move restarts the camera's background model, so it must lighten a busy worker by this much."""


def load_of(costs: Iterable[float], *, is_avoided: bool = False) -> float:
    """A worker that is avoided, as for a slow link, counts as full."""
    return max(sum(max(cost, MIN_COST) for cost in costs), float(is_avoided))


def choose_move(
    loads: Mapping[Worker, float], cameras: Mapping[Worker, Mapping[Camera, float]], *, even_out: bool
) -> tuple[Camera, Worker] | None:
    """The move that best evens out a busy worker and the least busy. With `even_out`, any worker is busy."""
    target = min(loads, key=loads.__getitem__)
    for source in sorted(loads, key=loads.__getitem__, reverse=True):
        if loads[source] < BUSY_LOAD and not even_out:
            break
        gap = loads[source] - loads[target]
        costs = {camera: max(cost, MIN_COST) for camera, cost in cameras[source].items()}
        useful = [each for each in costs if gap - costs[each] > (MIN_COST / 2 if even_out else MIN_GAIN)]
        if useful:
            return min(useful, key=lambda each: abs(gap / 2 - costs[each])), target
    return None
