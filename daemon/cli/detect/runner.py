"""Running the pipeline over files, for `sightd detect`."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from threading import Lock
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np

from sightd.daemon.cli.detect.paths import FileJob
from sightd.daemon.cli.detect.settings import Pipeline
from sightd.daemon.cli.detect.writers import VideoWriter, write_image
from sightd.models.errors import SightdError
from sightd.pipeline.boxes import centres
from sightd.pipeline.contact_sheet import ContactSheet
from sightd.pipeline.detections import Detections, Image
from sightd.pipeline.drawing import draw_detections, draw_places
from sightd.pipeline.images import is_image, read_image
from sightd.pipeline.pixels import Orientation
from sightd.pipeline.stream.types import ObjectChange
from sightd.pipeline.threads import map_ahead
from sightd.pipeline.video import read_video

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")


class FrameReport(NamedTuple):
    """What was found in an image, or in one frame of a video."""

    source: Path
    number: int
    time: float | None
    """Seconds from the start of the video; None for an image."""
    seconds: float
    """The time that it took, without decoding and drawing."""
    detections: Sequence[Mapping[str, Any]]
    changes: Sequence[ObjectChange] = ()


class BatchDetector:
    def __init__(self, pipeline: Pipeline, threads: int, sheet: ContactSheet | None = None) -> None:
        self._detector, self._settings, self._recogniser = pipeline
        self._threads = threads
        self._sheet = sheet
        self._first_frame = Lock()
        self._detector.warm_up()

    def run(self, files: Iterable[FileJob]) -> Iterator[FrameReport | SightdError]:
        """A report for each image and frame, in order, and an error for each file that is not read whole."""
        for are_images, group in groupby(files, lambda file: is_image(file.input)):
            if are_images:
                yield from _map_in_order(self._run_image, group, self._threads)
                continue
            for file in group:
                try:
                    yield from self._run_video(file)
                except SightdError as error:
                    yield error

    def _run_image(self, file: FileJob) -> FrameReport | SightdError:
        try:
            image = read_image(file.input, colour=self._detector.wants_colour or file.output is not None)
            image = np.ascontiguousarray(Orientation().rotated(self._settings.rotate).apply(image))
            self._log_default_sizes(len(image))
            started = perf_counter()
            found = self._outside_masks(self._detector.detect(image), image)
            names = self._recogniser.describe(image, found)
            records = [record | name for record, name in zip(found.records(), names, strict=True)]
            report = FrameReport(file.input, 0, None, perf_counter() - started, records)
            if file.output:
                write_image(file.output, self._annotate(image, records))
        except SightdError as error:
            return error
        return report

    def _run_video(self, file: FileJob) -> Iterator[FrameReport]:
        # Imported here: images need no tracker, and SciPy loads slowly.
        from sightd.pipeline.stream.scene import warm_up
        from sightd.pipeline.tracking import track_frames

        warm_up()
        damage: list[str] = []
        crossings: Counter[tuple[str, str]] = Counter()
        with ExitStack() as stack:
            writer = file.output and stack.enter_context(VideoWriter(file.output))
            frames = read_video(file.input, self._settings.aspect, damage.append, self._settings.rotate)
            if self._threads > 1:
                frames = _prefetch(frames)
            for frame, result, seconds in track_frames(
                frames, self._detector, self._settings, self._recogniser
            ):
                self._log_default_sizes(frame.source_size[1])
                yield FrameReport(
                    file.input, frame.number, frame.time, seconds, result.detections, result.changes
                )
                for _, state in result.changes:
                    crossings.update((each["line"], each["direction"]) for each in state["crossed"])
                if self._sheet:
                    self._sheet.add(file.input, frame, result)
                if writer:
                    writer.write(
                        self._annotate(frame.colour(), result.detections, frame.source_scale), frame.time
                    )
        for line in self._settings.lines:
            log.info("%s: %s: %d in, %d out", file.input, line, crossings[line, "in"], crossings[line, "out"])
        if damage:
            raise SightdError(damage[0])

    def _outside_masks(self, found: Detections, image: Image) -> Detections:
        """As in a video, a box is masked if its centre is."""
        for mask in self._settings.masks:
            polygon = (np.array(mask) * image.shape[1::-1]).astype(np.float32)
            sides = [cv2.pointPolygonTest(polygon, centre, False) for centre in centres(found.boxes).tolist()]
            found = found[np.array(sides) < 0]
        return found

    def _annotate(
        self,
        image: Image,
        detections: Iterable[Mapping[str, Any]],
        source_scale: tuple[float, float] = (1, 1),
    ) -> Image:
        draw_places(image, self._settings)
        draw_detections(image, detections, source_scale)
        return image

    def _log_default_sizes(self, frame_height: int) -> None:
        if self._settings.min_size is not None or not self._first_frame.acquire(blocking=False):
            return
        sizes: dict[str, float] = {}
        for model in self._detector.models:
            if model.role != "part":
                for label in model.labels:
                    sizes.setdefault(label, model.smallest_size(None, frame_height))
        for size, labels in groupby(sizes, sizes.__getitem__):
            message = "%s: from %.0f pixels tall in an image of %d; see --min-size"
            log.info(message, ", ".join(labels), size, frame_height)


def _map_in_order(work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    pool = ThreadPoolExecutor(threads)
    try:
        yield from map_ahead(pool, work, items, 8 * threads)
    finally:
        pool.shutdown(cancel_futures=True)


def _prefetch(items: Iterator[T]) -> Iterator[T]:
    """The items, each made by a second thread while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
