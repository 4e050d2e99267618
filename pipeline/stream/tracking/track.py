"""One track: where it is, how it moves, and the evidence that it is an object."""

import math
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.detections import Boxes
from sightd.pipeline.stream.geometry import (
    Box,
    centre,
    from_centre,
    inside_fraction,
    iou,
    movement,
    padded,
    scaled,
    size,
    translated,
)
from sightd.pipeline.stream.motion.background import BackgroundModel
from sightd.pipeline.stream.params import EXISTENCE, FILTER, REPORT
from sightd.pipeline.stream.tracking.evidence import CASCADE_FLOOR, Evidence
from sightd.pipeline.stream.tracking.history import History
from sightd.pipeline.stream.tracking.kalman import BoxFilter, Edges, edges_of
from sightd.pipeline.stream.tracking.measurements import BODY_HEIGHT, Measurement, Source
from sightd.pipeline.stream.tracking.overlaps import Overlaps
from sightd.pipeline.stream.tracking.template import Match, Template

_MIN_CHANGE = 0.04
"""The fraction of a box that changes between frames: more than noise."""
_TURN_REACH = 0.4
"""Sizes beyond the prediction's error within which a lone track is matched, since it may have turned."""


class Track:
    def __init__(self, box_filter: BoxFilter, history: History, is_rigid: bool) -> None:
        self.filter = box_filter
        self.history = history
        self.id: int | None = None
        """Set when it becomes an object."""
        self.probability = 0.0
        """That its box is on an object."""
        self.start_probability = 0.0
        """That an alert for it would be right."""
        self.overlaps = Overlaps()
        self.appearance: NDArray[np.float32] = np.zeros(0, np.float32)
        self.template = Template()
        self.time = history.changed_at
        self.is_rigid = is_rigid
        self._max_stiffness_s = FILTER.max_stiffness_s / (1 if is_rigid else 10)

    @classmethod
    def start(cls, edges: Edges, time: float, stamp: float, is_rigid: bool) -> Self:
        box_filter = BoxFilter.start(edges)
        box = box_filter.box
        return cls(box_filter, History(box, box, stamp, time, time, time, time, time), is_rigid)

    @property
    def box(self) -> Box:
        return self.filter.box

    @property
    def is_object(self) -> bool:
        return self.id is not None

    @property
    def age_s(self) -> float:
        return self.time - self.history.created_at

    @property
    def rest_s(self) -> float:
        return self.time - self.history.at_rest_since

    @property
    def is_stationary(self) -> bool:
        history = self.history
        was_found_still = not history.has_moved and history.active_s < 0.6 * self.rest_s
        return was_found_still or self.rest_s >= REPORT.stationary_after_s

    @property
    def is_parked(self) -> bool:
        return self.is_rigid and self.is_stationary

    @property
    def is_active(self) -> bool:
        """Its pixels have changed lately."""
        return self.time - self.history.changed_at < EXISTENCE.novelty_s

    @property
    def is_settling(self) -> bool:
        """Its features may change with no search. An object's foreground does while the background learns."""
        limit_s = EXISTENCE.max_missing_s if self.is_object else EXISTENCE.novelty_s
        return self.time - self.history.changed_at < limit_s

    @property
    def is_lost(self) -> bool:
        """Neither a detector nor the template found it on the last frame that changed."""
        return self.history.residual >= 1

    @property
    def is_hidden(self) -> bool:
        """It was at rest, and now another object is in its place, so that a miss says nothing."""
        return self.history.residual > 0.5 and self.overlaps.covered > 0.3 and self.is_stationary

    @property
    def has_own_foreground(self) -> bool:
        """The background must not learn its box. A ghost or a patch of light must be learned."""
        return self.probability > EXISTENCE.show_probability and self.history.motion.outline > 0.05

    @property
    def explains_motion(self) -> bool:
        """The foreground in its box is its own. That in a parked car's is something that passes it."""
        return self.probability > EXISTENCE.show_probability and not (self.is_lost or self.is_parked)

    @property
    def undetected_s(self) -> float:
        """In active seconds."""
        return self.history.active_s - self.history.detected_active_s

    def evidence(self, source: Source) -> Evidence:
        evidence: Evidence = getattr(self.history, source)
        return evidence

    def window(self, source: Source) -> Box:
        """The box in which a detector would find it."""
        if source != "part":
            return self.box
        x1, y1, x2, y2 = self.box
        height = self.history.part.height or max((y2 - y1) / BODY_HEIGHT, 0.6 * (x2 - x1))
        return from_centre((x1 + x2) / 2, y1 + height / 2, height, height)

    def follow(self, time: float, background: BackgroundModel) -> None:
        """Predict its box on a new frame, and correct that with the optical flow."""
        history, previous = self.history, self.box
        seconds, self.time = min(time - self.time, EXISTENCE.max_missing_s), time
        self._advance_clocks(seconds, self.template.changed_fraction(background, previous))
        if self.is_stationary and not self.is_active:
            self.filter.stop()
            return
        stiffness_s = min(max(self.rest_s - REPORT.stationary_after_s, 0), self._max_stiffness_s)
        freedom = 1 - self.overlaps.nearness  # In a crowd, holding its course keeps it on its own object.
        self.filter.predict(seconds, (1 + freedom) / (1 + stiffness_s))
        if self.is_object and self.is_lost and self.probability < EXISTENCE.end_probability:
            return  # It is behind something, where its template could only match by chance.
        radius = 2 * max(self.filter.deviations) + _TURN_REACH * size(self.box) * freedom
        match = self.template.match(background, self.box, previous, radius)
        history.residual = match.residual / FILTER.max_residual
        rate = 0.0
        if not self.is_lost:
            self._add_flow(match, previous, seconds, background.shape)
            rate = (1 - self.overlaps.covered) * seconds / (seconds + FILTER.template_s + stiffness_s)
        self.template.learn(background, self.box, rate)
        self._update_rest()

    def correct(self, edges: Edges) -> None:
        """Update the filter. A box that is far off is believed if the track is alone and long undetected."""
        staleness = min(self.undetected_s / EXISTENCE.novelty_s, 1)
        self.filter.update(edges, (1 - self.overlaps.covered) * staleness**2)

    def add_hit(
        self,
        source: Source,
        measurement: Measurement,
        appearance: NDArray[np.float32],
        background: BackgroundModel,
    ) -> None:
        history, evidence = self.history, self.evidence(source)
        evidence.add(measurement.strength, history.active_s)
        evidence.height = measurement.height
        for label, score in measurement.votes.items():
            history.votes[label] = history.votes.get(label, 0) + score
        rate = (1 - self.overlaps.covered) / min(evidence.hits + 1, EXISTENCE.memory_views)
        self.appearance = self.appearance + np.float32(rate) * (appearance - self.appearance)
        history.detected_by, history.detected_at = source, self.time
        history.detected_active_s, history.residual = history.active_s, 0
        self.template.learn(background, self.box)
        self._update_rest()

    def add_motion(self, background: BackgroundModel) -> None:
        """Measure the change and the foreground in its box."""
        history = self.history
        history.motion.add_change(*background.change(self.box), self.age_s, self.overlaps.covered)
        # What has not changed since the background was reset is part of it, whatever it is.
        if background.is_settled and history.changed_at >= background.reset_at:
            silhouette = background.silhouette(self.box)
            history.motion.add_silhouette(silhouette, self.age_s)
            if not self.is_rigid and not self.overlaps.nearness:
                self._extend_to_border(background)
            if not self.age_s:
                history.first_box = history.rest_box = self.box
            if silhouette.moving > _MIN_CHANGE and not self.is_parked:
                self._correct_by_foreground(background, silhouette.moving)

    def resume(self, time: float, background: BackgroundModel) -> None:
        """Go on at a frame with a new background, to which nothing that was learned can be matched."""
        if not self.is_stationary:
            self.filter.predict(min(time - self.time, EXISTENCE.max_missing_s))
            self.history.changed_at = time  # It may have gone, so its silhouette is measured again.
        self.time = time
        self.template.learn(background, self.box)
        [self.appearance] = background.appearances(boxes_of([self], padding=0))

    def transform(self, dx: float, dy: float, x_factor: float = 1, y_factor: float = 1) -> None:
        """Follow the image when the camera has moved, or the frame's size has changed."""
        history = self.history
        box, history.first_box, history.rest_box = (
            translated(scaled(each, x_factor, y_factor), dx, dy)
            for each in (self.box, history.first_box, history.rest_box)
        )
        self.filter.move_to(box)
        history.part.height *= y_factor

    def _advance_clocks(self, seconds: float, change: float) -> None:
        """`change` is the fraction of its template that differs from the last frame."""
        history = self.history
        if self.probability >= EXISTENCE.show_probability or self.is_hidden:
            history.missing_s = 0
        elif self.probability < EXISTENCE.end_probability:
            history.missing_s += seconds
        else:
            history.missing_s += seconds * EXISTENCE.max_missing_s / EXISTENCE.max_undetected_s
        if change > _MIN_CHANGE or (self.is_lost and not self.is_hidden):
            history.changed_at = self.time
        is_changing = self.is_active and history.changed_at > history.created_at
        active_s = seconds * (1 if is_changing else EXISTENCE.still_activity)
        history.active_s += active_s
        history.doubtful_s += (
            active_s * (self.start_probability < EXISTENCE.start_probability) if self.is_object else seconds
        )

    def _correct_by_foreground(self, background: BackgroundModel, moving: float) -> None:
        """If it is alone, and no detector sees it well."""
        history = self.history
        extent, (rows, columns) = background.moving_extent(self.box), background.shape
        history.motion.add_fit(iou(self.box, extent))
        if self.probability < EXISTENCE.end_probability or self.overlaps.nearness == 1:
            return
        is_weak = history.detected_by != "network" and history.cascade.last < -CASCADE_FLOOR - 1
        if is_weak or self.undetected_s > EXISTENCE.max_gap_s:
            is_cut = [
                abs(a - b) <= background.cell for a, b in zip(extent, (0, 0, columns, rows), strict=True)
            ]
            error = 0.4 * FILTER.silhouette / math.sqrt(moving)
            self.filter.update_shape(edges_of(extent, [error] * 4, is_cut))

    def _extend_to_border(self, background: BackgroundModel) -> None:
        """If its foreground goes on down to the frame's border, its feet are not in view."""
        (x1, y1, x2, y2), bottom = self.box, background.shape[0]
        below = x1 + (x2 - x1) / 4, y2, x2 - (x2 - x1) / 4, bottom
        if 0 < bottom - y2 < 0.75 * (y2 - y1) and background.foreground_fraction(below) > 0.5:
            self.filter.move_to((x1, y1, x2, float(bottom)))

    def _add_flow(self, match: Match, previous: Box, seconds: float, shape: tuple[int, ...]) -> None:
        history, scale = self.history, size(self.box)
        (x, y), (old_x, old_y) = centre(self.box), centre(previous)
        dx, dy, growth = x + match.dx - old_x, y + match.dy - old_y, match.scale * scale / size(previous) - 1
        hidden = max(self.overlaps.covered, 1 - inside_fraction(self.box, shape[1], shape[0]))
        error = FILTER.flow * (0.1 + history.residual**2) * (1 + FILTER.hidden_factor * hidden)
        x_error, y_error = (
            error / seconds * (1 + 1 / max(each, 0.02)) for each in (match.x_sharpness, match.y_sharpness)
        )
        self.filter.update_rates((dx / seconds, dy / seconds, growth / seconds), (x_error, y_error))
        history.flow_x += dx / scale
        history.flow_y += dy / scale
        history.flow_path += math.hypot(dx, dy) / scale
        rate = min(seconds / min(self.age_s, 1), 1)
        history.speed += rate * (math.hypot(*self.filter.velocity) / scale - history.speed)

    def _update_rest(self) -> None:
        history = self.history
        # Two detectors may disagree about the box of something whose pixels have not changed.
        if (
            history.changed_at > history.created_at
            and self.is_active
            and movement(history.rest_box, self.box) > REPORT.rest_distance
        ):
            history.rest_box, history.at_rest_since, history.has_moved = self.box, self.time, True


def boxes_of(tracks: Iterable[Track], padding: float = 0.1) -> Boxes:
    """Their boxes, padded by a fraction of their size to include limbs and the prediction's error."""
    boxes = [padded(track.box, padding * size(track.box)) for track in tracks]
    return np.array(boxes, np.float32).reshape(-1, 4)
