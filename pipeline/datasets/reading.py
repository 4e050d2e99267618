"""Recognising a dataset's format, and picking one of its classes."""

from collections import Counter
from functools import partial
from pathlib import Path

from sightd.models.errors import SightdError
from sightd.pipeline.datasets import coco
from sightd.pipeline.datasets.dataset import Dataset, Photo
from sightd.pipeline.datasets.labels import Entry
from sightd.pipeline.datasets.layout import Layout, Purpose
from sightd.pipeline.datasets.photos import make_photo
from sightd.pipeline.images import read_image

_READERS = {"COCO labels": coco.read}


def read_dataset(path: Path | str, part: Purpose, label: str | None = None) -> Dataset:
    """The part of a dataset to train or to test on. `path` is a label file or a folder around it."""
    layout = Layout(Path(path), part)
    for kind, read in _READERS.items():
        if entries := read(layout):
            chosen = _choose_class(entries, label, layout.path)
            origin = f"{kind}, part {layout.part}" if layout.part else f"{kind}, not split into parts"
            return Dataset(chosen, [make_photo(entry, chosen) for entry in entries], origin)
    raise SightdError(f"found no labels in {path}")


def read_backgrounds(folder: Path | str, part: Purpose = "train") -> list[Photo]:
    """Photos that show no object. If the folder is split into parts, only those of `part`."""
    photos = Layout(Path(folder), part).photos()
    if not photos:
        raise SightdError(f"found no photos in {folder}")
    return [Photo(str(path), partial(read_image, path)) for path in photos]


def _choose_class(entries: list[Entry], wanted: str | None, path: Path) -> str:
    counts = Counter(tag.label for entry in entries for tag in entry.tags if not tag.ignored)
    if wanted in counts or (wanted is None and len(counts) == 1):
        return wanted or next(iter(counts))
    raise SightdError(f"pick a class of {path} with --label: {', '.join(counts)}")
