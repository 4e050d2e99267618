"""The tracks of one class of object: measurements update and start them, and their probability decides."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.stream.geometry import clipped
from sightd.pipeline.stream.params import EXISTENCE, SEARCH
from sightd.pipeline.stream.tracking.animals import RecentAnimals
from sightd.pipeline.stream.tracking.association import associate
from sightd.pipeline.stream.tracking.existence import Weights, existence_model
from sightd.pipeline.stream.tracking.features import Features, features_of
from sightd.pipeline.stream.tracking.identity import same_object
from sightd.pipeline.stream.tracking.kalman import Edges, edges_of
from sightd.pipeline.stream.tracking.measurements import Search
from sightd.pipeline.stream.tracking.object_class import ObjectClass
from sightd.pipeline.stream.tracking.overlaps import overlaps_of
from sightd.pipeline.stream.tracking.recurrence import RejectedTracks
from sightd.pipeline.stream.tracking.track import Track
from sightd.pipeline.stream.types import SearchPlan
from sightd.pipeline.stream.view import CameraView

MAX_TRACKS = 256
_MIN_INSIDE = 0.25
"""With less of its box in the frame, an object has left."""


class Tracker:
    def __init__(
        self,
        object_class: ObjectClass,
        view: CameraView,
        weights: Weights,
        ids: Iterator[int],
        tracks: list[Track],
    ) -> None:
        self.object_class = object_class
        self.tracks = tracks
        """The most probable first."""
        self.kind = object_class.kind
        self._view = view
        self._ids = ids
        self._refreshed_at = -math.inf
        self._rejected = RejectedTracks()
        self._animals = RecentAnimals()
        self._is_rigid = not object_class.is_pedestrian
        self._existence = existence_model(object_class, weights, view)

    def update(self, plan: SearchPlan, searches: Iterable[Search]) -> list[Track]:
        """Take a frame's searches. Returns the tracks that they started and that were too weak to keep."""
        viewed = {track for search in searches for track in self._measure(plan, search)}
        is_refresh_due = plan.time - self._refreshed_at > 2 * SEARCH.interval_s
        if is_refresh_due:
            self._refreshed_at = plan.time
        changed = [each for each in self.tracks if each in viewed or (is_refresh_due and each.is_settling)]
        if not (changed or is_refresh_due):
            return []
        self._update_probabilities(changed)
        for track in [each for each in self.tracks if not each.is_object]:
            if self._is_due_to_start(track, plan):
                self._start_object(track)
            elif track.probability < EXISTENCE.show_probability and track.is_stationary:
                track.history.start_over(track.box, plan.stamp, plan.time)
        rejected = [track for track in self.tracks if self._has_ended(track)]
        for track in rejected:
            self.tracks.remove(track)
            if not (track.is_object and track.history.has_moved) and not track.overlaps.covered:
                self._rejected.add(track)
        return [track for track in rejected if track.history.created_at == plan.time]

    def features(self) -> list[Features]:
        """Of each track, for fitting."""
        return [features_of(track, self._view) for track in self.tracks]

    def has_enough_hits(self, track: Track) -> bool:
        history = track.history
        sources = (
            [history.network]
            if self.object_class.uses_network
            else [history.cascade, history.part, history.blob]
        )
        return sum(each.hits for each in sources) >= self._existence.min_hits and track.age_s > 0

    def label_of(self, track: Track, current: str | None = None) -> str:
        """The label with most votes among those that the user asked for. The current one counts 1.5 times."""
        labels, votes = self.object_class.labels, track.history.votes
        if len(labels) == 1:
            return labels[0]
        return max(labels, key=lambda label: votes.get(label, 0) * (1.5 if label == current else 1))

    def show_probability(self, label: str) -> float:
        """The least with which an object's box is reported."""
        return self._view.settings.threshold_for(label) or self._existence.show_threshold

    def _measure(self, plan: SearchPlan, search: Search) -> list[Track]:
        """Returns the tracks that the search found, or should have."""
        view, known = self._view, list(self.tracks)
        viewed = self._add_hits(plan, search) if search.measurements else []
        for track in known:
            box = None if track in viewed or track.is_hidden else clipped(track.box, view.width, view.height)
            if box and (visibility := search.visibility(box, track.window(search.source))):
                track.evidence(search.source).add(0, track.history.active_s, visibility)
                viewed.append(track)
        if search.source == "network" and not self._is_rigid:
            self._animals.add(plan.time, search.animals)
            for track in viewed:
                track.history.animal_score = self._animals.score_at(plan.time, track.box)
        return viewed

    def _add_hits(self, plan: SearchPlan, search: Search) -> list[Track]:
        """Each measurement continues a track or starts one. Returns those tracks."""
        view, measurements = self._view, search.measurements
        edges = np.array([edges_of(each.box, each.errors, each.is_cut) for each in measurements])
        appearances = view.background.appearances(np.array([each.box for each in measurements], np.float32))
        matches = associate(self.tracks, edges, appearances, [each.strength for each in measurements])
        for row, measurement in enumerate(measurements):
            if track := matches.get(row):
                track.correct(edges[row])
            elif len(self.tracks) < MAX_TRACKS:
                track = matches[row] = self._start_track(plan, edges[row], appearances[row])
            else:
                continue
            track.add_hit(search.source, measurement, appearances[row], view.background)
        return list(matches.values())

    def _start_track(self, plan: SearchPlan, edges: Edges, appearance: NDArray[np.float32]) -> Track:
        track = Track.start(edges, plan.time, plan.stamp, self._is_rigid)
        track.appearance, history = appearance, track.history
        history.clutter_s = self._view.clutter.seconds_at(track.box)
        history.is_initial = plan.time - self._view.background.reset_at < EXISTENCE.novelty_s
        history.recurrence = self._rejected.similar_to(track)
        self.tracks.append(track)
        return track

    def _update_probabilities(self, changed: Sequence[Track]) -> None:
        if changed:
            least = EXISTENCE.end_probability
            rows = [
                (*each.box, each.probability, each.is_object and each.probability > least)
                for each in self.tracks
            ]
            for track, overlaps in zip(self.tracks, overlaps_of(rows), strict=True):
                track.overlaps = overlaps
        for track in changed:
            track.add_motion(self._view.background)
            is_in_frame = self._view.inside_fraction(track.box) > _MIN_INSIDE
            track.probability, track.start_probability = (
                self._existence.probabilities(track) if is_in_frame else (0, 0)
            )
        # An object stays ahead of a duplicate that is only slightly better.
        self.tracks.sort(key=lambda track: -track.probability - track.is_object / 4)

    def _is_due_to_start(self, track: Track, plan: SearchPlan) -> bool:
        """A user's threshold is a least score. If it is low, it also lowers that for starting."""
        history, labels, existence = track.history, self.object_class.labels, self._existence
        least = self.show_probability(self.label_of(track))
        start = existence.start_threshold * min(least / existence.show_threshold, 1)
        if track.probability < least or track.start_probability < start:
            return False
        wanted_votes = sum(history.votes.get(label, 0) for label in labels)
        return (
            self.has_enough_hits(track)
            and wanted_votes >= EXISTENCE.min_vote_fraction * sum(history.votes.values())
            and (history.has_moved or not plan.damaged)
            and not self._view.is_marked(plan.luma, track.box, labels)
        )

    def _start_object(self, track: Track) -> None:
        """Unless it continues an object, whose place it then takes, or duplicates one."""
        other = same_object(track, self.tracks)
        if other is None:
            track.id = next(self._ids)
        elif other.probability < track.probability and not other.is_hidden:
            track.id = other.id
            self.tracks.remove(other)

    def _has_ended(self, track: Track) -> bool:
        history = track.history
        if self._view.inside_fraction(track.box) <= _MIN_INSIDE:
            return not track.is_object or track.time - history.detected_at > EXISTENCE.max_missing_s / 3
        if track.is_object:
            return (
                history.missing_s > EXISTENCE.max_missing_s or track.undetected_s > EXISTENCE.max_undetected_s
            )
        least = min(EXISTENCE.min_probability, self.show_probability(self.label_of(track)) / 2)
        limit_s = EXISTENCE.max_missing_s / (1 if track.probability > EXISTENCE.end_probability else 3)
        return track.probability < least or track.undetected_s > limit_s
