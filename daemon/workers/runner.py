"""One camera on a worker: decode, plan, search, track, and report."""

import math
from collections.abc import Callable, Sequence
from itertools import count
from time import monotonic

import numpy as np

from sightd.daemon.events.snapshots import ObjectImage
from sightd.daemon.workers import protocol
from sightd.daemon.workers.decoding import DecodedFrame, QueuedPacket, StreamDecoder
from sightd.daemon.workers.images import ObjectImages
from sightd.daemon.workers.library import ModelLibrary, load_recogniser
from sightd.daemon.workers.overload import OverloadMonitor
from sightd.daemon.workers.protocol import (
    CameraSetup,
    Checkpoint,
    GetView,
    Open,
    PacketHeader,
    Packets,
    Progress,
    ProtocolError,
    Report,
    ReportedFrame,
    VideoInfo,
)
from sightd.daemon.workers.views import ViewServer
from sightd.pipeline.aspect import likely_aspect
from sightd.pipeline.stream.false_positives import FalsePositive
from sightd.pipeline.stream.types import ObjectChange
from sightd.pipeline.tracking import FrameTracker
from sightd.pipeline.video import VideoFormat
from sightd.pipeline.video_settings import VideoSettings

BEHIND_AFTER_S = 0.1
"""A camera is behind if a packet has waited this long, and another waits after it."""
MIN_TURN_S = 0.1
"""For decoding up to the newest frame, under overload."""


class CameraRunner:
    def __init__(
        self, opening: Open, library: ModelLibrary, send: Callable[[protocol.FromWorker], None]
    ) -> None:
        self.report_due_at = math.inf
        """When to call `report`, by `time.monotonic`."""
        self._stream, self._library, self._send = opening.stream, library, send
        setup, self._checkpoint = opening.setup, opening.checkpoint
        settings = VideoSettings.model_validate(setup.settings)
        recogniser = load_recogniser(setup.galleries)
        self._tracker = FrameTracker(library.models_of(setup), settings, recogniser, count(opening.next_id))
        scene = self._scene = self._tracker.scene
        if opening.checkpoint:
            scene.restore(opening.checkpoint.scene)
        if opening.objects_ended:
            scene.finish()
        self._position = (self._checkpoint.time, self._checkpoint.packet) if self._checkpoint else (0.0, 0)
        """The time and the packet of the last frame that was processed."""
        self._decoder = StreamDecoder(scene, self._position[0] if self._checkpoint else -math.inf)
        self._images = ObjectImages(scene.objects())
        self._views = ViewServer(scene.occupied)
        self._overload = OverloadMonitor()
        self._connection: tuple[int, VideoFormat] | None = None
        self._video: tuple[object, ...] = ()
        self._unix_offset = self._processing_s = 0.0
        self._finished: list[tuple[float, float]] = []
        """For each frame that is yet to be reported, when it arrived and when it was done."""
        self._taken: PacketHeader | None = None
        self._acknowledged_time = -math.inf
        self._unacknowledged_bytes = 0
        self._was_idle = False
        self._is_taking_over = True
        self._apply(setup, settings)
        send(Report(self._stream))

    @property
    def has_work(self) -> bool:
        return bool(self._decoder.queue)

    def configure(self, setup: CameraSetup) -> None:
        models, settings = self._library.models_of(setup), VideoSettings.model_validate(setup.settings)
        changes = []
        if (setup.models, setup.settings, setup.galleries) != (
            self._setup.models,
            self._setup.settings,
            self._setup.galleries,
        ):
            changes = self._tracker.reconfigure(models, settings, load_recogniser(setup.galleries))
        self._apply(setup, settings)
        self._decoder.wake()
        self.report(changes=changes, images=self._images.best_shots())

    def add_packets(self, message: Packets, payload: bytes) -> None:
        self._connection = message.connection or self._connection
        if not self._connection or sum(header.size for header in message.packets) != len(payload):
            raise ProtocolError("packets come without their format or their data")
        self._unix_offset, start, now = message.unix_offset, 0, monotonic()
        for header in message.packets:
            data = payload[start : start + header.size]
            self._decoder.queue.append(QueuedPacket(header, data, *self._connection, now))
            start += header.size

    def show(self, request: GetView) -> None:
        self._views.add(request)
        if self._views.is_watched and self._decoder.is_idle:
            self._decoder.wake()
        self._answer_views()

    def take_turn(self, rested_at: float) -> None:
        """Process the next frame; under overload, the newest one. Other cameras take turns in between.

        `rested_at` is when the worker last had nothing to do.
        """
        decoder, started_at = self._decoder, monotonic()
        oldest = decoder.queue[0]
        waited = started_at - oldest.received_at
        is_behind = waited > BEHIND_AFTER_S and len(decoder.queue) > 1
        decoder.may_idle = not self._views.is_watched
        frames = self._decode_next()
        while not frames and decoder.is_idle and decoder.queue:
            frames = self._decode_next()
        if self._overload.should_drop(
            started_at, oldest.header.time, is_behind=is_behind, rested_at=rested_at
        ):
            deadline = started_at + max(MIN_TURN_S, self._processing_s)
            while decoder.queue and monotonic() < deadline:
                if newer := self._decode_next():
                    decoder.progress.dropped += len(frames)
                    frames = newer
        self._report_new_video()
        for each in frames:
            self._observe("queue", waited)
            self._process(each)
        if decoder.is_idle and not self._scene.is_still:
            decoder.wake()
        if self._views.requests:
            self._answer_views()
        now = monotonic()
        decoder.progress.busy_seconds += now - started_at
        self.report_due_at = min(self.report_due_at, now + protocol.PROGRESS_INTERVAL_S)
        has_ended = self._taken is not None and not self._taken.size
        if not decoder.queue and (has_ended or self._is_taking_over):
            self._is_taking_over = False
            self.report(images=self._images.best_shots())
        elif self._is_progress_due() or decoder.is_idle != self._was_idle:
            self.report()

    def report(
        self,
        frame: ReportedFrame | None = None,
        changes: Sequence[ObjectChange] = (),
        images: Sequence[ObjectImage] = (),
    ) -> None:
        """Send a checkpoint, and the progress since the last one."""
        decoder = self._decoder
        progress, decoder.progress = decoder.progress, Progress()
        progress.is_idle = self._was_idle = decoder.is_idle
        progress.keyframe_interval = decoder.keyframe_interval
        progress.failed_images, self._images.failures = self._images.failures, 0
        if self._taken:
            progress.packet, self._acknowledged_time = self._taken.number, self._taken.time
        self._unacknowledged_bytes, self.report_due_at = 0, math.inf
        checkpoint = Checkpoint(*self._position, self._scene.checkpoint())
        objects, arrivals = self._scene.objects(), self._take_arrivals()
        self._send(
            Report(self._stream, None, frame, changes, images, checkpoint, objects, arrivals, progress)
        )

    def _apply(self, setup: CameraSetup, settings: VideoSettings) -> None:
        self._setup = setup
        self._decoder.configure(settings, setup.idle_interval)
        self._scene.set_false_positives(
            FalsePositive(each.label, each.box, np.frombuffer(each.pixels, np.uint8).reshape(each.size[::-1]))
            for each in setup.false_positives
        )

    def _decode_next(self) -> list[DecodedFrame]:
        header = self._decoder.queue[0].header
        if not self._taken or header.number > self._taken.number:
            self._taken = header
            self._unacknowledged_bytes += header.size
        return self._decoder.next_frames()

    def _is_progress_due(self) -> bool:
        if self._unacknowledged_bytes >= protocol.PROGRESS_BYTES:
            return True
        return bool(
            self._taken and self._taken.time - self._acknowledged_time >= protocol.PROGRESS_INTERVAL_S
        )

    def _report_new_video(self) -> None:
        frame, connection = self._decoder.latest, self._decoder.connection
        if (
            frame
            and connection is not None
            and self._video != (video := (connection, frame.picture.width, frame.picture.height))
        ):
            self._video = video
            self._send(Report(self._stream, VideoInfo(connection, frame.source_size, likely_aspect(frame))))

    def _process(self, decoded: DecodedFrame) -> None:
        frame, packet, is_damaged = decoded
        started_at, stamp = monotonic(), frame.time + self._unix_offset
        plan, result, stats = outcome = self._tracker.process(frame, stamp, is_damaged)
        if "network" in stats.seconds:
            self._scene.spend(stats.seconds["network"])
        self._position, self._views.processed = (frame.time, packet.number), (frame, outcome)
        progress = self._decoder.progress
        progress.searched += bool(plan.regions)
        for stage, seconds in stats.seconds.items():
            self._observe(stage, seconds)
        for stage, windows in stats.windows.items():
            progress.windows[stage] = progress.windows.get(stage, 0) + windows
        images = self._images.of_frame(frame, result)
        now = monotonic()
        self._processing_s = now - started_at
        self._finished.append((packet.arrived_at, now))
        tracked = ReportedFrame(frame.number, stamp, result.detections)
        if result.changes or images or (result.detections and self._is_progress_due()):
            self.report(tracked, result.changes, images)
        elif result.detections:
            self._send(Report(self._stream, frame=tracked, arrivals=self._take_arrivals()))

    def _take_arrivals(self) -> list[float]:
        finished, self._finished, now = self._finished, [], monotonic()
        return [arrived_at + now - done_at for arrived_at, done_at in finished]

    def _observe(self, stage: str, seconds: float) -> None:
        self._decoder.progress.seconds.setdefault(stage, []).append(seconds)

    def _answer_views(self) -> None:
        if self._decoder.latest:
            for view in self._views.answer(self._decoder.latest, self._unix_offset):
                self._send(view)
