"""One camera's life: it connects, pauses and restarts, and its failures stay its own."""

import asyncio
import logging
import math
import time
from collections.abc import Coroutine
from contextlib import closing, suppress
from functools import partial
from typing import Any

from sightd.daemon.cameras.capture import Capture
from sightd.daemon.cameras.connection import Connection
from sightd.daemon.cameras.http_client import STALLED
from sightd.daemon.cameras.publisher import ReportPublisher
from sightd.daemon.cameras.reader import SourceReader
from sightd.daemon.cameras.recording import Recording
from sightd.daemon.cameras.setup import emitter_info, load_marks, worker_setup
from sightd.daemon.cameras.spec import CameraSpec
from sightd.daemon.cameras.stability import GRACE_S, StabilityMonitor
from sightd.daemon.cameras.status import CameraHealth, CameraState
from sightd.daemon.clips.service import ClipService
from sightd.daemon.events.bus import EventBus
from sightd.daemon.limits import MAX_SIDE
from sightd.daemon.metrics import CameraMetrics, Metrics
from sightd.daemon.workers.feed import VIEW_TIMEOUT_S, CameraFeed
from sightd.daemon.workers.pool import WorkerPool
from sightd.daemon.workers.protocol import Failure, ImageFormat, ProtocolError, Report, View

log = logging.getLogger(__name__)

FIRST_RESTART_S, MAX_RESTART_S = 1.0, 60.0
FIRST_QUARANTINE_S, MAX_QUARANTINE_S = 60.0, 3600.0
"""For video that crashes a worker again. After twice the longest without a crash, the count starts anew."""
MAX_REPLACEMENT_S = 120.0
MAX_DRAIN_S, MAX_FILE_DRAIN_S = 2.0, 30.0
MAX_WITHOUT_WORKER_S = 15.0
"""After this, objects end."""


class Camera:
    """It connects at once. Use it on the event loop."""

    def __init__(
        self, spec: CameraSpec, bus: EventBus, metrics: Metrics, pool: WorkerPool, clips: ClipService | None
    ) -> None:
        self.name, self.spec, self.source = spec.config.identity.name, spec, spec.config.video
        self.is_paused = False
        """By `pause`, whether or not it is also switched off."""
        self._bus, self._pool, self._loop = bus, pool, asyncio.get_running_loop()
        self._emitter = bus.add_camera(emitter_info(spec))
        self._publisher = ReportPublisher(self._emitter, bus.ids)
        self._feed = CameraFeed(worker_setup(spec), self)
        self._metrics = CameraMetrics(metrics, self.name, self._feed.lag)
        self._status = CameraHealth(spec, self._metrics)
        self._capture = Capture(
            self._feed.add, partial(self._loop.call_soon_threadsafe, self._note_unseen_video)
        )
        self._stability = StabilityMonitor()
        self._readers: list[SourceReader] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._loading_marks = asyncio.Lock()
        self._switched_off: str | None = None
        self._gap: tuple[float, str] | None = None
        """When and why an unstable camera, which still counts as online, lost its connection."""
        self._connection = 0
        """The last that was seen to deliver video."""
        self._had_worker_at = time.monotonic()
        self._restarted_at = self._crashed_at = -math.inf
        self._restart_s = self._quarantine_s = 0.0
        self._recording = clips and Recording(
            clips, spec.config, lambda: self._status.reason, self._status.log_error
        )
        if self._recording:
            self._recording.recorder.pause_reason = lambda: (
                self._status.reason if self.state == "paused" else None
            )
            self._emitter.listeners.append(self._recording.recorder.on_object)
            self._emitter.is_recording = self._recording.recorder.has_video
        elif spec.config.record_video:
            log.warning(
                "%s: record_source is not used, because clips are off: add a [clips] table", self.name
            )
        pool.add(self._feed)
        self._start(self._read())

    @property
    def state(self) -> CameraState:
        return self._status.state

    @property
    def keyframes(self) -> int:
        """How many it has sent so far."""
        return self._capture.keyframes

    def status(self) -> dict[str, Any]:
        summary, tamper, worker = self._status.summary(), self._emitter.tamper, self._feed.worker
        return summary | {
            "since": round(self._emitter.offline_since or summary["since"], 3),
            "unstable": self._stability.is_unstable(time.monotonic()),
            "tamper": tamper and {"state": tamper.state, "since": tamper.since, "reason": tamper.reason},
            "record_error": self._recording and self._recording.error,
            "objects": len(self._emitter.objects),
            "worker": worker and worker.name,
            "idle": self._feed.is_idle,
        }

    def needs_restart(self, spec: CameraSpec) -> bool:
        keys = "video", "record_video", "loop", "rotate"
        return any(getattr(self.spec.config, key) != getattr(spec.config, key) for key in keys)

    def change(self, spec: CameraSpec) -> None:
        """For a spec that needs no restart. No frame and no object is lost."""
        self.spec, self._emitter.info = spec, emitter_info(spec)
        if self._recording:
            self._recording.configure(spec.config)
        self._publisher.follow_settings()
        self._status.set_spec(spec)
        self._feed.configure(worker_setup(spec, self._feed.setup.false_positives))

    async def load_marks(self) -> None:
        """Give the worker the objects that are now marked Wrong."""
        try:
            async with self._loading_marks:
                marks = await asyncio.to_thread(load_marks, self._bus.feedback, self.spec.config.identity.id)
            self._feed.configure(worker_setup(self.spec, marks))
        except Exception as error:  # noqa: BLE001 (a damaged mark must not stop the camera)
            log.warning("%s: cannot apply the Wrong marks: %s", self.name, error)

    def pause(self) -> None:
        """Disconnect, so that a paused camera costs nothing, and shows and records nothing."""
        self.is_paused = True
        self.switch_off(self._switched_off)

    def resume(self) -> None:
        self.is_paused = False
        self.switch_off(self._switched_off)

    def switch_off(self, reason: str | None) -> None:
        """While there is a reason, the camera is paused whatever `pause` and `resume` say."""
        self._switched_off = reason
        if (reason or self.is_paused) and self.state != "ended":
            self._disconnect()
            self._go_down("paused", reason or "paused")
        elif self.state == "paused":
            self._status.set_state("connecting")
            self._stability = StabilityMonitor()
            self._start(self._read())

    def close(self, reason: str) -> None:
        self._disconnect()
        if self.state == "online":
            self._go_down("ended", reason, is_logged=False)
        self._feed.stop()
        self._pool.remove(self._feed)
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

    # The FeedListener protocol.

    def on_report(self, report: Report) -> None:
        try:
            if video := report.video:
                self._on_connected(
                    video.connection, "{} {}x{}".format(self._capture.codec, *video.source_size)
                )
                self._status.note_video(video)
            started_at = time.monotonic()
            self._publisher.publish(report)
            self._metrics.published(report.arrivals, started_at, is_frame=bool(report.frame))
            if report.progress:
                self._status.note_progress(report.progress)
        except ProtocolError:
            raise
        except Exception as error:  # noqa: BLE001
            self._fail_with(error)

    def on_worker_failure(self, failure: Failure) -> None:
        if failure.traceback:
            self._status.log_error(failure.traceback)
        self._fail(failure.reason)

    def on_worker_crash(self) -> None:
        now = time.monotonic()
        is_repeated, self._crashed_at = now - self._crashed_at < 2 * MAX_QUARANTINE_S, now
        self._quarantine_s = is_repeated * min(
            max(2 * self._quarantine_s, FIRST_QUARANTINE_S), MAX_QUARANTINE_S
        )
        again = f" again; it is left alone for {self._quarantine_s / 60:.0f} min" if is_repeated else ""
        self._fail(f"its video crashed a worker{again}", has_crashed=True)

    def check(self) -> None:
        now, feed = time.monotonic(), self._feed
        if self._gap and now - self._gap[0] > GRACE_S:
            self._go_down("offline", self._gap[1])
        if feed.is_open or not feed.is_active:
            self._had_worker_at = now
        elif not feed.worker and now - self._had_worker_at > MAX_WITHOUT_WORKER_S:
            feed.objects_ended = True
            self._publisher.end_objects()
        if dropped := feed.take_dropped():
            self._status.note_dropped(dropped)
        self._status.update_overload(now - self._had_worker_at)
        self._emitter.overloaded(bool(self._status.overload))
        self._note_unseen_video()

    async def _read(self) -> None:
        """Until a file has ended."""
        await self.load_marks()
        if self.source.kind == "file":  # it plays in real time, so it waits until it can be processed
            await self._pool.until_ready()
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
        self._readers.append(reader)
        if self._recording and config.record_video:
            self._readers.append(self._recording.reader(config.record_video, repeat=config.loop))
            self._start(self._readers[-1].run())
        await reader.run()
        self._go_down("ended", self._status.reason or "the file ended")
        self._disconnect()

    async def _restart(self, has_crashed: bool) -> None:
        now = time.monotonic()
        is_repeated = now - self._restarted_at < MAX_RESTART_S
        self._restart_s = min(2 * self._restart_s, MAX_RESTART_S) if is_repeated else FIRST_RESTART_S
        if has_crashed:
            # Until the worker has been replaced, a second crash could leave other cameras without any.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._pool.until_ready(len(self._pool.ready) + 1), MAX_REPLACEMENT_S)
            await asyncio.sleep(now + self._quarantine_s - time.monotonic())
        await asyncio.sleep(self._restart_s)
        self._restarted_at = time.monotonic()
        await self._read()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        def on_done(task: "asyncio.Task[None]") -> None:
            if not task.cancelled() and (error := task.exception()):
                self._fail_with(error)

        self._tasks.append(self._loop.create_task(work))
        self._tasks[-1].add_done_callback(on_done)

    def _disconnect(self) -> None:
        while self._readers:
            self._readers.pop().stop()
        while self._tasks:
            self._tasks.pop().cancel()
        self._capture.connection = None
        if self._recording:
            self._recording.recorder.end_stream()

    async def _finish_connection(self) -> None:
        """What a camera sent last may matter most, so it is processed before the camera goes offline."""
        self._capture.end()
        if self.source.kind == "file" or self._feed.worker:
            await self._feed.drain(MAX_FILE_DRAIN_S if self.source.kind == "file" else MAX_DRAIN_S)
        if self._capture.damage:
            self._status.log_damage(self._capture.damage)

    def _fail_with(self, error: BaseException) -> None:
        self._status.log_error(error)
        self._fail(f"internal error ({type(error).__name__})")

    def _fail(self, reason: str, *, has_crashed: bool = False) -> None:
        """Give up the connection and what it has delivered. After an exception, the checkpoint too."""
        self._disconnect()
        self._metrics.count("failed", self._feed.stop(keep_counts=has_crashed))
        if self.state in ("paused", "ended"):
            return
        if (
            self.source.kind == "file" and not self.spec.config.loop
        ):  # playing it again would repeat its events
            self._go_down("ended", reason)
        else:
            self._go_down("offline", reason)
            self._start(self._restart(has_crashed))

    def _note_unseen_video(self) -> None:
        """A camera is online once a frame has been decoded. Without a worker, its packets must do."""
        if (connection := self._capture.connection) and not (self._feed.worker or self._pool.ready):
            self._on_connected(connection[0], self._capture.codec)

    def _on_connected(self, connection: int, description: str) -> None:
        if connection <= self._connection:
            return
        self._connection, self._gap = connection, None
        if self.source.kind != "file":
            self._stability.connected(time.monotonic())
        if self.state != "online":
            log.info("%s: online, %s from %s", self.name, description, self.source)
            self._status.set_state("online")
            self._emitter.online()

    def _on_failure(self, reason: str) -> None:
        self._metrics.reconnects.inc()
        now = time.monotonic()
        was_unstable = self._stability.is_unstable(now)
        self._stability.failed(now)
        if was_unstable and self.state == "online" and reason != STALLED:
            self._gap = self._gap or (now, reason)
            return
        if self._stability.is_unstable(now) and not was_unstable:
            reason = (
                f"unstable, it keeps disconnecting ({reason}); gaps under {GRACE_S:.0f} s are now ignored"
            )
        self._go_down("offline", reason)

    def _go_down(self, state: CameraState, reason: str, *, is_logged: bool = True) -> None:
        """However long an outage lasts, it is one event."""
        self._gap = None
        self._metrics.count("skipped" if state == "paused" else "dropped", self._feed.stop())
        if self.state != state:
            self._publisher.end_objects()
            self._emitter.offline(reason)
        self._status.set_state(state, reason, is_logged=is_logged)
