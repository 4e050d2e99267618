"""The tracks of one class of object: measurements update and start them, and their probability decides."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from sightd.pipeline.stream.geometry import (
    area,
    clipped,
    intersection,
)
from sightd.pipeline.stream.params import EXISTENCE, SEARCH
from sightd.pipeline.stream.tracking.association import associate
from sightd.pipeline.stream.tracking.evidence import CASCADE_FLOOR
from sightd.pipeline.stream.tracking.existence import (
    Features,
    Weights,
    existence_model,
    features_of,
)
from sightd.pipeline.stream.tracking.identity import same_object
from sightd.pipeline.stream.tracking.kalman import OUTLIER_WIDENING
from sightd.pipeline.stream.tracking.measurements import Measurement, Search, in_pixels
from sightd.pipeline.stream.tracking.object_class import ObjectClass
from sightd.pipeline.stream.tracking.overlaps import overlaps_of
from sightd.pipeline.stream.tracking.track import Track
from sightd.pipeline.stream.types import SearchPlan
from sightd.pipeline.stream.view import CameraView

MAX_TRACKS = 256
_START_PROBABILITIES = {
    "cascade": EXISTENCE.cascade_start_probability,
    "person_network": EXISTENCE.person_start_probability,
}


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
        self._searched: set[Track] = set()
        self._refreshed_at = -math.inf
        self._is_rigid = not object_class.is_pedestrian
        self._start_probability = _START_PROBABILITIES.get(self.kind, EXISTENCE.start_probability)
        self._probability = existence_model(object_class, weights, view.width, view.height)

    def update(self, plan: SearchPlan, searches: Iterable[Search]) -> list[Track]:
        """Take a frame's searches. Returns the tracks that they started and that were too weak to keep."""
        for search in searches:
            self._measure(plan, search)
        if plan.time - self._refreshed_at > 2 * SEARCH.interval_s:
            self._refreshed_at = plan.time
            # An object's foreground goes on changing after its pixels stop, as the background learns.
            self._searched.update(
                each
                for each in self.tracks
                if each.is_active
                or (each.is_object and plan.time - each.history.changed_at < EXISTENCE.max_missing_s)
            )
        changed = [track for track in self.tracks if track in self._searched]
        self._searched.clear()
        self._update_probabilities(changed)
        for track in list(self.tracks):
            if not track.is_object and self._is_due_to_start(track, plan):
                self._start_object(track)
        rejected = [track for track in self.tracks if self._has_ended(track)]
        if rejected:
            self.tracks[:] = [track for track in self.tracks if track not in rejected]
        return [track for track in rejected if track.history.created_at == plan.time]

    def features(self) -> list[Features]:
        """Of each track, for fitting."""
        return [features_of(track, self._view.width, self._view.height) for track in self.tracks]

    def label_of(self, track: Track, current: str | None = None) -> str:
        """The label with most votes among those that the user asked for. The current one counts 1.5 times."""
        labels, votes = self.object_class.labels, track.history.votes
        if len(labels) == 1:
            return labels[0]
        return max(labels, key=lambda label: votes.get(label, 0) * (1.5 if label == current else 1))

    def show_probability(self, label: str) -> float:
        """The least with which an object's box is reported."""
        return self._threshold(label, EXISTENCE.show_probability)

    def _threshold(self, label: str, default: float) -> float:
        own = self._view.settings.threshold_for(label)
        return own or (self.object_class.main_model.threshold if self.kind == "static" else default)

    def _measure(self, plan: SearchPlan, search: Search) -> None:
        view, known = self._view, list(self.tracks)
        detected = self._add_hits(plan, search) if search.measurements else []
        for track in known:
            box = (
                None if track in detected or track.is_hidden else clipped(track.box, view.width, view.height)
            )
            if box and (visibility := search.visibility(box, track.window(search.source))):
                track.evidence(search.source).add(0, track.history.active_s, visibility)
                self._searched.add(track)
        self._searched.update(detected)

    def _add_hits(self, plan: SearchPlan, search: Search) -> list[Track]:
        """Each measurement continues a track or starts one. Returns those tracks."""
        view, measurements = self._view, search.measurements
        boxes, deviations = np.array([each.box for each in measurements], np.float64), in_pixels(measurements)
        is_cut = np.array([each.is_cut for each in measurements])
        appearances = view.background.appearances(boxes.astype(np.float32))
        strengths = [each.strength for each in measurements]
        matches = associate(self.tracks, boxes, deviations, is_cut, appearances, strengths)
        for row, measurement in enumerate(measurements):
            if track := matches.get(row):
                track.correct(search.source, boxes[row], deviations[row], is_cut[row])
            elif len(self.tracks) < MAX_TRACKS and not self._is_piece(measurement):
                errors = np.where(is_cut[row], OUTLIER_WIDENING, 1) * deviations[row]
                track = matches[row] = Track.start(
                    measurement.box, errors, plan.time, plan.stamp, self._is_rigid
                )
                track.history.clutter_s = view.clutter.seconds_at(track.box)
                self.tracks.append(track)
            else:
                continue
            track.add_hit(search.source, measurement, appearances[row], view.background)
        return list(matches.values())

    def _is_piece(self, measurement: Measurement) -> bool:
        """Whether a crop has cut it from an object that has a track."""
        box = measurement.box
        return measurement.is_cropped and any(
            intersection(box, each.box) > area(box) / 2 for each in self.tracks
        )

    def _update_probabilities(self, changed: Sequence[Track]) -> None:
        background = self._view.background
        if changed:
            least = EXISTENCE.end_probability
            rows = [
                (*each.box, each.probability, each.is_object and each.probability > least)
                for each in self.tracks
            ]
            for track, overlaps in zip(self.tracks, overlaps_of(rows), strict=True):
                track.overlaps = overlaps
        for track in changed:
            # What has not changed since the background was reset is part of it, whatever it is.
            if background.is_settled and track.history.changed_at >= background.reset_at:
                track.add_silhouette(background)
            track.probability = self._probability(track) if self._is_possible(track) else 0
        for track in self.tracks:
            if track.probability >= EXISTENCE.end_probability or track.is_hidden:
                track.history.credible_at = track.time
            if track.probability >= EXISTENCE.show_probability or track.is_hidden:
                track.history.shown_at = track.time
        # An object stays ahead of a duplicate that is only slightly better.
        self.tracks.sort(key=lambda track: -track.probability - track.is_object / 4)

    def _is_due_to_start(self, track: Track, plan: SearchPlan) -> bool:
        history, labels = track.history, self.object_class.labels
        if track.probability < self._threshold(self.label_of(track), self._start_probability):
            history.supporting_views = 0
            return False
        source = history.network if self.object_class.uses_network else track.evidence(history.detected_by)
        history.supporting_views += source.viewed_at == history.active_s
        wanted_votes = sum(history.votes.get(label, 0) for label in labels)
        return (
            history.supporting_views >= self._required_views(track)
            and track.time > history.created_at
            and wanted_votes >= EXISTENCE.min_vote_fraction * sum(history.votes.values())
            and (history.has_moved or not plan.damaged)
            and not self._view.is_marked(plan.luma, track.box, labels)
        )

    def _required_views(self, track: Track) -> int:
        """One view's score may be a chance peak, which matters most for a person or a duplicate."""
        if not self.object_class.uses_network:
            return EXISTENCE.cascade_views
        is_costly = self.kind == "person_network" or track.overlaps.nearness == 1
        return EXISTENCE.network_views if is_costly else 1

    def _start_object(self, track: Track) -> None:
        """Unless it continues an object, whose place it then takes, or duplicates one."""
        other = same_object(track, self.tracks)
        if other is None:
            track.id = next(self._ids)
        elif other.probability < track.probability and not other.is_hidden:
            track.id = other.id
            self.tracks.remove(other)

    def _is_possible(self, track: Track) -> bool:
        """Not if it has left the frame, or if a person's box holds only background and no sure detection.

        A parked car becomes background, so that says nothing of other classes.
        """
        history = track.history
        is_sure = max(history.cascade.last, history.part.last) > -CASCADE_FLOOR or history.network.last > 1
        is_empty = history.foreground < history.best_contrast / 8 and not is_sure
        return self._is_in_frame(track) and not (is_empty and self.kind in ("cascade", "person_network"))

    def _is_in_frame(self, track: Track) -> bool:
        return intersection(track.box, (0, 0, self._view.width, self._view.height)) > area(track.box) / 4

    def _has_ended(self, track: Track) -> bool:
        missing_s = track.time - track.history.credible_at
        if not self._is_in_frame(track):
            return not track.is_object or track.time - track.history.detected_at > EXISTENCE.max_missing_s / 3
        if track.is_object:
            # A track that was left on a post can stay just credible for ever.
            doubtful_s = max(track.undetected_s, track.time - track.history.shown_at)
            return missing_s > EXISTENCE.max_missing_s or doubtful_s > EXISTENCE.max_undetected_s
        least = min(EXISTENCE.min_probability, self._threshold(self.label_of(track), 1) / 2)
        limit_s = EXISTENCE.max_missing_s / (1 if track.probability > EXISTENCE.end_probability else 3)
        return track.probability < least or track.undetected_s > limit_s
