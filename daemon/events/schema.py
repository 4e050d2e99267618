"""Checking stored events against their types. Run this module to write `schema.json` again."""

import json
import math
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import is_typeddict

from sightd.daemon.events.protocol import MAX_UNIX_TIME, VERSION, is_object_event
from sightd.daemon.events.types import Event, ObjectEvent, StoredEvent
from sightd.pipeline.stream.types import ObjectState, TrackedDetection

SCHEMA_FILE = Path(__file__).with_name("schema.json")

T = TypeVar("T")

_BOX = TypeAdapter(tuple[float, float, float, float])
_NAMES = TypeAdapter(list[str])


def parse_stored(body: str | bytes) -> StoredEvent | None:
    """The event in a row of the log, or None if the row is damaged."""
    return cast(StoredEvent, json.loads(body)) if known_fields(body) else None


def known_fields(body: str | bytes) -> StoredEvent | None:
    """As `parse_stored`, and quicker, but without any fields that another release has added."""
    try:
        event: StoredEvent = _stored_event_adapter().validator.validate_json(body)
    except ValidationError:
        return None
    times: tuple[Any, ...] = event["time"], event.get("start_time") or 0, event.get("end_time") or 0
    return event if min(times) >= 0 and max(times) <= MAX_UNIX_TIME and not math.isnan(sum(times)) else None


def parse_box(text: str) -> tuple[float, ...] | None:
    """The box that is stored with an image, or None if it is damaged."""
    return _parse_column(_BOX, text)


def parse_names(text: str | None) -> list[str]:
    """A stored list of zones or rules; empty if it is damaged."""
    return _parse_column(_NAMES, text or "[]") or []


def _parse_column(adapter: TypeAdapter[T], text: str) -> T | None:
    try:
        return adapter.validate_json(text)
    except ValidationError:
        return None


def parse_object(body: str | bytes) -> ObjectEvent | None:
    event = parse_stored(body)
    return event if event and is_object_event(event) else None


@cache
def _stored_event_adapter() -> TypeAdapter[StoredEvent]:
    return TypeAdapter(Annotated[StoredEvent, Field(discriminator="type")], config=ConfigDict(strict=True))


def json_schema() -> dict[str, Any]:
    schema = _schema_of(Event)
    for event_type in *get_args(Event), ObjectState, TrackedDetection:
        _describe_inherited_fields(schema["$defs"][event_type.__name__]["properties"], event_type)
    schema["$defs"]["ObjectEvent"] |= {
        "if": {"properties": {"type": {"const": "end"}}},
        "then": {"properties": {"end_time": {"type": "number"}}},
        "else": {"properties": {"end_time": {"type": "null"}}},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A sightd event, version {VERSION}",
        "description": "Later releases may add fields and types without changing v; ignore unknown ones.",
        "oneOf": schema["anyOf"],
        "$defs": schema["$defs"],
    }


def _schema_of(annotation: Any) -> dict[str, Any]:
    """Only in a list does a TypedDict take a config from outside."""
    adapter = TypeAdapter(list[annotation], config=ConfigDict(use_attribute_docstrings=True))
    schema = adapter.json_schema()
    return {"$defs": schema["$defs"], **schema["items"]}


def _describe_inherited_fields(properties: dict[str, Any], typed_dict: Any) -> None:
    """pydantic reads the docstrings of a TypedDict's own fields only."""
    for base in filter(is_typeddict, typed_dict.__orig_bases__):
        for name, field in _schema_of(base)["$defs"][base.__name__]["properties"].items():
            if "description" in field:
                properties[name].setdefault("description", field["description"])
        _describe_inherited_fields(properties, base)


if __name__ == "__main__":
    SCHEMA_FILE.write_text(json.dumps(json_schema(), indent=2) + "\n")
