"""Routes for adding, changing and removing cameras."""

from typing import TYPE_CHECKING, Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from sightd.daemon.cameras.registry import explain_unknown_camera
from sightd.daemon.cameras.settings import CameraConfig, CameraName
from sightd.daemon.config import Tables
from sightd.daemon.config_fields import as_list
from sightd.daemon.mistakes import SettingError
from sightd.daemon.settings.base import source_of
from sightd.daemon.settings.configuration import Configuration, Draft
from sightd.daemon.settings.connection import edit_connection, username_of
from sightd.daemon.settings.matching import new_id
from sightd.daemon.settings.shapes import Shapes
from sightd.daemon.web.editing import (
    Force,
    Preconditions,
    WrittenBody,
    plain_keys,
    set_values,
    version_of,
    versioned,
    written_values,
)
from sightd.daemon.web.errors import ApiError, within
from sightd.daemon.web.routing import VIEWER, Input, Page, Paging, new_router
from sightd.daemon.web.services import PageServices, Services
from sightd.models.catalog import is_file

router = new_router("cameras")

if TYPE_CHECKING:
    CameraKeys = Input
else:
    CameraKeys = plain_keys("CameraKeys", CameraConfig, without=["id", "username", *Shapes.model_fields])

_DEFAULTS = CameraConfig.model_construct().model_dump(mode="json", include=set(CameraKeys.model_fields))


class CameraEdit(CameraKeys):
    """A key that is left out stays as it is, and null unsets one."""

    name: CameraName | None = None
    source: str | None = None
    """A URL or a webcam. With another host, the password must be given again."""
    record_source: str | None = None
    username: str | None = None
    password: str | None = Field(default=None, json_schema_extra={"writeOnly": True})


class NewCamera(CameraEdit):
    name: CameraName
    source: str


class CameraResponse(CameraKeys):
    name: str
    id: str
    """It outlasts a rename and a new address."""
    version: str
    source: str | None
    """Without the parts that may be secret. Null for a viewer, like the rest of the connection."""
    record_source: str | None
    username: str | None
    has_password: bool
    in_file: bool
    overrides: list[str]
    """The keys of the saved changes to a camera of the config file."""


@router.get("/cameras", openapi_extra=VIEWER, response_model=Page[CameraResponse])
async def list_cameras(request: Request, daemon: Services, paging: Paging) -> Response:
    """Also those that are disabled."""
    current = daemon.settings.current
    page = paging.page(list(current.document["cameras"]))
    items = [_describe(each, current, daemon, request.auth.role == "admin") for each in page.items]
    return JSONResponse({"items": items, "next": page.next})


@router.post("/cameras", status_code=201, response_model=CameraResponse)
async def add_camera(body: NewCamera, written: WrittenBody, daemon: Services) -> Response:
    with within("cameras", body.name):
        edited = await daemon.settings.edit(lambda draft: add_to_draft(draft, written))
    return versioned(_describe(find_camera(body.name, edited), edited, daemon), 201)


@router.get("/cameras/{camera}", openapi_extra=VIEWER, response_model=CameraResponse)
async def get_camera(camera: str, request: Request, daemon: Services) -> Response:
    current = daemon.settings.current
    return versioned(_describe(find_camera(camera, current), current, daemon, request.auth.role == "admin"))


@router.patch("/cameras/{camera}", response_model=CameraResponse)
async def change_camera(
    camera: str,
    body: CameraEdit,
    written: WrittenBody,
    daemon: Services,
    expected: Preconditions,
    force: Force = False,
) -> Response:
    """A renamed camera keeps its history and its rules."""

    def edit(draft: Draft) -> None:
        camera_id = find_camera(camera, draft.current)
        expected.check(_version(camera_id, draft.current, daemon), f"the camera {camera}")
        change_in_draft(draft, camera_id, written)

    with within("cameras", body.name or camera):
        edited = await daemon.settings.edit(edit, force)
    return versioned(_describe(find_camera(body.name or camera, edited), edited, daemon))


@router.delete("/cameras/{camera}", status_code=204)
async def remove_camera(camera: str, daemon: Services, expected: Preconditions, force: Force = False) -> None:
    """Its events, counts and video stay until retention removes them."""

    def edit(draft: Draft) -> None:
        camera_id = find_camera(camera, draft.current)
        expected.check(_version(camera_id, draft.current, daemon), f"the camera {camera}")
        del draft.document["cameras"][camera_id]

    await daemon.settings.edit(edit, force)


def find_camera(name: str, configuration: Configuration) -> str:
    """Its id."""
    cameras = configuration.config.cameras
    if name not in cameras:
        raise ApiError(404, explain_unknown_camera(name, list(cameras)))
    return cameras[name].identity.id


def add_to_draft(draft: Draft, given: Tables) -> None:
    current = draft.current
    table: Tables = {}
    _edit_table(draft, table, None, given, _shown_values({}, current), {})
    source = source_of(table, current.base.file.folder)
    # One that was removed comes back with its history, if both its name and its address are the same.
    known = current.identities.declared
    former = (
        camera_id
        for camera_id, each in known.items()
        if source and (each.name, each.address) == (table["name"], source.id)
        if camera_id not in draft.document["cameras"]
    )
    reserved = {change.key[1] for change in current.all_changes if change.key[0] == "cameras"}
    draft.document["cameras"][next(former, None) or new_id(table["name"], {*known, *reserved})] = table


def change_in_draft(draft: Draft, camera_id: str, given: Tables) -> None:
    current, table = draft.current, draft.document["cameras"][camera_id]
    in_file = current.base.document["cameras"].get(camera_id, {})
    _edit_table(
        draft, table, current.config.cameras[table["name"]], given, _shown_values(table, current), in_file
    )


def _edit_table(
    draft: Draft, table: Tables, old: CameraConfig | None, given: Tables, shown: Tables, in_file: Tables
) -> None:
    if name := given.get("name"):
        others = (each["name"] for each in draft.document["cameras"].values() if each is not table)
        if name.casefold() in map(str.casefold, others):
            raise ApiError(409, f"name: a camera is named {name} already", field="name")
        table["name"] = name
    for key in "models", "network":
        for model in as_list(given.get(key) or []):
            if is_file(model, draft.current.base.file.folder) and model not in as_list(shown[key] or []):
                raise SettingError([key], "only the config file can name a model's file")
    edit_connection(table, old, given)
    set_values(table, {key: given[key] for key in CameraKeys.model_fields if key in given}, shown, in_file)


def _shown_values(table: Tables, configuration: Configuration) -> Tables:
    """With what the camera inherits from the top of the file."""
    return _DEFAULTS | written_values(CameraKeys, CameraConfig, configuration.document | table)


def _version(camera_id: str, configuration: Configuration, daemon: PageServices) -> str:
    """Shapes have versions of their own."""
    table = configuration.document["cameras"][camera_id]
    return version_of({key: table[key] for key in table.keys() - Shapes.model_fields.keys()}, daemon)


def _describe(
    camera_id: str, configuration: Configuration, daemon: PageServices, is_admin: bool = True
) -> dict[str, Any]:
    table = configuration.document["cameras"][camera_id]
    camera = configuration.config.cameras[table["name"]]
    in_file = camera_id in configuration.base.document["cameras"]
    connection = {
        "source": camera.video.redacted,
        "record_source": camera.record_video and camera.record_video.redacted,
        "username": username_of(camera),
    }
    return {
        "name": table["name"],
        "id": camera_id,
        "version": _version(camera_id, configuration, daemon),
        **(connection if is_admin else dict.fromkeys(connection)),
        "has_password": bool(camera.video.remote and camera.video.remote.password),
        **_shown_values(table, configuration),
        "in_file": in_file,
        "overrides": configuration.units_under(("cameras", camera_id)) if in_file else [],
    }
