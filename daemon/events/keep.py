"""Objects that the user keeps. Retention leaves their events and images alone. Usable in any process."""

from pathlib import Path

from sightd.daemon.events.layout import events_database
from sightd.daemon.events.objects import ObjectFilter, ObjectQueries, ObjectRecord
from sightd.daemon.events.protocol import MAX_INTEGER
from sightd.models.errors import SightdError


def set_kept(state_dir: Path, object_id: int, kept: bool) -> None:
    with events_database(state_dir).writing() as db:
        query = "SELECT 1 FROM objects WHERE id = ?"
        if not (0 <= object_id <= MAX_INTEGER and db.execute(query, [object_id]).fetchone()):
            raise SightdError(f"the event log has no object {object_id}")
        db.execute("REPLACE INTO kept VALUES (?)" if kept else "DELETE FROM kept WHERE id = ?", [object_id])


def kept_objects(state_dir: Path) -> list[ObjectRecord]:
    """Newest first."""
    return ObjectQueries(state_dir).page(ObjectFilter(kept=True), limit=MAX_INTEGER)
