"""The regions of a frame that each model is to search."""

from collections.abc import Sequence
from typing import cast

from sightd.models.model import Model
from sightd.models.network.model import NetworkModel
from sightd.pipeline.stream.geometry import Region
from sightd.pipeline.stream.scheduling.cascade import CascadeScheduler
from sightd.pipeline.stream.scheduling.network import NetworkScheduler
from sightd.pipeline.stream.tracking.tracker import Tracker
from sightd.pipeline.stream.view import CameraView


class Scheduler:
    """A cascade is cheap enough to search whatever has changed. The network's crops compete for a budget."""

    def __init__(
        self, models: Sequence[Model], trackers: Sequence[Tracker], view: CameraView, time: float
    ) -> None:
        self._trackers = trackers
        self._cascades = {
            index: (tracker, CascadeScheduler(model, view, tracker.object_class.uses_network, time))
            for tracker in trackers
            for index, model in tracker.object_class.models.items()
            # With a network, the head-and-shoulders cascade adds cost and no accuracy.
            if model.role == "object" or (model.role == "part" and not tracker.object_class.uses_network)
        }
        self.network_index = next(
            (n for n, each in enumerate(models) if each.role == "network" and each.labels), None
        )
        self._network = None
        if self.network_index is not None:
            self._network = NetworkScheduler(cast(NetworkModel, models[self.network_index]), view)

    def regions(self, time: float) -> dict[int, list[Region]]:
        """By the model's index."""
        regions = {}
        for index, (tracker, cascade) in self._cascades.items():
            vehicles = [
                track
                for other in self._trackers
                if other.kind == "network"
                for track in other.tracks
                if track.is_object
            ]
            regions[index] = cascade.regions(time, tracker.tracks, vehicles)
        if self._network and self.network_index is not None:
            tracks = [
                track for each in self._trackers if each.object_class.uses_network for track in each.tracks
            ]
            regions[self.network_index] = self._network.regions(time, tracks)
        return {index: rows for index, rows in regions.items() if rows}

    def spend(self, seconds: float) -> None:
        if self._network:
            self._network.budget.spend(seconds=seconds)
