"""Tracks as what a frame reports: boxes, object events and best shots."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, cast

from sightd.pipeline.stream.reporting.objects import ObjectReport, TrackedObject, describe
from sightd.pipeline.stream.tracking.track import Track
from sightd.pipeline.stream.tracking.tracker import Tracker
from sightd.pipeline.stream.types import FrameResult, ObjectChange, SearchPlan, TrackedDetection
from sightd.pipeline.stream.view import CameraView

if TYPE_CHECKING:
    from sightd.pipeline.recognition.recogniser import Recogniser, TrackIdentity


class Reporter:
    def __init__(self) -> None:
        self.objects: dict[int, TrackedObject] = {}
        self._recogniser: Recogniser | None = None

    def set_recogniser(self, recogniser: "Recogniser | None") -> None:
        if recogniser is not self._recogniser:
            self._recogniser = recogniser
            for each in self.objects.values():
                each.set_identity(self._new_identity(each.record.label))

    def add(self, record: ObjectReport, track: Track) -> TrackedObject:
        """A record from another scene keeps its recognised name until it is recognised again."""
        tracked = self.objects[record.id] = TrackedObject(record, track)
        recognition = record.recognition
        tracked.set_identity(self._new_identity(record.label))
        record.recognition = recognition or record.recognition
        return tracked

    def report(
        self, plan: SearchPlan, view: CameraView, tracks: Sequence[tuple[Tracker, Track]]
    ) -> FrameResult:
        detections, best_shots = [], []
        changes = self.end_all_but((track for _, track in tracks), view)
        for tracker, track in tracks:
            if track.id is None:
                label = tracker.label_of(track)
                threshold = view.settings.threshold_for(label)
                least = tracker.object_class.main_model.threshold if threshold is None else threshold
                if track.probability >= least and track.history.cascade.hits:
                    detections.append(
                        cast(TrackedDetection, describe(label, track.probability, track.box, view))
                    )
                continue
            tracked = self.objects.get(track.id)
            label = tracker.label_of(track, tracked.record.label if tracked else None)
            if not tracked:
                record = ObjectReport(track.id, label, track.history.first_stamp, plan.stamp, track.box)
                tracked = self.add(record, track)
            tracked.track = track
            if track.probability >= tracker.show_probability(label) or not tracked.record.top_score:
                if change := tracked.update(plan, view, label):
                    changes.append(change)
                if best_shot := tracked.best_shot(plan, view):
                    best_shots.append(best_shot)
                detections.append(tracked.detection(view))
        return FrameResult(detections, changes, best_shots)

    def end_all_but(self, tracks: Iterable[Track], view: CameraView) -> list[ObjectChange]:
        alive = {track.id for track in tracks}
        return [self.objects.pop(id_).end(view) for id_ in list(self.objects) if id_ not in alive]

    def _new_identity(self, label: str) -> "TrackIdentity | None":
        return self._recogniser.new_identity(label) if self._recogniser else None
