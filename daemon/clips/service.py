"""One thread writes all cameras' video and another deletes it, so nothing else ever waits for the disk."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Self

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from sightd.daemon.clips.buffer import PacketRun
from sightd.daemon.clips.history import Condition, HistoryWriter, Period
from sightd.daemon.clips.kept import KeptVideo
from sightd.daemon.clips.library import ClipLibrary
from sightd.daemon.clips.problems import LOSS_SHOWN_S, Problems
from sightd.daemon.clips.recorder import ClipRecorder
from sightd.daemon.clips.retention import DISK_FULL, ActiveCamera, Retention
from sightd.daemon.clips.segments import SEGMENT_BYTES, SegmentWriter
from sightd.daemon.clips.settings import ClipSettings

WRITE_INTERVAL_S = 0.5
IDLE_INTERVAL_S = 5.0
"""For the writer while nothing is recorded, and for retention while no segment is finished."""
CLOSE_TIMEOUT_S = 2.0
SLOW_DISK_S = 10.0
MIN_SEGMENTS_KEPT = 10
"""Under a small `retention_gb`, segments are shorter, so that deleting one doesn't delete nearly all."""


class ClipStatus(TypedDict):
    bytes: int | None
    """Of all stored video. Null, like `kept_bytes`, until the folder has been read."""
    kept_bytes: int | None
    buffered_bytes: int
    days_that_fit: float | None
    """At the present rate. Null unless a camera with `record = "always"` has been measured."""
    continuous_days: float
    recording: list[str]
    """The cameras that are being recorded now."""
    lost_packets: int
    error: str | None
    """Why video is not being written."""
    warnings: list[str]
    """Video or sound that has been lost in the last hour, or is being lost."""


class ClipService(Collector):
    """An async context manager. `age_cutoff` is that of `Retention`."""

    def __init__(
        self,
        state_dir: Path,
        settings: ClipSettings,
        age_cutoff: Callable[[float], float | None],
    ) -> None:
        self._settings = settings
        self._saved_settings: ClipSettings | None = None
        self._library = ClipLibrary(state_dir)
        self._problems = Problems(self._library.folder)
        self._open_paths: set[Path] = set()
        read_kept = KeptVideo(state_dir).spans
        self._retention = Retention(self._library, self._open_paths, self._problems, age_cutoff, read_kept)
        self._history = HistoryWriter(self._library.folder)
        self._writers: dict[ClipRecorder, SegmentWriter] = {}
        self._failures: dict[ClipRecorder, str] = {}
        """Why a camera's last packets could not be written."""
        self._lost_packets = 0
        self._last_pass_at = time.monotonic()
        self._stopping = threading.Event()
        self._has_work, self._retention_due = threading.Event(), threading.Event()
        self._threads = [
            threading.Thread(target=self._write_until_stopped, name="clips", daemon=True),
            threading.Thread(target=self._delete_until_stopped, name="clip-retention", daemon=True),
        ]

    async def __aenter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        for event in self._stopping, self._has_work, self._retention_due:
            event.set()
        await asyncio.gather(*(asyncio.to_thread(each.join, CLOSE_TIMEOUT_S) for each in self._threads))

    @property
    def error(self) -> str | None:
        """Why video is not being written."""
        if time.monotonic() - self._last_pass_at > SLOW_DISK_S:
            return "the disk is too slow"
        if self._retention.is_disk_full:
            return DISK_FULL
        failures = {each.name: each.failure or self._failures.get(each) for each in list(self._writers)}
        return next((f"{name}: {failure}" for name, failure in failures.items() if failure), None)

    def add_camera(self, camera: str) -> ClipRecorder:
        """`camera` is its lasting id. Close the recorder to remove the camera."""
        recorder = ClipRecorder(camera, self._settings, self._has_work.set)
        self._writers[recorder] = SegmentWriter(camera, self._library, self._open_paths)
        self._has_work.set()
        return recorder

    def configure(self, settings: ClipSettings) -> None:
        self._settings = settings
        for recorder in list(self._writers):
            recorder.configure(settings)
        self._retention_due.set()

    def status(self) -> ClipStatus:
        writers, usage = dict(self._writers), self._retention.usage
        open_bytes = sum(each.open_size[0] for each in writers.values())
        return ClipStatus(
            bytes=usage.stored_bytes + open_bytes if usage else None,
            kept_bytes=usage.kept_bytes if usage else None,
            buffered_bytes=sum(each.buffer.size for each in writers),
            days_that_fit=usage.days_that_fit if usage else None,
            continuous_days=self._settings.days_without_objects,
            recording=[each.name for each in writers if each.buffer.is_recording and each.can_write],
            lost_packets=self._lost_packets,
            error=self.error,
            warnings=self._problems.current(),
        )

    def collect(self) -> Iterator[Metric]:
        status = self.status()
        gauges = [
            ("bytes", "Size of the stored video.", status["bytes"]),
            ("kept_bytes", "Size of the video of kept objects.", status["kept_bytes"]),
            ("buffered_bytes", "Video in memory.", status["buffered_bytes"]),
            ("days_that_fit", "Days of continuous video that there is room for.", status["days_that_fit"]),
            ("up", "Whether video can be written.", not status["error"]),
            ("warnings", "Recent or present losses of video or sound.", len(status["warnings"])),
        ]
        for name, description, value in gauges:
            yield GaugeMetricFamily(f"sightd_clips_{name}", description, value)
        yield CounterMetricFamily(
            "sightd_clips_lost_packets", "Packets that could not be written.", status["lost_packets"]
        )

    def _delete_until_stopped(self) -> None:
        with closing(self._retention):
            while not self._stopping.is_set():
                self._retention_due.clear()
                if error := self._problems.attempt(self._apply_retention):
                    self._problems.report(f"old video is not being deleted: {error}")
                if self._retention.is_disk_full:
                    self._problems.log(DISK_FULL)
                self._retention_due.wait(IDLE_INTERVAL_S)

    def _apply_retention(self) -> None:
        settings = self._settings
        self._library.folder.mkdir(exist_ok=True)
        active = [
            ActiveCamera(recorder.camera, recorder.mode == "always", *writer.open_size)
            for recorder, writer in list(self._writers.items())
        ]
        self._retention.apply(settings, active)
        if settings != self._saved_settings or not self._library.margins_file.exists():
            self._library.save_margins(settings)
            self._saved_settings = settings

    def _write_until_stopped(self) -> None:
        stopping = False
        while not stopping:
            stopping = self._stopping.wait(WRITE_INTERVAL_S)
            self._has_work.clear()
            conditions = {}
            for recorder, writer in list(self._writers.items()):
                is_last = stopping or recorder.is_closed
                self._serve(recorder, writer, is_last=is_last)
                conditions[recorder.camera] = self._condition(recorder)
                if is_last:
                    del self._writers[recorder]
                    self._failures.pop(recorder, None)
            self._problems.attempt(partial(self._update_history, conditions))
            self._last_pass_at = time.monotonic()
            if not self._is_busy():
                self._has_work.wait(IDLE_INTERVAL_S)
        self._problems.attempt(partial(self._update_history, {}))
        self._history.close()

    def _is_busy(self) -> bool:
        writers = dict(self._writers).items()
        is_writing = any(recorder.buffer.is_wanted or writer.open_size[0] for recorder, writer in writers)
        return is_writing or self._stopping.is_set()

    def _serve(self, recorder: ClipRecorder, writer: SegmentWriter, *, is_last: bool) -> None:
        buffer, finished = recorder.buffer, writer.finished
        was_recording = buffer.is_recording
        runs = buffer.take()
        is_over = is_last or not (was_recording or buffer.is_recording)
        if self._retention.is_disk_full:
            error: str | None = DISK_FULL
        else:
            error = self._problems.attempt(partial(self._write, recorder, writer, runs, is_over=is_over))
        if error:
            self._failures[recorder] = error
            self._lose(recorder, sum(len(run.packets) for run in runs), error)
            self._problems.attempt(writer.abandon)
        elif writer.open_size[0] or not buffer.is_wanted or self._failures.get(recorder) == DISK_FULL:
            self._failures.pop(recorder, None)
        recorder.can_write = recorder not in self._failures
        dropped, skipped = buffer.take_losses()
        self._lose(recorder, dropped, "the disk is too slow")
        self._lose(recorder, skipped, "the camera sends keyframes too rarely")
        if (stream_format := buffer.format) and stream_format.audio_error:
            self._problems.report(f"{recorder.name} is recorded without sound: {stream_format.audio_error}")
        if error or writer.finished != finished:
            self._retention_due.set()

    def _write(
        self, recorder: ClipRecorder, writer: SegmentWriter, runs: list[PacketRun], *, is_over: bool
    ) -> None:
        writer.max_bytes = min(SEGMENT_BYTES, self._settings.retention_gb * 1e9 / MIN_SEGMENTS_KEPT)
        writer.rotate = recorder.rotate
        if runs and (skipped := writer.write(runs)):
            # After a failure, the rest of its group of pictures is lost too.
            reason = self._failures.setdefault(recorder, "its keyframe could not be decoded or written")
            self._lose(recorder, skipped, reason)
        if is_over:
            writer.close()

    def _lose(self, recorder: ClipRecorder, packets: int, reason: str) -> None:
        if packets:
            self._lost_packets += packets
            self._problems.report(f"video of {recorder.name} was lost: {reason}", LOSS_SHOWN_S)

    def _condition(self, recorder: ClipRecorder) -> Condition:
        since = recorder.take_objects_since()
        object_since = since + time.time() - time.monotonic() if since and recorder.mode == "always" else None
        if recorder.mode == "never":
            return Condition("never")
        if reason := recorder.pause_reason():
            return Condition("never", reason, object_since)
        if failure := recorder.failure or self._failures.get(recorder):
            return Condition("failed", failure, object_since)
        if recorder.buffer.has_keyframe or recorder.is_closed:
            return Condition(recorder.mode, None, object_since)
        reason = "waiting for a keyframe" if recorder.buffer.format else recorder.offline_reason()
        return Condition("offline", reason, object_since)

    def _update_history(self, conditions: Mapping[str, Condition]) -> None:
        self._library.folder.mkdir(exist_ok=True)
        self._history.update(conditions)
        for recorder, writer in list(self._writers.items()):
            while writer.clock_gaps:
                self._history.add(recorder.camera, Period("clock", None, *writer.clock_gaps.pop()))
