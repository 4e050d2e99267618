"""Turns a camera's plans into jobs for workers, and their results into what the scene takes."""

import itertools
import logging
import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.daemon.cameras.spec import CameraSpec
from sightd.daemon.metrics import CameraMetrics
from sightd.daemon.workers import pixels
from sightd.daemon.workers.handle import JobError, JobTimeoutError, WorkerHandle
from sightd.daemon.workers.pool import WorkerPool
from sightd.daemon.workers.protocol import MAX_REGIONS, Job, JobResult, Patch, check
from sightd.pipeline.detection.detector import Detector
from sightd.pipeline.detections import Detections
from sightd.pipeline.recognition.recogniser import Appearance
from sightd.pipeline.stream.types import SearchPlan
from sightd.pipeline.video import Frame

log = logging.getLogger(__name__)

MIN_JOB_TIMEOUT_S = 1.0
MAX_JOB_TIMEOUT_S = 30.0
WARNING_INTERVAL_S = 60
SMALL_FRAME_PIXELS = 1024 * 768
"""Copying a frame of this size to shared memory is quicker than working out which parts a search reads."""

_job_ids = itertools.count()


class PlanAnswer(NamedTuple):
    detections: Detections = Detections()
    appearances: tuple[Appearance, ...] = ()
    """Parallel to the plan's crops."""
    network_seconds: float = 0.0


class JobClient:
    """Runs one camera's jobs, with a timeout that adapts to how long they take."""

    def __init__(self, camera: str, spec: CameraSpec, pool: WorkerPool, metrics: CameraMetrics) -> None:
        self._camera = camera
        self._spec = spec
        self._pool = pool
        self._metrics = metrics
        self._detector = Detector(spec.models, spec.config.min_size)
        metrics.add_stages(self._detector.stages)
        self._labels = [each.possible_labels for each in spec.active_models]
        self._timeout_s = MIN_JOB_TIMEOUT_S
        self._next_warning_at = 0.0

    async def run(self, worker: WorkerHandle, frame: Frame, plan: SearchPlan) -> PlanAnswer | None:
        """None if the job failed."""
        job, payload = self._make_job(worker, frame, plan)
        try:
            result = await self._pool.run(worker, job, payload, self._labels, self._timeout_s)
        except JobError as error:
            if isinstance(error, JobTimeoutError):  # so that a job that is merely long succeeds in the end
                self._set_timeout(3 * self._timeout_s)
            self._warn(error)
            return None
        self._set_timeout(max(4 * worker.round_trips[-1], self._timeout_s / 2))
        self._metrics.searched(result.seconds, result.windows)
        return read_result(result)

    def _make_job(self, worker: WorkerHandle, frame: Frame, plan: SearchPlan) -> tuple[Job, bytes]:
        height, width = shape = plan.luma.shape
        regions = {model: _within_limit(rows) for model, rows in plan.regions.items()}
        patches: tuple[Patch, ...] | None = None
        if not worker.shared_frame:
            patches = pixels.tile_cover(self._detector.required_pixels(shape, regions), height, width)
        elif plan.luma.size <= SMALL_FRAME_PIXELS:
            worker.shared_frame.view(height, width)[:] = plan.luma
        else:
            worker.shared_frame.write(plan.luma, self._detector.required_pixels(shape, regions))
        requests = self._detector.colour_requests(shape, regions)
        job = Job(
            id=next(_job_ids),
            models=self._spec.digests,
            min_size=self._spec.config.min_size,
            width=width,
            height=height,
            regions={model: rows.tolist() for model, rows in regions.items()},
            patches=patches,
            colour_crops=tuple(request.size for request in requests),
            recognition_crops=tuple(
                (crop.pixels.shape[1], len(crop.pixels), crop.is_face) for crop in plan.crops
            ),
        )
        check(job)
        crops = [frame.colour_crop(*request) for request in requests] + [crop.pixels for crop in plan.crops]
        return job, pixels.pack(plan.luma, patches or (), crops)

    def _set_timeout(self, seconds: float) -> None:
        self._timeout_s = min(max(seconds, MIN_JOB_TIMEOUT_S), MAX_JOB_TIMEOUT_S)

    def _warn(self, error: JobError) -> None:
        if time.monotonic() > self._next_warning_at:
            self._next_warning_at = time.monotonic() + WARNING_INTERVAL_S
            log.warning("%s: lost a frame: %s", self._camera, error)


def read_result(result: JobResult) -> PlanAnswer:
    detections = Detections()
    if result.detections:
        models, labels, scores, boxes = zip(*result.detections, strict=True)
        detections = Detections(
            np.array(boxes, np.float32), np.array(scores, np.float32), np.array(labels), np.array(models)
        )
    appearances = (
        Appearance(np.array(values, np.float32), aligned) for values, aligned in result.appearances
    )
    return PlanAnswer(detections, tuple(appearances), result.seconds.get("network", 0.0))


def _within_limit(rows: NDArray[np.floating]) -> NDArray[np.floating]:
    """More regions than a job can hold become the one region that contains them all."""
    if len(rows) <= MAX_REGIONS:
        return rows
    is_lower_bound = [True, True, False, False, True, False]
    return np.array([np.where(is_lower_bound, rows.min(axis=0), rows.max(axis=0))])
