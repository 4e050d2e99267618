"""The names of the topics."""

from dataclasses import dataclass
from functools import lru_cache

from sightd.daemon.events.protocol import topic_level, topic_of
from sightd.daemon.events.types import StoredEvent


@dataclass(frozen=True)
class Topics:
    prefix: str

    def is_of_kind(self, topic: str, kind: str) -> bool:
        return topic.startswith(f"{self.prefix}/{kind}/")

    def event(self, event: StoredEvent) -> str:
        return f"{self.prefix}/{topic_of(event).removesuffix('/')}"

    def daemon_status(self) -> str:
        return _join(self.prefix, "status")

    def camera_status(self, camera: str) -> str:
        return _join(self.prefix, "status", camera)

    def count(self, camera: str, label: str, zone: str | None = None) -> str:
        return _join(self.prefix, "count", camera, label, zone)

    def crossings(self, camera: str, line: str, direction: str, span: str) -> str:
        """`span` is `today` or `total`."""
        return _join(self.prefix, "line", camera, line, direction, span)

    def snapshot(self, camera: str, label: str) -> str:
        return _join(self.prefix, "snapshot", camera, label)

    def zone_image(self, camera: str, zone: str) -> str:
        return _join(self.prefix, "image", "zone", camera, zone)

    def rule_image(self, rule: str) -> str:
        return _join(self.prefix, "image", "rule", rule)

    def view(self, camera: str) -> str:
        return _join(self.prefix, "view", camera)

    def paused(self, camera: str) -> str:
        return _join(self.prefix, "paused", camera)

    def trigger(self, camera: str) -> str:
        return _join(self.prefix, "trigger", camera)

    def armed(self, rule: str) -> str:
        return _join(self.prefix, "armed", rule)

    def mode(self) -> str:
        return _join(self.prefix, "mode")

    def command(self, state_topic: str) -> str:
        return f"{state_topic}/set"

    def all_commands(self) -> list[str]:
        named = [f"{self.prefix}/{kind}/+/set" for kind in ("paused", "armed", "trigger")]
        return [*named, self.command(self.mode())]


@lru_cache(maxsize=2**14)  # every state's topic is needed several times per second
def _join(prefix: str, *names: str | None) -> str:
    return "/".join([prefix, *(topic_level(name) for name in names if name is not None)])
