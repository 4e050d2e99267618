"""The interface of a sink. To add one, subclass `Sink` in a new module and name it in `registry.py`."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from prometheus_client import Metric

from sightd.daemon.events.protocol import STORED_TOPICS, topic_of
from sightd.daemon.events.types import StoredEvent

MAX_WAITING_EVENTS = 10_000
"""For a sink that is failing, this many are held in memory and counted. The rest stay in the log."""


class DeliveryError(Exception):
    """An expected failure, such as a server that is down. Its message is shown, so it must hold no secret.

    `delivered` says how many events at the start of the batch did get through, and need no retry.
    """

    def __init__(self, message: str, delivered: int = 0) -> None:
        super().__init__(message)
        self.delivered = delivered


class Sink(ABC):
    """Gets stored events in order and at least once, across outages and restarts of the daemon.

    Each sink has its own checkpoint, and its own thread in which `open`, `deliver`, `tick` and `close` run
    and may block. After a `DeliveryError`, the batch is offered again with backoff. Any other exception is
    also logged and counted, and the sink is closed and opened again. A new sink starts from the present.
    """

    topics: tuple[str, ...] = STORED_TOPICS
    """Prefixes of the stored events that it wants."""
    batch_size = 100
    tick_interval_s = 0.25
    checkpoint_interval_s = 0.0
    """After a crash, the events of this many seconds may be delivered again."""

    def __init__(self, name: str, settings: object) -> None:
        self.name = name
        """Unique and lasting: the checkpoint is NAME.json in the state folder. It may contain a `/`."""
        self.settings = settings
        """On a reload, a running sink is replaced only if the new one of its name has other settings."""
        self.state: dict[str, Any] = {}
        """JSON that is saved with the checkpoint, and restored before `open`."""
        self.stopping = threading.Event()
        """Once it is set, a call that blocks should give up within a second."""

    def wants(self, event: StoredEvent) -> bool:
        """Called on the event loop too, for every event."""
        return topic_of(event).startswith(self.topics)

    def open(self) -> None:  # noqa: B027
        """Acquire what `close` releases. The constructor must not, since a reload may discard the sink."""

    @abstractmethod
    def deliver(self, events: Sequence[StoredEvent]) -> None:
        """Return once the events are safe with their destination: the checkpoint then moves past them."""

    def tick(self) -> None:  # noqa: B027
        """Periodic work. It runs after each batch, and every `tick_interval_s` while there is none."""

    def close(self) -> None:  # noqa: B027
        """Also called if `open` has failed."""

    def status(self) -> Mapping[str, Any]:
        """JSON for `sightd status`, such as a redacted `target`, or an `error`. Called on the event loop."""
        return {}

    def count_waiting(self, queued: int) -> int:
        """Of the events after its checkpoint, how many it has yet to deliver. Called from any thread."""
        return queued

    def metrics(self) -> Iterable[Metric]:
        """Its own Prometheus metrics. Called from any thread."""
        return ()
