"""Routes for a camera's zones, lines and masks: all at once for an editor, or one zone or line at a time."""

from typing import Any, Literal

from fastapi import Response
from pydantic import BaseModel, create_model

from sightd.daemon.settings.configuration import Configuration, Draft
from sightd.daemon.settings.shapes import Shapes, replace_shapes
from sightd.daemon.web.editing import Force, Preconditions, version_of, versioned
from sightd.daemon.web.errors import ApiError, within
from sightd.daemon.web.routes.cameras import find_camera
from sightd.daemon.web.routing import VIEWER, Input, new_router
from sightd.daemon.web.services import PageServices, Services
from sightd.daemon.web.shapes import DrawnShape, from_drawn, shapes_version, to_drawn
from sightd.pipeline.stream.settings import Line, Name, Zone

router = new_router("shapes")

Kind = Literal["zones", "lines"]


class EditedShape(DrawnShape):
    renamed_from: str | None = None
    """Its old name, so that its history and its rules follow it."""


class Drawing(Input):
    shapes: list[EditedShape]


class CameraShapes(BaseModel):
    version: str
    shapes: list[DrawnShape]
    file_shapes: list[DrawnShape] | None
    """The config file's, if it has the camera and they differ."""


class Renaming(Input):
    name: Name


@router.get("/cameras/{camera}/shapes", openapi_extra=VIEWER, response_model=CameraShapes)
async def get_shapes(camera: str, daemon: Services) -> Response:
    return versioned(_describe_all(camera, daemon.settings.current, daemon))


@router.put("/cameras/{camera}/shapes", response_model=CameraShapes)
async def replace_all_shapes(
    camera: str, body: Drawing, daemon: Services, expected: Preconditions, force: Force = False
) -> Response:
    def edit(draft: Draft) -> None:
        old = _shapes_of(camera, draft.current)
        expected.check(shapes_version(old, daemon), f"the shapes of {camera}")
        camera_id = _store(draft, camera, from_drawn(body.shapes))
        for index, shape in enumerate(body.shapes):
            if shape.kind != "mask" and shape.renamed_from not in (None, shape.name):
                kind = f"{shape.kind}s"
                renames = draft.renames.setdefault((camera_id, kind), {})
                if shape.renamed_from not in getattr(old, kind) or shape.renamed_from in renames.values():
                    problem = f"there is no {shape.kind} {shape.renamed_from} to rename"
                    raise ApiError(422, problem, field=f"shapes.{index}.renamed_from")
                renames[shape.name] = str(shape.renamed_from)

    with within("cameras", camera):
        return versioned(_describe_all(camera, await daemon.settings.edit(edit, force), daemon))


def _add_routes(kind: Kind, schema: type[Zone | Line]) -> None:
    noun = kind.removesuffix("s")
    path = f"/cameras/{{camera}}/{kind}/{{name:path}}"
    answer = create_model(f"Named{schema.__name__}", __base__=schema, name=str, version=str)

    def describe(
        camera: str, name: str, configuration: Configuration, daemon: PageServices
    ) -> dict[str, Any]:
        shape = getattr(_shapes_of(camera, configuration), kind).get(name)
        if not shape:
            raise ApiError(404, f"{camera} has no {noun} of that name")
        settings = shape.model_dump(mode="json")
        return {"name": name, "version": version_of(settings, daemon), **settings}

    def store(draft: Draft, camera: str, shapes: dict[str, Any]) -> str:
        return _store(draft, camera, _shapes_of(camera, draft.current).model_copy(update={kind: shapes}))

    @router.get(path, name=f"get_{noun}", openapi_extra=VIEWER, response_model=answer)
    async def get(camera: str, name: str, daemon: Services) -> Response:
        return versioned(describe(camera, name, daemon.settings.current, daemon))

    @router.put(path, name=f"put_{noun}", response_model=answer)
    async def put(
        camera: str,
        name: Name,
        body: schema,  # type: ignore[valid-type]
        daemon: Services,
        expected: Preconditions,
    ) -> Response:
        """Create or replace it. Points are fractions of the frame."""

        def edit(draft: Draft) -> None:
            shapes = getattr(_shapes_of(camera, draft.current), kind)
            version = describe(camera, name, draft.current, daemon)["version"] if name in shapes else None
            expected.check(version, f"the {noun} {name}")
            store(draft, camera, shapes | {name: body})

        with within("cameras", camera):
            return versioned(describe(camera, name, await daemon.settings.edit(edit), daemon))

    @router.patch(path, name=f"rename_{noun}", response_model=answer)
    async def rename(
        camera: str, name: str, body: Renaming, daemon: Services, expected: Preconditions
    ) -> Response:
        """Its history and its rules follow it."""

        def edit(draft: Draft) -> None:
            expected.check(describe(camera, name, draft.current, daemon)["version"], f"the {noun} {name}")
            shapes = getattr(_shapes_of(camera, draft.current), kind)
            if body.name != name and body.name in shapes:
                raise ApiError(409, f"name: a {noun} is named {body.name} already", field="name")
            camera_id = store(
                draft, camera, {body.name if each == name else each: shapes[each] for each in shapes}
            )
            draft.renames[camera_id, kind] = {body.name: name}

        return versioned(describe(camera, body.name, await daemon.settings.edit(edit), daemon))

    @router.delete(path, name=f"delete_{noun}", status_code=204)
    async def delete(
        camera: str, name: str, daemon: Services, expected: Preconditions, force: Force = False
    ) -> None:
        def edit(draft: Draft) -> None:
            expected.check(describe(camera, name, draft.current, daemon)["version"], f"the {noun} {name}")
            shapes = getattr(_shapes_of(camera, draft.current), kind)
            store(draft, camera, {each: shapes[each] for each in shapes if each != name})

        await daemon.settings.edit(edit, force)


_add_routes("zones", Zone)
_add_routes("lines", Line)


def _shapes_of(camera: str, configuration: Configuration) -> Shapes:
    find_camera(camera, configuration)
    return Shapes.of(configuration.config.cameras[camera])


def _store(draft: Draft, camera: str, shapes: Shapes) -> str:
    """Returns the camera's id."""
    camera_id = find_camera(camera, draft.current)
    in_file = draft.current.base.document["cameras"].get(camera_id, {})
    replace_shapes(draft.document["cameras"][camera_id], shapes, in_file)
    return camera_id


def _describe_all(camera: str, configuration: Configuration, daemon: PageServices) -> dict[str, Any]:
    shapes = _shapes_of(camera, configuration)
    table = configuration.base.document["cameras"].get(find_camera(camera, configuration))
    in_file = Shapes.in_table(table) if table else shapes
    return {
        "version": shapes_version(shapes, daemon),
        "shapes": to_drawn(shapes),
        "file_shapes": None if dict(in_file) == dict(shapes) else to_drawn(in_file),
    }
