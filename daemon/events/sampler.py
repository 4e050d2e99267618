"""Sampling every camera once a second, for its coverage and its heat map."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from sightd.daemon.events.coverage import SAVE_INTERVAL_S, CameraCoverage, State, save_intervals
from sightd.daemon.events.emitter import CameraEmitter
from sightd.daemon.events.heat import HOUR_S, HeatKey, add_heat, cell_of
from sightd.daemon.events.store import EventStore
from sightd.daemon.events.writer import STORAGE_ERRORS, EventWriter

SAMPLE_INTERVAL_S = 1.0

log = logging.getLogger(__name__)


class CameraSampler:
    """Lives on the event loop. What can't be saved waits in memory for the next attempt."""

    def __init__(
        self, emitters: Mapping[str, CameraEmitter], writer: EventWriter, count_error: Callable[[], None]
    ) -> None:
        self._emitters = emitters
        self._writer = writer
        self._count_error = count_error
        self._coverage: defaultdict[str, CameraCoverage] = defaultdict(CameraCoverage)
        self._heat: defaultdict[HeatKey, Counter[int]] = defaultdict(Counter)
        self._has_changed = asyncio.Event()
        self._has_failed = False

    async def sample_periodically(self) -> None:
        while True:
            await asyncio.sleep(SAMPLE_INTERVAL_S)
            try:
                self.sample(time.time())
            except Exception:  # noqa: BLE001
                self._on_exception()

    async def save_periodically(self) -> None:
        """Apart from sampling, which must go on while the disk hangs."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_changed.wait(), SAVE_INTERVAL_S)
            self._has_changed.clear()
            await self.save()

    def sample(self, now: float) -> None:
        hour = int(now // HOUR_S) * HOUR_S
        for emitter in self._emitters.values():
            camera = emitter.info.id
            online: State = "overloaded" if emitter.is_overloaded else "watched"
            if self._coverage[camera].sample(now, online if emitter.is_online else "offline"):
                self._has_changed.set()
            if positions := emitter.positions:
                for object_id, event in emitter.objects.items():
                    if "triggered" in event:  # it stands nowhere
                        continue
                    cell = cell_of(positions.boxes.get(object_id, event["box"]), positions.frame_size)
                    self._heat[hour, camera, event["label"]][cell] += 1

    async def save(self) -> None:
        intervals = {camera: list(map(replace, each.intervals)) for camera, each in self._coverage.items()}
        heat, self._heat = self._heat, defaultdict(Counter)

        def write(store: EventStore) -> None:
            with store.db:
                for camera, unsaved in intervals.items():
                    save_intervals(store.db, camera, unsaved)
                add_heat(store.db, heat)

        try:
            await self._writer.on_disk(write)
        except STORAGE_ERRORS:  # the writer reports what is wrong with the log
            for key, seconds in heat.items():
                self._heat[key].update(seconds)
        except Exception:  # noqa: BLE001
            self._on_exception()
        else:
            for camera, saved in intervals.items():
                del self._coverage[camera].intervals[: len(saved) - 1]

    def _on_exception(self) -> None:
        self._count_error()
        if not self._has_failed:
            log.exception("internal error; counts will be marked as incomplete, and heat maps may be")
        self._has_failed = True
