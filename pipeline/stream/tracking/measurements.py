"""What one kind of detector found of one class on one frame, and where it looked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sightd.pipeline.stream.geometry import Box, Region, area, centre, intersection, iou, size
from sightd.pipeline.stream.params import EXISTENCE, FILTER, NETWORK

Source = Literal["cascade", "part", "network", "blob"]

BODY_WIDTH, BODY_HEIGHT = 1.2, 3.3
"""In widths and heights of a head and shoulders."""


class Measurement(NamedTuple):
    box: Box
    strength: float
    """Its log-odds over the least that its detector reports."""
    errors: Sequence[float] = (FILTER.detection,) * 4
    """The standard deviation of each edge, in sizes of the box."""
    is_cut: Sequence[bool] = (False,) * 4
    """Which edges are those of the frame or of a crop, so that the object may reach further."""
    votes: Mapping[str, float] = {}
    """The network's score for each label of the class."""
    height: float = 0
    """Of the detector's own box, for a part."""


class NetworkCrop(NamedTuple):
    """What the network is shown."""

    box: Box
    zoom: float
    """Input pixels per frame pixel."""

    def visibility(self, box: Box) -> float:
        """How well it shows an object that is inside the frame, from 0 to 1."""
        inside = intersection(box, self.box) / area(box)
        if inside < 0.7:
            return 0
        resolution = self.zoom / min(NETWORK.object_size / size(box), NETWORK.max_zoom)
        return inside * inside * math.pow(min(1.3 * resolution, 1), 1.5)


@dataclass(frozen=True, slots=True)
class Search:
    """Finding nothing in a region is a measurement too."""

    source: Source
    measurements: Sequence[Measurement]
    regions: Sequence[Region] = ()
    crops: Sequence[NetworkCrop] = ()
    animals: Sequence[tuple[Box, float]] = ()
    """The boxes and scores of those that a network saw."""

    def visibility(self, box: Box, window: Box) -> float:
        """How well an object could have been found. A cascade would have found it as `window`."""
        if self.source == "network":
            return max(crop.visibility(box) for crop in self.crops)
        (x, y), height = centre(window), window[3] - window[1]
        return any(r[0] <= x <= r[2] and r[1] <= y <= r[3] and r[4] <= height <= r[5] for r in self.regions)


def suppress(measurements: Sequence[Measurement]) -> list[Measurement]:
    """One for each object, however many models, crops and labels saw it. Uncut and strong ones win."""
    kept: list[Measurement] = []
    for each in sorted(measurements, key=lambda each: sum(each.is_cut) - each.strength):
        for index, better in enumerate(kept):
            if iou(each.box, better.box) > EXISTENCE.duplicate_iou:
                kept[index] = better._replace(votes={**each.votes, **better.votes})
                break
        else:
            kept.append(each)
    return kept
