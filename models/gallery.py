"""A gallery: views of known people or things, the space they are compared in, and their file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sightd.models import archive
from sightd.models.errors import ModelError
from sightd.models.files import atomic_write
from sightd.models.subspace import Floats, Subspace

KIND = "gallery"
VERSION = 1
VIEW_SIZE = 64
DESCRIPTOR_LENGTH = 288
MAX_NAMES = 500
MAX_VIEWS = 5000
MAX_NAME_LENGTH = 100
NO_POSE = -1

Method = Literal["eigenspace", "bayesian", "manifold"]


@dataclass(frozen=True, eq=False)
class GalleryView:
    """An enrolled photo, cut to its object. Kept so that the gallery can be refitted without the photo."""

    name: str
    photo: str
    """The file name that it came from."""
    pixels: NDArray[np.uint8]
    """(VIEW_SIZE, VIEW_SIZE) grey."""
    angle: float | None = None
    """Degrees, from 0 to 360."""


@dataclass(frozen=True, eq=False)
class Templates:
    """What every method is fitted to: labelled points in a subspace, whose variances scale the distances."""

    space: Subspace
    points: Floats
    """(n, components) coefficients."""
    owners: NDArray[np.integer]
    """(n,) the index of each point's name, ascending from 0 without a gap."""
    poses: Floats
    """(n,) degrees, or NO_POSE."""


class GallerySettings(BaseModel):
    """The user's choices, which are kept when views are added or removed."""

    model_config = ConfigDict(frozen=True)

    model: str | None = None
    """The name or path of the detector that it was enrolled for."""
    label: str | None = None
    """That detector's label: the detections that it names."""
    method: Method | None = None
    """None chooses one that suits the views."""
    threshold: float = Field(default=1.0, gt=0, allow_inf_nan=False)
    """The greatest distance that gets a name. Distances are scaled so that few strangers come within 1."""


@dataclass(frozen=True, eq=False)
class Gallery:
    settings: GallerySettings
    views: list[GalleryView]
    method: Method
    templates: Templates

    @property
    def names(self) -> list[str]:
        return sorted({view.name for view in self.views})


_Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]


class _GalleryHeader(BaseModel):
    settings: GallerySettings
    method: Method
    views: list[tuple[_Name, str, Annotated[float, Field(ge=0, le=360)] | None]] = Field(
        min_length=1, max_length=MAX_VIEWS
    )


def save_gallery(gallery: Gallery, path: Path) -> None:
    views, templates = gallery.views, gallery.templates
    header = _GalleryHeader(
        settings=gallery.settings,
        method=gallery.method,
        views=[(view.name, view.photo, view.angle) for view in views],
    )
    arrays = {
        "pixels": np.stack([view.pixels for view in views]),
        "points": templates.points,
        "owners": templates.owners,
        "poses": templates.poses,
        **templates.space.arrays(),
    }
    atomic_write(path, archive.pack(KIND, VERSION, header.model_dump(), arrays))


def load_gallery(path: Path | str) -> Gallery:
    try:
        with Path(path).open("rb") as file:
            return parse_gallery(file.read(archive.MAX_BYTES))
    except OSError as error:
        raise ModelError(f"cannot read the gallery {path}: {error.strerror}") from None
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def parse_gallery(data: bytes) -> Gallery:
    fields, arrays = archive.unpack(data, KIND, VERSION)
    try:
        header = _GalleryHeader.model_validate(fields)
        space = Subspace.from_arrays(arrays)
        pixels, points, owners, poses = (arrays[name] for name in ("pixels", "points", "owners", "poses"))
    except ValidationError as error:
        raise ModelError(f"damaged: {archive.first_error(error)}") from None
    except KeyError as error:
        raise ModelError(f"damaged: the array {error} is missing") from None
    names = {name for name, _, _ in header.views}
    if not (
        pixels.dtype == np.uint8
        and pixels.shape == (len(header.views), VIEW_SIZE, VIEW_SIZE)
        and len(space.mean) == DESCRIPTOR_LENGTH
        and owners.shape == poses.shape == (owners.size,)
        and points.shape == (len(owners), len(space.basis))
        and np.array_equal(np.unique(owners), np.arange(len(names)))
        and (owners[:-1] <= owners[1:]).all()
    ):
        raise ModelError("damaged: its arrays don't fit together")
    views = [
        GalleryView(name, photo, view_pixels, angle)
        for (name, photo, angle), view_pixels in zip(header.views, pixels, strict=True)
    ]
    return Gallery(header.settings, views, header.method, Templates(space, points, owners, poses))
