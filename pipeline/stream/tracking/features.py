"""A track's history as the inputs of a regression.

Every feature is bounded, so that a track of an hour stays within the range of the clips that were fitted on.
"""

import math
from typing import NamedTuple

from sightd.pipeline.stream.geometry import size
from sightd.pipeline.stream.params import EXISTENCE
from sightd.pipeline.stream.tracking.track import Track
from sightd.pipeline.stream.view import CameraView

_SURE_STRENGTH = 10
"""Of a cascade: well over its threshold. The network's log-odds span a third of the range."""


class Features(NamedTuple):
    """Lengths are in sizes, and amounts logarithmic."""

    bias: float

    # Each detector's `Evidence`.
    network_mean: float
    network_last: float
    network_best: float
    network_second: float
    network_rate: float
    network_misses: float
    cascade_mean: float
    cascade_last: float
    cascade_best: float
    cascade_rate: float
    part_mean: float
    part_last: float
    part_best: float
    part_hits: float

    # Its `MotionEvidence`.
    foreground: float
    surroundings: float
    mean_contrast: float
    occlusion: float
    fit: float
    best_change: float
    own_change: float
    change_around: float
    lost_contrast: float
    lost_occlusion: float
    """Fractions of their best, while no detector is sure: the box has been left behind."""

    # Its `History`, and the camera's.
    speed: float
    """Above that of a walk."""
    age: float
    """Beyond two seconds, of those in doubt: a longer track has more chance peaks."""
    undetected: float
    initial: float
    recurrence: float
    animal: float
    clutter: float
    scene_clutter: float

    # Its box, and its `Overlaps`.
    uncertainty: float
    smallness: float
    """Its height's shortfall from a seventh of the frame's."""
    wideness: float
    """Of a person's box, beyond that of someone who is upright."""
    outside: float
    """The fraction that is beyond the frame."""
    nearness: float
    nested: float
    duplicate: float


def features_of(track: Track, view: CameraView) -> Features:
    history, box, overlaps = track.history, track.box, track.overlaps
    network, cascade, part, motion = history.network, history.cascade, history.part, history.motion
    width, height = box[2] - box[0], box[3] - box[1]
    # A person's past counts only while a detector is sure, or the box still holds what was foreground.
    strength = max(cascade.last, part.last, 3 * network.last)
    doubt = min(max((_SURE_STRENGTH - strength) / 3, track.undetected_s / EXISTENCE.novelty_s), 1)
    lost_contrast = doubt * _lost(motion.best_contrast, motion.foreground)
    presence = 1 if track.is_rigid else 1 - lost_contrast
    return Features(
        bias=1,
        network_mean=network.mean,
        network_last=network.last,
        network_best=presence * network.best,
        network_second=presence * network.second_best,
        network_rate=network.hit_rate,
        network_misses=_saturate(network.misses, 4),
        cascade_mean=presence * cascade.mean,
        cascade_last=cascade.last,
        cascade_best=presence * cascade.best,
        cascade_rate=cascade.hit_rate,
        part_mean=presence * part.mean,
        part_last=part.last,
        part_best=presence * part.best,
        part_hits=math.log1p(part.recent_hits),
        foreground=motion.foreground,
        surroundings=motion.surroundings,
        mean_contrast=motion.mean_contrast,
        occlusion=motion.occlusion,
        fit=presence * motion.fit,
        best_change=presence * math.sqrt(motion.best_change),
        own_change=presence * math.sqrt(min(motion.own_change_s, 1)),
        change_around=math.sqrt(motion.change_around),
        lost_contrast=lost_contrast,
        lost_occlusion=doubt * _lost(motion.best_occlusion, motion.occlusion),
        speed=_saturate(history.speed - 1, 6),
        age=_saturate(history.doubtful_s - 2, 20),
        undetected=_saturate(track.undetected_s, 5),
        initial=history.is_initial,
        recurrence=_saturate(history.recurrence, 10),
        animal=_saturate(history.animal_score, 5),
        clutter=_saturate(history.clutter_s, 10),
        scene_clutter=math.sqrt(view.clutter.density),
        uncertainty=min(max(track.filter.deviations) / size(box), 1),
        smallness=_saturate(view.height / height / 7 - 1, 2),
        wideness=0 if track.is_rigid else _saturate(width / height / 0.7 - 1, 3),
        outside=1 - view.inside_fraction(box),
        nearness=overlaps.nearness,
        nested=overlaps.nested,
        duplicate=overlaps.duplicate,
    )


def _lost(best: float, now: float) -> float:
    return max(best - now, 0) / (best + 0.1)


def _saturate(value: float, limit: float) -> float:
    return math.log1p(0 if value < 0 else value if value < limit else limit)
