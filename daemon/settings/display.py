"""Settings as TOML for people to read, without their secrets."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from sightd.daemon.cameras.sources import Source
from sightd.daemon.config import Tables
from sightd.daemon.settings import saved
from sightd.daemon.settings.base import to_config_tables
from sightd.daemon.settings.changes import Change, Key, is_collection, is_entry

HIDDEN = "***"


def merged_toml(document: Tables) -> str:
    tables = to_config_tables(document)
    for name, camera in tables["cameras"].items():
        if camera["id"] == name:
            del camera["id"]
    return tomlkit.dumps(without_secrets((), tables))


def changes_toml(changes: Sequence[Change]) -> str:
    return tomlkit.dumps(without_secrets((), saved.to_tables(changes))) if changes else ""


def describe_change(change: Change) -> str:
    if change.value is None:
        return "removed"
    if is_entry(change.key):
        return "added"
    table = tomlkit.inline_table()
    table.add("value", without_secrets(change.key, change.value))
    return table["value"].as_string() if hasattr(table["value"], "as_string") else str(change.value).lower()


def without_secrets(key: Key, value: Any) -> Any:
    if isinstance(value, dict):
        inner = {name: (*key, name) for name in value}
        shown = (name for name in value if value[name] or not is_collection(inner[name]))
        return {name: without_secrets(inner[name], value[name]) for name in shown}
    if isinstance(value, list | tuple):
        return [without_secrets(key, each) for each in value]
    if key[0] == saved.NOTES_TABLE or not is_entry(key[:-1] or key):
        return str(value) if isinstance(value, Path) else value
    match key[-1]:
        case "password":
            return HIDDEN
        case "source" | "record_source":
            with suppress(ValueError):
                return Source.parse(str(value)).redacted
            return HIDDEN
        case "notify" | "webhook":
            return re.sub(r"(?s)^\s*(\w+://)?.*", rf"\1{HIDDEN}", str(value))
        case "url":
            return re.sub(r"(?s)(?<=://).*@", f"{HIDDEN}@", str(value))
    return str(value) if isinstance(value, Path) else value
