"""The one thread that writes all cameras' clips, so that nothing else ever waits for the disk."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import av
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sightd.daemon.clips.library import ClipLibrary, Segment
from sightd.daemon.clips.recorder import ClipRecorder
from sightd.daemon.clips.retention import MAX_EXPORT_AGE_S, Retention, missing_bytes, prune_exports
from sightd.daemon.clips.segments import SEGMENT_BYTES, SegmentWriter, recover
from sightd.daemon.clips.settings import ClipSettings
from sightd.models.errors import SightdError

log = logging.getLogger(__name__)

WRITE_INTERVAL_S = 0.5
IDLE_INTERVAL_S = 5.0
"""While nothing is recorded, only retention and the disk's free space need checking."""
CLOSE_TIMEOUT_S = 2.0
WARNING_INTERVAL_S = 600
SLOW_DISK_S = 10.0
MIN_SEGMENTS_KEPT = 10
"""Under a small `retention_gb`, segments are shorter, so that deleting one doesn't delete nearly all."""
DISK_FULL = "the disk is nearly full, and what is left is kept for events"


class ClipService(Collector):
    """An async context manager. `age_cutoff(days)` is the Unix time before which data is too old, if any."""

    def __init__(
        self, state_dir: Path, settings: ClipSettings, age_cutoff: Callable[[float], float | None]
    ) -> None:
        self._settings, self._age_cutoff = settings, age_cutoff
        self._saved_settings: ClipSettings | None = None
        self._library = ClipLibrary(state_dir)
        self._retention = Retention()
        self._writers: dict[ClipRecorder, SegmentWriter] = {}
        self._is_indexed = False
        self._error: str | None = None
        self._lost_packets = 0
        self._next_warning: dict[str, float] = {}
        self._last_pass_at = time.monotonic()
        self._stopping = threading.Event()
        self._has_work = threading.Event()
        self._thread = threading.Thread(target=self._run, name="clips", daemon=True)

    async def __aenter__(self) -> Self:
        self._thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping.set()
        self._has_work.set()
        await asyncio.to_thread(self._thread.join, CLOSE_TIMEOUT_S)

    @property
    def error(self) -> str | None:
        """Why clips are not being written."""
        is_stuck = time.monotonic() - self._last_pass_at > SLOW_DISK_S
        return "the disk is too slow" if is_stuck else self._error

    def add_camera(self, name: str) -> ClipRecorder:
        """Close the recorder to remove the camera."""
        recorder = ClipRecorder(name, self._settings, self._has_work.set)
        self._writers[recorder] = SegmentWriter(name, self._library, self._retention)
        return recorder

    def configure(self, settings: ClipSettings) -> None:
        self._settings = settings
        for recorder in list(self._writers):
            recorder.configure(settings)
        self._has_work.set()

    def status(self) -> dict[str, Any]:
        writers = dict(self._writers)
        return {
            "bytes": self._retention.stored_bytes + sum(each.open_bytes for each in writers.values()),
            "buffered_bytes": sum(each.buffer.size for each in writers),
            "recording": [each.camera for each in writers if each.buffer.is_recording],
            "lost_packets": self._lost_packets,
            "error": self.error,
        }

    def collect(self) -> Iterator[Metric]:
        status = self.status()
        yield GaugeMetricFamily("sightd_clips_bytes", "Size of the stored clips.", status["bytes"])
        yield GaugeMetricFamily("sightd_clips_buffered_bytes", "Video in memory.", status["buffered_bytes"])
        yield GaugeMetricFamily("sightd_clips_up", "Whether clips can be written.", not status["error"])
        yield CounterMetricFamily(
            "sightd_clips_lost_packets", "Packets that could not be written.", status["lost_packets"]
        )

    def _run(self) -> None:
        stopping = False
        while not stopping:
            stopping = self._stopping.wait(WRITE_INTERVAL_S)
            self._has_work.clear()
            self._error = self._attempt(self._maintain_folder)
            can_write = self._error is None
            for recorder, writer in list(self._writers.items()):
                self._serve(recorder, writer, can_write=can_write, is_last=stopping or recorder.is_closed)
            self._last_pass_at = time.monotonic()
            if not self._is_busy():
                self._has_work.wait(IDLE_INTERVAL_S)

    def _is_busy(self) -> bool:
        writers = dict(self._writers).items()
        is_writing = any(recorder.buffer.is_wanted or writer.open_bytes for recorder, writer in writers)
        return is_writing or self._error is not None or self._stopping.is_set()

    def _maintain_folder(self) -> None:
        settings, folder = self._settings, self._library.folder
        folder.mkdir(exist_ok=True)
        if not self._is_indexed:
            self._index_segments()
        open_bytes = sum(writer.open_bytes for writer in list(self._writers.values()))
        cutoff = self._age_cutoff(settings.retention_days)
        self._retention.prune(cutoff, settings.retention_gb * 1e9 - open_bytes)
        prune_exports(self._library.exports_folder, MAX_EXPORT_AGE_S)
        if missing_bytes(folder):
            self._free_disk_space()
        if settings != self._saved_settings:
            self._library.save_margins(settings)
            self._saved_settings = settings

    def _index_segments(self) -> None:
        def index(segment: Segment) -> None:
            self._retention.add(segment if segment.is_finished else recover(segment))

        library = self._library
        for segment in [each for camera in library.cameras() for each in library.segments(camera)]:
            self._attempt(index, segment)
        self._is_indexed = True

    def _free_disk_space(self) -> None:
        folder = self._library.folder
        prune_exports(self._library.exports_folder, max_age=0)
        if (missing := missing_bytes(folder)) and self._retention.stored_bytes:
            self._warn("the disk is nearly full, so the oldest clips are deleted early")
            self._retention.prune(None, self._retention.stored_bytes - missing)
        if missing_bytes(folder) and not self._retention.stored_bytes:
            raise SightdError(DISK_FULL)

    def _serve(
        self, recorder: ClipRecorder, writer: SegmentWriter, *, can_write: bool, is_last: bool
    ) -> None:
        buffer = recorder.buffer
        was_recording = buffer.is_recording
        runs = buffer.take()
        writer.max_bytes = min(SEGMENT_BYTES, self._settings.retention_gb * 1e9 / MIN_SEGMENTS_KEPT)
        error = self._attempt(writer.write, runs) if can_write and runs else None
        recorder.can_write = can_write and not error
        if not recorder.can_write:
            self._error = self._error or error
            self._lost_packets += sum(len(run.packets) for run in runs)
            self._attempt(writer.abandon)
        elif is_last or not (was_recording or buffer.is_recording):
            self._attempt(writer.close)
        if lost := buffer.lost_packets:
            buffer.lost_packets -= lost
            self._lost_packets += lost
            self._warn(f"video of {recorder.camera} was lost: the disk is too slow")
        if buffer.overflowed:
            buffer.overflowed = False
            self._warn(f"{recorder.camera} sends keyframes too rarely, so its clips may start late")
        if is_last:
            del self._writers[recorder]

    def _attempt(self, step: Callable[..., None], *arguments: Any) -> str | None:
        """Run a step, and return why it failed. No failure may end this thread."""
        try:
            step(*arguments)
        except (OSError, av.FFmpegError) as error:
            return self._warn(f"cannot write to {self._library.folder}: {error.strerror}")
        except SightdError as error:
            return self._warn(str(error))
        except Exception as error:  # noqa: BLE001
            return self._warn(f"internal error ({type(error).__name__})", error)
        return None

    def _warn(self, message: str, error: Exception | None = None) -> str:
        if time.monotonic() >= self._next_warning.get(message, 0):
            self._next_warning[message] = time.monotonic() + WARNING_INTERVAL_S
            log.warning("clips: %s", message, exc_info=error)
        return message
