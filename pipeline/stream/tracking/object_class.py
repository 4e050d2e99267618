"""The models and labels of one class of object."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from sightd.models.model import Model
from sightd.pipeline.stream.labels import class_of, traits_of

Kind = Literal["cascade", "person_network", "network", "motion", "static"]
"""Which evidence there is for a class. `static` is a cascade of things that don't move by themselves."""


@dataclass
class ObjectClass:
    """One label, or the labels that a network confuses. Its objects are tracked together."""

    name: str
    models: dict[int, Model] = field(default_factory=dict)
    """By their index in the detector."""
    labels: list[str] = field(default_factory=list)

    @property
    def main_model(self) -> Model:
        return next(iter(self.models.values()))

    @property
    def is_pedestrian(self) -> bool:
        return traits_of(self.name).is_pedestrian

    @property
    def uses_network(self) -> bool:
        return any(model.role == "network" for model in self.models.values())

    @property
    def kind(self) -> Kind:
        if self.main_model.role == "motion":
            return "motion"
        if self.uses_network:
            has_cascade = any(model.role == "object" for model in self.models.values())
            return "person_network" if self.is_pedestrian or has_cascade else "network"
        return "cascade" if any(model.is_mobile for model in self.models.values()) else "static"


def group_by_class(models: Sequence[Model]) -> dict[str, ObjectClass]:
    """`motion` comes last, since it reports what the others leave."""
    network_labels = {label for model in models if model.role == "network" for label in model.labels}
    classes: dict[str, ObjectClass] = {}
    for index, model in sorted(enumerate(models), key=lambda each: each[1].role == "motion"):
        for label in model.labels:
            name = class_of(label) if label in network_labels else label
            object_class = classes.setdefault(name, ObjectClass(name))
            object_class.models[index] = model
            if label not in object_class.labels:
                object_class.labels.append(label)
    return classes
