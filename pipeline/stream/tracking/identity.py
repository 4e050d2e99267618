"""Whether a track that has become probable is a new object, or a second track of a known one."""

from collections.abc import Iterable

from sightd.pipeline.stream.geometry import area, displacement, intersection, intersection_over_min
from sightd.pipeline.stream.params import EXISTENCE
from sightd.pipeline.stream.tracking.track import Track

_NESTED = 0.9
"""A box with this fraction inside another is a part of it, even if both were detected at once."""


def same_object(track: Track, tracks: Iterable[Track]) -> Track | None:
    """The nearest object that the track may be."""
    same = (other for other in tracks if other.is_object and _may_be_same(track, other))
    return min(same, key=lambda other: displacement(track.box, other.box), default=None)


def _may_be_same(track: Track, other: Track) -> bool:
    """Overlapping tracks are, unless one search has just found both. So is one that takes another's place."""
    own, others = track.history, other.history
    if other.is_hidden:  # What hides it is another object, but a piece of it may still show.
        return intersection(track.box, other.box) > _NESTED * area(track.box)
    if (overlap := intersection_over_min(track.box, other.box)) > EXISTENCE.duplicate_iou / 2:
        were_found_together = (own.detected_at, own.detected_by) == (others.detected_at, others.detected_by)
        return overlap > _NESTED or not were_found_together
    is_recent = (
        track.time - EXISTENCE.max_missing_s < others.detected_at < own.created_at + EXISTENCE.max_gap_s
    )
    if not is_recent or not other.evidence(others.detected_by).misses:
        return False
    uncertainty = max(other.filter.deviations) / min(track.box[3] - track.box[1], other.box[3] - other.box[1])
    distance = min(displacement(track.box, other.box), displacement(own.first_box, others.rest_box))
    return distance < EXISTENCE.same_object_distance + min(uncertainty, 1)
