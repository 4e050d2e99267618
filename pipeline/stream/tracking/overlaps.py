"""How much each track overlaps the others of its class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.simd.jit import kernel


class Overlaps(NamedTuple):
    """Each is the largest with any one other track, from 0 to 1."""

    covered: float = 0
    """The fraction of its box that is in an object's."""
    nearness: float = 0
    """1 if it touches an object, and 0 from one size away."""
    nested: float = 0
    duplicate: float = 0
    """The intersection over the smaller box and over the union with a better track, times its probability."""


def overlaps_of(rows: Sequence[tuple[float, ...]]) -> list[Overlaps]:
    """From each track's box, its probability and whether it is an object. The better tracks come first."""
    if len(rows) < 2:
        return [Overlaps()] * len(rows)
    return list(map(Overlaps._make, _overlaps(np.array(rows)).tolist()))


@kernel
def _overlaps(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    out = np.zeros((len(rows), 4))
    for i, own in enumerate(rows):
        area = (own[2] - own[0]) * (own[3] - own[1])
        for j, other in enumerate(rows):
            if i == j:
                continue
            width = min(own[2], other[2]) - max(own[0], other[0])
            height = min(own[3], other[3]) - max(own[1], other[1])
            shared, other_area = max(width, 0) * max(height, 0), (other[2] - other[0]) * (other[3] - other[1])
            out[i, 0] = max(out[i, 0], other[5] * shared / area)
            out[i, 1] = max(out[i, 1], other[5] * (1 - max(-width, -height, 0) / np.sqrt(area)))
            if j < i:
                out[i, 2] = max(out[i, 2], other[4] * shared / min(area, other_area))
                out[i, 3] = max(out[i, 3], other[4] * shared / (area + other_area - shared))
    return out
