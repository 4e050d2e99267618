"""A worker's models, and running a job with them."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from sightd.daemon import memory
from sightd.daemon.workers import protocol
from sightd.daemon.workers.pixels import JobPixels, SharedFrame, unpack
from sightd.daemon.workers.precompile import precompile
from sightd.daemon.workers.protocol import Job, JobResult
from sightd.models.catalog import parse_for_inference
from sightd.models.errors import SightdError
from sightd.models.model import Model
from sightd.pipeline.detection.detector import Detector, warm_up
from sightd.pipeline.recognition.recogniser import Crop, Recogniser

log = logging.getLogger(__name__)


class JobRunner:
    """Models load on another thread, so that jobs go on meanwhile."""

    def __init__(self, shared_frame: SharedFrame | None = None) -> None:
        self.models: dict[str, Future[Model]] = {}
        """Finished loading. One that failed raises its error in each job that needs it, and only in those."""
        self.loading: dict[str, Future[Model]] = {}
        self._shared_frame = shared_frame
        self._loader = ThreadPoolExecutor(1, "loader")
        self._detectors: dict[tuple[tuple[str, ...], float | None], Detector] = {}

    def keep_only(self, digests: frozenset[str]) -> None:
        self.models = {digest: model for digest, model in self.models.items() if digest in digests}
        self._detectors.clear()

    def load(self, name: str, data: bytes) -> None:
        self.loading[protocol.digest_of(name, data)] = self._loader.submit(_load, name, data)

    def collect_loaded(self) -> bool:
        """Put the models that have finished loading to use, and return whether there were any."""
        done = [digest for digest, future in self.loading.items() if future.done()]
        for digest in done:
            self.models[digest] = self.loading.pop(digest)
        if done:
            memory.trim()
        return bool(done)

    def run(self, job: Job, payload: bytes) -> JobResult:
        """A job that fails gives a result with `error`, so that one camera can't end the worker."""
        pixels = unpack(job, payload, self._shared_frame)
        try:
            result = self._run(job, pixels)
            protocol.check(result)
            return result
        except SightdError as error:
            return JobResult(job=job.id, error=" ".join(str(error).split())[:500])
        except Exception as error:
            log.exception("a job failed")
            return JobResult(job=job.id, error=f"the worker failed with {type(error).__name__}")

    def _run(self, job: Job, pixels: JobPixels) -> JobResult:
        regions = {model: np.array(rows, np.float32).reshape(-1, 6) for model, rows in job.regions.items()}
        found, stats = self._detector(job).search(pixels.luma, regions, pixels.colour_crops)
        if len(found) > protocol.MAX_DETECTIONS:
            found = found[found.scores.argsort()[-protocol.MAX_DETECTIONS :]]
        columns = found.models, found.labels, found.scores, found.boxes

        appearances = []
        for image, (_, _, is_face) in zip(pixels.recognition_crops, job.recognition_crops, strict=True):
            appearance = Recogniser.answer(Crop(image, is_face))
            appearances.append((appearance.descriptor.tolist(), appearance.aligned))
        return JobResult(
            job=job.id,
            detections=tuple(zip(*(column.tolist() for column in columns), strict=True)),
            appearances=tuple(appearances),
            seconds=stats.seconds,
            windows=stats.windows,
        )

    def _detector(self, job: Job) -> Detector:
        key = job.models, job.min_size
        if key not in self._detectors:
            if not self.models.keys() >= set(job.models):
                raise SightdError("the worker has not loaded the model yet")
            models = [self.models[digest].result() for digest in job.models]
            self._detectors[key] = Detector(models, min_size=job.min_size, threshold=0)
        return self._detectors[key]


def _load(name: str, data: bytes) -> Model:
    model = parse_for_inference(data, name)
    precompile(model, name, data)
    warm_up([model])
    return model
