"""From releases without lasting ids, which kept marks, learned models and shapes under a source's id."""

import json
import logging
import re
import shutil
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from sightd.daemon.cameras.sources import Source
from sightd.daemon.cameras.urls import digest
from sightd.daemon.config import Tables
from sightd.daemon.events.feedback import reassign_source
from sightd.daemon.identities import CameraIdentity, Declaration, Identities
from sightd.daemon.settings.base import Base
from sightd.daemon.settings.shapes import Shapes, replace_shapes
from sightd.models.errors import SightdError

log = logging.getLogger(__name__)

_VERSION_1_SECRET = re.compile(r"(pass\w*|pwd|\w*token|secret|auth\w*|key|sig\w*)=[^&]*", re.IGNORECASE)


class _ShapesFile(BaseModel):
    version: Literal[1]
    cameras: dict[str, Shapes]


def cameras_of_last_run(state_dir: Path, sources: Mapping[str, Source]) -> Identities:
    """Each gets its name as its id, under which its events, counts and video are stored already."""
    try:
        cameras = json.loads((state_dir / "cameras.json").read_bytes())["cameras"]
        source_ids = {name: str(entry["source"]) for name, entry in cameras.items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return Identities()
    identities = Identities()
    for name, old_id in source_ids.items():
        if re.fullmatch(r"[0-9a-f-]{16,}", old_id):
            current_ids = {source.id for source in sources.values() if _version_1_id(source) == old_id}
            address = current_ids.pop() if len(current_ids) == 1 else old_id
            identities.cameras[name] = CameraIdentity(id=name, name=name)
            identities.declared[name] = Declaration(
                name=name, address=address, origin="file", unmigrated=[old_id]
            )
    return identities


def unmigrated_sources(base: Base, identities: Identities) -> dict[str, list[str]]:
    """By camera id, the source ids under which its data may still be. Cameras of the last run come first."""
    pending = {camera: each.unmigrated for camera, each in identities.declared.items() if each.unmigrated}
    claimed = {source_id for source_ids in pending.values() for source_id in source_ids}
    for camera, source in base.sources.items():
        if camera in pending or camera not in identities.declared:
            pending[camera] = [
                *pending.get(camera, []),
                *sorted({source.id, _version_1_id(source)} - claimed),
            ]
    return pending


def add_saved_shapes(document: Tables, state_dir: Path, pending: Mapping[str, list[str]]) -> list[str]:
    """They replaced all of a camera's shapes. Returns warnings."""
    warnings = []
    users = Counter(source_id for source_ids in pending.values() for source_id in source_ids)
    for camera, table in document["cameras"].items():
        for source_id in pending.get(camera, ()):
            try:
                entries = _read_shapes(state_dir, source_id)
            except SightdError as error:
                warnings.append(
                    f"{table['name']}: the shapes that were saved on the page are not used: {error}"
                )
                continue
            # A source's only camera kept its shapes when it was renamed.
            only = next(iter(entries.values())) if len(entries) == users[source_id] == 1 else None
            if shapes := entries.get(camera, only):
                replace_shapes(table, shapes, table)
    return warnings


def move_camera_data(state_dir: Path, identities: Identities) -> bool:
    """For the cameras that are present, once their shapes are saved. It can be repeated safely.

    Returns whether a learned model has moved. The state folder must be locked.
    """
    has_moved_models = False
    users = Counter(source_id for each in identities.declared.values() for source_id in each.unmigrated)
    for camera, declaration in identities.declared.items():
        if not (declaration.unmigrated and identities.is_present(camera)):
            continue
        try:
            for source_id in declaration.unmigrated:
                is_shared = users[source_id] > 1
                reassign_source(state_dir, source_id, camera, camera=camera if is_shared else None)
                has_moved_models |= _copy_models(
                    state_dir / "learned" / source_id, state_dir / "learned" / camera
                )
        except (SightdError, OSError) as error:
            log.warning(
                "%s: its marks and learned models are not carried over yet: %s", declaration.name, error
            )
        else:
            declaration.unmigrated = []
    for source_id in users.keys() - {
        each for left in identities.declared.values() for each in left.unmigrated
    }:
        _remove_old_files(state_dir, source_id)
    return has_moved_models


def _read_shapes(state_dir: Path, source_id: str) -> dict[str, Shapes]:
    path = state_dir / "shapes" / f"{source_id}.json"
    try:
        return _ShapesFile.model_validate_json(path.read_bytes()).cameras
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise SightdError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError:
        raise SightdError(f"{path} is damaged") from None


def _copy_models(old: Path, new: Path) -> bool:
    """Cameras that shared a source all used its models."""
    if not old.is_dir() or new.exists():
        return False
    draft = new.with_name(f".{new.name}.part")
    shutil.copytree(old, draft, dirs_exist_ok=True)
    draft.rename(new)
    return True


def _remove_old_files(state_dir: Path, source_id: str) -> None:
    """Or a later camera on the same source would take them."""
    shutil.rmtree(state_dir / "learned" / source_id, ignore_errors=True)
    shapes = state_dir / "shapes" / f"{source_id}.json"
    with suppress(OSError):
        shapes.rename(shapes.with_suffix(".migrated"))


def _version_1_id(source: Source) -> str:
    """Release 0.1 dropped all that looked like a secret up to the next &, at times the channel too."""
    if not source.remote:
        return source.id
    return digest(_VERSION_1_SECRET.sub("", source.remote.authority + source.remote.resource))
