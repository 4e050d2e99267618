"""Turning one camera's tracking results into events and images."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple, cast

from sightd.daemon.events.protocol import VERSION, header, state_of
from sightd.daemon.events.snapshots import ObjectImage
from sightd.daemon.events.store import PendingEvent
from sightd.daemon.events.types import CameraEvent, FrameEvent, ObjectEvent, StoredEvent
from sightd.daemon.events.writer import EventWriter
from sightd.daemon.identities import CameraIdentity
from sightd.pipeline.stream.types import ObjectChange, ObjectState, TrackedDetection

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


class TamperState(NamedTuple):
    """As in the camera's last `tamper` event."""

    state: str
    since: float
    reason: str
    picture: bytes | None
    """A JPEG: the last good one, or the first after it came back."""


class Positions(NamedTuple):
    """Where the objects were in the last frame that had any."""

    frame_size: tuple[int, int]
    boxes: dict[int, list[float]]
    """By object id, in source pixels."""


class CameraEmitter:
    """Call it on the event loop. Nothing here blocks. Other threads may read its attributes."""

    def __init__(self, info: CameraInfo, send: Callable[[FrameEvent], None], writer: EventWriter) -> None:
        self.info = info
        """Replace it when a reload changes the labels, zones or lines."""
        self.is_online = False
        self.offline_since: float | None = None
        """Only while an outage lasts that began before this run of the daemon."""
        self.is_overloaded = False
        self.tamper: TamperState | None = None
        """None unless a rule has it checked, and it has sent a picture."""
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
        self._monotonic_starts: dict[int, float] = {}

    def online(self, reason: str = "connected") -> None:
        self.offline_since = None
        self._change_state("online", reason)

    def offline(self, reason: str) -> None:
        self._change_state("offline", reason)

    def overloaded(self, is_overloaded: bool) -> None:
        """While frames are being lost, the camera's figures are marked as incomplete."""
        self.is_overloaded = is_overloaded

    def publish(
        self,
        number: int,
        moment: float,
        size: tuple[int, int],
        detections: Sequence[TrackedDetection],
        changes: Iterable[ObjectChange] = (),
        images: Sequence[ObjectImage] = (),
    ) -> None:
        """Publish the events of one frame, given its number, Unix time and size in source pixels."""
        self.positions = Positions(
            size, {each["track"]: each["box"] for each in detections if "track" in each}
        )
        if detections:
            event: FrameEvent = {
                "v": VERSION,
                "type": "frame",
                "time": round(moment, 6),
                "camera": self.info.name,
                "frame": number,
                "width": size[0],
                "height": size[1],
                "detections": list(detections),
            }
            self._send(event)
        self._report(changes, moment, images)

    def report(self, changes: Iterable[ObjectChange], images: Sequence[ObjectImage] = ()) -> None:
        """Publish changes and images that come with no frame."""
        self._report(changes, time.time(), images)

    def end_objects(self, latest: Iterable[ObjectState] = ()) -> None:
        """End every open object, because the stream has stopped: as in `latest`, or as last reported."""
        now = round(time.time(), 6)
        states = {object_id: state_of(last) for object_id, last in self.objects.items()}
        states |= {state["id"]: state for state in latest if state["id"] in states}
        ends = [ObjectChange("end", {**state, "end_time": now, "crossed": []}) for state in states.values()]
        self._report(ends, now, (), cut_short=True)

    def close(self) -> None:
        self.is_online = False
        self.end_objects()

    def _change_state(self, state: Literal["online", "offline"], reason: str) -> None:
        self.is_online = state == "online"
        event: CameraEvent = {"type": state, **header(self.info.name, time.time()), "reason": reason}
        self._store(event)

    def _report(
        self,
        changes: Iterable[ObjectChange],
        moment: float,
        images: Sequence[ObjectImage],
        cut_short: bool = False,
    ) -> None:
        for kind, state in changes:
            fields = {"type": kind, **header(self.info.name, moment), **state, "clip": self.is_recording()}
            event = cast(ObjectEvent, fields)
            self._correct_for_clock_steps(event)
            if cut_short:
                event["cut_short"] = True
            self._remember(event)
            for listener in self.listeners:
                listener(event)
            self._store(event)
        if images:  # after the events, since the store drops an image whose object it doesn't have yet
            self._writer.add_images(images)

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

    def _store(self, event: StoredEvent) -> None:
        if self.info.id != self.info.name:
            event["camera_id"] = self.info.id
        self._writer.add(PendingEvent(event, self.info.source))
