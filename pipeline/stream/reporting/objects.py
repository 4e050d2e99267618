"""What subscribers are told about an object, and when."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

import numpy as np

from sightd.pipeline.stream.geometry import Box, area, clipped, intersection
from sightd.pipeline.stream.params import EXISTENCE, REPORT
from sightd.pipeline.stream.tracking.existence import logit
from sightd.pipeline.stream.tracking.track import Track
from sightd.pipeline.stream.types import BestShot, ObjectChange, ObjectState, SearchPlan, TrackedDetection
from sightd.pipeline.stream.view import CameraView
from sightd.pipeline.stream.zones import ZoneState

if TYPE_CHECKING:
    from sightd.pipeline.recognition.recogniser import Appearance, Crop, TrackIdentity


@dataclass(slots=True)
class ObjectReport:
    """An object as it was last seen."""

    id: int
    label: str
    first_stamp: float
    last_stamp: float
    box: Box
    score: float = 0
    top_score: float = 0
    velocity: tuple[float, float] = 0, 0
    is_stationary: bool = False
    time_to_contact: float | None = None
    distance: float | None = None
    zone_state: ZoneState = field(default_factory=ZoneState)
    recognition: dict[str, str | float | None] = field(default_factory=dict)
    best_shot_quality: float | None = None


class TrackedObject:
    def __init__(self, record: ObjectReport, track: Track) -> None:
        self.record = record
        self.track = track
        self.identity: TrackIdentity | None = None
        self.crop: Crop | None = None
        """Waiting to be recognised."""
        self._was_renamed = False

    def set_identity(self, identity: "TrackIdentity | None") -> None:
        self.identity, self.crop = identity, None
        self.record.recognition = dict(identity.fields) if identity else {}

    def update(self, plan: SearchPlan, view: CameraView, label: str) -> ObjectChange | None:
        """Follow the track. Returns an event if the object is new, or a change calls for one."""
        record, track = self.record, self.track
        is_new, before = not record.top_score, self._published()
        record.label, record.last_stamp, record.box, record.score = (
            label,
            plan.stamp,
            track.box,
            track.probability,
        )
        record.top_score = max(record.top_score, record.score)
        record.is_stationary = track.is_stationary
        record.velocity = (0, 0) if record.is_stationary else track.filter.velocity
        record.time_to_contact = self._time_to_contact(view)
        record.distance = view.distance(label, track.box[3] - track.box[1])
        crossed = []
        if view.settings.zones or view.settings.lines or record.zone_state.zones:
            if is_new:
                record.zone_state.update(
                    view.zones, track.history.first_box, label, track.history.first_seen_at
                )
            crossed = record.zone_state.update(
                view.zones, track.box, label, plan.time, record.is_stationary, max(track.filter.deviations)
            )
        if self.identity and not self.crop and track.history.detected_at == plan.time:
            self.crop = self.identity.request(plan.luma, plan.time, np.array(track.box), record.score)
        if not (is_new or crossed or self._was_renamed or before != self._published()):
            return None
        self._was_renamed = False
        return ObjectChange("new" if is_new else "update", self.state(view) | {"crossed": crossed})

    def recognise(self, appearance: "Appearance") -> None:
        """Take the answer to `crop`."""
        if self.identity and self.crop:
            name = self.record.recognition.get("identity")
            self.identity.update(appearance)
            self.record.recognition = dict(self.identity.fields)
            self._was_renamed |= self.record.recognition["identity"] != name
        self.crop = None

    def best_shot(self, plan: SearchPlan, view: CameraView) -> BestShot | None:
        """This frame, if it shows the object clearly better than any before: surer, larger and whole."""
        record, box = self.record, self.track.box
        visible = intersection(box, (2, 2, view.width - 2, view.height - 2)) / area(box)
        quality = logit(record.score) / 2 + 3 * math.log(box[3] - box[1]) + 10 * visible
        if record.best_shot_quality is not None:
            is_better = quality >= record.best_shot_quality + REPORT.best_shot_margin
            if not is_better or self.track.history.detected_at != plan.time:
                return None
        record.best_shot_quality = quality
        return BestShot(record.id, record.label, box)

    def end(self, view: CameraView) -> ObjectChange:
        return ObjectChange("end", self.state(view) | {"end_time": self.record.last_stamp})

    def detection(self, view: CameraView) -> TrackedDetection:
        record = self.record
        return cast(
            TrackedDetection,
            describe(record.label, record.score, record.box, view)
            | record.recognition
            | {"track": record.id},
        )

    def state(self, view: CameraView) -> ObjectState:
        record = self.record
        velocity = zip(record.velocity, view.source_scale, strict=True)
        state = {
            "id": record.id,
            **describe(record.label, record.score, record.box, view),
            **record.recognition,
            "top_score": round(record.top_score, 6),
            "start_time": record.first_stamp,
            "end_time": None,
            "velocity": [round(float(rate * scale), 1) for rate, scale in velocity],
            "stationary": record.is_stationary,
            "zones": record.zone_state.zones,
            "dwell": {zone: round(seconds, 2) for zone, seconds in record.zone_state.dwell.items()},
            "crossed": [],
            "approaching": record.time_to_contact is not None,
            "time_to_contact": record.time_to_contact,
            "distance": record.distance,
        }
        return cast(ObjectState, state)

    def _published(self) -> object:
        """What an `update` is sent for."""
        record = self.record
        return record.label, record.is_stationary, record.time_to_contact is None, record.zone_state.zones

    def _time_to_contact(self, view: CameraView) -> float | None:
        track, current = self.track, self.record.time_to_contact
        x1, y1, x2, y2 = track.box
        if track.is_stationary or track.age_s < EXISTENCE.novelty_s:
            return None
        if min(x1, y1, view.width - x2, view.height - y2) < 1 and not track.history.cascade.last:
            return current  # A box that the border cuts grows as the object enters.
        limit_s = REPORT.max_time_to_contact_s * (1 if current is None else 2)
        return round(1 / track.filter.growth, 2) if track.filter.growth > 1 / limit_s else None


def describe(label: str, score: float, box: Box, view: CameraView) -> dict[str, object]:
    visible = clipped(box, view.width, view.height) or box
    return {"label": label, "score": round(score, 6), "box": view.source_box(visible)}
