"""What a scene asks for, and what it makes of the answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sightd.pipeline.detections import Image, Regions
from sightd.pipeline.stream.geometry import Box

Record = dict[str, Any]
"""Ready for JSON."""


class Plan(NamedTuple):
    """Where to search one frame: everywhere if `regions` is None, nowhere if it is empty."""

    regions: Regions | None
    luma: Image
    time: float
    stamp: float
    damaged: bool

    @property
    def idle(self) -> bool:
        return self.regions is not None and not self.regions


class Change(NamedTuple):
    """News of an object. `record` is its whole state, as docs/streams.md lists it."""

    type: Literal["new", "update", "end"]
    record: Record


class View(NamedTuple):
    """This frame is the best sight so far of the object `id`."""

    id: int
    label: str
    box: Box


@dataclass(frozen=True, slots=True)
class Outcome:
    """`detections` have `label`, `score`, `box` and, if they belong to an object, `track`."""

    detections: Sequence[Record] = ()
    changes: Sequence[Change] = ()
    views: Sequence[View] = ()
