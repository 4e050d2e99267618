"""Zones, lines and masks as the page draws them, and as the config spells them."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from sightd.daemon.cameras.saved_shapes import Shapes
from sightd.models.errors import SightdError
from sightd.pipeline.stream.settings import Line, Zone


class DrawnShape(BaseModel):
    kind: Literal["zone", "line", "mask"]
    name: str = ""
    points: Sequence[tuple[float, float]]
    dwell: float = 0
    labels: Sequence[str] = ()


def to_drawn(shapes: Shapes) -> list[dict[str, Any]]:
    """Each has all the fields of a `DrawnShape`."""
    defaults = {"name": "", "dwell": 0, "labels": ()}
    return [
        *({**defaults, "kind": "zone", "name": name, **dict(zone)} for name, zone in shapes.zones.items()),
        *({**defaults, "kind": "line", "name": name, **dict(line)} for name, line in shapes.lines.items()),
        *({**defaults, "kind": "mask", "points": corners} for corners in shapes.masks),
    ]


def from_drawn(drawn: Sequence[DrawnShape]) -> Shapes:
    """Checked by the config's own rules. Raises SightdError, naming the shape."""
    named: dict[str, dict[str, Any]] = {"zone": {}, "line": {}}
    masks = []
    for shape in drawn:
        if shape.kind == "mask":
            masks.append(shape.points)
        elif not shape.name:
            raise SightdError(f"a {shape.kind} needs a name")
        elif shape.name in named[shape.kind]:
            raise SightdError(f"two {shape.kind}s are named {shape.name}")
        else:
            fields = Zone.model_fields if shape.kind == "zone" else Line.model_fields
            named[shape.kind][shape.name] = {field: getattr(shape, field) for field in fields}
    try:
        return Shapes.model_validate({"zones": named["zone"], "lines": named["line"], "masks": masks})
    except ValidationError as error:
        mistake = error.errors()[0]
        problem = mistake["msg"].removeprefix("Value error, ")
        raise SightdError(f"{_name_of(mistake['loc'])}: {problem}") from None


def _name_of(location: Sequence[int | str]) -> str:
    """The shape that a validation error is about. The page numbers masks from 1."""
    match location:
        case ("masks", int(index), *_):
            return f"mask {index + 1}"
        case (str(kinds), name, *_):
            return f"{kinds.removesuffix('s')} {name}"
    return str(location[0])
