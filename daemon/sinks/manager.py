"""Starting, replacing and stopping the configured sinks."""

import asyncio
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self

from prometheus_client import Counter, Metric
from prometheus_client.core import GaugeMetricFamily

from sightd.daemon.events.bus import EventBus
from sightd.daemon.sinks.base import Sink
from sightd.daemon.sinks.context import CameraControl, SinkContext
from sightd.daemon.sinks.runner import SinkRunner

STOP_TIMEOUT_S = 1.5
POLL_INTERVAL_S = 0.01

log = logging.getLogger(__name__)


class SinkManager:
    """Enter it after the bus, and leave it after the cameras have closed. It is a Prometheus collector."""

    def __init__(self, bus: EventBus, cameras: Mapping[str, CameraControl], errors: Counter) -> None:
        self.context = SinkContext(bus, cameras)
        self._bus = bus
        self._count_error = errors.labels("sink").inc
        self._runners: dict[str, SinkRunner] = {}
        self._first_cursor = bus.cursor
        """Cameras come online before the first `apply`."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._bus.finish()
        await self._stop(list(self._runners))

    @property
    def sinks(self) -> dict[str, Sink]:
        """The running ones, by name."""
        return {name: runner.sink for name, runner in self._runners.items()}

    async def apply(self, sinks: Iterable[Sink]) -> None:
        """Run these and no others. A running sink goes on undisturbed if its settings are the same."""
        wanted = {sink.name: sink for sink in sinks}
        start = self._first_cursor or self._bus.cursor
        self._first_cursor = None
        await self._stop(
            [
                name
                for name, sink in self.sinks.items()
                if name not in wanted or wanted[name].settings != sink.settings
            ]
        )
        added = {
            name: SinkRunner(sink, self._bus, start, self._count_error)
            for name, sink in wanted.items()
            if name not in self._runners
        }
        self._runners |= added
        for runner in added.values():
            runner.start()

    def status(self) -> list[dict[str, Any]]:
        return [runner.status() for runner in self._runners.values()]

    def collect(self) -> Iterator[Metric]:
        is_up = GaugeMetricFamily("sightd_sink_up", "Whether a sink can deliver events.", labels=["sink"])
        waiting = GaugeMetricFamily(
            "sightd_sink_waiting", "Events that a failing sink owes.", labels=["sink"]
        )
        for name, runner in list(self._runners.items()):
            status = runner.status()
            is_up.add_metric([name], not status["error"])
            waiting.add_metric([name], status["waiting"])
            yield from runner.sink.metrics()
        yield from (waiting, is_up)

    async def _stop(self, names: list[str]) -> None:
        """A sink that is stuck in a call is left behind. Its checkpoint has it deliver that batch again."""
        runners = [self._runners.pop(name) for name in names]
        for runner in runners:
            runner.stop()
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_TIMEOUT_S):
                while any(runner.is_running for runner in runners):
                    await asyncio.sleep(POLL_INTERVAL_S)
        for runner in runners:
            if runner.is_running:
                runner.abandon()
                log.warning("%s: did not stop in time", runner.sink.name)
