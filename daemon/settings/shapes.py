"""A camera's zones, lines and masks in a document."""

from contextlib import suppress
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from sightd.daemon.config import Tables
from sightd.pipeline.stream.settings import MAX_SHAPES, Line, Name, Polygon, SceneSettings, Zone

_MASKS = TypeAdapter(tuple[Polygon, ...])


class Shapes(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    zones: dict[Name, Zone] = Field(default={}, max_length=MAX_SHAPES)
    lines: dict[Name, Line] = Field(default={}, max_length=MAX_SHAPES)
    masks: tuple[Polygon, ...] = Field(default=(), max_length=MAX_SHAPES)

    @classmethod
    def of(cls, settings: SceneSettings) -> Self:
        return cls.model_construct(zones=settings.zones, lines=settings.lines, masks=settings.masks)

    @classmethod
    def in_table(cls, camera: Tables) -> Self:
        """None at all if one is invalid, which a saved change may be hiding."""
        with suppress(ValidationError):
            return cls.model_validate({key: camera[key] for key in cls.model_fields if key in camera})
        return cls()


def replace_shapes(camera: Tables, shapes: Shapes, in_file: Tables) -> None:
    """One that equals the file's is spelt as it is there, so that it is no change and follows the file."""
    configured = Shapes.in_table(in_file)
    for kind in "zones", "lines":
        camera[kind] = {
            name: in_file[kind][name] if shape == getattr(configured, kind).get(name) else _spell(shape)
            for name, shape in getattr(shapes, kind).items()
        }
    if shapes.masks != configured.masks:
        camera["masks"] = _MASKS.dump_python(shapes.masks, mode="json")
    elif "masks" in in_file:
        camera["masks"] = in_file["masks"]
    else:
        camera.pop("masks", None)


def _spell(shape: Zone | Line) -> Any:
    """Just the points, unless it has other settings."""
    settings = shape.model_dump(mode="json", exclude_defaults=True)
    return settings["points"] if list(settings) == ["points"] else settings
