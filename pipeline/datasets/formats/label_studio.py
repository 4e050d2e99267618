"""Label Studio's own JSON: a list of tasks, with regions in percent of the upright photo."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import AliasChoices, BaseModel, Field

from sightd.models.errors import SightdError
from sightd.pipeline.datasets.annotations import (
    NORMALISED,
    Annotation,
    Box,
    ImageAnnotations,
    box_around,
    box_from_corner,
    rotated,
)
from sightd.pipeline.datasets.layout import DatasetLayout
from sightd.pipeline.datasets.parsing import Number, validate, written_path
from sightd.pipeline.images import is_image

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_REGION_TYPES = ("rectanglelabels", "polygonlabels")
_TYPES_WITHOUT_BOX = ("ellipselabels", "brushlabels", "rectangle", "polygon")


class _RegionValue(BaseModel):
    labels: list[str] = Field(validation_alias=AliasChoices(*_REGION_TYPES), min_length=1)
    x: Number = 0
    y: Number = 0
    width: Number = 0
    height: Number = 0
    rotation: Number = 0
    points: list[tuple[Number, Number]] = []


class _LabelStudioRegion(BaseModel):
    value: _RegionValue
    original_width: Number = Field(ge=1)
    original_height: Number = Field(ge=1)

    def box(self) -> Box:
        """In fractions of the photo. A rectangle turns about its first corner, and in pixels."""
        value = self.value
        aspect = self.original_width / self.original_height
        if value.points:
            x1, y1, x2, y2 = box_around((aspect * x, y) for x, y in value.points)
        else:
            upright = box_from_corner(aspect * value.x, value.y, aspect * value.width, value.height)
            x1, y1, x2, y2 = rotated(upright, value.rotation, pivot=(aspect * value.x, value.y))
        return x1 / aspect / 100, y1 / 100, x2 / aspect / 100, y2 / 100


class _Submission(BaseModel):
    result: list[dict[str, Any]]
    was_cancelled: bool = False


class _LabelStudioTask(BaseModel):
    data: dict[str, Any]
    annotations: list[_Submission]


def read(layout: DatasetLayout) -> list[ImageAnnotations]:
    images = []
    for file, document in layout.json_documents("data", "annotations"):
        for row, each in enumerate(document if isinstance(document, list) else [document], 1):
            location = f"{file}, task {row}"
            task = validate(_LabelStudioTask, each, location)
            # A task that was skipped says nothing. Of several people's labels, the last are read.
            if submitted := [each for each in task.annotations if not each.was_cancelled]:
                annotations = _read_regions(submitted[-1], location)
                photo = _find_photo(task, file, location, layout)
                images.append(ImageAnnotations(photo, file, annotations, NORMALISED))
    return images


def _read_regions(submission: _Submission, task_location: str) -> list[Annotation]:
    annotations = []
    for index, result in enumerate(submission.result, 1):
        location = f"{task_location}, region {index}"
        if result.get("type") in _TYPES_WITHOUT_BOX:
            raise SightdError(
                f"{location}: only labelled rectangles and polygons are read, not {result['type']}"
            )
        if result.get("type") in _REGION_TYPES:
            region = validate(_LabelStudioRegion, result, location)
            annotations.append(Annotation(location, region.value.labels[0], region.box()))
    return annotations


def _find_photo(task: _LabelStudioTask, file: Path, location: str, layout: DatasetLayout) -> Path:
    urls = (unquote(str(value)) for value in task.data.values())
    url = next((url for url in urls if is_image(Path(url))), None)
    if url is None:
        raise SightdError(f"{location}: its data names no photo")
    name = url.rpartition("?d=")[2]  # how local storage is addressed
    if not layout.has_photo(name):
        name = _UPLOAD_PREFIX.sub("", written_path(name).name)
    return layout.find_photo(name, file, location)
