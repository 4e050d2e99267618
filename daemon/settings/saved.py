"""The saved changes on disk: one TOML file in the config's own schema, replaced whole on each save."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import tomlkit
from pydantic import BaseModel, ValidationError

from sightd.daemon.config import Tables, read_toml
from sightd.daemon.limits import MAX_CONFIG_BYTES
from sightd.daemon.settings.changes import Change, Key, diff, is_entry
from sightd.daemon.state_dir import write_secret
from sightd.models.errors import SightdError

FILE = "settings.toml"
HEADER = "# Saved by sightd's page and API, over the config file. Cameras are listed by id.\n"
NOTES_TABLE = "saved"


class _Notes(BaseModel):
    """What the config's schema can't say."""

    version: Literal[1] = 1
    added: list[Key] = []
    """Entries that the config file didn't have. Without the file's entry, any other is incomplete."""
    removed: list[Key] = []
    hosts: dict[str, str] = {}
    """By camera: see `Change.host`."""


class _SavedFile(BaseModel, extra="forbid"):
    saved: _Notes = _Notes()
    cameras: dict[str, Tables] = {}
    alerts: dict[str, Tables] = {}
    clips: Tables | None = None
    web: Tables | None = None


def read_changes(state_dir: Path) -> list[Change]:
    path = state_dir / FILE
    if not os.path.lexists(path):
        return []
    try:
        contents = _SavedFile.model_validate(read_toml(path))
        notes = contents.saved
        tables = contents.model_dump(exclude={NOTES_TABLE}, exclude_none=True)
        changes = [each for each in diff({}, tables) if not is_entry(each.key) or each.key in notes.added]
        changes += [Change(key, None) for key in notes.removed if key[0] in _SavedFile.model_fields]
    except (ValidationError, AttributeError, IndexError, TypeError):
        raise SightdError(f"{path} is damaged") from None
    return [
        each._replace(host=notes.hosts.get(each.key[1], "")) if each.is_connection else each
        for each in changes
    ]


def write_changes(state_dir: Path, changes: Sequence[Change]) -> None:
    text = HEADER + tomlkit.dumps(to_tables(changes))
    if len(text.encode()) > MAX_CONFIG_BYTES:
        raise SightdError(f"the saved settings would be larger than the limit of {MAX_CONFIG_BYTES >> 20} MB")
    write_secret(state_dir / FILE, text)


def to_tables(changes: Sequence[Change]) -> Tables:
    notes = _Notes(
        added=[each.key for each in changes if is_entry(each.key) and each.value is not None],
        removed=[each.key for each in changes if each.value is None],
        hosts={each.key[1]: each.host for each in changes if each.host},
    )
    tables: Tables = {
        NOTES_TABLE: {key: value for key, value in notes.model_dump(mode="json").items() if value}
    }
    for change in changes:
        if change.value is not None:
            table = tables
            for name in change.key[:-1]:
                table = table.setdefault(name, {})
            table.setdefault(change.key[-1], {} if is_entry(change.key) else change.value)
    return tables
