"""YOLO: a text file for each photo, with boxes or polygons in fractions of its size."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.models.errors import SightdError
from sightd.pipeline.datasets.annotations import (
    NORMALISED,
    Annotation,
    ImageAnnotations,
    box_around,
    box_from_corner,
)
from sightd.pipeline.datasets.data_yaml import CLASS_LISTS, DataYaml, find_class_names
from sightd.pipeline.datasets.layout import (
    DatasetLayout,
    folded,
    is_in_photo_folder,
    is_prose,
    split_of_folder,
)
from sightd.pipeline.datasets.parsing import number, read_lines, split_numbers
from sightd.pipeline.images import is_image

log = logging.getLogger(__name__)

_BOX_COLUMNS = 4
_MAX_COORDINATE = 2  # Boxes may pass the border. Beyond this they must be in pixels.
_MAX_POLYGON_COORDINATE = 1.5  # Lower, so that a track id or a visibility of 2 isn't taken for one.
_KEYPOINT_VISIBILITIES = {0, 1, 2}
_LISTED_FILES = 5


class _YoloLine(NamedTuple):
    location: str
    class_index: float
    values: list[float]


def read(layout: DatasetLayout) -> list[ImageAnnotations]:
    label_files = _pair_with_labels(layout.photos())
    lines = {file: _parse(file) for file in label_files.values() if file}
    if not lines:
        return []
    _warn_of_unpaired(layout, label_files)
    describe = cache(lambda folder: layout.data_yaml if layout.data_yaml.names else find_class_names(folder))
    long_lines = [
        line
        for file in lines
        for line in lines[file]
        if len(line.values) > _BOX_COLUMNS + 1 and not describe(file.parent).has_keypoints
    ]
    has_polygons = _are_polygons(long_lines)
    _check_score_is_last([line for own in lines.values() for line in own])
    images = []
    for photo, file in sorted(label_files.items()):
        if file:
            annotations = [_annotation(line, describe(file.parent), has_polygons) for line in lines[file]]
            images.append(ImageAnnotations(photo, file, annotations, NORMALISED))
        else:
            images.append(ImageAnnotations(photo, photo))
    return images


def _pair_with_labels(photos: Sequence[Path]) -> dict[Path, Path | None]:
    """Each photo's label file, if it has one. Previews of labelled photos are left out."""
    texts_in = cache(_texts_by_stem)
    label_folders = cache(lambda folder: [*_labels_beside(folder), folder, folder / "labels"])
    label_files = {}
    for photo in photos:
        candidates = (texts_in(folder).get(folded(photo.stem)) for folder in label_folders(photo.parent))
        label_files[photo] = next(filter(None, candidates), None)
    originals = {folded(photo.stem): file for photo, file in label_files.items() if is_in_photo_folder(photo)}

    def is_preview(photo: Path, file: Path | None) -> bool:
        labels_of_original = originals.get(folded(photo.stem))
        if not labels_of_original or is_in_photo_folder(photo):
            return False
        return not file or file.samefile(labels_of_original)

    return {photo: file for photo, file in label_files.items() if not is_preview(photo, file)}


def _texts_by_stem(folder: Path) -> dict[str, Path]:
    return {folded(file.stem): file for file in folder.glob("*.[tT][xX][tT]")}


def _labels_beside(folder: Path) -> list[Path]:
    """`a/images/train` has its labels in `a/labels/train`."""
    folder = folder.absolute()
    for above in (folder, *folder.parents):
        if above.name.lower() == "images":
            return [labels / folder.relative_to(above) for labels in above.parent.glob("[lL]abels")]
    return [folder.parent / "labels"]


def _warn_of_unpaired(layout: DatasetLayout, label_files: dict[Path, Path | None]) -> None:
    if unlabelled := [photo for photo, file in label_files.items() if not file]:
        log.warning("photos with no label file are taken to show no object: %s", _listing(unlabelled))
    photo_folders = defaultdict[Path, set[Path]](set)
    for photo, file in label_files.items():
        if file:
            photo_folders[file.parent.absolute()].add(photo.parent)
    candidates = {file.absolute() for file in layout.texts() if "labels" in map(folded, file.parts[-3:-1])}
    for label_folder, folders in photo_folders.items():
        # The folders may also hold photos of other splits, so they are listed again.
        stems = {folded(photo.stem) for folder in folders for photo in folder.iterdir() if is_image(photo)}
        texts = _texts_by_stem(label_folder)
        candidates |= set(texts.values())
        candidates -= {file for stem, file in texts.items() if stem in stems}
    if orphans := sorted(filter(_may_hold_boxes, candidates)):
        log.warning("label files with no photo are not used: %s", _listing(orphans))


def _may_hold_boxes(file: Path) -> bool:
    return file.name not in CLASS_LISTS and not split_of_folder(file.stem) and not is_prose(file)


def _listing(files: Sequence[Path]) -> str:
    others = len(files) - _LISTED_FILES
    return ", ".join(map(str, files[:_LISTED_FILES])) + (f" and {others:,} more" if others > 0 else "")


def _parse(file: Path) -> list[_YoloLine]:
    lines = []
    for location, text in read_lines(file):
        class_index, *values = (number(cell, location) for cell in split_numbers(text))
        lines.append(_YoloLine(location, class_index, values))
    return lines


def _are_polygons(lines: Collection[_YoloLine]) -> bool:
    """Whether a dataset's long lines are polygons, rather than boxes with more columns.

    One line can't show that, but a tool writes the same columns on every line.
    """
    if lines and all(map(_ends_in_score_and_first_id, lines)):
        raise SightdError(
            f"{next(iter(lines)).location}: its last two values look like a confidence and a track id; "
            "after a polygon or keypoints, remove them"
        )
    if len({len(line.values) for line in lines}) != 1:
        return True
    table = np.array([line.values for line in lines])
    extra = table[:, _BOX_COLUMNS:]
    is_track_id = (extra % 1 == 0).all(axis=0)
    is_score_and_track_id = extra.shape[1] == 2 and (is_track_id[1] or (is_track_id[0] and extra[:, 0].all()))
    is_keypoints = extra.shape[1] % 3 == 0 and set(extra[:, 2::3].flat) <= _KEYPOINT_VISIBILITIES
    if is_score_and_track_id or is_keypoints:
        return False
    point_lengths = [columns for columns in (2, 3) if columns <= extra.shape[1]]
    if any(_have_points_in_box(table, columns).mean() > 0.5 for columns in point_lengths):
        raise SightdError(
            f"{next(iter(lines)).location}: this could be a polygon, or a box and its keypoints; "
            "for keypoints, add kpt_shape to data.yaml"
        )
    return True


def _check_score_is_last(lines: Sequence[_YoloLine]) -> None:
    """Some tools write the confidence before the box. Read as a box, many such lines leave the photo."""
    scored = [line for line in lines if len(line.values) == _BOX_COLUMNS + 1]
    table = np.reshape([line.values for line in scored], (-1, _BOX_COLUMNS + 1))
    fits_first, fits_last = _are_in_photo(table[:, :-1]), _are_in_photo(table[:, 1:])
    if scored and fits_last.all() and fits_first.mean() < 0.8:
        raise SightdError(
            f"{scored[fits_first.argmin()].location}: the confidence seems to come before the box; "
            "write class x y width height, and any confidence last"
        )


def _are_in_photo(boxes: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray((abs(boxes[:, :2] - 0.5) + boxes[:, 2:] / 2 < 0.51).all(axis=1))


def _ends_in_score_and_first_id(line: _YoloLine) -> bool:
    """As a polygon's last point, they would lie on the bottom edge and to the side of all the others."""
    *points, score, track_id = line.values
    is_whole_polygon = len(points) >= 6 and len(points) % 2 == 0
    return is_whole_polygon and track_id == 1 and score > max(points[::2]) and max(points[1::2]) < 1


def _have_points_in_box(table: NDArray[np.float64], columns_per_point: int) -> NDArray[np.bool_]:
    """Which lines, read as a box and keypoints, have all their keypoints in the box.

    A polygon's points are near each other too, but then so is its second, which a box has as its size.
    """
    centres = table[:, None, :2]
    box_sizes = table[:, None, 2:4]
    extra = table[:, _BOX_COLUMNS:]
    count = extra.shape[1] // columns_per_point
    points = extra[:, : count * columns_per_point].reshape(len(table), count, -1)[..., :2]
    reach = 0.55 * box_sizes
    is_hidden = ~points.any(axis=2)
    is_inside = np.asarray((abs(points - centres) <= reach).all(axis=2) | is_hidden)
    return np.asarray(is_inside.all(axis=1) & (abs(box_sizes - centres) > reach).any(axis=(1, 2)))


def _annotation(line: _YoloLine, data_yaml: DataYaml, has_polygons: bool) -> Annotation:
    location, index, values = line
    is_polygon = len(values) > _BOX_COLUMNS + 1 and has_polygons and not data_yaml.has_keypoints
    if len(values) < _BOX_COLUMNS or (is_polygon and len(values) % 2):
        raise SightdError(f"{location}: expected a class and then x y width height, or a polygon's points")
    if is_polygon:
        box = box_around(zip(values[::2], values[1::2], strict=True))
    else:
        x, y, width, height = values = values[:_BOX_COLUMNS]
        box = box_from_corner(x - width / 2, y - height / 2, width, height)
    if max(values) > (_MAX_POLYGON_COORDINATE if is_polygon else _MAX_COORDINATE):
        raise SightdError(f"{location}: {max(values):g} is not a fraction of the photo's size, from 0 to 1")
    if index < 0 or index % 1 or (data_yaml.names and index not in data_yaml.names):
        raise SightdError(f"{location}: there is no class number {index:g}")
    return Annotation(location, data_yaml.names.get(int(index), f"{index:g}"), box)
