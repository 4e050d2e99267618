"""Prometheus metrics of objects, line crossings and the event log, read when they are scraped."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from sightd.daemon.events.counts import DIRECTIONS
from sightd.daemon.events.emitter import CameraEmitter
from sightd.daemon.events.writer import EventWriter


@dataclass(eq=False)
class EventMetrics:
    state_dir: Path
    emitters: Mapping[str, CameraEmitter]
    writer: EventWriter

    def collect(self) -> Iterator[Metric]:
        yield from self._objects()
        yield self._crossings()
        yield from self._storage()

    def _objects(self) -> Iterator[Metric]:
        labels = ["camera", "label"]
        present = GaugeMetricFamily("sightd_objects_present", "Objects in view.", labels=labels)
        started = CounterMetricFamily("sightd_objects", "Objects that have appeared.", labels=labels)
        for camera, emitter in list(self.emitters.items()):
            counts = Counter(event["label"] for event in list(emitter.objects.values()))
            for label in set(emitter.info.labels):
                present.add_metric([camera, label], counts[label])
                started.add_metric([camera, label], emitter.started[label])
        yield from (present, started)

    def _crossings(self) -> Metric:
        crossings = CounterMetricFamily(
            "sightd_line_crossings",
            "Objects that have crossed a line. It goes on across restarts.",
            labels=["camera", "line", "label", "direction"],
        )
        if totals := self.writer.line_totals:
            for camera, emitter in list(self.emitters.items()):
                for line in emitter.info.lines:
                    counts = totals.all_time(*emitter.info.line_key(line))
                    for label, direction in product(set(emitter.info.labels), DIRECTIONS):
                        crossings.add_metric([camera, line, label, direction], counts[label, direction])
        return crossings

    def _storage(self) -> Iterator[Metric]:
        writer = self.writer
        yield CounterMetricFamily("sightd_events_stored", "Events stored: the log's latest seq.", writer.seq)
        yield CounterMetricFamily("sightd_events_unnumbered", "Events sent without a seq.", writer.unnumbered)
        yield CounterMetricFamily("sightd_events_lost", "Events that will never be stored.", writer.lost)
        yield GaugeMetricFamily("sightd_events_waiting", "Events waiting for the disk.", writer.backlog)
        yield GaugeMetricFamily("sightd_storage_up", "Whether the event log keeps up.", not writer.error)
        yield GaugeMetricFamily(
            "sightd_storage_bytes", "Size of the event log, with images.", writer.size_bytes
        )
        if self.state_dir.exists():
            free = shutil.disk_usage(self.state_dir).free
            yield GaugeMetricFamily(
                "sightd_storage_free_bytes", "Room left on the state folder's disk.", free
            )
