"""The daemon's record of one worker."""

from dataclasses import dataclass

from sightd.daemon.workers.protocol import FromDaemon, Heartbeat
from sightd.daemon.workers.router import AsyncRouter


@dataclass(eq=False)
class WorkerHandle:
    router: AsyncRouter
    route: bytes
    local: bool
    heartbeat: Heartbeat
    """The latest, which lists the models that the worker holds."""
    connected: bool = False
    has_joined: bool = False
    """Whether it has ever been connected."""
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

    def send(self, message: FromDaemon, payload: bytes = b"") -> None:
        """From any thread."""
        if not self.router.send(self.route, message, payload):
            self.is_gone = True
