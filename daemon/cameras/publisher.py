"""Turns the reports of a camera's workers into events."""

from collections.abc import Iterator, Sequence

from sightd.daemon.events.emitter import CameraEmitter
from sightd.daemon.workers.protocol import ProtocolError, Report
from sightd.pipeline.stream.types import ObjectChange, ObjectState, TrackedDetection


class ReportPublisher:
    """A worker numbers a camera's objects by itself. They get the daemon's ids here, as they appear."""

    def __init__(self, emitter: CameraEmitter, ids: Iterator[int]) -> None:
        self._frame_size: tuple[int, int] | None = None
        self._emitter, self._new_ids = emitter, ids
        self._ids: dict[int, int] = {}
        """Of the objects in view, by the worker's."""
        self._latest: Sequence[ObjectState] = ()
        self._last_frame = -1
        self._labels: set[str] = set()
        self._lines: set[str] = set()
        self.follow_settings()

    def follow_settings(self) -> None:
        """Former labels and lines stay valid, since a worker learns of a change a little later."""
        self._labels.update(self._emitter.info.labels)
        self._lines.update(self._emitter.info.lines)

    def publish(self, report: Report) -> None:
        if report.video:
            self._frame_size = report.video.source_size
        if report.checkpoint:
            self._check(report)
            self._latest = report.objects
        for kind, state in report.changes:
            if kind == "new":
                self._ids[state["id"]] = next(self._new_ids)
        changes = [ObjectChange(kind, self._with_id(state)) for kind, state in report.changes]
        images = [
            each._replace(object_id=self._ids[each.object_id])
            for each in report.images
            if each.object_id in self._ids
        ]
        frame = report.frame
        if frame and self._frame_size and (frame.detections or changes):
            # After a failover, the frames since the checkpoint are processed again.
            detections = self.with_ids(frame.detections) if frame.number > self._last_frame else ()
            self._last_frame = max(self._last_frame, frame.number)
            self._emitter.publish(frame.number, frame.stamp, self._frame_size, detections, changes, images)
        elif changes or images:
            self._emitter.report(changes, images)
        for kind, state in report.changes:
            if kind == "end":
                del self._ids[state["id"]]

    def end_objects(self) -> None:
        """As the last checkpoint has them, because the stream or its worker has stopped."""
        latest = [self._with_id(state) for state in self._latest if state["id"] in self._ids]
        self._ids.clear()
        self._latest = ()
        self._emitter.end_objects(latest)

    def with_ids(self, detections: Sequence[TrackedDetection]) -> Sequence[TrackedDetection]:
        """Changes them in place."""
        for detection in detections:
            if object_id := self._ids.get(detection.pop("track", 0)):
                detection["track"] = object_id
        return detections

    def _with_id(self, state: ObjectState) -> ObjectState:
        return {**state, "id": self._ids[state["id"]]}

    def _check(self, report: Report) -> None:
        """Labels and lines become the labels of metrics, and every event must belong to an object."""
        in_view = set(self._ids)
        for kind, state in report.changes:
            if (kind == "new") == (state["id"] in in_view):
                raise ProtocolError("it started an object twice, or changed one that it had not started")
            (in_view.discard if kind == "end" else in_view.add)(state["id"])
        for state in *report.objects, *(change.state for change in report.changes):
            if state["label"] not in self._labels or any(
                each["line"] not in self._lines for each in state["crossed"]
            ):
                raise ProtocolError("it reported a label or a line that the camera doesn't have")
