"""The state of one camera. It does no I/O: `track`, `sightd detect` and the daemon all drive it."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count
from typing import TYPE_CHECKING

import numpy as np

from sightd.models.model import Model
from sightd.models.motion import MotionModel
from sightd.pipeline.detections import Boxes, Detections, Image
from sightd.pipeline.simd.jit import compiling
from sightd.pipeline.stream.checkpoint import SavedTrack, SceneCheckpoint
from sightd.pipeline.stream.false_positives import FalsePositive, FalsePositiveFilter
from sightd.pipeline.stream.geometry import intersection_over_min
from sightd.pipeline.stream.motion.background import BackgroundModel, cell_size
from sightd.pipeline.stream.params import EXISTENCE, REPORT, SEARCH
from sightd.pipeline.stream.reporting.objects import TrackedObject
from sightd.pipeline.stream.reporting.reporter import Reporter
from sightd.pipeline.stream.scheduling.scheduler import Scheduler
from sightd.pipeline.stream.settings import SceneSettings
from sightd.pipeline.stream.tracking import sources
from sightd.pipeline.stream.tracking.existence import Weights, shipped_weights
from sightd.pipeline.stream.tracking.measurements import Search
from sightd.pipeline.stream.tracking.object_class import group_by_class
from sightd.pipeline.stream.tracking.overlaps import overlaps_of
from sightd.pipeline.stream.tracking.track import Track, boxes_of
from sightd.pipeline.stream.tracking.tracker import Tracker
from sightd.pipeline.stream.types import FrameResult, ObjectChange, ObjectState, SearchPlan
from sightd.pipeline.stream.view import CameraView, min_height

if TYPE_CHECKING:
    from sightd.pipeline.recognition.recogniser import Appearance, Recogniser

RESTARTED_CLOCK_STEP_S = 0.04
MOTION_MAX_REST_S = 5
"""An object of the `motion` model ends after this long at rest."""


class Scene:
    """For each frame, call `plan`, search the plan's regions with a threshold of 0, and call `update`.

    Other threads may call only `wants` and `set_false_positives`.
    """

    def __init__(
        self,
        models: Sequence[Model],
        settings: SceneSettings,
        recogniser: "Recogniser | None" = None,
        ids: Iterator[int] | None = None,
        weights: Weights | None = None,
    ) -> None:
        self.crossings: Counter[tuple[str, str]] = Counter()
        """By line and direction."""
        self.trackers: list[Tracker] = []
        self._ids = ids or count(1)
        self._weights = weights or shipped_weights()
        self._tracks: dict[str, list[Track]] = {}
        """By class."""
        self._reporter = Reporter()
        self._false_positives = FalsePositiveFilter()
        self._view: CameraView | None = None
        self._has_background = False
        self._time = self._searched_at = self._moved_at = -math.inf
        self._clock_offset = 0.0
        self._idle_interval = 0.0, 0.0
        self._recognising: list[TrackedObject] = []
        self.reconfigure(models, settings, recogniser)

    def reconfigure(
        self, models: Sequence[Model], settings: SceneSettings, recogniser: "Recogniser | None" = None
    ) -> list[ObjectChange]:
        """Change models or settings between two frames. Objects end if their label is gone, or masked."""
        self._models, self._settings, self._classes = models, settings, group_by_class(models)
        self._tracks = {name: self._tracks.get(name, []) for name in self._classes}
        self._reporter.set_recogniser(recogniser)
        if not self._view:
            return []
        background, source_scale = self._view.background, self._view.source_scale
        if (cell := self._cell_size(background.shape, source_scale)) != background.cell:
            background = background.resampled(cell)
        view = self._set_view(background, source_scale)
        for tracks in self._tracks.values():
            tracks[:] = compress(tracks, background.is_unmasked(boxes_of(tracks)))
        return self._reporter.end_all_but(self._all_tracks(), view)

    def set_false_positives(self, marked: Iterable[FalsePositive]) -> None:
        """Replace the things that start no object, as long as they look the same and stay in their place."""
        self._false_positives.replace(marked)

    def wants(self, time: float) -> bool:
        """False for a frame that `plan` would skip, because the scene is still."""
        start, end = self._idle_interval
        return not start < time < end

    @property
    def is_still(self) -> bool:
        """Nothing has moved lately and no object is about to end, so an occasional frame will do."""
        return self._has_background and self._time - self._moved_at > REPORT.stationary_after_s

    def has_changed(self, luma: Image) -> bool:
        """Whether a frame differs from the last that was planned by enough to hold a new object."""
        view = self._view
        return not view or not self._has_background or view.background.differs(luma, self._min_height)

    def plan(
        self,
        luma: Image,
        time: float,
        stamp: float | None = None,
        damaged: bool = False,
        source_scale: tuple[float, float] = (1, 1),
    ) -> SearchPlan:
        """Decide where to search a frame.

        `time` is in seconds on the stream's clock, which may restart. `stamp` stands for it in events.
        While the frame is `damaged` by lost packets, only things that move can become objects.
        Reported boxes are multiplied by `source_scale`.
        """
        time = float(time)  # A NumPy number would spread to the events, which must be plain JSON.
        stamp = time if stamp is None else stamp
        if not self.wants(time):
            return SearchPlan({}, luma, time + self._clock_offset, stamp, damaged)
        if time + self._clock_offset <= self._time:
            self._clock_offset = self._time + RESTARTED_CLOCK_STEP_S - time
        self._time = time + self._clock_offset
        self._follow(luma, source_scale)
        regions = {}
        if not self._settings.motion or self._time - self._searched_at > SEARCH.interval_s:
            self._searched_at = self._time
            regions = self._scheduler.regions(self._time)
        self._idle_interval = time, time + SEARCH.idle_interval_s * self.is_still
        self._recognising = [each for each in self._reporter.objects.values() if each.crop]
        network = self._scheduler.network_index
        return SearchPlan(
            {index: np.array(rows, np.float32) for index, rows in regions.items()},
            luma,
            self._time,
            stamp,
            damaged,
            crops=[each.crop for each in self._recognising if each.crop],
            network=network if network in regions else None,
        )

    def update(
        self, plan: SearchPlan, detections: Detections, answers: Sequence["Appearance"] = ()
    ) -> FrameResult:
        """Take the detections in a plan's regions, and the answers to its crops."""
        view = self._view
        if view is None:
            return FrameResult()
        for each, appearance in zip(self._recognising, answers, strict=False):
            each.recognise(appearance)
        rejected = []
        if plan.time == self._searched_at:
            if self._settings.masks and len(detections):
                detections = detections[view.background.is_unmasked(detections.boxes)]
            found = sources.rows_of(detections)
            for tracker in self.trackers:
                searches = list(sources.searches(tracker.object_class, view, plan, found))
                if tracker.kind == "motion":
                    searches.append(self._search_blobs(tracker, view))
                if searches or tracker.tracks:
                    rejected += [(tracker, track) for track in tracker.update(plan, searches)]
        tracks = [(tracker, track) for tracker in self.trackers for track in tracker.tracks] + rejected
        return (
            self._reporter.report(plan, view, tracks) if tracks or self._reporter.objects else FrameResult()
        )

    def spend(self, seconds: float) -> None:
        """Count the time that the network took against the camera's budget."""
        if self._view:
            self._scheduler.spend(seconds)

    def finish(self) -> list[ObjectChange]:
        """End every object, because the stream has ended. The scene can go on with another."""
        view, self._view, self._has_background, self._idle_interval = self._view, None, False, (0, 0)
        for tracks in self._tracks.values():
            tracks.clear()
        return self._reporter.end_all_but((), view) if view else []

    def objects(self) -> list[ObjectState]:
        view = self._view
        return [each.state(view) for each in self._reporter.objects.values()] if view else []

    def occupied(self) -> Boxes:
        """The padded boxes of all tracks, objects or not, in the pixels of the luma image."""
        return boxes_of(self._all_tracks())

    def checkpoint(self) -> bytes:
        """The tracks, their zones and the crossing counts, for `restore`. It holds no pixels."""
        view, objects = self._view, self._reporter.objects
        tracks = [
            SavedTrack.of(name, track, None if track.id is None else objects[track.id].record)
            for name, own in self._tracks.items()
            for track in own
            if track.is_object or track.probability > EXISTENCE.end_probability
        ]
        crossings = [(*key, total) for key, total in self.crossings.items()]
        shape, scale = ((view.height, view.width), view.source_scale) if view else ((1, 1), (1, 1))
        return SceneCheckpoint(
            max(self._time, 0), self._clock_offset, shape, scale, crossings, tracks
        ).encode()

    def restore(self, data: bytes) -> None:
        """Go on from another scene's checkpoint, before the first frame. `ids` must not repeat its ids.

        An object whose class is no longer looked for ends on the first frame.
        """
        saved = SceneCheckpoint.decode(data)
        self._time, self._clock_offset = saved.time, saved.clock_offset
        self.crossings.update({(line, direction): total for line, direction, total in saved.crossings})
        for each in saved.tracks:
            track = each.to_track(saved.time)
            self._tracks.get(each.class_name, []).append(track)
            if each.record:
                self._reporter.add(each.record, track)
        blank = np.zeros(saved.shape, np.uint8)
        cell = self._cell_size(saved.shape, saved.source_scale)
        self._set_view(BackgroundModel(blank, cell, saved.time), saved.source_scale)

    def _all_tracks(self) -> list[Track]:
        return [track for tracks in self._tracks.values() for track in tracks]

    def _follow(self, luma: Image, source_scale: tuple[float, float]) -> None:
        """Update the background, and move the tracks to the new frame."""
        view, tracks = self._view, self._all_tracks()
        if not (
            view
            and self._has_background
            and (view.background.shape, view.source_scale) == (luma.shape, source_scale)
        ):
            self._start_background(luma, source_scale)
            return
        background = view.background
        frozen = boxes_of(track for track in tracks if track.has_own_foreground)
        motion = background.update(luma, self._time, frozen)
        if motion is not None and motion.matrix is None:
            view.clutter.on_scene_change()
        for track in tracks:
            if motion is not None:
                track.transform(*motion.shift_of(track.box))
            track.follow(self._time, background)
        if view.clutter.is_due(self._time):
            moving = [
                track.box
                for track in tracks
                if track.is_object and track.explains_motion and not track.is_stationary
            ]
            view.clutter.update(self._time, background, moving)
        if (
            motion is not None
            or not self._settings.motion
            or any(
                track.is_active
                or (track.is_object and track.probability < EXISTENCE.end_probability and not track.is_hidden)
                for track in tracks
            )
            or background.moving_cells(frozen) >= background.min_cells(self._min_height)
        ):
            self._moved_at = self._time

    def _start_background(self, luma: Image, source_scale: tuple[float, float]) -> None:
        old = self._view
        background = BackgroundModel(luma, self._cell_size(luma.shape, source_scale), self._time)
        view = self._set_view(background, source_scale)
        self._has_background, self._moved_at = True, self._time
        for track in self._all_tracks():
            if old:
                track.transform(0, 0, view.width / old.width, view.height / old.height)
            track.resume(self._time, background)

    def _search_blobs(self, motion: Tracker, view: CameraView) -> Search:
        """The `motion` model's measurements. Its tracks end at rest, or as another model's objects."""
        others = [track for track in self._all_tracks() if track.is_object and track not in motion.tracks]
        motion.tracks[:] = [
            track
            for track in motion.tracks
            if track.rest_s <= MOTION_MAX_REST_S
            and all(intersection_over_min(track.box, other.box) < EXISTENCE.duplicate_iou for other in others)
        ]
        objects = [track.box for track in motion.tracks if track.probability > EXISTENCE.end_probability]
        return sources.blob_search(view, self._min_height, boxes_of(others, padding=0.3), objects)

    def _cell_size(self, shape: tuple[int, ...], source_scale: tuple[float, float]) -> int:
        models = [model for model in self._models if model.role in ("object", "network") and model.labels]
        heights = (
            min_height(model, self._settings, shape[0], source_scale[1]) for model in models or self._models
        )
        self._min_height = min(heights)
        return cell_size(shape, self._min_height)

    def _set_view(self, background: BackgroundModel, source_scale: tuple[float, float]) -> CameraView:
        background.set_masks(self._settings.masks)
        view = CameraView(self._settings, background, source_scale, self.crossings, self._false_positives)
        self._view, self._searched_at = view, -math.inf
        self.trackers = [
            Tracker(object_class, view, self._weights, self._ids, self._tracks[name])
            for name, object_class in self._classes.items()
        ]
        self._scheduler = Scheduler(self._models, self.trackers, view, self._time)
        return view


def warm_up() -> None:
    """Compile or load the kernels that a scene calls, which would otherwise delay its first frames."""
    scene = Scene([MotionModel()], SceneSettings())
    with compiling("tracker"):
        for step in range(12):
            luma = np.zeros((64, 128), np.uint8)[:, :96]  # A decoder pads its rows.
            luma[20:40, 4 * step : 4 * step + 12 * (step > 0)] = 200
            scene.update(scene.plan(luma, step / 10), Detections())
        assert scene._view
        background, boxes = scene._view.background, scene.occupied()
        background.propose(np.array([[8, 10, 0, 64]], np.float32), 1, boxes)
        background.moving_extent((0.0, 0.0, 8.0, 8.0))
        background.differs(luma.copy(), 8)
        overlaps_of([(0.0, 0.0, 8.0, 8.0, 1.0, 1.0)] * 2)
