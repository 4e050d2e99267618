"""The interface between the detector and the code that runs one kind of model."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, Protocol

from sightd.pipeline.detections import ColourRequest, Detections, Image, Regions, SearchStats

BACKENDS = {
    "cascade": "sightd.pipeline.detection.cascade.backend:CascadeBackend",
    "haar": "sightd.pipeline.detection.haar.backend:HaarBackend",
    "onnx": "sightd.pipeline.detection.onnx.backend:OnnxBackend",
}
"""The class that runs each `Model.kind`. It is imported when a model needs it."""

STAGES = ("integral", "cascade", "verify", "network")
"""The stages of the built-in backends."""


class Backend(Protocol):
    """Runs all of a detector's models of one kind, so that they can share work.

    It must be cheap to make, and safe to call from several threads. In every method, `regions` may hold rows
    for other backends' models, and None means a whole photo. A class that inherits from this one reads grey
    pixels only, unless it overrides `colour_requests`.
    """

    stages: tuple[str, ...]
    """The keys under which it adds to `SearchStats`."""
    wants_colour: bool = False

    def __init__(self, models: Mapping[int, Any], min_size: float | None) -> None:
        """`models` are keyed by their index in the detector."""

    def search(
        self, grey: Image, crops: Sequence[Image], regions: Regions | None, stats: SearchStats
    ) -> list[Detections]:
        """Detections of any score, each model's best first. `crops` answer its `colour_requests`."""

    def colour_requests(self, shape: tuple[int, int], regions: Regions | None) -> list[ColourRequest]:
        """The parts of a frame of this height and width that the search needs in colour."""
        return []

    def warm_up(self) -> None:
        """Do now whatever would slow the first search. Raises `ModelError` for a model that cannot run."""
        return


def backend_class(kind: str) -> type[Backend]:
    backend: type[Backend] = resolve_name(BACKENDS[kind])
    return backend
