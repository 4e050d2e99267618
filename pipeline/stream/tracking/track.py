"""One track: where it is, how it moves, and the evidence that it is an object."""

import math
from collections.abc import Iterable

import numpy as np

from sightd.pipeline.detections import Boxes
from sightd.pipeline.stream.geometry import (
    Box,
    centre,
    displacement,
    from_centre,
    interpolated,
    padded,
    scaled,
    size,
    translated,
)
from sightd.pipeline.stream.motion.background import Flow
from sightd.pipeline.stream.network.evidence import NetworkEvidence
from sightd.pipeline.stream.network.params import VERDICT
from sightd.pipeline.stream.tracking.affinity import blend_appearance
from sightd.pipeline.stream.tracking.evidence import CascadeEvidence
from sightd.pipeline.stream.tracking.kalman import KalmanBoxFilter
from sightd.pipeline.stream.tracking.observation import Observation
from sightd.pipeline.stream.tracking.params import EVIDENCE, FLOW, TRACKER


class Track:
    """While a whole-object cascade finds it, a Kalman filter moves its box. Otherwise optical flow does.

    Times ending in `_at` are on the stream's clock. Stamps are the times that events show.
    """

    def __init__(self, observation: Observation, time: float, stamp: float, is_pedestrian: bool) -> None:
        self.is_pedestrian = is_pedestrian
        self.id: int | None = None
        """Set when the track is confirmed as an object."""
        self.parent: Track | None = None
        """An object of which this may be a second detection: its legs, or its whole body."""
        self.cascade = CascadeEvidence()
        self.verdicts = NetworkEvidence()
        self.filter = KalmanBoxFilter(observation.box)
        self.appearance = observation.appearance.copy()
        self.last = observation
        """The last detection."""
        self.last_alive = observation
        """The last detection, or the last box to which the flow carried it."""
        self.first_box = self.previous_box = observation.box
        self.part: Box | None = None
        """Its head and shoulders, if they were detected, relative to the centre of its box."""
        self.time = self.previous_time = self.created_at = time
        self.searched_at = self.part_searched_at = self.last_detected_at = self.last_alive_at = time
        self.first_stamp = self.last_stamp = stamp
        self.misses = 0
        """Searched frames in a row on which nothing showed it to be there."""
        self.is_cascade_tracked = False
        """The whole-object cascade found it on its last search."""
        self.cascade_matched_at = -math.inf
        self.has_flow = True
        """Optical flow has followed it without a break since its last detection."""
        self.has_changed = False
        """Its pixels have changed since its last detection."""
        self.steady_blobs = 0
        """Blobs in a row that matched its box closely, if it is a track of `motion`."""
        self.has_moved = False
        self.flow_shift = 0.0, 0.0
        self.flow_path = 0.0
        """The net displacement by optical flow and the length of its path, in sizes of the box."""
        self._rest_box = observation.box
        self._at_rest_since = time if observation.foreground >= EVIDENCE.min_foreground else -math.inf

    @property
    def box(self) -> Box:
        return self.filter.box

    @property
    def observed_box(self) -> Box:
        """Where it is or was last known to be; never a prediction."""
        return self.box if self.is_present else self.last_alive.box

    @property
    def logit(self) -> float:
        """The better of the cascades' and the network's evidence, relative to the threshold."""
        cascade = self.cascade.logit if self.cascade.hits else -math.inf
        if self.is_cascade_tracked or not self.verdicts.hits:
            return cascade if self.cascade.hits else self.last.logit
        return max(cascade, self.verdicts.mean)

    @property
    def is_confirmed(self) -> bool:
        return self.id is not None

    @property
    def is_present(self) -> bool:
        return self.misses == 0

    @property
    def missing_s(self) -> float:
        return self.time - self.last_alive_at if self.misses else 0

    @property
    def is_stationary(self) -> bool:
        return self.last_alive_at - self._at_rest_since >= TRACKER.stationary_after_s

    @property
    def at_rest_s(self) -> float:
        return self.last_alive_at - max(self._at_rest_since, self.created_at)

    @property
    def is_parked(self) -> bool:
        """It has been at rest for a while, and stays an object until the network sees that it has gone."""
        may_park = self.is_confirmed and self.verdicts.hits > 0 and not self.is_pedestrian
        return may_park and self.at_rest_s >= TRACKER.parked_after_s

    @property
    def needs_flow(self) -> bool:
        """A stationary track is searched rarely, so flow also has to notice when that one sets off."""
        return not self.is_cascade_tracked or (self.is_stationary and self.is_confirmed)

    @property
    def is_verified(self) -> bool:
        """The network has found it where it is now."""
        box = self.verdicts.box
        return box is not None and displacement(box, self.box) < TRACKER.rest_distance

    @property
    def min_verdict(self) -> float:
        """The network's average verdict that keeps it an object while it is stationary."""
        return VERDICT.unmoved_doubt if self.is_pedestrian and not self.has_moved else VERDICT.doubt

    @property
    def explains_motion(self) -> bool:
        """The foreground in its box is its own. That in a parked car's is something that passes it."""
        is_believed = self.is_present and (self.is_confirmed or self.verdicts.mean > 0)
        return is_believed and (self.is_pedestrian or (self.has_moved and not self.is_stationary))

    @property
    def predicted_shift(self) -> tuple[float, float]:
        x_rate, y_rate = self.filter.velocity
        seconds = self.time - self.previous_time
        return x_rate * seconds, y_rate * seconds

    def predict(self, time: float) -> None:
        self.previous_box, self.previous_time = self.box, self.time
        self.filter.predict(min(time - self.time, TRACKER.max_missing_s))
        self.time = time

    def apply_flow(self, flow: Flow) -> None:
        """Replace the prediction with the measured motion, unless the match is poor."""
        limit = max(FLOW.max_residual, FLOW.max_relative_residual * flow.still_residual)
        self.has_flow = flow.residual < (FLOW.max_parked_residual if self.is_parked else limit)
        if not self.has_flow:
            return
        x1, y1, x2, y2 = self.previous_box
        x, y = centre(self.previous_box)
        self.filter.set_box(
            from_centre(x + flow.dx, y + flow.dy, flow.scale * (x2 - x1), flow.scale * (y2 - y1))
        )
        seconds = self.time - self.previous_time
        # The velocity that the filter has learned from a cascade is better than a few frames of flow.
        weight = (
            0.2
            if self.time - self.cascade_matched_at < TRACKER.lost_after_s
            and self.cascade.hits > TRACKER.min_hits
            else 1
        )
        self.filter.update_velocity(
            weight * seconds, flow.dx / seconds, flow.dy / seconds, (flow.scale - 1) / seconds
        )
        dx, dy = flow.dx / size(self.box), flow.dy / size(self.box)
        self.flow_shift = self.flow_shift[0] + dx, self.flow_shift[1] + dy
        self.flow_path += math.hypot(dx, dy)
        self.has_moved |= math.hypot(*self.flow_shift) > TRACKER.moved_distance
        self._update_rest()

    def update_filter(self, observation: Observation, stamp: float, motion_fraction: float | None) -> None:
        """Take a detection of the whole-object cascade."""
        if self.last is not observation:
            self.filter.update(observation.box, noise_scale=1 if observation.logit > 0 else 1.5)
        weight = self.cascade.add(observation, self.time, motion_fraction)
        blend_appearance(self.appearance, observation.appearance, weight)
        self.is_cascade_tracked = True
        self.cascade_matched_at = self.searched_at = self.time
        # Two models may disagree about the box of something that stands still.
        is_comparable = not self.verdicts.hits or observation.foreground >= EVIDENCE.min_foreground
        if is_comparable and not self.has_moved:
            self.has_moved = displacement(self.first_box, self.box) > TRACKER.moved_distance
        self._mark_detected(observation, stamp)

    def update_box(self, observation: Observation, stamp: float, gain: float) -> None:
        """Take another kind of detection, whose errors the filter doesn't model."""
        self.filter.set_box(interpolated(self.box, observation.box, gain))
        self.appearance = observation.appearance.copy()
        self._mark_detected(observation, stamp)

    def keep_alive(self, stamp: float, observation: Observation | None = None) -> None:
        """It is there, although undetected: at `observation`, or else unchanged where it was."""
        if observation:
            self.last_alive = observation
            self._update_rest()
        else:
            self.filter.stop()
        self.last_alive_at = self.time
        self.misses = 0
        self.last_stamp = stamp

    def take_over(self, other: "Track") -> None:
        """Continue from the state of another track of the same object."""
        self.filter = other.filter
        self.appearance = other.appearance
        self.is_cascade_tracked = other.is_cascade_tracked
        self.cascade.misses = 0
        self.part = other.part
        self.cascade_matched_at = other.cascade_matched_at
        self.verdicts.misses = 0
        self.searched_at = other.searched_at
        self._rest_box = other.box
        self._mark_detected(other.last, other.last_stamp)

    def apply_camera_motion(self, dx: float, dy: float) -> None:
        """Follow the image after the background was reset."""
        self.filter.translate(dx, dy)
        self.first_box = translated(self.first_box, dx, dy)
        self._rest_box = translated(self._rest_box, dx, dy)
        self.last, self.last_alive = (
            each._replace(box=translated(each.box, dx, dy), foreground=0)
            for each in (self.last, self.last_alive)
        )

    def rescale(self, x_factor: float, y_factor: float) -> None:
        """Follow a change of the frame's size."""
        self.filter = KalmanBoxFilter(scaled(self.box, x_factor, y_factor))
        self.previous_box = self.box
        self.first_box = scaled(self.first_box, x_factor, y_factor)
        self._rest_box = scaled(self._rest_box, x_factor, y_factor)
        self.part = self.part and scaled(self.part, x_factor, y_factor)
        self.last, self.last_alive = (
            each._replace(box=scaled(each.box, x_factor, y_factor)) for each in (self.last, self.last_alive)
        )

    def _mark_detected(self, observation: Observation, stamp: float) -> None:
        self.last = observation
        self.last_detected_at = self.time
        self.has_flow = True
        self.has_changed = False
        self.keep_alive(stamp, observation)

    def _update_rest(self) -> None:
        if self.has_moved and self._at_rest_since == -math.inf:
            self._at_rest_since = self.time
        tolerance = TRACKER.rest_distance * (1 if self.is_stationary else 0.6)
        if displacement(self._rest_box, self.box) > tolerance:
            self._rest_box, self._at_rest_since = self.box, self.time


def boxes_of(tracks: Iterable[Track], padding: float = 0.08) -> Boxes:
    """Their boxes, padded by a fraction of their height to include limbs and the prediction's error."""
    boxes = [padded(track.box, padding * track.filter.height) for track in tracks]
    return np.array(boxes, np.float32).reshape(-1, 4)
