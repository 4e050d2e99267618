"""Bringing the record of identities up to date with the cameras and shapes that there are now."""

from collections.abc import Collection, Mapping

from sightd.daemon.cameras.settings import CameraConfig
from sightd.daemon.cameras.urls import digest
from sightd.daemon.identities import CameraIdentity, Declaration, Identities
from sightd.daemon.settings.base import Base
from sightd.daemon.settings.changes import SHAPE_TABLES
from sightd.daemon.settings.matching import former_name, match_shapes

ShapeRenames = dict[tuple[str, str], dict[str, str]]
"""By camera id and "zones" or "lines", the old name for each new one."""


def update_identities(
    earlier: Identities,
    base: Base,
    cameras: Collection[CameraConfig],
    renames: ShapeRenames,
    unmigrated: Mapping[str, list[str]],
) -> Identities:
    identities = Identities(config_file=base.file.path and base.file.path.absolute())
    for camera_id, old in earlier.declared.items():
        identities.declared[camera_id] = old.model_copy(update={"origin": "gone"})
    for camera in cameras:
        camera_id = camera.identity.id
        old = earlier.declared.get(camera_id) or Declaration(name="", address="", origin="gone")
        old_identity = earlier.cameras.get(camera_id, camera.identity)
        points = {
            kind: {name: digest(repr(shape.points)) for name, shape in getattr(camera, kind).items()}
            for kind in SHAPE_TABLES
        }
        zones, lines = (
            match_shapes(
                getattr(old_identity, kind),
                old.points.get(kind, {}),
                points[kind],
                renames.get((camera_id, kind), {}),
            )
            for kind in SHAPE_TABLES
        )
        identities.cameras[camera_id] = CameraIdentity(
            id=camera_id, name=camera.identity.name, zones=zones, lines=lines
        )
        identities.declared[camera_id] = Declaration(
            name=camera.identity.name,
            address=camera.video.id,
            origin="page",
            points=points,
            unmigrated=unmigrated.get(camera_id, old.unmigrated),
        )
    # The file's cameras are recognised by what the file says, whatever the page has changed or removed.
    for camera_id, table in base.document["cameras"].items():
        source = base.sources.get(camera_id)
        in_file = {"name": table["name"], "address": source.id if source else "", "origin": "file"}
        declared = identities.declared.get(camera_id) or Declaration.model_validate(in_file)
        identities.declared[camera_id] = declared.model_copy(update=in_file)
    names = {each.name for each in identities.cameras.values()}
    for camera_id, gone in earlier.cameras.items():
        if camera_id not in identities.cameras:
            name = former_name(gone.name, names)
            identities.cameras[camera_id] = gone.model_copy(update={"name": name})
            names.add(name)
    return identities
