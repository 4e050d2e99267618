"""Decides from a camera's objects when it is recorded."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import av

from sightd.daemon.clips.buffer import PacketBuffer
from sightd.daemon.clips.library import DETECTION_DELAY_S
from sightd.daemon.clips.packets import PacketCopier
from sightd.daemon.clips.settings import ClipSettings, RecordMode

MAX_STATIONARY_S = 60
MAX_CONFIRMATION_S = 20
"""The buffer covers an object whose event comes this long after the frame in which it was first detected."""


def look_back_s(settings: ClipSettings) -> float:
    """How far in the past the video of a new object may start."""
    return settings.before + DETECTION_DELAY_S + MAX_CONFIRMATION_S


class ClipRecorder:
    """One camera's. `add` and `end_stream` are for the thread that reads it, the rest for the event loop."""

    def __init__(
        self, camera: str, settings: ClipSettings, wake_writer: Callable[[], None] = lambda: None
    ) -> None:
        self.camera = camera
        """Its lasting id, which names its folder."""
        self.name = camera
        self.rotate = 0
        """Degrees clockwise."""
        self.offline_reason: Callable[[], str | None] = lambda: None
        self.pause_reason: Callable[[], str | None] = lambda: None
        self.failure: str | None = None
        """Why the packets of the present connection are not recorded."""
        self.mode: RecordMode = "events"
        self._wake_writer = wake_writer
        self.buffer = PacketBuffer(history=0)
        self.can_write = True
        """Set by the writer."""
        self.is_closed = False
        self._record_until: dict[int, float] = {}
        """For each open object, by `time.monotonic`."""
        self._ended_until = self._objects_until = -math.inf
        self._objects_since: deque[float] = deque(maxlen=1000)
        self.configure(settings)

    def has_video(self) -> bool:
        """Whether an object that is in view now gets a clip."""
        return self.mode != "never" and self.can_write and not self.failure and self.buffer.has_video

    def configure(self, settings: ClipSettings) -> None:
        self._settings = settings
        self.buffer.history = look_back_s(settings)

    def set_mode(self, mode: RecordMode) -> None:
        if mode != self.mode:
            self.mode = mode
            if mode == "never":
                self.end_stream()
            self._want(time.monotonic())

    def add(self, copier: PacketCopier, packet: "av.Packet[Any]", arrived_at: float) -> None:
        if self.mode != "never":
            for copy in copier.copy(packet, arrived_at):
                self.buffer.add(copy, copier.format, arrived_at)

    def end_stream(self) -> None:
        self.buffer.end_stream()

    def on_object(self, event: Mapping[str, Any]) -> None:
        """Take a `new`, `update` or `end` event."""
        now = time.monotonic()
        previous = self._record_until.pop(event["id"], None)
        age = max(time.time() - event["start_time" if previous is None else "time"], 0)
        since = now - min(age, MAX_CONFIRMATION_S) - self._settings.before - DETECTION_DELAY_S
        if event["type"] == "end":
            if previous is not None and previous < now:
                return
            self._ended_until = now + self._settings.after
        elif not event["stationary"]:
            self._record_until[event["id"]] = math.inf
        elif previous is None or previous == math.inf:
            self._record_until[event["id"]] = now + MAX_STATIONARY_S
        else:
            self._record_until[event["id"]] = previous
            return
        self._objects_until = max([self._ended_until, *self._record_until.values()])
        self._objects_since.append(since)
        self._want(since)

    def take_objects_since(self) -> float | None:
        """For the writer: from when objects have wanted video since it last asked. None if none has."""
        now = time.monotonic()
        starts = [self._objects_since.popleft() for _ in range(len(self._objects_since))]
        return min(starts, default=now if now <= self._objects_until else None)

    def close(self) -> None:
        """The writer still takes what is buffered."""
        self.end_stream()
        self.is_closed = True
        self._wake_writer()

    def _want(self, since: float) -> None:
        until = {"always": math.inf, "events": self._objects_until, "never": -math.inf}[self.mode]
        self.buffer.want(math.inf if self.mode == "never" else since, until)
        self._wake_writer()
