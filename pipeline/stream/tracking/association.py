"""The optimal assignment of one search's measurements to tracks."""

import math
from collections.abc import Sequence

import lap
import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.stream.params import FILTER
from sightd.pipeline.stream.tracking.evidence import NETWORK_FLOOR
from sightd.pipeline.stream.tracking.kalman import Edges, log_likelihoods
from sightd.pipeline.stream.tracking.track import Track

_MAX_APPEARANCE_COST = 4
"""Nats. Someone who turns round can look entirely different."""


def associate(
    tracks: Sequence[Track], edges: Edges, appearances: NDArray[np.float32], strengths: Sequence[float]
) -> dict[int, Track]:
    """The track of each row that has one: by position, appearance, and how probable both are."""
    if not tracks:
        return {}
    affinity = np.array(
        [log_likelihoods(each.filter.state, each.filter.covariance, edges) for each in tracks]
    )
    differences = np.abs(np.array([track.appearance for track in tracks])[:, None] - appearances).sum(axis=2)
    affinity -= np.minimum(differences / (appearances.shape[1] * FILTER.levels_per_nat), _MAX_APPEARANCE_COST)
    # A track that has lost its object goes on only from a clear detection.
    is_eligible = np.logical_or.outer(
        [track.probability > 0 or not track.is_object for track in tracks],
        np.greater(strengths, -NETWORK_FLOOR),
    )
    is_in_gate = (affinity > -FILTER.gate) & is_eligible
    priors = [FILTER.gate + 2 * track.is_object + math.log1p(10 * track.probability) for track in tracks]
    affinity = (affinity + np.add.outer(priors, np.divide(strengths, 2))) * is_in_gate
    # Importing SciPy's solver would cost each worker 30 MB.
    _, rows, _ = lap.lapjv(-affinity, extend_cost=True)
    pairs = enumerate(rows.tolist())
    return {row: tracks[index] for index, row in pairs if row >= 0 and is_in_gate.item(index, row)}
