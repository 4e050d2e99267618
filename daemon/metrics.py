"""Prometheus metrics. Their names and labels are API: see docs/deploy.md."""

import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

CAMERA_STAGES = ("decode", "motion", "queue", "track", "publish")
"""The stages of every camera. Those of the search are named by the detector's backends."""
MAX_STAGES = 32
PARTS = ("camera", "snapshot", "sink", "page", "command", "events")
OUTCOMES = ("processed", "skipped", "dropped", "failed")
BUCKETS_MS = (
    0.05, 0.1, 0.25, 0.5, 1, 2, 3, 5, 7.5, 10, 15, 25, 50, 75, 100, 150, 250, 500, 1000, 2500, 10000,
)  # fmt: skip
RECENT_WINDOW_S = 10
MAX_RECENT_FRAMES = 600


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.processes = ProcessMetrics()
        self.registry.register(self.processes)
        common: dict[str, Any] = {"namespace": "sightd", "registry": self.registry}
        timed: dict[str, Any] = {"buckets": [edge / 1000 for edge in BUCKETS_MS], **common}

        self.latency = Histogram("frame_latency_seconds", "From arrival to published.", ["camera"], **timed)
        self.frames = Counter("frames", "Frames, by what became of them.", ["camera", "outcome"], **common)
        self.lag = Gauge(
            "camera_lag_seconds", "How far detection is behind the stream.", ["camera"], **common
        )
        self.up = Gauge("camera_up", "Whether the camera delivers video.", ["camera"], **common)
        self.paused = Gauge("camera_paused", "Whether the camera has been paused.", ["camera"], **common)
        self.overloaded = Gauge(
            "camera_overloaded", "Whether the camera is losing frames.", ["camera"], **common
        )
        self.reconnects = Counter("camera_reconnects", "Connections lost or refused.", ["camera"], **common)
        self.network_skips = Counter(
            "network_skips", "Frames that overload kept from the network.", ["camera"], **common
        )

        self._stage_seconds = Histogram(
            "stage_seconds", "Time that a frame spent in a stage.", ["stage"], **timed
        )
        self._windows = Counter("windows", "Windows or crops that entered a stage.", ["stage"], **common)
        self.stages = {stage: self._stage_seconds.labels(stage) for stage in CAMERA_STAGES}
        self.windows: dict[str, Counter] = {}

        self.workers = Gauge("workers", "Workers that are ready for cameras.", ["kind"], **common)
        self.busy_workers = Gauge("workers_busy", "The sum of the workers' loads.", **common)
        self.queue = Gauge("queue_length", "Cameras whose detection is behind.", **common)
        self.jobs = Counter("jobs", "Frames that workers searched.", ["kind"], **common)
        self.worker_failures = Counter("worker_failures", "Workers lost.", ["reason"], **common)
        self.reloads = Counter("reloads", "Attempts to reload the config.", ["outcome"], **common)
        for outcome in "applied", "refused":
            self.reloads.labels(outcome)
        self.errors = Counter("errors", "Unexpected exceptions, each confined to a part.", ["part"], **common)
        for part in PARTS:
            self.errors.labels(part)

    def add_stage(self, stage: str) -> bool:
        """False if it is not a stage's name, or one too many: a worker must not create series at will."""
        if len(self.stages) >= MAX_STAGES or not re.fullmatch("[a-z_]{1,32}", stage):
            return False
        self.stages[stage], self.windows[stage] = (
            self._stage_seconds.labels(stage),
            self._windows.labels(stage),
        )
        return True


class CameraMetrics:
    """One camera's series, and the recent figures that `sightd status` shows."""

    def __init__(self, metrics: Metrics, name: str, measure_lag: Callable[[], float]) -> None:
        self._metrics = metrics
        self.camera = name
        self.up = metrics.up.labels(name)
        self.paused = metrics.paused.labels(name)
        self.overloaded = metrics.overloaded.labels(name)
        self.reconnects = metrics.reconnects.labels(name)
        self.network_skips = metrics.network_skips.labels(name)
        self.errors = metrics.errors.labels("camera")
        self.snapshot_errors = metrics.errors.labels("snapshot")
        self._measure_lag = measure_lag
        metrics.lag.labels(name).set_function(measure_lag)
        self._counts = dict.fromkeys(OUTCOMES, 0)
        self._frames = {outcome: metrics.frames.labels(name, outcome) for outcome in OUTCOMES}
        self._latency = metrics.latency.labels(name)
        self._recent: deque[tuple[float, float]] = deque(maxlen=MAX_RECENT_FRAMES)
        """When each frame was reported, and its latency."""

    def count(self, outcome: str, frames: int) -> None:
        if frames:
            self._counts[outcome] += frames
            self._frames[outcome].inc(frames)

    def worked(self, seconds: Mapping[str, Iterable[float]], windows: Mapping[str, int]) -> None:
        """What a worker reported."""
        metrics = self._metrics
        for stage, times in seconds.items():
            if stage in metrics.stages or metrics.add_stage(stage):
                for each in times:
                    metrics.stages[stage].observe(each)
        for stage in windows.keys() & metrics.windows:
            metrics.windows[stage].inc(windows[stage])

    def published(self, arrivals: Sequence[float], started_at: float, *, is_frame: bool) -> None:
        """A report on the frames that arrived at these times is out. `is_frame` if one had detections."""
        now = time.monotonic()
        if is_frame:
            self._metrics.stages["publish"].observe(now - started_at)
        self.count("processed", len(arrivals))
        for arrived_at in arrivals:
            latency = max(now - arrived_at, 0)
            self._latency.observe(latency)
            self._recent.append((now, latency))

    def summary(self) -> dict[str, Any]:
        since = time.monotonic() - RECENT_WINDOW_S
        recent = [row for row in self._recent if row[0] > since]
        times, latencies = np.reshape(recent, (-1, 2)).T
        p50, p99 = np.percentile(latencies * 1000, [50, 99]).round(2).tolist() if recent else (None, None)
        span = float(np.ptp(times)) if recent else 0
        return {
            # A report may bring several frames, which came before it.
            "fps": round(int(np.count_nonzero(times > times[0])) / span, 1) if span else 0.0,
            "frames": dict(self._counts),
            "latency_ms": {"p50": p50, "p99": p99},
            "lag_seconds": round(self._measure_lag(), 3),
            "reconnects": _value_of(self.reconnects),
        }

    def remove(self) -> None:
        metrics = self._metrics
        by_camera = metrics.latency, metrics.lag, metrics.up, metrics.paused, metrics.reconnects
        for family in *by_camera, metrics.overloaded, metrics.network_skips:
            family.remove(self.camera)
        for outcome in OUTCOMES:
            metrics.frames.remove(self.camera, outcome)


def _value_of(counter: Counter) -> int:
    return int(next(iter(counter.collect())).samples[0].value)


class ProcessMetrics(Collector):
    """CPU, memory and descriptors of the main process, and of its workers together."""

    def __init__(self) -> None:
        self.worker_pids: Callable[[], list[int]] = list

    def collect(self) -> Iterator[Metric]:
        main = psutil.Process()
        times = main.cpu_times()
        # The children's times are those of workers that have exited.
        seconds = {"main": times.user + times.system, "workers": times.children_user + times.children_system}
        resident = {"main": main.memory_info().rss, "workers": 0}
        descriptors = {"main": main.num_fds(), "workers": 0}
        for pid in self.worker_pids():
            with suppress(psutil.Error):
                worker = psutil.Process(pid)
                times = worker.cpu_times()
                seconds["workers"] += times.user + times.system
                resident["workers"] += worker.memory_info().rss
                descriptors["workers"] += worker.num_fds()
        for kind, name, description, values in (
            (CounterMetricFamily, "cpu_seconds", "CPU time, user and system.", seconds),
            (GaugeMetricFamily, "resident_memory_bytes", "Resident memory.", resident),
            (GaugeMetricFamily, "open_fds", "Open file descriptors.", descriptors),
        ):
            family = kind(f"sightd_process_{name}", description, labels=["process"])
            for process, value in values.items():
                family.add_metric([process], value)
            yield family
