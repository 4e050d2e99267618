"""Optimal assignment of detections to tracks. Each function returns tracks by the detection's row."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from sightd.pipeline.stream.geometry import Box, intersection_over_min, iou
from sightd.pipeline.stream.tracking.affinity import affinities
from sightd.pipeline.stream.tracking.observation import Observation
from sightd.pipeline.stream.tracking.params import EVIDENCE, TRACKER
from sightd.pipeline.stream.tracking.track import Track


def match_by_likelihood(tracks: Sequence[Track], observations: Sequence[Observation]) -> dict[int, Track]:
    """For a cascade's detections, whose errors the Kalman filter models."""
    if not tracks or not observations:
        return {}
    affinity = affinities(
        np.array([_track_row(track) for track in tracks], np.float32),
        np.array([track.appearance for track in tracks]),
        np.array([_detection_row(each) for each in observations], np.float32),
        np.array([each.appearance for each in observations]),
    )
    return _assign(tracks, affinity)


def _track_row(track: Track) -> tuple[float, ...]:
    term = TRACKER.match_base + TRACKER.confirmed_bonus * track.is_confirmed
    return *track.filter.project(), term, float(track.last.foreground >= 2 * EVIDENCE.min_foreground)


def _detection_row(observation: Observation) -> tuple[float, ...]:
    is_usable = observation.evidence > TRACKER.min_match_evidence
    term = min(observation.logit, EVIDENCE.strong) / 2 if is_usable else -math.inf
    return *observation.box, term, float(observation.is_static_clutter)


def match_by_overlap(tracks: Sequence[Track], boxes: Sequence[Box]) -> dict[int, Track]:
    """For boxes of any shape. The overlap is the geometric mean of IoU and intersection over the smaller."""
    if not tracks or not boxes:
        return {}
    affinity = np.zeros((len(tracks), len(boxes)), np.float32)
    for index, track in enumerate(tracks):
        min_overlap = TRACKER.min_parked_overlap if track.is_parked else TRACKER.min_overlap
        for row, box in enumerate(boxes):
            if overlap := iou(track.box, box):
                overlap = math.sqrt(overlap * intersection_over_min(track.box, box))
                affinity[index, row] = (overlap >= min_overlap) * (
                    overlap + 0.2 * track.is_confirmed * (1 + track.is_cascade_tracked)
                )
    return _assign(tracks, affinity)


def _assign(tracks: Sequence[Track], affinity: NDArray[np.float32]) -> dict[int, Track]:
    indices, rows = linear_sum_assignment(affinity, maximize=True)
    pairs = zip(indices.tolist(), rows.tolist(), strict=True)
    return {row: tracks[index] for index, row in pairs if affinity.item(index, row) > 0}
