"""A sink's position in the event log, kept between runs."""

import logging
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from sightd.daemon.events.follower import Cursor
from sightd.models.errors import SightdError
from sightd.models.files import atomic_write

log = logging.getLogger(__name__)


class _SavedCheckpoint(BaseModel):
    """Other keys are the sink's own state."""

    model_config = ConfigDict(extra="allow")

    v: Literal[1] = 1
    cursor: Cursor | None = None


class CheckpointFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._saved = ""
        self._error = ""

    def load(self) -> tuple[Cursor | None, dict[str, Any]]:
        """The cursor and the sink's state. A missing or damaged file gives neither."""
        try:
            contents = _SavedCheckpoint.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return None, {}
        except (OSError, ValidationError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is damaged"
            log.error("cannot read %s: %s; events from before now will not be delivered", self._path, reason)
            return None, {}
        return contents.cursor, contents.model_extra or {}

    def save(self, cursor: Cursor | None, state: dict[str, Any]) -> None:
        """A failure is only logged: its cost is that some events are repeated after a restart."""
        text = _SavedCheckpoint(cursor=cursor, **state).model_dump_json()
        if text == self._saved:
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            atomic_write(self._path, text.encode())
        except (OSError, SightdError) as error:
            if str(error) != self._error:
                log.warning("cannot save a checkpoint: %s", error)
            self._error = str(error)
        else:
            self._saved = text
