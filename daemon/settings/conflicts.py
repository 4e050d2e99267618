"""Merging saved changes into a config file that may have been edited since. What conflicts is set aside."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sightd.daemon.config import InvalidConfigError, Tables
from sightd.daemon.mistakes import SettingError
from sightd.daemon.settings.base import Base, host_of, source_of
from sightd.daemon.settings.changes import Change, Key, apply, diff, is_entry, value_at
from sightd.daemon.settings.references import listed
from sightd.daemon.settings.validation import Validated, Validator

SetAside = list[tuple[Change, str]]
"""Each with its reason."""


@dataclass(frozen=True)
class _Attempt:
    changes: list[Change]
    document: Tables
    validated: Validated | None
    errors: list[SettingError]
    severity: tuple[int, int]
    """The schema's errors outweigh those in files, and those the unknown names in the file's rules."""


def merge(base: Base, saved: Sequence[Change], validator: Validator) -> tuple[Tables, Validated, SetAside]:
    """Raises SettingError only for a mistake that is still there without the saved changes."""
    reasons = dict(_known_conflicts(base, saved))
    set_aside = [(change, reasons[change.unit]) for change in saved if change.unit in reasons]
    best = _attempt(base, [change for change in saved if change.unit not in reasons], validator)
    while best.errors:
        attempts = (
            _attempt(base, [change for change in best.changes if not change.belongs_to(unit)], validator)
            for unit in _suspects(best)
        )
        better = next((each for each in attempts if each.severity < best.severity), None)
        if not better:
            break
        remaining = set(map(str, better.errors))
        reason = next((text for text in map(str, best.errors) if text not in remaining), str(best.errors[0]))
        kept = {change.key for change in better.changes}
        set_aside += [(change, reason) for change in best.changes if change.key not in kept]
        best = better
    if not best.validated:
        raise _as_in_file(best.errors[0], base, best.document)
    return best.document, best.validated, set_aside


def _known_conflicts(base: Base, saved: Sequence[Change]) -> Iterator[tuple[Key, str]]:
    """Units that would be valid, and wrong."""
    _, orphans = apply(base.document, saved)
    for change in orphans:
        yield change.unit, "the config file no longer has what it changed"
    for change in saved:
        in_file = value_at(base.document, change.key[:2])
        if in_file is None:
            continue
        if change.is_connection:
            saved_source = next((each.value for each in saved if each.key == change.unit), None)
            saved_host = (
                host_of(source_of({"source": saved_source}, base.file.folder)) if saved_source else None
            )
            if host_of(base.sources.get(change.key[1])) not in (change.host, saved_host):
                yield change.unit, "the config file has since given the camera another host"
        if change.key[0] == "alerts" and is_entry(change.key) and change.value is not None:
            own = value_at(apply({}, (each for each in saved if each.unit == change.unit))[0], change.key)
            if any(diff(in_file, own, change.key)):
                yield change.unit, "the config file now has a rule of that name"


def _attempt(base: Base, changes: list[Change], validator: Validator) -> _Attempt:
    document, _ = apply(base.document, changes)
    try:
        validated = validator.validate(document)
    except InvalidConfigError as invalid:
        severity = (1 if invalid.is_in_files else 2), len(invalid.errors)
        return _Attempt(changes, document, None, invalid.errors, severity)
    # A saved rule with an unknown name stays, with a warning: its other names may still match.
    saved_units = {change.unit for change in changes}
    errors = [each.as_error() for each in validated.problems if each.is_fatal]
    errors = [error for error in errors if error.keys[:2] not in saved_units]
    return _Attempt(changes, document, validated, errors, (0, len(errors)))


def _suspects(attempt: _Attempt) -> Iterator[Key]:
    """What to try without, smallest first."""
    if attempt.validated:
        rules = [attempt.document["alerts"][error.keys[1]] for error in attempt.errors]
        yield from (each.unit for each in attempt.changes if any(_may_deprive(each, rule) for rule in rules))
        return
    places = {error.keys[:2] for error in attempt.errors}
    cameras = attempt.document["cameras"].items()
    places |= {("cameras", each) for each, table in cameras if ("cameras", str(table.get("name"))) in places}
    near = [change for change in attempt.changes if {change.key[:1], change.key[:2]} & places]
    yield from dict.fromkeys(change.unit for change in near if not is_entry(change.unit))
    yield from dict.fromkeys(change.key[:2] for change in near)
    yield ()


def _may_deprive(change: Change, rule: Tables) -> bool:
    """Whether the change may have taken away something that the rule names."""
    cameras = listed(rule, "cameras")
    match change.key:
        case ("cameras", camera, *_) if cameras and camera not in cameras:
            return False
        case ("cameras", _, "zones" | "lines" as kind, name):
            return change.value is None and name.casefold() in map(str.casefold, listed(rule, kind))
        case ("cameras", _, "models" | "network"):
            return True
        case ("cameras", _):
            return change.value is None
    return False


def _as_in_file(error: SettingError, base: Base, document: Tables) -> SettingError:
    """The page may have renamed the camera."""
    for camera, table in base.document["cameras"].items():
        if error.keys[:2] == ("cameras", value_at(document, ("cameras", camera, "name"))):
            return SettingError(("cameras", table["name"], *error.keys[2:]), error.problem)
    return error
