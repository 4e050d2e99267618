"""Decides from a camera's objects when it is recorded."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import av

from sightd.daemon.clips.buffer import PacketBuffer
from sightd.daemon.clips.library import DETECTION_DELAY_S
from sightd.daemon.clips.packets import PacketCopier
from sightd.daemon.clips.settings import ClipSettings

MAX_STATIONARY_S = 60
MAX_CONFIRMATION_S = 10
"""The buffer covers an object that is confirmed this long after it was first detected."""


class ClipRecorder:
    """One camera's. `add` and `end_stream` are for the thread that reads it, the rest for the event loop."""

    def __init__(
        self, camera: str, settings: ClipSettings, wake_writer: Callable[[], None] = lambda: None
    ) -> None:
        self.camera = camera
        self._wake_writer = wake_writer
        self.buffer = PacketBuffer(history=0)
        self.can_write = True
        """Set by the writer."""
        self.is_closed = False
        self._record_until: dict[int, float] = {}
        """For each open object, by `time.monotonic`."""
        self._ended_until = -math.inf
        self.configure(settings)

    def has_video(self) -> bool:
        """Whether an object that is in view now gets a clip."""
        return self.can_write and self.buffer.has_video

    def configure(self, settings: ClipSettings) -> None:
        self._settings = settings
        self.buffer.history = settings.before + DETECTION_DELAY_S + MAX_CONFIRMATION_S

    def add(self, copier: PacketCopier, packet: "av.Packet[Any]", arrived_at: float) -> None:
        for copy in copier.copy(packet, arrived_at):
            self.buffer.add(copy, copier.format, arrived_at)

    def end_stream(self) -> None:
        self.buffer.end_stream()

    def on_object(self, event: Mapping[str, Any]) -> None:
        """Take a `new`, `update` or `end` event."""
        now = time.monotonic()
        previous = self._record_until.pop(event["id"], None)
        since = now - self._settings.before - DETECTION_DELAY_S
        if previous is None:
            since -= max(event["time"] - event["start_time"], 0)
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
        self.buffer.want(since, max([self._ended_until, *self._record_until.values()]))
        self._wake_writer()

    def close(self) -> None:
        """The writer still takes what is buffered."""
        self.end_stream()
        self.is_closed = True
        self._wake_writer()
