"""What the routes that change settings share: versions, and request types made from the config's own."""

import hmac
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from fastapi import Depends, Header, Query, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, SecretStr, create_model

from sightd.daemon.config import Tables
from sightd.daemon.config_fields import as_list
from sightd.daemon.web.errors import ApiError
from sightd.daemon.web.routing import Input
from sightd.daemon.web.services import PageServices

Force = Annotated[
    bool,
    Query(description="Take what is deleted out of the rules that name it, and delete those left with none."),
]


def version_of(value: object, daemon: PageServices) -> str:
    """Keyed, since the value may hold a password."""
    key = daemon.access.authenticator.page_token.text.encode()
    return hmac.digest(key, b"version " + json.dumps(value, sort_keys=True).encode(), "sha256").hex()[:16]


class _Preconditions:
    """Check them inside an edit, so that nothing can change in between."""

    def __init__(self, if_match: str | None, if_none_match: str | None) -> None:
        self._if_match, self._if_none_match = if_match, if_none_match

    def check(self, version: str | None, what: str) -> None:
        """`version` is None if the thing doesn't exist."""
        if self._if_match is not None and not _matches(self._if_match, version):
            raise ApiError(412, f"someone else has {'changed' if version else 'deleted'} {what} meanwhile")
        if self._if_none_match is not None and _matches(self._if_none_match, version):
            raise ApiError(412, f"{what} exists already")


async def _preconditions(
    if_match: Annotated[str | None, Header(description="Refuse unless this is the current version.")] = None,
    if_none_match: Annotated[str | None, Header(description="With `*`, refuse if it exists.")] = None,
) -> _Preconditions:
    return _Preconditions(if_match, if_none_match)


Preconditions = Annotated[_Preconditions, Depends(_preconditions)]


def _matches(header: str, version: str | None) -> bool:
    """A proxy that compresses makes a tag weak."""
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")}
    return version is not None and bool(tags & {"*", version})


def versioned(body: Mapping[str, Any], status: int = 200) -> JSONResponse:
    """Settings are sent as they were written, so they don't pass through the response's model."""
    return JSONResponse(body, status, {"ETag": f'"{body["version"]}"'})


def plain_keys(name: str, table: type[BaseModel], without: Collection[str] = ()) -> type[Input]:
    """A config table's keys, other than files and secrets, each of which may be left out or null."""
    fields: dict[str, Any] = {
        key: (
            Annotated[field.annotation, *field.metadata, Field()] | None,
            Field(None, description=field.description),
        )
        for key, field in table.model_fields.items()
        if key not in without and not _holds(field.annotation, (Path, SecretStr))
    }
    return create_model(name, __base__=Input, **fields)


def written_values(keys: type[BaseModel], schema: type[BaseModel], table: Tables) -> Tables:
    """The table's values for these keys. Where the config allows one string for a list, it is a list."""
    values = {key: table[key] for key in keys.model_fields if key in table}
    lists = (key for key in values if get_origin(schema.model_fields[key].annotation) in (tuple, frozenset))
    return values | {key: as_list(values[key]) for key in lists}


def set_values(table: Tables, given: Tables, shown: Tables, in_file: Tables) -> None:
    """None unsets a key. What the client only sends back as `shown`, or what the file says, is no change."""
    for key, value in given.items():
        if value is None:
            table.pop(key, None)
        elif value != shown.get(key):
            table[key] = in_file[key] if key in in_file and as_list(in_file[key]) == as_list(value) else value


async def _written_body(request: Request) -> Any:
    return await request.json() if await request.body() else None


WrittenBody = Annotated[Any, Depends(_written_body)]
"""The body as the client wrote it, for a route that also has it validated. That is what gets saved."""


def _holds(annotation: Any, types: tuple[type, ...]) -> bool:
    return annotation in types or any(_holds(each, types) for each in get_args(annotation))
