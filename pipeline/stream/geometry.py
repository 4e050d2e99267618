"""Single boxes as tuples. For the few that a camera follows, these are quicker than arrays."""

import math
from collections.abc import Sequence
from itertools import combinations

Box = tuple[float, float, float, float]


def common_area(one: Box, other: Box) -> float:
    if one[2] <= other[0] or other[2] <= one[0] or one[3] <= other[1] or other[3] <= one[1]:
        return 0
    return (min(one[2], other[2]) - max(one[0], other[0])) * (min(one[3], other[3]) - max(one[1], other[1]))


def area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def nesting(one: Box, other: Box) -> float:
    """The share of the smaller that lies in the larger."""
    return common_area(one, other) / min(area(one), area(other))


def crowding(boxes: Sequence[Box]) -> list[float]:
    """For each, the share of it that the others cover, counting each of them."""
    covered = [0.0] * len(boxes)
    for (first, one), (second, other) in combinations(enumerate(boxes), 2):
        if common := common_area(one, other):
            covered[first] += common / area(one)
            covered[second] += common / area(other)
    return covered


def distance(one: Box, other: Box) -> float:
    """The larger of how far the centre moved, and half of how much the height changed, in heights."""
    height, other_height = one[3] - one[1], other[3] - other[1]
    shift = math.hypot(other[0] + other[2] - one[0] - one[2], other[1] + other[3] - one[1] - one[3]) / 2
    return max(shift, abs(other_height - height) / 2) / min(height, other_height)


def slid(box: Box, x: float, y: float) -> Box:
    return box[0] + x, box[1] + y, box[2] + x, box[3] + y
