"""The differences between two documents.

A document is the config's tables with cameras keyed by their ids, each with a `name`. Rules list cameras by
id too, so that a rename, in the file or on the page, changes one value.
"""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

from sightd.daemon.config import Tables

Key = tuple[str, ...]

CONNECTION_KEYS = ("source", "record_source", "username", "password", "password_file", "verify_tls")
SHAPE_TABLES = ("zones", "lines")


class Change(NamedTuple):
    key: Key
    value: Any
    """None removes the key. For a camera, a rule or `clips`, an empty table adds it; its keys follow."""
    host: str = ""
    """For a camera's address or login: where the file's source pointed when this was saved."""

    @property
    def is_connection(self) -> bool:
        return self.key[0] == "cameras" and len(self.key) == 3 and self.key[2] in CONNECTION_KEYS

    @property
    def unit(self) -> Key:
        """Changes of one unit stand or fall together: half of a rule would match more than was meant."""
        if self.is_connection:
            return (*self.key[:2], "source")
        return self.key[:2] if self.key[0] == "alerts" else self.key

    def belongs_to(self, unit: Key) -> bool:
        return self.unit[: len(unit)] == unit


def is_collection(key: Key) -> bool:
    """A table of named things, which means the same empty as absent."""
    return key in (("cameras",), ("alerts",)) or (
        key[0] == "cameras" and len(key) == 3 and key[2] in SHAPE_TABLES
    )


def is_entry(key: Key) -> bool:
    """A camera, a rule or a table at the top. Its keys are merged one by one; all else is replaced whole."""
    return len(key) == (2 if key[0] in ("cameras", "alerts") else 1)


def diff(old: Tables, new: Tables, parent: Key = ()) -> Iterator[Change]:
    for name in {**old, **new}:
        key, before, after = (*parent, name), old.get(name), new.get(name)
        if is_collection(key):
            yield from diff(before or {}, after or {}, key)
        elif is_entry(key) and isinstance(after, dict):
            if before is None:
                yield Change(key, {})
            yield from diff(before or {}, after, key)
        elif before != after:
            yield Change(key, after)


def apply(base: Tables, changes: Iterable[Change]) -> tuple[Tables, list[Change]]:
    """A new document, and the changes to entries that it doesn't have."""
    document, orphans = deepcopy(base), []
    for change in changes:
        table, name = _parent_table(document, change.key), change.key[-1]
        if table is None:
            orphans.append(change)
        elif change.value is None:
            table.pop(name, None)
        elif change.value == {} and is_entry(change.key):
            table.setdefault(name, {})
        else:
            table[name] = deepcopy(change.value)
    return document, orphans


def value_at(document: Tables, key: Key) -> Any:
    value: Any = document
    for name in key:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _parent_table(document: Tables, key: Key) -> Tables | None:
    table = document
    for depth, name in enumerate(key[:-1], 1):
        inner = table.setdefault(name, {}) if is_collection(key[:depth]) else table.get(name)
        if not isinstance(inner, dict):
            return None
        table = inner
    return table
