"""The daemon's record of one worker."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sightd.daemon.workers.placement import load_of
from sightd.daemon.workers.protocol import FromDaemon, Heartbeat
from sightd.daemon.workers.router import AsyncRouter

if TYPE_CHECKING:
    from sightd.daemon.workers.feed import CameraFeed

QUIET_AFTER_S = 2.5
"""A cut link silences all of a machine's workers, so a remote one that is silent this long is avoided."""


@dataclass(eq=False)
class WorkerHandle:
    router: AsyncRouter
    route: bytes
    local: bool
    heartbeat: Heartbeat
    """The latest, which lists the models that the worker holds."""
    feeds: dict[int, "CameraFeed"] = field(default_factory=dict)
    """By stream."""
    connected: bool = False
    is_gone: bool = False
    """A message could not be sent to it."""
    last_seen_at: float = 0.0
    avoid_until: float = 0.0
    """After it fell behind or sent a bad message, it gets cameras only if no other worker has room."""
    searched_frames: int = 0

    @property
    def kind(self) -> str:
        return "local" if self.local else "remote"

    @property
    def name(self) -> str:
        return str(self.heartbeat.pid) if self.local else f"{self.heartbeat.pid} on {self.heartbeat.host}"

    def cost(self) -> float:
        return sum(feed.cost for feed in self.feeds.values())

    def load(self) -> float:
        now = time.monotonic()
        is_avoided = now < self.avoid_until or (not self.local and now > self.last_seen_at + QUIET_AFTER_S)
        return load_of((feed.cost for feed in self.feeds.values()), is_avoided=is_avoided)

    def status(self) -> dict[str, Any]:
        process = {"kind": self.kind, "host": self.heartbeat.host, "pid": self.heartbeat.pid}
        return process | {
            "jobs": self.searched_frames,
            "cameras": len(self.feeds),
            "load": round(self.cost(), 3),
        }

    def send(self, message: FromDaemon, payload: bytes = b"") -> None:
        """From any thread."""
        if not self.router.send(self.route, message, payload):
            self.is_gone = True
