"""One camera's states, and the supervisor that confines its failures to it."""

import asyncio
import logging
import math
import time
import traceback
from collections.abc import Coroutine
from contextlib import closing, suppress
from functools import partial
from typing import Any, Literal

from sightd.daemon.cameras.capture import Capture
from sightd.daemon.cameras.connection import Connection
from sightd.daemon.cameras.http_client import STALLED
from sightd.daemon.cameras.overload import DROPPING, SKIPPING, OverloadStatus
from sightd.daemon.cameras.publisher import ReportPublisher
from sightd.daemon.cameras.reader import SourceReader
from sightd.daemon.cameras.recording import Recording
from sightd.daemon.cameras.setup import keyframe_advice, worker_setup
from sightd.daemon.cameras.spec import CameraSpec
from sightd.daemon.cameras.stability import GRACE_S, StabilityMonitor
from sightd.daemon.clips.service import ClipService
from sightd.daemon.events.bus import EventBus
from sightd.daemon.events.emitter import CameraInfo
from sightd.daemon.limits import MAX_SIDE
from sightd.daemon.metrics import CameraMetrics, Metrics
from sightd.daemon.workers.feed import VIEW_TIMEOUT_S, CameraFeed
from sightd.daemon.workers.pool import WorkerPool
from sightd.daemon.workers.protocol import (
    Failure,
    ImageFormat,
    Progress,
    ProtocolError,
    Report,
    VideoInfo,
    View,
)
from sightd.pipeline.aspect import aspect_advice

log = logging.getLogger(__name__)

FIRST_RESTART_S, MAX_RESTART_S = 1.0, 60.0
FIRST_QUARANTINE_S, MAX_QUARANTINE_S = 60.0, 3600.0
"""For video that crashes a worker again. After twice the longest without a crash, the count starts anew."""
MAX_REPLACEMENT_S = 120.0
MAX_DRAIN_S = 2.0
MAX_FILE_DRAIN_S = 30.0
MAX_WITHOUT_WORKER_S = 15.0
"""After this, objects end."""

CameraState = Literal["connecting", "online", "offline", "paused", "ended"]


class Camera:
    """Connects at once; a worker gets its video while `run` runs. Use it on the event loop."""

    def __init__(
        self, name: str, spec: CameraSpec, bus: EventBus, metrics: Metrics, clips: ClipService | None = None
    ) -> None:
        self.name, self.spec, self.source = name, spec, spec.config.video
        self.state: CameraState = "connecting"
        self.since = time.time()
        """When the state last changed."""
        self.reason: str | None = None
        """Why it is not online."""
        self.is_paused = False
        """By `pause`, whether or not it is also switched off."""
        self._bus, self._metrics = bus, CameraMetrics(metrics, name)
        self._loop = asyncio.get_running_loop()
        self._emitter = bus.add_camera(self._info())
        self._publisher = ReportPublisher(self._emitter, bus.ids)
        self._feed = CameraFeed(worker_setup(spec), self)
        self._metrics.measure_lag = self._feed.lag
        self._capture = Capture(
            self._feed.add, partial(self._loop.call_soon_threadsafe, self._note_unseen_video)
        )
        self._stability = StabilityMonitor()
        self._overload = OverloadStatus(name)
        self._readers: dict[SourceReader, asyncio.Task[None]] = {}
        self._pending_offline: asyncio.TimerHandle | None = None
        self._interrupted = asyncio.Event()
        self._is_running = False
        self._switched_off: str | None = None
        self._connection = 0
        """The last that was seen to deliver video."""
        self._had_worker_at = time.monotonic()
        self._keyframe_interval: float | None = None
        self._bad_packets = [0, 0]
        self._crashed_at, self._quarantine_s = -math.inf, 0.0
        self._logged_reasons: set[str] = set()
        self._logged_once: set[object] = set()
        self._recording = clips and Recording(clips, spec.config, lambda: self.reason, self._log_exception)
        if self._recording:
            self._emitter.listeners.append(self._recording.recorder.on_object)
            self._emitter.is_recording = self._recording.recorder.has_video
        elif spec.config.record_video:
            log.warning("%s: record_source is not used, because clips are off: add a [clips] table", name)
        self._connect()

    async def run(self, pool: WorkerPool) -> None:
        """Restart the camera after any exception, until its file has ended. Cancel this before `close`."""
        pool.add(self._feed)
        try:
            if self.source.kind == "file":
                await pool.until_ready()
            self._is_running, delay = True, FIRST_RESTART_S
            while self.state != "ended":
                started_at = time.monotonic()
                self._interrupted.clear()
                self._connect()
                await self._interrupted.wait()
                if time.monotonic() - started_at > MAX_RESTART_S:
                    delay = FIRST_RESTART_S
                if self._crashed_at > started_at:
                    await self._wait_after_crash(pool)
                await asyncio.sleep(delay)
                delay = min(2 * delay, MAX_RESTART_S)
        finally:
            pool.remove(self._feed)

    def needs_restart(self, spec: CameraSpec) -> bool:
        old, new = self.spec.config, spec.config
        return any(
            getattr(old, key) != getattr(new, key) for key in ("video", "record_video", "loop", "rotate")
        )

    def change(self, spec: CameraSpec) -> None:
        """For a spec that needs no restart. No frame and no object is lost."""
        is_new, self.spec = spec != self.spec, spec
        if self._recording:
            self._recording.configure(spec.config)
        self._emitter.info = self._info()
        self._publisher.follow_settings()
        self._feed.configure(worker_setup(spec))
        if is_new:
            self._log_sizes()

    def pause(self) -> None:
        """Disconnect, so that a paused camera costs nothing, and shows and records nothing."""
        self.is_paused = True
        self._apply_pause()

    def resume(self) -> None:
        self.is_paused = False
        self._apply_pause()

    def switch_off(self, reason: str | None) -> None:
        """While there is a reason, the camera is paused whatever `pause` and `resume` say."""
        self._switched_off = reason
        self._apply_pause()

    @property
    def keyframes(self) -> int:
        """How many it has sent so far."""
        return self._capture.keyframes

    def close(self, reason: str) -> None:
        self._disconnect()
        if self.state == "online":
            self._logged_reasons.add(reason)
            self._go_down("ended", reason)
        self._feed.stop()
        if self._recording:
            self._recording.recorder.close()
        self._bus.remove_camera(self.name)
        self._metrics.remove()

    async def view(
        self, width: int | None = None, *, image_format: ImageFormat = "jpeg", after: int | None = None
    ) -> View | None:
        """The current picture, from the camera's worker; None if there is none. See `GetView`."""
        if self.state != "online":
            return None
        if view := await self._feed.view(image_format, width and min(width, MAX_SIDE), after):
            self._publisher.with_ids(view.detections)
        return view

    def view_from_thread(self, width: int | None = None) -> View | None:
        """`view`, for any thread but the event loop's."""
        with suppress(TimeoutError):  # the loop has stopped
            return asyncio.run_coroutine_threadsafe(self.view(width), self._loop).result(VIEW_TIMEOUT_S + 1)
        return None

    def status(self) -> dict[str, Any]:
        is_online, size, worker = self.state == "online", self._publisher.frame_size, self._feed.worker
        keyframe_interval = self._keyframe_interval if is_online else None
        tamper = self._emitter.tamper
        return {
            "name": self.name,
            "source": str(self.source),
            "state": self.state,
            "since": round((not is_online and self._emitter.offline_since) or self.since, 3),
            "reason": self.reason,
            "unstable": self._stability.is_unstable(time.monotonic()),
            "overload": self._overload.reason,
            "overloaded_since": self._overload.since,
            "tamper": tamper and {"state": tamper.state, "since": tamper.since, "reason": tamper.reason},
            "record_error": self._recording and self._recording.error,
            "size": list(size) if size and is_online else None,
            "labels": self.spec.labels,
            "learned": self.spec.active_models != self.spec.base_models,
            "objects": len(self._emitter.objects),
            "worker": worker and worker.name,
            "idle": self._feed.is_idle,
            "keyframe_interval": keyframe_interval and round(keyframe_interval, 2),
            "keyframe_advice": keyframe_advice(self.spec, keyframe_interval),
            **self._metrics.summary(),
        }

    # The FeedListener protocol.

    @property
    def next_id(self) -> int:
        return self._publisher.next_worker_id

    def on_report(self, report: Report) -> None:
        try:
            if report.video:
                self._on_video(report.video)
            started_at = time.monotonic()
            self._publisher.publish(report)
            self._metrics.published(report.arrivals, started_at, is_frame=bool(report.frame))
            if report.progress:
                self._on_progress(report.progress)
        except ProtocolError:
            raise
        except Exception as error:  # noqa: BLE001
            self._fail_with(error)

    def on_worker_failure(self, failure: Failure) -> None:
        if failure.traceback:
            self._log_traceback(failure.traceback)
        self._fail(failure.reason, keep_counts=False)

    def on_worker_crash(self) -> None:
        now = time.monotonic()
        is_repeated, self._crashed_at = now - self._crashed_at < 2 * MAX_QUARANTINE_S, now
        longer = min(max(2 * self._quarantine_s, FIRST_QUARANTINE_S), MAX_QUARANTINE_S)
        self._quarantine_s = longer if is_repeated else 0.0
        reason = "its video crashed a worker"
        self._fail(f"{reason} again; it is left alone for {longer / 60:.0f} min" if is_repeated else reason)

    def check(self) -> None:
        now, feed = time.monotonic(), self._feed
        if feed.is_open or not feed.is_active:
            self._had_worker_at = now
        elif not feed.worker and now - self._had_worker_at > MAX_WITHOUT_WORKER_S:
            feed.forget_objects()
            self._publisher.end_objects()
        if dropped := feed.take_dropped():
            self._metrics.count("dropped", dropped)
            self._overload.note(SKIPPING)
        self._overload.update(now - self._had_worker_at)
        self._metrics.overloaded.set(bool(self._overload.reason))
        self._emitter.overloaded(bool(self._overload.reason))
        self._note_unseen_video()

    def _note_unseen_video(self) -> None:
        """A camera is online once a frame has been decoded. Without a worker, its packets must do."""
        if self._capture.connection and not self._feed.worker:
            self._on_connected(self._capture.connection[0], self._capture.codec)

    def _on_progress(self, progress: Progress) -> None:
        self._metrics.worked(progress.seconds, progress.windows)
        self._metrics.count("skipped", progress.skipped)
        self._keyframe_interval = progress.keyframe_interval
        self._bad_packets[0] += progress.rejected_packets
        self._bad_packets[1] += progress.corrupt_packets
        if progress.failed_images:
            self._metrics.snapshot_errors.inc(progress.failed_images)
        if progress.dropped:
            self._metrics.count("dropped", progress.dropped)
            self._metrics.network_skips.inc(progress.dropped if self.spec.network else 0)
            self._overload.note(DROPPING)

    def _on_video(self, video: VideoInfo) -> None:
        is_new_size, self._publisher.frame_size = (
            video.source_size != self._publisher.frame_size,
            video.source_size,
        )
        self._on_connected(video.connection, "{} {}x{}".format(self._capture.codec, *video.source_size))
        if is_new_size:
            self._log_sizes()
        if not self.spec.config.aspect and video.likely_aspect and self._is_first_time(video.likely_aspect):
            log.warning("%s: %s", self.name, aspect_advice(video.likely_aspect))

    async def _wait_after_crash(self, pool: WorkerPool) -> None:
        """Until the worker has been replaced, or a second crash would leave other cameras without any."""
        with suppress(TimeoutError):
            await asyncio.wait_for(pool.until_ready(len(pool.ready()) + 1), MAX_REPLACEMENT_S)
        await asyncio.sleep(self._crashed_at + self._quarantine_s - time.monotonic())

    def _apply_pause(self) -> None:
        reason = self._switched_off or ("paused" if self.is_paused else None)
        if reason and self.state != "ended":
            self._disconnect()
            self._go_down("paused", reason)
        elif self.state == "paused":
            self._set_state("connecting", None)
            self._logged_reasons.clear()
            self._stability = StabilityMonitor()
            self._connect()
        self._metrics.paused.set(self.state == "paused")

    def _connect(self) -> None:
        """A file plays in real time, so it waits until it can be processed."""
        if self._readers or self.state == "paused" or (self.source.kind == "file" and not self._is_running):
            return
        config = self.spec.config
        recording = None if config.record_video else self._recording

        def consume(connection: Connection) -> None:
            with closing(recording.tap(connection) if recording else connection.packets()) as packets:
                self._capture.consume(connection, packets)

        reader = SourceReader(
            self.source,
            consume,
            self._on_failure,
            repeat=config.loop,
            audio=bool(recording),
            fps=lambda: self.spec.config.fps,
            finish=self._finish_connection,
        )
        self._readers[reader] = self._start_task(self._read(reader))
        if self._recording and config.record_video:
            reader = self._recording.reader(config.record_video, repeat=config.loop)
            self._readers[reader] = self._start_task(reader.run())

    def _disconnect(self) -> None:
        for reader, task in self._readers.items():
            reader.stop()
            task.cancel()
        self._readers.clear()
        self._capture.connection = None
        self._cancel_pending_offline()
        if self._recording:
            self._recording.recorder.end_stream()

    async def _finish_connection(self) -> None:
        """What a camera sent last may matter most, so it is processed before the camera goes offline."""
        self._capture.end()
        if self.source.kind == "file":
            await self._feed.drain(MAX_FILE_DRAIN_S)
        elif self._feed.worker:
            await self._feed.drain(MAX_DRAIN_S)
        if (damage := self._capture.damage) and self._is_first_time("damage"):
            damage.note_errors(*self._bad_packets)
            if losses := damage.describe():
                log.warning("%s is damaged: %s", self.source, losses)

    async def _read(self, reader: SourceReader) -> None:
        await reader.run()
        self._go_down("ended", self.reason or "the file ended")
        self._disconnect()
        self._interrupted.set()

    def _start_task(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = self._loop.create_task(work)
        task.add_done_callback(self._on_task_done)
        return task

    def _on_task_done(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            self._fail_with(error)

    def _fail_with(self, error: BaseException) -> None:
        self._log_exception(error)
        self._fail(f"internal error ({type(error).__name__})", keep_counts=False)

    def _fail(self, reason: str, *, keep_counts: bool = True) -> None:
        """Give up the connection and what it has delivered, until `run` restarts the camera."""
        self._interrupted.set()
        self._disconnect()
        self._metrics.count("failed", self._feed.stop(keep_counts=keep_counts))
        if self.state != "paused":
            # Playing a file again would repeat its events.
            plays_once = self.source.kind == "file" and not self.spec.config.loop
            self._go_down("ended" if plays_once else "offline", reason)

    def _on_connected(self, connection: int, description: str) -> None:
        if connection <= self._connection:
            return
        self._connection = connection
        self._cancel_pending_offline()
        if self.source.kind != "file":
            self._stability.connected(time.monotonic())
        if self.state != "online":
            log.info("%s: online, %s from %s", self.name, description, self.source)
            self._set_state("online", None)
            self._logged_reasons.clear()
            self._emitter.online()

    def _on_failure(self, reason: str) -> None:
        self._metrics.reconnects.inc()
        now = time.monotonic()
        was_unstable = self._stability.is_unstable(now)
        self._stability.failed(now)
        if self._stability.is_unstable(now) and not was_unstable:
            reason = (
                f"unstable, it keeps disconnecting ({reason}); gaps under {GRACE_S:.0f} s are now ignored"
            )
        if not was_unstable or self.state != "online" or reason == STALLED:
            self._go_down("offline", reason)
        elif not self._pending_offline:
            self._pending_offline = self._loop.call_later(GRACE_S, self._go_down, "offline", reason)

    def _go_down(self, state: CameraState, reason: str) -> None:
        """However long an outage lasts, it is one event, and one line of the log for each cause."""
        self._cancel_pending_offline()
        if reason not in self._logged_reasons:
            self._logged_reasons.add(reason)
            if state == "offline":
                log.warning("%s: offline: %s; retrying %s", self.name, reason, self.source)
            else:
                log.info("%s: %s", self.name, reason)
        self._metrics.count("skipped" if state == "paused" else "dropped", self._feed.stop())
        if self.state != state:
            self._publisher.end_objects()
            self._emitter.offline(reason)
        self._set_state(state, reason)

    def _set_state(self, state: CameraState, reason: str | None) -> None:
        if state != self.state:
            self.since = time.time()
        self.state, self.reason = state, reason
        self._metrics.up.set(state == "online")

    def _cancel_pending_offline(self) -> None:
        if self._pending_offline:
            self._pending_offline.cancel()
            self._pending_offline = None

    def _log_sizes(self) -> None:
        if not self._publisher.frame_size:
            return
        smallest: dict[str, float] = {}
        for model in self.spec.models:
            size = model.smallest_size(self.spec.config.min_size, self._publisher.frame_size[1])
            smallest = dict.fromkeys(model.labels, size) | smallest
        sizes = ", ".join(f"{label} from {smallest[label]:.0f} px tall" for label in self.spec.labels)
        network = f", with the network {self.spec.network}" if self.spec.network else ""
        log.info(
            "%s: looking for %s, in frames of %dx%d%s", self.name, sizes, *self._publisher.frame_size, network
        )

    def _log_exception(self, error: BaseException) -> None:
        self._log_traceback("".join(traceback.format_exception(error)).rstrip())

    def _log_traceback(self, text: str) -> None:
        """Count it, and log it the first time that this exception comes from that line."""
        self._metrics.errors.inc()
        origins = [line for line in text.splitlines() if line.startswith('  File "')]
        if self._is_first_time((text.rpartition("\n")[2].partition(":")[0], *origins[-1:])):
            for source in filter(None, (self.source, self.spec.config.record_video)):
                text = source.hide_secrets(text)
            log.error("%s: internal error, which affects only this camera:\n%s", self.name, text)

    def _is_first_time(self, key: object) -> bool:
        is_first = key not in self._logged_once
        self._logged_once.add(key)
        return is_first

    def _info(self) -> CameraInfo:
        config = self.spec.config
        return CameraInfo(
            self.name,
            config.identity.id,
            self.spec.labels,
            tuple(config.zones),
            tuple(config.lines),
            config.identity,
        )
