"""The state of one camera. It does no I/O: `track`, `sightd detect` and the daemon all drive it."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import compress, count
from typing import TYPE_CHECKING, cast

import numpy as np

from sightd.models.model import Model
from sightd.models.network.model import NetworkModel
from sightd.pipeline.detections import Boxes, Detections, Image
from sightd.pipeline.simd.jit import compiling
from sightd.pipeline.stream.false_positives import FalsePositive, FalsePositiveFilter
from sightd.pipeline.stream.geometry import Region
from sightd.pipeline.stream.motion.background import BackgroundModel, cell_size
from sightd.pipeline.stream.motion.camera_motion import CameraMotion
from sightd.pipeline.stream.motion.params import ROI
from sightd.pipeline.stream.network.answers import NetworkAnswer, read_answer
from sightd.pipeline.stream.settings import SceneSettings
from sightd.pipeline.stream.tracking.association import match_by_likelihood
from sightd.pipeline.stream.tracking.class_tracker import ClassTracker
from sightd.pipeline.stream.tracking.network_search import NetworkSearch
from sightd.pipeline.stream.tracking.object_class import group_by_class
from sightd.pipeline.stream.tracking.objects import TrackedObject
from sightd.pipeline.stream.tracking.observation import observe
from sightd.pipeline.stream.tracking.params import TRACKER
from sightd.pipeline.stream.tracking.schedule import needs_frequent_search
from sightd.pipeline.stream.tracking.track import Track, boxes_of
from sightd.pipeline.stream.types import FrameResult, ObjectChange, ObjectState, SearchPlan
from sightd.pipeline.stream.view import CameraView, min_height

if TYPE_CHECKING:
    from sightd.pipeline.recognition.recogniser import Appearance, Recogniser

RESTARTED_CLOCK_STEP_S = 0.04


class Scene:
    """For each frame, call `plan`, search the plan's regions with a threshold of 0, and call `update`.

    Only the newest plan can be answered; `drop` one that will not be. Other threads may call only `wants`
    and `set_false_positives`.
    """

    def __init__(
        self,
        models: Sequence[Model],
        settings: SceneSettings,
        recogniser: "Recogniser | None" = None,
        ids: Iterator[int] | None = None,
    ) -> None:
        self.crossings: Counter[tuple[str, str]] = Counter()
        """By line and direction."""
        self._ids = ids or count(1)
        self._trackers: dict[str, ClassTracker] = {}
        self._view: CameraView | None = None
        self._network_search: NetworkSearch | None = None
        self._false_positives = FalsePositiveFilter()
        self._time = self._search_planned_at = self._searched_at = -math.inf
        self._unanswered_since = math.inf
        self._clock_offset = 0.0
        self._idle_interval = 0.0, 0.0
        self._recognising: list[TrackedObject] = []
        self.reconfigure(models, settings, recogniser)

    def reconfigure(
        self, models: Sequence[Model], settings: SceneSettings, recogniser: "Recogniser | None" = None
    ) -> list[ObjectChange]:
        """Change models or settings between two frames. Objects end if their label is gone, or masked."""
        self._models, self._settings = models, settings
        networks = (index for index, model in enumerate(models) if model.role == "network" and model.labels)
        self._network = next(networks, None)
        old, self._trackers = self._trackers, {}
        for name, object_class in group_by_class(models, settings).items():
            tracker = self._trackers[name] = (
                old.pop(name) if name in old else ClassTracker(object_class, self._ids)
            )
            tracker.object_class = object_class
            tracker.reporter.set_recogniser(recogniser)
        changes = _end_all(old.values())
        if view := self._view:
            background = view.background
            if (cell := self._cell_size(background.shape, view.source_scale)) != background.cell:
                background = background.resampled(cell)
            self._set_view(background, view.source_scale)
            for tracker in self._trackers.values():
                is_masked = ~background.is_unmasked(boxes_of(tracker.tracks))
                changes += tracker.remove(list(compress(tracker.tracks, is_masked)))
        return changes

    def set_false_positives(self, marked: Iterable[FalsePositive]) -> None:
        """Replace the things that start no object, as long as they look the same and stay in their place."""
        self._false_positives.replace(marked)

    def wants(self, time: float) -> bool:
        """False for a frame that `plan` would skip, because the scene is empty and still."""
        start, end = self._idle_interval
        return not start < time < end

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
            return SearchPlan({}, luma, self._time, stamp, damaged)
        if time + self._clock_offset <= self._time:
            self._clock_offset = self._time + RESTARTED_CLOCK_STEP_S - time
        self._time = time + self._clock_offset
        tracks = self._tracks()
        for track in tracks:
            track.predict(self._time)
        self._update_background(luma, source_scale, tracks)
        regions, is_urgent = self._regions() if self._search_is_due(tracks) else ({}, False)
        is_idle = not regions and not tracks and self._time - self._last_motion_at() > ROI.idle_after_s
        self._idle_interval = time, time + ROI.idle_interval_s * is_idle
        self._recognising = [each for each in self._objects() if each.crop]
        return SearchPlan(
            {index: np.array(rows, np.float32) for index, rows in regions.items()},
            luma,
            self._time,
            stamp,
            damaged,
            crops=[each.crop for each in self._recognising if each.crop],
            network=self._network if self._network in regions else None,
            urgent=is_urgent,
        )

    def update(
        self, plan: SearchPlan, detections: Detections, answers: Sequence["Appearance"] = ()
    ) -> FrameResult:
        """Take the detections in a plan's regions, and the answers to its crops."""
        view = self._view
        if plan.time == self._search_planned_at:
            self._searched_at = plan.time
        if view is None or (plan.idle and not view.background.foreground_cells and not self._tracks()):
            return FrameResult()
        if plan.regions:
            self._unanswered_since = math.inf
        for each, appearance in zip(self._recognising, answers, strict=False):
            each.recognise(appearance)
        if self._settings.masks and len(detections):
            detections = detections[view.background.is_unmasked(detections.boxes)]
        answer = self._network_answer(plan, detections, view)
        results = []
        for tracker in self._trackers.values():
            untracked = []
            if plan.time == self._searched_at:
                others = (
                    [track for track in self._tracks(tracker) if track.is_confirmed]
                    if tracker.is_motion
                    else []
                )
                untracked = tracker.update(plan, detections, answer, others)
            if untracked or tracker.tracks or tracker.reporter.objects:
                results.append(tracker.reporter.report(plan, tracker.tracks, untracked))
        return FrameResult.join(results)

    def drop(self, plan: SearchPlan) -> list[ObjectChange]:
        """Note that a plan gets no answer. Objects end when that has gone on for long."""
        self._unanswered_since = min(self._unanswered_since, plan.time)
        if plan.time - self._unanswered_since < TRACKER.max_unanswered_s:
            return []
        return _end_all(self._trackers.values())

    def spend(self, seconds: float) -> None:
        """Count the time that the network took against the camera's budget."""
        if self._network_search:
            self._network_search.budget.spend(seconds=seconds)

    def finish(self) -> list[ObjectChange]:
        """End every object, because the stream has ended. The scene can go on with another."""
        self._view = None
        self._idle_interval = 0, 0
        return _end_all(self._trackers.values())

    def objects(self) -> list[ObjectState]:
        return [each.state() for each in self._objects()]

    def occupied(self) -> Boxes:
        """The padded boxes of all tracks, confirmed or not, in the pixels of the luma image."""
        return boxes_of(self._tracks())

    def _objects(self) -> list[TrackedObject]:
        return [each for tracker in self._trackers.values() for each in tracker.reporter.objects.values()]

    def _tracks(self, exclude: ClassTracker | None = None) -> list[Track]:
        return [
            track for tracker in self._trackers.values() if tracker is not exclude for track in tracker.tracks
        ]

    def _last_motion_at(self) -> float:
        searches = (search for tracker in self._trackers.values() for search in tracker.searches.values())
        return max((search.planner.last_motion_at for search in searches), default=-math.inf)

    def _search_is_due(self, tracks: Sequence[Track]) -> bool:
        """All searches share some frames, so that the frames in between need no worker."""
        is_busy = any(map(needs_frequent_search, tracks))
        interval = ROI.busy_search_interval_s if is_busy else ROI.search_interval_s
        return not self._settings.motion or self._time - self._searched_at > interval

    def _regions(self) -> tuple[dict[int, list[Region]], bool]:
        """The regions by model, and whether the network's are urgent."""
        self._search_planned_at = self._time
        regions: dict[int, list[Region]] = {}
        is_urgent = False
        for tracker in self._trackers.values():
            regions |= tracker.regions(self._time, partial(self._explained, tracker))
        if self._network_search and self._network is not None:
            tracks = [track for each in self._trackers.values() if each.uses_network for track in each.tracks]
            explained = partial(boxes_of, (track for track in tracks if track.explains_motion), padding=0.2)
            regions[self._network], is_urgent = self._network_search.plan(self._time, tracks, explained)
        return {index: rows for index, rows in regions.items() if rows}, is_urgent

    def _explained(self, tracker: ClassTracker) -> Boxes:
        """Where the foreground needs no search by a class's cascades: its own tracks, and moving vehicles."""
        own = [
            track
            for track in tracker.tracks
            if track.is_present and (track.is_confirmed or track.is_cascade_tracked)
        ]
        others = [
            track
            for track in self._tracks(exclude=tracker)
            if track.is_confirmed
            and track.verdicts.hits
            and not track.is_pedestrian
            and track.explains_motion
        ]
        return boxes_of(own + others, padding=0)

    def _network_answer(
        self, plan: SearchPlan, detections: Detections, view: CameraView
    ) -> NetworkAnswer | None:
        if plan.network is None or self._network_search is None:
            return None
        looks = self._network_search.mark_answered(plan.time, plan.regions[plan.network].tolist())
        found = detections[detections.models == plan.network]
        return read_answer(found, looks, frozenset(self._trackers), view.width, view.height)

    def _update_background(
        self, luma: Image, source_scale: tuple[float, float], tracks: Sequence[Track]
    ) -> None:
        view = self._view
        motion: CameraMotion | None = CameraMotion()
        if view and view.background.shape == luma.shape and view.source_scale == source_scale:
            frozen = [track for track in tracks if track.is_confirmed or track.last.has_isolated_silhouette]
            motion = view.background.update(luma, self._time, boxes_of(frozen))
            if motion is not None and motion.matrix is None:
                view.clutter.on_scene_change()
        else:
            if view:
                for track in tracks:
                    track.rescale(luma.shape[1] / view.width, luma.shape[0] / view.height)
            cell = self._cell_size(luma.shape, source_scale)
            view = self._set_view(BackgroundModel(luma, cell, self._time), source_scale)
        if motion is not None:
            for track in tracks:
                track.apply_camera_motion(*motion.shift_of(track.box))
        for tracker in self._trackers.values():
            if motion is None:
                tracker.tracker.apply_flow()
            else:
                for search in tracker.searches.values():
                    search.planner.on_background_reset(self._time, camera_moved=motion.matrix is not None)
        if view.clutter.is_due(self._time):
            moving = [
                track
                for track in tracks
                if (track.is_confirmed or not track.is_pedestrian)
                and track.explains_motion
                and not track.is_stationary
            ]
            view.clutter.update(
                self._time,
                view.background,
                [track.box for track in moving if track.cascade.hits or track.verdicts.hits],
            )

    def _cell_size(self, shape: tuple[int, ...], source_scale: tuple[float, float]) -> int:
        models = [model for model in self._models if model.role in ("object", "network") and model.labels]
        models = models or list(self._models)
        heights = (min_height(model, self._settings, shape[0], source_scale[1]) for model in models)
        return cell_size(shape, min(heights))

    def _set_view(self, background: BackgroundModel, source_scale: tuple[float, float]) -> CameraView:
        background.set_masks(self._settings.masks)
        view = CameraView(self._settings, background, source_scale, self.crossings, self._false_positives)
        self._view = view
        self._searched_at = -math.inf
        for tracker in self._trackers.values():
            tracker.configure(view, self._time)
        self._network_search = None
        if self._network is not None:
            self._network_search = NetworkSearch(cast(NetworkModel, self._models[self._network]), view)
        return view


def _end_all(trackers: Iterable[ClassTracker]) -> list[ObjectChange]:
    return [change for tracker in trackers for change in tracker.remove(list(tracker.tracks))]


def warm_up() -> None:
    """Compile or load the kernels that a scene calls, which would otherwise delay its first frames."""
    luma, box = np.zeros((16, 16), np.uint8), (0, 0, 4, 8)
    boxes = np.array([box], np.float32)
    with compiling("tracker"):
        background = BackgroundModel(luma, 1, 0)
        # A decoder pads its rows. A model that is not settled also tests for camera motion.
        background.update(np.zeros((16, 32), np.uint8)[:, :16], 0, boxes)
        background.propose(boxes, 1, boxes)
        background.flow(boxes, np.zeros((1, 2), np.float32))
        background.fit_to_foreground(box, 0)
        [observation] = observe(background, [box], [0])
        track = Track(observation, 0, 0, is_pedestrian=False)
        match_by_likelihood([track], [observation])
        track.update_filter(observation, 0, None)
