"""The size and kind of every finished segment, kept in step with the clips folder whoever changes it."""

import math
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from operator import itemgetter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sightd.daemon.clips.history import read_history
from sightd.daemon.clips.library import ClipLibrary, Segment, Span, list_day, segment_name
from sightd.models.errors import SightdError

MTIME_RESOLUTION_S = 2.0
"""A folder that changed this recently may change again without a new modification time."""

_ROW = np.dtype([("start", "f8"), ("end", "f8"), ("size", "i8"), ("kind", "u1")])


class Kind(IntEnum):
    """In the order in which they are deleted when space is short."""

    CONTINUOUS = 0
    OBJECT = 1
    KEPT = 2


class Day:
    """One camera's folder of one day. A month of 16 cameras has 700,000 segments, hence the arrays."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.camera = folder, folder.parent.name
        self.modified_ns: int | None = None
        """Of the folder when it was read. None if it must be read again."""
        self.is_settled = False
        """Whether no object can yet appear whose video begins in one of its segments."""
        self._set_rows(np.empty(0, _ROW))

    def read(self, on_unfinished: Callable[[Segment], None]) -> None:
        sizes = {(start, end): size for start, end, size, _ in self.rows.tolist()}
        rows = []
        for start, end, name in list_day(self.folder):
            if end is None:
                on_unfinished(Segment(start, start, self.folder / name))
                continue
            with suppress(FileNotFoundError):
                size = sizes.get((start, end)) or os.stat(f"{self.folder}/{name}").st_size  # noqa: PTH116
                rows.append((start, end, size, Kind.OBJECT))
        self._set_rows(np.array(sorted(rows, key=itemgetter(1)), _ROW))

    def classify(self, kept: Sequence[Span], settling_s: float) -> None:
        rows = self.rows
        rows["kind"] = Kind.OBJECT
        is_recent = np.abs(time.time() - rows["end"]) < settling_s
        if len(rows):
            span = rows["start"].min(), rows["end"].max()
            periods = []
            with suppress(SightdError):  # the writer reports it. All video then counts as that of objects.
                periods = read_history(self.folder.parents[1], self.camera, *span).periods
            was_always = _overlaps(rows, [each[2:] for each in periods if each.state == "always"])
            has_object = _overlaps(rows, [each[2:] for each in periods if each.state == "object"])
            rows["kind"][was_always & ~has_object & ~is_recent] = Kind.CONTINUOUS
            rows["kind"][_overlaps(rows, kept)] = Kind.KEPT
        self.is_settled = not is_recent.any()
        self._set_rows(rows)

    def delete_oldest(self, kind: Kind) -> int:
        """Returns its size. It leaves the inventory even if its file can't be deleted."""
        index = int(np.argmax(self.rows["kind"] == kind))
        start, end, size, _ = self.rows[index].tolist()
        self._set_rows(np.delete(self.rows, index))
        (self.folder / segment_name(start, end)).unlink(missing_ok=True)
        if not len(self.rows):
            with suppress(OSError):  # a segment is being written there
                self.folder.rmdir()
        return int(size)

    def _set_rows(self, rows: NDArray[np.void]) -> None:
        self.rows = rows
        """Oldest first."""
        of_kind = [rows["kind"] == kind for kind in Kind]
        self.sizes = [int(rows["size"].sum(where=each)) for each in of_kind]
        self.oldest_ends = [float(rows["end"].min(where=each, initial=math.inf)) for each in of_kind]


class Inventory:
    """For one thread."""

    def __init__(self, library: ClipLibrary, on_unfinished: Callable[[Segment], None]) -> None:
        self._library, self._on_unfinished = library, on_unfinished
        self._days: dict[str, Day] = {}
        self._kept: Mapping[str, Sequence[Span]] = {}

    @property
    def days(self) -> Iterable[Day]:
        return self._days.values()

    def size(self, *kinds: Kind) -> int:
        return sum(day.sizes[kind] for day in self.days for kind in kinds or Kind)

    def refresh(self, kept: Mapping[str, Sequence[Span]], settling_s: float) -> None:
        """Read the folders that have changed. `kept` has, by camera, the times of kept objects."""
        if kept != self._kept:
            self._kept = kept
            for day in self.days:
                day.is_settled = False
        modified = dict(self._library.day_folders())
        self._days = {path: self._days.get(path) or Day(Path(path)) for path in modified}
        for path, day in self._days.items():
            if modified[path] != day.modified_ns:
                is_fresh = abs(time.time() - modified[path] / 1e9) < MTIME_RESOLUTION_S
                day.read(self._on_unfinished)
                day.modified_ns, day.is_settled = None if is_fresh else modified[path], False
            if not day.is_settled:
                day.classify(kept.get(day.camera, ()), settling_s)

    def since(self, camera: str, moment: float) -> NDArray[np.void]:
        """The camera's segments that end after this Unix time."""
        days = [day.rows for day in self.days if day.camera == camera and len(day.rows)]
        recent = [rows[rows["end"] > moment] for rows in days if rows["end"][-1] > moment]
        return np.concatenate([np.empty(0, _ROW), *recent])


def _overlaps(rows: NDArray[np.void], spans: Sequence[Span]) -> NDArray[np.bool_]:
    """A segment overlaps a span if more spans start before its end than end before its start."""
    starts, ends = np.sort(np.reshape(spans, (-1, 2)), axis=0).T
    return np.searchsorted(starts, rows["end"]) > np.searchsorted(ends, rows["start"])
