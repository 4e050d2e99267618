"""One camera on a worker: decode, plan, search, track, and report."""

import math
from collections.abc import Callable, Sequence
from itertools import count
from time import monotonic

import numpy as np

from sightd.daemon.events.object_images import ObjectImages
from sightd.daemon.events.snapshots import ObjectImage
from sightd.daemon.limits import check_frame_size
from sightd.daemon.workers import protocol
from sightd.daemon.workers.decoding import DecodedFrame, StreamDecoder
from sightd.daemon.workers.library import ModelLibrary, load_recogniser
from sightd.daemon.workers.overload import OverloadMonitor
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
        self, opening: protocol.Open, library: ModelLibrary, send: Callable[[protocol.FromWorker], None]
    ) -> None:
        self._stream, self._library, self._send = opening.stream, library, send
        setup, checkpoint = opening.setup, opening.checkpoint
        settings = VideoSettings.model_validate(setup.settings)
        ids = count((opening.stream << 32) + 1)  # no earlier stream has used these
        self._tracker = FrameTracker(
            library.models_of(setup), settings, load_recogniser(setup.galleries), ids
        )
        scene = self._scene = self._tracker.scene
        if checkpoint:
            scene.restore(checkpoint.scene)
        if opening.objects_ended:
            scene.finish()
        self._position = (checkpoint.time, checkpoint.packet) if checkpoint else (0.0, 0)
        """The time and the packet of the last frame that was processed."""
        self._decoder = StreamDecoder(scene, checkpoint.time if checkpoint else -math.inf)
        self._images = ObjectImages(scene.objects())
        self._views = ViewServer(scene.occupied)
        self._overload = OverloadMonitor()
        self._connection: tuple[int, VideoFormat] | None = None
        self._video: tuple[object, ...] = ()
        self._unix_offset = self._processing_s = 0.0
        self._finished: list[tuple[float, float]] = []
        """For each frame that is yet to be reported, when it arrived and when it was done."""
        self._taken = self._acknowledged = protocol.PacketHeader(0, 0, False, None, -math.inf, 0)
        self._unacknowledged_bytes = 0
        self._report_due_at = math.inf
        self._was_idle, self._is_taking_over = False, True
        self._apply(setup, settings)
        send(protocol.Report(self._stream))

    @property
    def due_at(self) -> float:
        """When to call `take_turn`, by `time.monotonic`."""
        return 0 if self._decoder.queue else self._report_due_at

    def receive(
        self, message: protocol.Packets | protocol.GetView | protocol.Configure, payload: bytes = b""
    ) -> None:
        match message:
            case protocol.Packets():
                self._add_packets(message, payload)
            case protocol.GetView():
                self._views.add(message)
                if self._views.is_watched:
                    self._decoder.wake()
                self._answer_views()
            case protocol.Configure():
                self._configure(message.setup)

    def take_turn(self, rested_at: float) -> None:
        """Process the next frame; under overload, the newest one. Other cameras take turns in between.

        `rested_at` is when the worker last had nothing to do.
        """
        decoder, started_at = self._decoder, monotonic()
        if not decoder.queue:
            self._report()
            return
        oldest = decoder.queue[0]
        waited = started_at - oldest.received_at
        is_behind = waited > BEHIND_AFTER_S and len(decoder.queue) > 1
        decoder.may_idle = not self._views.is_watched
        frames = self._decode_next()
        while not frames and decoder.is_idle and decoder.queue:
            frames = self._decode_next()
        if self._overload.should_drop(started_at, oldest.header.time, is_behind, rested_at):
            deadline = started_at + max(MIN_TURN_S, self._processing_s)
            while decoder.queue and monotonic() < deadline:
                if newer := self._decode_next():
                    decoder.progress.dropped += len(frames)
                    frames = newer
        self._report_new_video()
        for each in frames:
            decoder.progress.observe("queue", waited)
            self._process(each)
        if decoder.is_idle and not self._scene.is_still:
            decoder.wake()
        self._answer_views()
        now = monotonic()
        decoder.progress.busy_seconds += now - started_at
        self._report_due_at = min(self._report_due_at, now + protocol.PROGRESS_INTERVAL_S)
        if not decoder.queue and (self._is_taking_over or not self._taken.size):
            self._is_taking_over = False
            self._report(images=self._images.best_shots())
        elif self._is_progress_due() or decoder.is_idle != self._was_idle:
            self._report()

    def _add_packets(self, message: protocol.Packets, payload: bytes) -> None:
        self._connection = message.connection or self._connection
        if not self._connection or sum(header.size for header in message.packets) != len(payload):
            raise protocol.ProtocolError("packets come without their format or their data")
        self._unix_offset, start, now = message.unix_offset, 0, monotonic()
        for header in message.packets:
            data = payload[start : start + header.size]
            self._decoder.queue.append(protocol.Packet(header, data, self._connection, now))
            start += header.size

    def _configure(self, setup: protocol.CameraSetup) -> None:
        old, settings, changes = self._setup, VideoSettings.model_validate(setup.settings), []
        if (setup.models, setup.settings, setup.galleries) != (old.models, old.settings, old.galleries):
            models = self._library.models_of(setup)
            changes = self._tracker.reconfigure(models, settings, load_recogniser(setup.galleries))
        self._apply(setup, settings)
        self._decoder.wake()
        self._report(changes=changes, images=self._images.best_shots())

    def _apply(self, setup: protocol.CameraSetup, settings: VideoSettings) -> None:
        self._setup = setup
        self._decoder.configure(settings, setup.idle_interval)
        self._scene.set_false_positives(
            FalsePositive(each.label, each.box, np.frombuffer(each.pixels, np.uint8).reshape(each.size[::-1]))
            for each in setup.false_positives
        )

    def _decode_next(self) -> list[DecodedFrame]:
        header = self._decoder.queue[0].header
        if header.number > self._taken.number:
            self._taken = header
            self._unacknowledged_bytes += header.size
        return self._decoder.next_frames()

    def _is_progress_due(self) -> bool:
        seconds = self._taken.time - self._acknowledged.time
        return (
            seconds >= protocol.PROGRESS_INTERVAL_S or self._unacknowledged_bytes >= protocol.PROGRESS_BYTES
        )

    def _report_new_video(self) -> None:
        frame, connection = self._decoder.latest, self._decoder.connection
        if frame and self._video != (video := (connection, frame.picture.width, frame.picture.height)):
            check_frame_size(*frame.size)
            self._video, info = video, protocol.VideoInfo(connection, frame.source_size, likely_aspect(frame))
            self._send(protocol.Report(self._stream, info))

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
            progress.observe(stage, seconds)
        for stage, windows in stats.windows.items():
            progress.windows[stage] = progress.windows.get(stage, 0) + windows
        images = self._images.of_frame(frame, result)
        now = monotonic()
        self._processing_s = now - started_at
        self._finished.append((packet.arrived_at, now))
        tracked = protocol.ReportedFrame(frame.number, stamp, result.detections)
        if result.changes or images or (result.detections and self._is_progress_due()):
            self._report(tracked, result.changes, images)
        elif result.detections:
            self._send(protocol.Report(self._stream, frame=tracked, arrivals=self._take_arrivals()))

    def _report(
        self,
        frame: protocol.ReportedFrame | None = None,
        changes: Sequence[ObjectChange] = (),
        images: Sequence[ObjectImage] = (),
    ) -> None:
        """Send a checkpoint, and the progress since the last one."""
        decoder = self._decoder
        progress, decoder.progress = decoder.progress, protocol.Progress()
        progress.is_idle = self._was_idle = decoder.is_idle
        progress.packet, progress.keyframe_interval = self._taken.number, decoder.keyframe_interval
        if decoder.queue and progress.packet and not self._taken.size:
            progress.packet -= 1  # the daemon leaves once the end is acknowledged, and held frames come first
        progress.failed_images, self._images.failures = self._images.failures, 0
        self._acknowledged, self._unacknowledged_bytes, self._report_due_at = self._taken, 0, math.inf
        checkpoint = protocol.Checkpoint(*self._position, self._scene.checkpoint())
        objects, arrivals = self._scene.objects(), self._take_arrivals()
        self._send(
            protocol.Report(
                self._stream, None, frame, changes, images, checkpoint, objects, arrivals, progress
            )
        )

    def _take_arrivals(self) -> list[float]:
        finished, self._finished, now = self._finished, [], monotonic()
        return [arrived_at + now - done_at for arrived_at, done_at in finished]

    def _answer_views(self) -> None:
        if self._views.requests and self._decoder.latest:
            for view in self._views.answer(self._decoder.latest, self._unix_offset):
                self._send(view)
