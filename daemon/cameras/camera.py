"""One camera's states, and the supervisor that confines its failures to it."""

import asyncio
import logging
import time
import traceback
from collections.abc import Coroutine
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, Literal

from sightd.daemon.cameras.aspect import aspect_advice, likely_aspect
from sightd.daemon.cameras.capture import Capture, CapturedFrame
from sightd.daemon.cameras.connection import Connection
from sightd.daemon.cameras.http_client import STALLED
from sightd.daemon.cameras.reader import SourceReader
from sightd.daemon.cameras.recording import Recording
from sightd.daemon.cameras.spec import CameraSpec
from sightd.daemon.cameras.stability import GRACE_S, StabilityMonitor
from sightd.daemon.clips.service import ClipService
from sightd.daemon.events.bus import EventBus
from sightd.daemon.events.emitter import CameraInfo
from sightd.daemon.metrics import CameraMetrics, Metrics
from sightd.daemon.workers.pool import WorkerPool
from sightd.pipeline.video import Frame

if TYPE_CHECKING:
    from sightd.daemon.cameras.processor import FrameProcessor

log = logging.getLogger(__name__)

FIRST_RESTART_S, MAX_RESTART_S = 1.0, 60.0

CameraState = Literal["connecting", "online", "offline", "paused", "ended"]


class Camera:
    """Connects at once; frames are processed while `run` runs. Use it on the event loop."""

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
        self._switched_off: str | None = None
        self.processor: FrameProcessor | None = None
        self._bus, self._metrics = bus, CameraMetrics(metrics, name)
        self._loop = asyncio.get_running_loop()
        self._emitter = bus.add_camera(self._info())
        self._capture = Capture(self, self._metrics)
        self._stability = StabilityMonitor()
        self._readers: dict[SourceReader, asyncio.Task[None]] = {}
        self._pending_offline: asyncio.TimerHandle | None = None
        self._interrupted = asyncio.Event()
        self._logged_reasons: set[str] = set()
        self._logged_once: set[object] = set()
        self._recording = clips and Recording(clips, spec.config, lambda: self.reason, self._log_exception)
        if self._recording:
            self._emitter.listeners.append(self._recording.recorder.on_object)
            self._emitter.is_recording = self._recording.recorder.has_video
        elif spec.config.record_video:
            log.warning("%s: record_source is not used, because clips are off: add a [clips] table", name)
        if self.source.kind != "file":
            self._connect()

    @property
    def frame(self) -> Frame | None:
        """The last frame decoded, whether or not it was processed."""
        return self._capture.latest if self.state == "online" else None

    async def run(self, pool: WorkerPool) -> None:
        """Restart the camera after any exception, until its file has ended. Cancel this before `close`."""
        await pool.until_ready()
        delay = FIRST_RESTART_S
        while self.state != "ended":
            started_at = time.monotonic()
            self._interrupted.clear()
            processing = self._start_task(self._process(pool))
            try:
                await self._interrupted.wait()
            finally:
                processing.cancel()
            if time.monotonic() - started_at > MAX_RESTART_S:
                delay = FIRST_RESTART_S
            await asyncio.sleep(delay)
            delay = min(2 * delay, MAX_RESTART_S)

    def needs_restart(self, spec: CameraSpec) -> bool:
        old, new = self.spec.config, spec.config
        return any(
            getattr(old, key) != getattr(new, key) for key in ("video", "record_video", "loop", "rotate")
        )

    def change(self, spec: CameraSpec) -> None:
        """For a spec that needs no restart. No frame and no object is lost."""
        self.spec = spec
        if self._recording:
            self._recording.configure(spec.config)
        self._emitter.info = self._info()
        if self.processor:
            self.processor.reconfigure(spec)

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

    def _apply_pause(self) -> None:
        reason = self._switched_off or ("paused" if self.is_paused else None)
        if reason and self.state != "ended" and (self.state, self.reason) != ("paused", reason):
            self._disconnect()
            self._go_down("paused", reason)
            self._metrics.paused.set(1)
        elif not reason and self.state == "paused":
            self._set_state("connecting", None)
            self._metrics.paused.set(0)
            self._logged_reasons.clear()
            self._stability = StabilityMonitor()
            if self.processor or self.source.kind != "file":
                self._connect()

    def close(self, reason: str) -> None:
        self._disconnect()
        if self.state == "online":
            self._logged_reasons.add(reason)
            self._go_down("ended", reason)
        self.processor = None  # this object is in a reference cycle, and may be kept for a long time
        if self._recording:
            self._recording.recorder.close()
        self._bus.remove_camera(self.name)
        self._metrics.remove()

    def status(self) -> dict[str, Any]:
        frame = self.frame
        return {
            "name": self.name,
            "source": str(self.source),
            "state": self.state,
            "since": round(self.since, 3),
            "reason": self.reason,
            "unstable": self._stability.is_unstable(time.monotonic()),
            "record_error": self._recording and self._recording.error,
            "size": list(frame.source_size) if frame else None,
            "labels": self.spec.labels,
            "learned": self.spec.active_models != self.spec.base_models,
            "objects": len(self._emitter.objects),
            **self._metrics.summary(),
        }

    # The CaptureListener protocol, for the capture thread.

    @property
    def fps(self) -> float | None:
        return self.spec.config.fps

    @property
    def aspect(self) -> float | None:
        return self.spec.config.aspect

    @property
    def rotate(self) -> int:
        return self.spec.config.rotate

    def wants(self, time: float) -> bool:
        processor = self.processor
        return processor is not None and processor.wants(time)

    def on_first_frame(self, connection: Connection, frame: Frame) -> None:
        codec = connection.decoder.codec.codec.canonical_name
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._on_connected, connection, codec, frame)

    def on_frame(self, captured: CapturedFrame) -> None:
        if processor := self.processor:
            processor.offer(captured)

    async def _process(self, pool: WorkerPool) -> None:
        from sightd.daemon.cameras.processor import FrameProcessor  # slow, so cameras connect meanwhile

        self.processor = FrameProcessor(self.spec, pool, self._emitter, self._metrics, self._bus.ids)
        if self.state != "paused" and not self._readers:
            self._connect()
        await self.processor.run()

    def _connect(self) -> None:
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
            fps=lambda: self.fps,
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
        self._cancel_pending_offline()
        if self._recording:
            self._recording.recorder.end_stream()

    async def _read(self, reader: SourceReader) -> None:
        await reader.run()
        if self.processor:
            await self.processor.drain()
        self._go_down("ended", self.reason or "the file ended")
        self._disconnect()
        self._interrupted.set()

    def _start_task(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = self._loop.create_task(work)
        task.add_done_callback(self._on_task_done)
        return task

    def _on_task_done(self, task: "asyncio.Task[None]") -> None:
        if task.cancelled() or not (error := task.exception()):
            return
        self._log_exception(error)
        self._interrupted.set()
        self._disconnect()
        if self.state != "paused":
            # Playing a file again would repeat its events.
            plays_once = self.source.kind == "file" and not self.spec.config.loop
            self._go_down("ended" if plays_once else "offline", f"internal error ({type(error).__name__})")
        self.processor = None

    def _on_connected(self, connection: Connection, codec: str, frame: Frame) -> None:
        if connection.stopping.is_set():
            return
        self._cancel_pending_offline()
        if self.source.kind != "file":
            self._stability.connected(time.monotonic())
        if self.state == "online":
            return
        description = "{} {}x{}".format(codec, *frame.source_size)
        log.info("%s: online, %s from %s", self.name, description, self.source)
        if not self.aspect and (aspect := likely_aspect(frame)) and self._is_first_time(aspect):
            log.warning("%s: %s", self.name, aspect_advice(aspect))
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
        if self.state != state:
            self._end_objects()
            self._emitter.offline(reason)
        self._set_state(state, reason)
        self._capture.latest = None
        self._metrics.lag = 0

    def _end_objects(self) -> None:
        """The emitter ends any that a broken scene has left open."""
        steps = [self.processor.finish] if self.processor else []
        for step in *steps, self._emitter.end_objects:
            try:
                step()
            except Exception as error:  # noqa: BLE001
                self._log_exception(error)

    def _set_state(self, state: CameraState, reason: str | None) -> None:
        if state != self.state:
            self.since = time.time()
        self.state, self.reason = state, reason
        self._metrics.up.set(state == "online")

    def _cancel_pending_offline(self) -> None:
        if self._pending_offline:
            self._pending_offline.cancel()
            self._pending_offline = None

    def _log_exception(self, error: BaseException) -> None:
        """Count it, and log its traceback the first time that it comes from that line."""
        self._metrics.errors.inc()
        origin = [(step.filename, step.lineno) for step in traceback.extract_tb(error.__traceback__)[-1:]]
        if self._is_first_time((type(error), *origin)):
            text = "".join(traceback.format_exception(error)).rstrip()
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
            identity=config.identity,
        )
