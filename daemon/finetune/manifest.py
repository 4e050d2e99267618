"""The cameras that a daemon ran last, written down so that they can learn while it is stopped."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from sightd.daemon.cameras.registry import explain_unknown_camera
from sightd.daemon.cameras.settings import CameraConfig
from sightd.models.catalog import SHIPPED, is_file
from sightd.models.errors import SightdError
from sightd.models.files import atomic_write

FILE = "cameras.json"


class ManifestEntry(BaseModel):
    source: str
    """The camera's id, under which its marks and learned models are stored."""
    min_size: float | None
    models: list[str]
    """Shipped names and absolute paths."""


class _Manifest(BaseModel):
    version: Literal[1] = 1
    cameras: dict[str, ManifestEntry]


def write(state_dir: Path, cameras: Mapping[str, CameraConfig]) -> None:
    entries = {
        name: ManifestEntry(source=camera.identity.id, min_size=camera.min_size, models=_model_names(camera))
        for name, camera in cameras.items()
    }
    atomic_write(state_dir / FILE, _Manifest(cameras=entries).model_dump_json(indent=2).encode())


def look_up(state_dir: Path, name: str) -> ManifestEntry:
    try:
        cameras = _Manifest.model_validate_json((state_dir / FILE).read_bytes()).cameras
    except (OSError, ValidationError):
        raise SightdError(
            f"cannot read {state_dir / FILE}; the daemon writes it again when it starts"
        ) from None
    if name not in cameras:
        raise SightdError(explain_unknown_camera(name, list(cameras)))
    return cameras[name]


def _model_names(camera: CameraConfig) -> list[str]:
    """The network's classes and `motion` are left out, since they cannot learn."""
    return [
        str(Path(name).expanduser().absolute()) if is_file(name) else name
        for name in camera.models
        if is_file(name) or name.lower() in SHIPPED
    ]
