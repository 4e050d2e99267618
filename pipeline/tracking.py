"""Objects in a video: the loop of plan, search and update."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any, Literal, NamedTuple, cast

from pydantic import ValidationError

from sightd.models.archive import first_error
from sightd.models.catalog import check_labels
from sightd.models.errors import SightdError
from sightd.models.model import Model
from sightd.pipeline.detection.detector import Detector
from sightd.pipeline.detections import Detections, SearchStats
from sightd.pipeline.recognition.recogniser import Recogniser
from sightd.pipeline.stream.scene import Scene
from sightd.pipeline.stream.settings import SceneSettings
from sightd.pipeline.stream.tracking.existence import Weights
from sightd.pipeline.stream.types import FrameResult, ObjectChange, ObjectState, SearchPlan
from sightd.pipeline.video import Frame, read_video
from sightd.pipeline.video_settings import FrameRateLimit, VideoSettings


class VideoEvent(ObjectState):
    """An object's state when it starts, changes or ends. Times are seconds from the start of the video."""

    type: Literal["new", "update", "end"]
    time: float
    frame: int


class TrackedFrame(NamedTuple):
    frame: Frame
    result: FrameResult
    seconds: float
    """The time that it took, without decoding."""


class FrameOutcome(NamedTuple):
    plan: SearchPlan
    result: FrameResult
    stats: SearchStats
    """Its seconds include the stages `motion` and `track`."""


class FrameTracker:
    """A scene and its detector: what `track`, `sightd detect` and the daemon's workers run on each frame."""

    def __init__(
        self,
        models: Sequence[Model],
        settings: SceneSettings,
        recogniser: Recogniser | None = None,
        ids: Iterator[int] | None = None,
        weights: Weights | None = None,
    ) -> None:
        self.scene = Scene(models, settings, recogniser, ids, weights)
        self._detector = Detector(models, settings.min_size, threshold=0)

    def reconfigure(
        self, models: Sequence[Model], settings: SceneSettings, recogniser: Recogniser | None = None
    ) -> list[ObjectChange]:
        self._detector = Detector(models, settings.min_size, threshold=0)
        return self.scene.reconfigure(models, settings, recogniser)

    def process(self, frame: Frame, stamp: float | None = None, damaged: bool = False) -> FrameOutcome:
        """`stamp` and `damaged` are as for `Scene.plan`."""
        luma = frame.luma
        started = perf_counter()
        plan = self.scene.plan(luma, frame.time, stamp, damaged, source_scale=frame.source_scale)
        planned = perf_counter()
        found, stats = Detections(), SearchStats()
        if plan.regions:
            requests = self._detector.colour_requests(luma.shape, plan.regions)
            found, stats = self._detector.search(
                luma, plan.regions, [frame.colour_crop(*each) for each in requests]
            )
        searched = perf_counter()
        result = self.scene.update(plan, found, [Recogniser.answer(crop) for crop in plan.crops])
        stats.seconds.update(motion=planned - started, track=perf_counter() - searched)
        return FrameOutcome(plan, result, stats)


def track(
    video: str | Path,
    models: str | Path | Sequence[str | Path] = "person",
    *,
    network: str | Path | None = None,
    galleries: str | Path | Sequence[str | Path] = (),
    **settings: Any,
) -> Iterator[VideoEvent]:
    """The object events of a video file, in order. `settings` are those of `VideoSettings`."""
    if "://" in str(video):
        raise SightdError("track() reads files, not URLs; for a camera, use `sightd run`")
    try:
        chosen = VideoSettings(**settings)
    except ValidationError as error:
        raise SightdError(first_error(error)) from None
    detector = Detector.load(*_as_list(models), network=network)
    _check_labels(chosen, detector.models)
    recogniser = Recogniser.load(_as_list(galleries), detector.models)
    limit = FrameRateLimit(chosen.fps)
    frames = (
        each for each in read_video(video, chosen.aspect, rotate=chosen.rotate) if limit.take(each.time)
    )
    return object_events(track_frames(frames, detector, chosen, recogniser))


def _check_labels(settings: SceneSettings, models: Sequence[Model]) -> None:
    if isinstance(settings.threshold, dict):
        check_labels(settings.threshold, models, "threshold")
    for name, shape in [*settings.zones.items(), *settings.lines.items()]:
        check_labels(shape.labels, models, f"labels of {name}")


def track_frames(
    frames: Iterable[Frame], detector: Detector, settings: SceneSettings, recogniser: Recogniser | None = None
) -> Iterator[TrackedFrame]:
    """Run a new scene over the frames. The result of the last one also ends the objects still in view."""
    tracker = FrameTracker(detector.models, settings, recogniser)
    scene = tracker.scene
    remaining = iter(frames)
    following = next(remaining, None)
    while (frame := following) is not None:
        started = perf_counter()
        result = tracker.process(frame).result
        seconds = perf_counter() - started
        try:
            following = next(remaining, None)
        except SightdError:
            yield TrackedFrame(frame, _with_ends(result, scene), seconds)
            raise
        yield TrackedFrame(frame, result if following else _with_ends(result, scene), seconds)


def object_events(tracked: Iterable[TrackedFrame]) -> Iterator[VideoEvent]:
    for frame, result, _ in tracked:
        for kind, state in result.changes:
            yield cast(VideoEvent, {"type": kind, "time": frame.time, "frame": frame.number, **state})


def _as_list(names: str | Path | Sequence[str | Path]) -> Sequence[str | Path]:
    return [names] if isinstance(names, str | Path) else names


def _with_ends(result: FrameResult, scene: Scene) -> FrameResult:
    return replace(result, changes=[*result.changes, *scene.finish()])
