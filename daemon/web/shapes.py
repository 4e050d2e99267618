"""Zones, lines and masks as one list, in which the page draws them."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import ValidationError

from sightd.daemon.mistakes import SettingError, describe_mistake
from sightd.daemon.settings.shapes import Shapes
from sightd.daemon.web.editing import version_of
from sightd.daemon.web.errors import ApiError
from sightd.daemon.web.routing import Input
from sightd.daemon.web.services import PageServices
from sightd.pipeline.stream.settings import Line, Zone


class DrawnShape(Input):
    kind: Literal["zone", "line", "mask"]
    name: str = ""
    points: list[tuple[float, float]]
    dwell: float = 0
    labels: list[str] = []  # noqa: RUF012


def to_drawn(shapes: Shapes) -> list[dict[str, Any]]:
    """Each has all the fields of a `DrawnShape`."""
    defaults = {"name": "", "dwell": 0, "labels": ()}
    return [
        *({**defaults, "kind": "zone", "name": name, **dict(zone)} for name, zone in shapes.zones.items()),
        *({**defaults, "kind": "line", "name": name, **dict(line)} for name, line in shapes.lines.items()),
        *({**defaults, "kind": "mask", "points": corners} for corners in shapes.masks),
    ]


def shapes_version(shapes: Shapes, daemon: PageServices) -> str:
    """The order of zones and lines makes no difference."""
    return version_of(shapes.model_dump(mode="json"), daemon)


def from_drawn(drawn: Sequence[DrawnShape]) -> Shapes:
    """Checked by the config's own rules."""
    named: dict[str, dict[str, Any]] = {"zone": {}, "line": {}}
    masks = []
    for index, shape in enumerate(drawn):
        if shape.kind == "mask":
            masks.append(shape.points)
        elif not shape.name or shape.name in named[shape.kind]:
            problem = (
                f"two {shape.kind}s are named {shape.name}" if shape.name else f"a {shape.kind} needs a name"
            )
            raise ApiError(422, problem, field=f"shapes.{index}.name")
        else:
            fields = Zone.model_fields if shape.kind == "zone" else Line.model_fields
            named[shape.kind][shape.name] = {field: getattr(shape, field) for field in fields}
    try:
        return Shapes.model_validate({"zones": named["zone"], "lines": named["line"], "masks": masks})
    except ValidationError as error:
        mistake = error.errors()[0]
        field = SettingError(mistake["loc"], "").place
        raise ApiError(422, f"{_name_of(mistake['loc'])}: {describe_mistake(mistake)}", field=field) from None


def _name_of(location: Sequence[int | str]) -> str:
    """The shape that a validation error is about. The page numbers masks from 1."""
    match location:
        case ("masks", int(index), *_):
            return f"mask {index + 1}"
        case (str(kinds), name, *_):
            return f"{kinds.removesuffix('s')} {name}"
    return str(location[0])
