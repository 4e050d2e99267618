"""Prometheus metrics. Their names and labels are API: see docs/monitoring.md."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

CAMERA_STAGES = ("decode", "motion", "queue", "track", "publish")
"""The stages in the main process. Those in workers are named by the detector's backends."""
PARTS = ("camera", "snapshot", "sink", "page", "command")
OUTCOMES = ("processed", "skipped", "dropped", "failed")
BUCKETS_MS = (
    0.05, 0.1, 0.25, 0.5, 1, 2, 3, 5, 7.5, 10, 15, 25, 50, 75, 100, 150, 250, 500, 1000, 2500, 10000,
)  # fmt: skip
RECENT_WINDOW_S = 10
MAX_RECENT_FRAMES = 600


class ObservationQueue(Collector):
    """Applies frames' observations in batches, which takes a fraction of the time of one by one.

    Any thread may `add`. Call `flush` about once a second; a scrape does so too.
    """

    def __init__(self) -> None:
        self._pending: deque[tuple[Callable[[float], None], float]] = deque()
        self._flushing = threading.Lock()
        self.add = self._pending.append

    def flush(self) -> None:
        with self._flushing:
            for _ in range(len(self._pending)):
                record, value = self._pending.popleft()
                record(value)

    def collect(self) -> Iterable[Metric]:
        self.flush()
        return ()


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.observations = ObservationQueue()
        self.registry.register(self.observations)  # first, so that it is flushed before the rest is read
        self.processes = ProcessMetrics()
        self.registry.register(self.processes)
        common: dict[str, Any] = {"namespace": "sightd", "registry": self.registry}
        timed: dict[str, Any] = {"buckets": [edge / 1000 for edge in BUCKETS_MS], **common}

        self.latency = Histogram("frame_latency_seconds", "From decoded to published.", ["camera"], **timed)
        self.frames = Counter("frames", "Frames, by what became of them.", ["camera", "outcome"], **common)
        self.lag = Gauge("camera_lag_seconds", "How far decoding is behind the stream.", ["camera"], **common)
        self.up = Gauge("camera_up", "Whether the camera delivers video.", ["camera"], **common)
        self.paused = Gauge("camera_paused", "Whether the camera has been paused.", ["camera"], **common)
        self.reconnects = Counter("camera_reconnects", "Connections lost or refused.", ["camera"], **common)
        self.network_skips = Counter(
            "network_skips", "Network calls left out because of overload.", ["camera"], **common
        )

        self._stage_seconds = Histogram(
            "stage_seconds", "Time that a frame spent in a stage.", ["stage"], **timed
        )
        self._windows = Counter("windows", "Windows or crops that entered a stage.", ["stage"], **common)
        self.stages = {stage: self._stage_seconds.labels(stage) for stage in CAMERA_STAGES}
        self.windows: dict[str, Counter] = {}

        self.workers = Gauge("workers", "Workers that are ready for jobs.", ["kind"], **common)
        self.busy_workers = Gauge("workers_busy", "Workers that have a job.", **common)
        self.queue = Gauge("queue_length", "Cameras with a frame that waits for a worker.", **common)
        self.jobs = Counter("jobs", "Jobs that workers completed.", ["kind"], **common)
        self.worker_failures = Counter("worker_failures", "Workers lost.", ["reason"], **common)
        self.reloads = Counter("reloads", "Attempts to reload the config.", ["outcome"], **common)
        for outcome in "applied", "refused":
            self.reloads.labels(outcome)
        self.errors = Counter("errors", "Unexpected exceptions, each confined to a part.", ["part"], **common)
        for part in PARTS:
            self.errors.labels(part)

    def add_stages(self, stages: Iterable[str]) -> None:
        for stage in stages:
            self.stages[stage] = self._stage_seconds.labels(stage)
            self.windows[stage] = self._windows.labels(stage)


class CameraMetrics:
    """One camera's series, and the recent figures that `sightd status` shows."""

    def __init__(self, metrics: Metrics, name: str) -> None:
        self._metrics = metrics
        self.camera = name
        self._add = metrics.observations.add
        self.stages = metrics.stages
        self.add_stages = metrics.add_stages
        self.up = metrics.up.labels(name)
        self.paused = metrics.paused.labels(name)
        self.reconnects = metrics.reconnects.labels(name)
        self.network_skips = metrics.network_skips.labels(name)
        self.errors = metrics.errors.labels("camera")
        self.lag = 0.0
        metrics.lag.labels(name).set_function(lambda: self.lag)
        self._frames = {outcome: metrics.frames.labels(name, outcome) for outcome in OUTCOMES}
        self.skipped = self._frames["skipped"]
        self.dropped = self._frames["dropped"]
        self.failed = self._frames["failed"]
        self._latency = metrics.latency.labels(name)
        self._recent: deque[tuple[float, float]] = deque(maxlen=MAX_RECENT_FRAMES)
        """When each frame was published, and its latency."""

    def observe(self, stage: str, seconds: float) -> None:
        self._add((self.stages[stage].observe, seconds))

    def searched(self, seconds: Mapping[str, float], windows: Mapping[str, int]) -> None:
        """What a worker reported. Unknown stages are ignored, so that a worker can't create series."""
        known = self._metrics.windows
        for stage, spent in seconds.items():
            if stage in known:
                self.observe(stage, spent)
        for stage, count in windows.items():
            if stage in known:
                self._add((known[stage].inc, count))

    def processed(self, decoded_at: float, published_at: float) -> None:
        self._add((self._frames["processed"].inc, 1))
        self._add((self._latency.observe, published_at - decoded_at))
        self._recent.append((published_at, published_at - decoded_at))

    def summary(self) -> dict[str, Any]:
        self._metrics.observations.flush()
        since = time.monotonic() - RECENT_WINDOW_S
        recent = [row for row in self._recent.copy() if row[0] > since]  # the capture thread appends too
        times, latencies = np.reshape(recent, (-1, 2)).T
        p50, p99 = np.percentile(latencies * 1000, [50, 99]).round(2).tolist() if recent else (None, None)
        return {
            "fps": round(float((len(times) - 1) / np.ptp(times)), 1) if len(times) > 1 else 0.0,
            "frames": {outcome: _value_of(counter) for outcome, counter in self._frames.items()},
            "latency_ms": {"p50": p50, "p99": p99},
            "lag_seconds": round(self.lag, 3),
            "reconnects": _value_of(self.reconnects),
        }

    def remove(self) -> None:
        metrics = self._metrics
        by_camera = metrics.latency, metrics.lag, metrics.up, metrics.paused, metrics.reconnects
        for family in *by_camera, metrics.network_skips:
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
