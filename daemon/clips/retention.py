"""Deletes video by age, by total size, and to leave room on the disk for events. Kept video stays."""

import math
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sightd.daemon.clips.history import HistoryWriter
from sightd.daemon.clips.inventory import Day, Inventory, Kind
from sightd.daemon.clips.library import ClipLibrary, Segment, Span
from sightd.daemon.clips.problems import LOSS_SHOWN_S, Problems
from sightd.daemon.clips.recorder import look_back_s
from sightd.daemon.clips.segments import recover
from sightd.daemon.clips.settings import ClipSettings

DAY_S = 86_400
MAX_EXPORT_AGE_S = 3600
MAX_EXPORT_AGE_WHEN_FULL_S = 600
RESERVED_BYTES = 500_000_000
RESERVED_FRACTION = 0.1
"""The smaller of the two is left free on the disk."""
KEPT_WARNING_FRACTION = 0.9
MIN_MEASURED_S = 5
"""Of video, before its bit rate is believed."""
DISK_FULL = "the disk is nearly full, and what is left is kept for events"


class ActiveCamera(NamedTuple):
    """A camera that is being recorded, and the segment that it has open."""

    camera: str
    is_continuous: bool
    open_bytes: int
    open_seconds: float


class Usage(NamedTuple):
    stored_bytes: int
    kept_bytes: int
    days_that_fit: float | None
    """At the present rate. None unless a camera records continuously, and has been measured."""


class Retention:
    """For one thread; others may read `usage` and `is_disk_full`.

    `age_cutoff(days)` is the Unix time before which data is too old, or None if the clock is in doubt.
    `read_kept` gives the times of kept objects by camera. While it raises, nothing is deleted.
    """

    def __init__(
        self,
        library: ClipLibrary,
        open_paths: set[Path],
        problems: Problems,
        age_cutoff: Callable[[float], float | None],
        read_kept: Callable[[], Mapping[str, Sequence[Span]]],
    ) -> None:
        self.usage: Usage | None = None
        """None until the folder has been read."""
        self.is_disk_full = False
        """Whether deleting all that may be deleted has left too little room to record."""
        self._library, self._open_paths, self._problems = library, open_paths, problems
        self._age_cutoff, self._read_kept = age_cutoff, read_kept
        self._inventory = Inventory(library, self._recover)
        self._history = HistoryWriter(library.folder)
        self._expired: dict[tuple[str, bool], float] = {}
        self._forgot_at = -math.inf

    def apply(self, settings: ClipSettings, active: Sequence[ActiveCamera]) -> None:
        inventory, open_bytes = self._inventory, sum(each.open_bytes for each in active)
        _prune_exports(self._library.exports_folder, MAX_EXPORT_AGE_S)
        try:
            inventory.refresh(self._read_kept(), look_back_s(settings))
            self._delete_by_age(Kind.CONTINUOUS, settings.days_without_objects)
            self._delete_by_age(Kind.OBJECT, settings.days_with_objects)
            self._delete_bytes(inventory.size() + open_bytes - settings.retention_gb * 1e9)
            self._keep_reserve()
        except Exception:
            self.is_disk_full = self._spare_bytes() < 0
            raise
        spare = self._spare_bytes()
        self.is_disk_full = spare < 0 and not inventory.size(Kind.CONTINUOUS, Kind.OBJECT)
        stored, kept = inventory.size(), inventory.size(Kind.KEPT)
        capacity = min(settings.retention_gb * 1e9, stored + open_bytes + spare)
        rate = self._bytes_per_day(active)
        self.usage = Usage(stored, kept, max(capacity - kept, 0) / rate if rate else None)
        if kept and kept >= KEPT_WARNING_FRACTION * capacity:
            limit = "clips.retention_gb" if capacity == settings.retention_gb * 1e9 else "the disk"
            self._problems.report(
                f"kept video fills {limit}. None of it is deleted, so new video soon is: "
                "make more room, or stop keeping some objects"
            )
        self._update_history(settings)

    def close(self) -> None:
        self._history.close()

    def _recover(self, segment: Segment) -> None:
        if segment.path not in self._open_paths:
            self._problems.attempt(partial(recover, segment))

    def _delete_by_age(self, kind: Kind, days: float) -> None:
        cutoff = self._age_cutoff(days) or -math.inf
        for day in self._inventory.days:
            while day.oldest_ends[kind] < cutoff:
                self._delete(day, kind)

    def _delete_bytes(self, excess: float) -> set[Kind]:
        """Returns the kinds of which some were deleted."""
        kinds = set()
        for kind in Kind.CONTINUOUS, Kind.OBJECT:
            while excess > 0 and (day := self._oldest(kind)):
                excess -= self._delete(day, kind)
                kinds.add(kind)
        return kinds

    def _oldest(self, kind: Kind) -> Day | None:
        day = min(self._inventory.days, key=lambda day: day.oldest_ends[kind], default=None)
        return day if day and day.oldest_ends[kind] < math.inf else None

    def _delete(self, day: Day, kind: Kind) -> int:
        key, end = (day.camera, kind == Kind.CONTINUOUS), day.oldest_ends[kind]
        self._expired[key] = max(end, self._expired.get(key, 0))
        try:
            return day.delete_oldest(kind)
        except OSError as error:
            self._problems.report(f"cannot delete old video in {day.folder}: {error.strerror}", LOSS_SHOWN_S)
            return 0

    def _keep_reserve(self) -> None:
        if self._spare_bytes() < 0:
            _prune_exports(self._library.exports_folder, MAX_EXPORT_AGE_WHEN_FULL_S)
            if Kind.OBJECT in self._delete_bytes(-self._spare_bytes()):
                message = "the disk is nearly full, so the oldest clips are deleted early"
                self._problems.report(message, LOSS_SHOWN_S)

    def _spare_bytes(self) -> float:
        """Above the reserve. The page's exports borrow from the reserve, so watching one deletes nothing."""
        disk = shutil.disk_usage(self._library.folder)
        exports = sum(size for _, size, _ in _exports(self._library.exports_folder))
        return disk.free + exports - min(RESERVED_BYTES, RESERVED_FRACTION * disk.total)

    def _bytes_per_day(self, active: Sequence[ActiveCamera]) -> float:
        """Over the last day, which has both the daylight's and the night's bit rate."""
        continuous = of_objects = 0.0
        for camera, is_continuous, open_bytes, open_seconds in active:
            rows = self._inventory.since(camera, time.time() - DAY_S)
            size, seconds = (
                rows["size"].sum() + open_bytes,
                (rows["end"] - rows["start"]).sum() + open_seconds,
            )
            if not is_continuous:
                of_objects += size
            elif seconds >= MIN_MEASURED_S:
                continuous += size * DAY_S / seconds
        return float(continuous and continuous + of_objects)

    def _update_history(self, settings: ClipSettings) -> None:
        if self._expired:
            self._history.note_expired(self._expired)
            self._expired = {}
        cutoff = self._age_cutoff(settings.days_with_objects + 1)
        if cutoff and time.monotonic() > self._forgot_at + DAY_S:
            self._history.forget(cutoff)
            self._forgot_at = time.monotonic()


def _exports(folder: Path) -> list[tuple[Path, int, float]]:
    """The path, size and age of each."""
    found = []
    for path in folder.glob("*"):
        with suppress(FileNotFoundError):
            status = path.stat()
            found.append((path, status.st_size, abs(time.time() - status.st_mtime)))
    return found


def _prune_exports(folder: Path, max_age: float) -> None:
    """So that no copy outlives its video for long. One that is still wanted is made again."""
    for path, _, age in _exports(folder):
        if age >= max_age:
            path.unlink(missing_ok=True)
