"""Turning one camera's tracking results into events and images."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple, cast

import numpy as np

from sightd.daemon.events.encoder import ImageEncoder
from sightd.daemon.events.protocol import VERSION, header, state_of
from sightd.daemon.events.snapshots import ImageRequest, ObjectImage, needs_scene
from sightd.daemon.events.store import PendingEvent
from sightd.daemon.events.types import CameraEvent, FrameEvent, ObjectEvent, StoredEvent
from sightd.daemon.events.writer import EventWriter
from sightd.daemon.identities import CameraIdentity
from sightd.pipeline.stream.types import FrameResult, ObjectChange
from sightd.pipeline.video import Frame

BEST_SHOT_DELAY_S = 1.0
"""A better shot waits this long before it is encoded, in case a still better one follows."""
MAX_IMAGE_WAIT_S = 0.3
"""An event waits this long for its image, so that a subscriber can fetch the image at once."""
MAX_ENCODER_BACKLOG = 16
CLOCK_STEP_S = 1.0
MAX_AGE_WHEN_NEW_S = 3600


class CameraInfo(NamedTuple):
    name: str
    source: str
    """Identifies the camera whatever its name, and holds no secret."""
    labels: tuple[str, ...]
    zones: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()
    identity: CameraIdentity | None = None

    @property
    def id(self) -> str:
        return self.identity.id if self.identity else self.name

    def line_key(self, line: str) -> tuple[str, str]:
        """The ids by which a line's crossings are counted."""
        return self.id, self.identity.shape_id("line", line) if self.identity else line


class Positions(NamedTuple):
    """Where the objects were in the last frame that had any."""

    frame_size: tuple[int, int]
    boxes: dict[int, list[float]]
    """By object id, in source pixels."""


@dataclass(eq=False)
class _HeldEvents:
    events: list[StoredEvent]
    awaited_frames: int
    images: list[ObjectImage] = field(default_factory=list)
    """They wait too, since the store drops an image whose object it doesn't have yet."""


class CameraEmitter:
    """Call it on the event loop. Nothing here blocks. Other threads may read its attributes."""

    def __init__(
        self, info: CameraInfo, send: Callable[[FrameEvent], None], writer: EventWriter, encoder: ImageEncoder
    ) -> None:
        self.info = info
        """Replace it when a reload changes the labels, zones or lines."""
        self.is_online = False
        self.offline_since: float | None = None
        """Only while an outage lasts that began before this run of the daemon."""
        self.is_overloaded = False
        self.positions: Positions | None = None
        self.is_recording: Callable[[], bool] = lambda: False
        """Whether the camera records clips just now. Object events carry the answer as `clip`."""
        self.listeners: list[Callable[[ObjectEvent], None]] = []
        """Called with each object event, before it is stored."""
        self.objects: dict[int, ObjectEvent] = {}
        """The latest event of each object that hasn't ended."""
        self.started: Counter[str] = Counter()
        """Objects so far, by label."""
        self._send = send
        self._writer = writer
        self._encoder = encoder
        self._monotonic_starts: dict[int, float] = {}
        self._best_shots: dict[int, tuple[Frame, ImageRequest]] = {}
        """Those that have not been encoded yet."""
        self._best_shot_timer: asyncio.TimerHandle | None = None
        self._held: deque[_HeldEvents] = deque()
        """Events that wait for their images, and those behind them."""

    def online(self, reason: str = "connected") -> None:
        self.offline_since = None
        self._change_state("online", reason)

    def offline(self, reason: str) -> None:
        self._change_state("offline", reason)

    def overloaded(self, is_overloaded: bool) -> None:
        """While frames are being lost, the camera's figures are marked as incomplete."""
        self.is_overloaded = is_overloaded

    def publish(self, frame: Frame, decoded_at: float, result: FrameResult) -> None:
        """Publish the events of one frame, which was decoded at the Unix time `decoded_at`."""
        if result.detections or result.changes:
            boxes = {each["track"]: each["box"] for each in result.detections if "track" in each}
            self.positions = Positions(frame.source_size, boxes)
        if result.detections:
            self._send(self._frame_event(frame, decoded_at, result))
        for shot in result.best_shots:
            self._best_shots[shot.id] = frame, ImageRequest(shot.id, "best", shot.box)
        if result.changes:
            self._report(result.changes, decoded_at, frame)
        self._schedule_best_shots()

    def report(self, changes: Iterable[ObjectChange], cut_short: bool = False) -> None:
        """Publish changes that come with no frame. `cut_short` is for those of a stream that has stopped."""
        self._report(changes, time.time(), None, cut_short)

    def end_objects(self) -> None:
        """End every open object, as it was last reported."""
        now = round(time.time(), 6)
        states = [state_of(last) for last in self.objects.values()]
        ends = [ObjectChange("end", {**state, "end_time": now, "crossed": []}) for state in states]
        self.report(ends, cut_short=True)

    def close(self) -> None:
        """End every open object. No event waits for its image any longer."""
        self.is_online = False
        self.end_objects()
        for held in list(self._held):
            self._stop_waiting(held)
        if self._best_shot_timer:
            self._best_shot_timer.cancel()
        self._encoder.close()

    def _change_state(self, state: Literal["online", "offline"], reason: str) -> None:
        self.is_online = state == "online"
        event: CameraEvent = {"type": state, **header(self.info.name, time.time()), "reason": reason}
        self._emit([event], [])

    def _frame_event(self, frame: Frame, decoded_at: float, result: FrameResult) -> FrameEvent:
        width, height = frame.source_size
        return {
            "v": VERSION,
            "type": "frame",
            "time": round(decoded_at, 6),
            "camera": self.info.name,
            "frame": frame.number,
            "width": width,
            "height": height,
            "detections": list(result.detections),
        }

    def _report(
        self, changes: Iterable[ObjectChange], moment: float, frame: Frame | None, cut_short: bool = False
    ) -> None:
        events: list[StoredEvent] = []
        images: list[tuple[Frame, ImageRequest]] = []
        for kind, state in changes:
            fields = {"type": kind, **header(self.info.name, moment), **state, "clip": self.is_recording()}
            event = cast(ObjectEvent, fields)
            self._correct_for_clock_steps(event)
            if kind == "end" and cut_short:
                event["cut_short"] = True
            if kind != "update" and event["id"] in self._best_shots:
                images.append(self._best_shots.pop(event["id"]))
            elif kind != "end" and frame and needs_scene(self.objects.get(event["id"]), event):
                box = (np.reshape(event["box"], (2, 2)) / frame.source_scale).ravel().tolist()
                images.append((frame, ImageRequest(event["id"], "entry", box)))
            self._remember(event)
            for listener in self.listeners:
                listener(event)
            events.append(event)
        self._emit(events, images if self._encoder.backlog < MAX_ENCODER_BACKLOG else [])

    def _correct_for_clock_steps(self, event: ObjectEvent) -> None:
        """If the clock was set during the object's life, restate its times so that its duration is true."""
        now = time.time()
        if event["id"] not in self._monotonic_starts:
            age_s = now - event["start_time"]
            is_plausible = 0 <= age_s <= MAX_AGE_WHEN_NEW_S
            self._monotonic_starts[event["id"]] = time.monotonic() - (age_s if is_plausible else 0)
        start_time = now - (time.monotonic() - self._monotonic_starts[event["id"]])
        if abs(start_time - event["start_time"]) > CLOCK_STEP_S:
            event["start_time"] = round(start_time, 6)
            if event["end_time"] is not None and not start_time <= event["end_time"] <= now:
                event["end_time"] = round(now, 6)

    def _remember(self, event: ObjectEvent) -> None:
        if event["type"] == "end":
            self.objects.pop(event["id"], None)
            del self._monotonic_starts[event["id"]]
        else:
            self.objects[event["id"]] = event
        if event["type"] == "new":
            self.started[event["label"]] += 1

    def _emit(self, events: list[StoredEvent], images: list[tuple[Frame, ImageRequest]]) -> None:
        """Hand the events to the writer, in order, once their images are encoded or overdue."""
        by_frame: defaultdict[Frame, list[ImageRequest]] = defaultdict(list)
        for frame, request in images:
            by_frame[frame].append(request)
        for event in events if self.info.id != self.info.name else ():
            event["camera_id"] = self.info.id
        held = _HeldEvents(events, len(by_frame))
        for frame, requests in by_frame.items():
            self._encoder.submit(frame, requests, partial(self._on_encoded, held))
        if events:
            self._held.append(held)
            if by_frame:
                asyncio.get_running_loop().call_later(MAX_IMAGE_WAIT_S, self._stop_waiting, held)
            self._release()

    def _on_encoded(self, held: _HeldEvents, images: list[ObjectImage]) -> None:
        held.awaited_frames -= 1
        if held in self._held:
            held.images += images
            self._release()
        else:
            self._writer.add_images(images)

    def _stop_waiting(self, held: _HeldEvents) -> None:
        held.awaited_frames = 0
        self._release()

    def _release(self) -> None:
        while self._held and self._held[0].awaited_frames <= 0:
            held = self._held.popleft()
            for event in held.events:
                self._writer.add(PendingEvent(event, self.info.source))
            self._writer.add_images(held.images)

    def _schedule_best_shots(self) -> None:
        if self._best_shots and not self._best_shot_timer:
            loop = asyncio.get_running_loop()
            self._best_shot_timer = loop.call_later(BEST_SHOT_DELAY_S, self._encode_best_shots)

    def _encode_best_shots(self) -> None:
        self._best_shot_timer = None
        if not self._encoder.backlog:
            self._emit([], list(self._best_shots.values()))
            self._best_shots.clear()
        self._schedule_best_shots()
