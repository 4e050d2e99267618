"""Objects that the user has marked right or wrong, copied to a file that retention never touches."""

import logging
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sightd.daemon.events.database import Database
from sightd.daemon.events.layout import events_database, marks_database
from sightd.daemon.events.protocol import MAX_INTEGER, encode
from sightd.daemon.events.schema import parse_box, parse_object
from sightd.daemon.events.snapshots import Snapshot
from sightd.daemon.events.types import ObjectEvent
from sightd.models.errors import SightdError

SNAPSHOTS = "SELECT object, box, jpeg FROM pictures WHERE object = ? ORDER BY number"
BEST_SCENE = "SELECT object, kind, box, width, height, jpeg FROM scenes WHERE object = ? AND kind = 'best'"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FeedbackSample:
    id: int
    label: str
    right: bool
    snapshots: list[Snapshot]
    """At least one; the best is last."""
    event: ObjectEvent
    """The object's latest event when it was marked."""
    box: tuple[float, ...]
    """Where it was in the frame of its best snapshot, or else in `event`, in source pixels."""


class FeedbackStore:
    """Usable from any thread or process. Every call may block."""

    def __init__(self, state_dir: Path) -> None:
        self.on_change: list[Callable[[], object]] = []
        """Called after each `mark`, in its thread. `version` also shows the marks of other processes."""
        self._log = events_database(state_dir)
        self._file = marks_database(state_dir)

    def exists(self) -> bool:
        return _exists(self._file)

    def create(self) -> None:
        """Done by the daemon, so that the file is its own even if root makes the first mark."""
        with self._file.writing():
            pass

    def version(self) -> object:
        """A value that changes whenever a mark does, for polling."""
        files = self._file.path, Path(f"{self._file.path}-wal")
        return [
            (info.st_mtime_ns, info.st_size)
            for info in map(Path.stat, filter(Path.exists, files))
            if info.st_size
        ]

    def mark(self, object_id: int, right: bool | None) -> None:
        """Set or change an object's mark. None takes it away."""
        if not 0 <= object_id <= MAX_INTEGER:
            raise SightdError(f"there is no object {object_id}")
        logged, snapshots, scenes = None, [], []
        if _exists(self._log):
            with self._log.reading() as db:
                logged = db.execute("SELECT source, body FROM objects WHERE id = ?", [object_id]).fetchone()
                snapshots = db.execute(SNAPSHOTS, [object_id]).fetchall()
                scenes = db.execute(BEST_SCENE, [object_id]).fetchall()
        with self._file.writing() as db:
            if right is None:
                is_known = _remove(db, object_id) or bool(logged)
            elif logged and snapshots:
                is_known = True
                source, body = logged
                db.execute("REPLACE INTO marks VALUES (?, ?, ?, ?)", [object_id, source, right, body])
                db.execute("DELETE FROM pictures WHERE object = ?", [object_id])
                db.executemany("INSERT INTO pictures VALUES (NULL, ?, ?, ?)", snapshots)
                db.executemany("REPLACE INTO scenes VALUES (NULL, ?, ?, ?, ?, ?, ?)", scenes)
            else:
                changed = db.execute("UPDATE marks SET is_right = ? WHERE id = ?", [right, object_id])
                is_known = changed.rowcount > 0
        if not is_known:
            raise SightdError(f"the event log has no {'snapshot of ' if logged else ''}object {object_id}")
        for callback in self.on_change:
            callback()

    def verdicts(self, object_ids: Sequence[int] | None = None) -> dict[int, bool]:
        """Whether each marked object is right, by id: all of them, or those among `object_ids`."""
        if not self.exists():
            return {}
        with self._file.reading() as db:
            if object_ids is None:
                rows = db.execute("SELECT id, is_right FROM marks")
            else:
                query = "SELECT id, is_right FROM marks WHERE id IN (SELECT value FROM json_each(?))"
                rows = db.execute(query, [encode(list(object_ids))])
            return {object_id: bool(right) for object_id, right in rows}

    def verdicts_of(self, source: str) -> dict[int, bool]:
        """As `verdicts`, for the camera with this source id."""
        if not self.exists():
            return {}
        with self._file.reading() as db:
            rows = db.execute("SELECT id, is_right FROM marks WHERE source = ?", [source])
            return {object_id: bool(right) for object_id, right in rows}

    def samples(self, source: str, right: bool | None = None) -> list[FeedbackSample]:
        """The marked objects of the camera with this source id, oldest first: all, or those with one mark."""
        if not self.exists():
            return []
        query = """
            SELECT id, is_right, body, scenes.box FROM marks LEFT JOIN scenes ON scenes.object = marks.id
            WHERE source = ? AND is_right = coalesce(?, is_right) ORDER BY id
        """
        samples = []
        with self._file.reading() as db:
            for object_id, is_right, body, scene_box in db.execute(query, [source, right]):
                event, snapshots = parse_object(body), _intact_snapshots(db, object_id)
                if not (event and snapshots):
                    log.warning(
                        "%s: skipping the mark of object %d, which is damaged", self._file.path, object_id
                    )
                    continue
                if event.get("triggered"):  # its box is the whole frame
                    continue
                box = parse_box(scene_box or "") or tuple(event["box"])
                samples.append(
                    FeedbackSample(object_id, event["label"], bool(is_right), snapshots, event, box)
                )
        return samples

    def unmarked_samples(self, source: str, limit: int) -> list[tuple[int, str, list[Snapshot]]]:
        """The id, label and snapshots of a source's newest objects that have a snapshot and no mark."""
        if not _exists(self._log):
            return []
        query = """
            SELECT id, label FROM objects JOIN object_summaries USING (id)
            WHERE source = ? AND id NOT IN (SELECT value FROM json_each(?))
            AND NOT instr(body, '"triggered":true')
            AND EXISTS (SELECT 1 FROM pictures WHERE object = id) ORDER BY id DESC LIMIT ?
        """
        marked = encode(list(self.verdicts()))
        with self._log.reading() as db:
            rows = db.execute(query, [source, marked, limit]).fetchall()
            return [
                (object_id, label, snapshots)
                for object_id, label in rows
                if (snapshots := _intact_snapshots(db, object_id))
            ]


def reassign_source(state_dir: Path, old: str, new: str, camera: str | None = None) -> int:
    """Move marks and logged objects to another source id, and return how many rows changed.

    With `camera`, only those that were recorded under that name move.
    """
    changed = 0
    for file, table in (marks_database(state_dir), "marks"), (events_database(state_dir), "objects"):
        if _exists(file):
            query = f"""
                UPDATE {table} SET source = :new WHERE source = :old
                AND (:camera ISNULL OR iif(json_valid(body), json_extract(body, '$.camera'), '') = :camera)
            """
            with file.writing() as db:
                changed += db.execute(query, {"old": old, "new": new, "camera": camera}).rowcount
    return changed


def _exists(file: Database) -> bool:
    """A full disk can leave an empty file."""
    return file.path.exists() and file.path.stat().st_size > 0


def _intact_snapshots(db: sqlite3.Connection, object_id: int) -> list[Snapshot]:
    rows = db.execute(SNAPSHOTS, [object_id])
    return [Snapshot(jpeg, box) for _, text, jpeg in rows if (box := parse_box(text))]


def _remove(db: sqlite3.Connection, object_id: int) -> bool:
    db.execute("DELETE FROM pictures WHERE object = ?", [object_id])
    db.execute("DELETE FROM scenes WHERE object = ?", [object_id])
    return db.execute("DELETE FROM marks WHERE id = ?", [object_id]).rowcount > 0
