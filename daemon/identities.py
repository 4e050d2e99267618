"""The lasting ids of cameras, zones and lines. History is stored under ids, and shown under current names.

An id is the first name that the thing had, with a number if that was taken. So a name or an id that is not
listed here stands for itself.
"""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from sightd.models.errors import SightdError
from sightd.models.files import atomic_write

FILE = "identities.json"

ShapeKind = Literal["zone", "line"]


class CameraIdentity(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    name: str
    zones: dict[str, str] = {}
    """Ids by name, also of those that were deleted."""
    lines: dict[str, str] = {}

    def __hash__(self) -> int:
        return hash(self.id)

    def shape_ids(self, kind: ShapeKind) -> dict[str, str]:
        return self.zones if kind == "zone" else self.lines

    def shape_id(self, kind: ShapeKind, name: str) -> str:
        return self.shape_ids(kind).get(name, name)

    def shape_name(self, kind: ShapeKind, shape_id: str) -> str:
        return next((name for name, each in self.shape_ids(kind).items() if each == shape_id), shape_id)


class Declaration(BaseModel):
    """What a camera was in the last run, by which the next recognises it."""

    name: str
    address: str
    """`Source.id`, which holds no secret."""
    origin: Literal["file", "page", "gone"]
    points: dict[str, dict[str, str]] = {}
    """Under "zones" and "lines", a digest of each one's points."""
    unmigrated: list[str] = []
    """Source ids under which an earlier release may have stored its data."""


class Identities(BaseModel):
    """Every camera that the state folder has seen. No two have the same name."""

    version: Literal[1] = 1
    cameras: dict[str, CameraIdentity] = {}
    """By id."""
    declared: dict[str, Declaration] = {}
    config_file: Path | None = None
    """Of the last run."""

    @classmethod
    def read(cls, state_dir: Path) -> Self:
        path = state_dir / FILE
        try:
            return cls.model_validate_json(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except OSError as error:
            raise SightdError(f"cannot read {path}: {error.strerror}") from None
        except ValidationError:
            raise SightdError(f"{path} is damaged; restore it from a backup, or remove it") from None

    def write(self, state_dir: Path) -> None:
        atomic_write(state_dir / FILE, self.model_dump_json(indent=2).encode())

    def is_present(self, camera_id: str) -> bool:
        return camera_id in self.declared and self.declared[camera_id].origin != "gone"

    def camera_id(self, name: str) -> str:
        return next((each.id for each in self.cameras.values() if each.name == name), name)

    def camera_name(self, camera_id: str) -> str:
        return self._camera(camera_id).name

    def shape_id(self, kind: ShapeKind, camera_id: str, name: str) -> str:
        return self._camera(camera_id).shape_id(kind, name)

    def shape_name(self, kind: ShapeKind, camera_id: str, shape_id: str) -> str:
        return self._camera(camera_id).shape_name(kind, shape_id)

    def _camera(self, camera_id: str) -> CameraIdentity:
        return self.cameras.get(camera_id) or CameraIdentity(id=camera_id, name=camera_id)
