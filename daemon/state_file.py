"""A small JSON file in the state folder, for switches that must work even while the disk doesn't."""

import logging
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from sightd.models.errors import SightdError
from sightd.models.files import atomic_write

Value = TypeVar("Value", bound=BaseModel)

log = logging.getLogger(__name__)


class StateFile(Generic[Value]):
    def __init__(self, path: Path, model: type[Value], if_unreadable: str) -> None:
        """The model's defaults stand in for a missing or damaged file. `if_unreadable` says what they are."""
        self.value = model()
        self.error: str | None = None
        """Why the last change could not be saved. It is in effect all the same."""
        self._path = path
        try:
            self.value = model.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            pass
        except (OSError, ValidationError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is damaged"
            log.error("cannot read %s: %s; %s", path, reason, if_unreadable)

    def save(self, value: Value) -> None:
        if value == self.value and not self.error:
            return
        self.value = value
        try:
            atomic_write(self._path, value.model_dump_json().encode())
        except SightdError as error:
            self.error = f"the last change will not survive a restart: {error}"
            log.error("%s", self.error)
        else:
            self.error = None
