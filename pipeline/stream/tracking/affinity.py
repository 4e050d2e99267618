"""The affinity of each track and each detection."""

import math

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.simd.jit import kernel

Floats = NDArray[np.float32]

_DEGREES_OF_FREEDOM = 6
_GREY_LEVELS_PER_NAT = 10
_MAX_APPEARANCE_COST = 5


@kernel
def affinities(tracks: Floats, track_appearances: Floats, detections: Floats, appearances: Floats) -> Floats:
    """The log-likelihood of each track and detection, up to a constant, or 0 if it is negative.

    A row of `tracks` is the expected centre's x and y and the height, then their standard deviations, a term
    to add, and whether it is in the foreground. A row of `detections` is a box, a term to add, and whether
    it is static clutter. Errors follow Student's t, whose heavy tails allow a sudden turn.
    """
    out = np.empty((len(tracks), len(detections)), np.float32)
    length = appearances.shape[1]
    for track, row in enumerate(tracks):
        log_spread = math.log(row[3] * row[4] / row[2] ** 2)
        for detection, box in enumerate(detections):
            x = ((box[0] + box[2]) / 2 - row[0]) / row[3]
            y = ((box[1] + box[3]) / 2 - row[1]) / row[4]
            size = math.log((box[3] - box[1]) / row[2]) * row[2] / row[5]
            mahalanobis = x * x + y * y + size * size
            motion_cost = (_DEGREES_OF_FREEDOM + 3) / 2 * math.log1p(mahalanobis / _DEGREES_OF_FREEDOM)
            difference = 0.0
            for part in range(length):
                difference += abs(appearances[detection, part] - track_appearances[track, part])
            appearance_cost = min(difference / length / _GREY_LEVELS_PER_NAT, _MAX_APPEARANCE_COST)
            affinity = row[6] + box[4] - log_spread - motion_cost - appearance_cost
            # A foreground track must not jump to a static false positive that its object passes.
            out[track, detection] = 0 if row[7] and box[5] else max(affinity, 0)
    return out


@kernel
def blend_appearance(average: Floats, appearance: Floats, weight: float) -> None:
    """One step of a running average, in place."""
    for part in range(len(average)):
        average[part] += np.float32(weight) * (appearance[part] - average[part])
