"""Which assumptions about an object's shape and motion suit which labels."""

import re
from dataclasses import dataclass

PEDESTRIANS = frozenset({"person", "people", "pedestrian", "fullbody"})
_CLASSES = {
    "vehicle": ("car", "truck", "bus", "van", "train"),
    "two-wheeler": ("bicycle", "motorcycle"),
    "animal": ("bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"),
}
_CLASS_BY_LABEL = {label: name for name, labels in _CLASSES.items() for label in labels}
_FACE_PARTS = re.compile("face|eye|smile|head$")


@dataclass(frozen=True, slots=True)
class LabelTraits:
    is_pedestrian: bool
    """It walks upright on a ground plane, and a detector may take its legs or torso for all of it."""
    stands_on_ground: bool
    """Zones and lines are tested at the middle of its box's bottom edge, and otherwise at the centre."""


def class_of(label: str) -> str:
    """Labels that a network confuses form one class, whose objects are tracked together."""
    return _CLASS_BY_LABEL.get(label, label)


def is_exclusive(label: str) -> bool:
    """Whether what a network takes for this is not also something else. A chair can hold a person."""
    return class_of(label) in ("animal", "vehicle", "person")


def traits_of(label: str) -> LabelTraits:
    label = label.casefold()
    return LabelTraits(is_pedestrian=label in PEDESTRIANS, stands_on_ground=not _FACE_PARTS.search(label))
