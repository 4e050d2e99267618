"""The settings in effect, and how the next are made: by reading both layers, or by an edit."""

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from sightd.daemon.cameras.spec import CameraSpec
from sightd.daemon.config import Config, ConfigFile, InvalidConfigError, Tables
from sightd.daemon.identities import FILE as IDENTITIES_FILE
from sightd.daemon.identities import Identities
from sightd.daemon.mistakes import SettingError
from sightd.daemon.modes import find_likely_typos
from sightd.daemon.settings import migration, saved
from sightd.daemon.settings.base import Base, file_sources, host_of, identify, source_of
from sightd.daemon.settings.changes import Change, Key, apply, diff, value_at
from sightd.daemon.settings.conflicts import SetAside, merge
from sightd.daemon.settings.history import ShapeRenames, update_identities
from sightd.daemon.settings.references import InUseError, find_lost_names, follow_rename, remove_lost_names
from sightd.daemon.settings.validation import Problem, Validated, Validator
from sightd.models.errors import SightdError

log = logging.getLogger(__name__)


@dataclass
class Draft:
    """What an edit changes. `current` is for reading."""

    current: "Configuration"
    document: Tables
    renames: ShapeRenames = field(default_factory=dict)
    discarded: list[Key] = field(default_factory=list)

    def discard(self, unit: Key) -> None:
        """Go back to the file's value."""
        kept = [change for change in self.current.changes if not change.belongs_to(unit)]
        self.document, _ = apply(self.current.base.document, kept)
        self.discarded.append(unit)


@dataclass(frozen=True)
class Configuration:
    base: Base
    document: Tables
    set_aside: SetAside
    identities: Identities
    config: Config
    specs: dict[str, CameraSpec]
    """Of the enabled cameras, by name."""
    problems: list[Problem]
    notes: list[str] = field(default_factory=list)
    """Files of the state folder that could not be used."""
    has_saved_layer: bool = True
    """False if that file could not be read."""

    @cached_property
    def changes(self) -> list[Change]:
        """Those in effect."""
        return _changes_between(self.base, self.document)

    @property
    def all_changes(self) -> list[Change]:
        return [*self.changes, *(change for change, _ in self.set_aside)]

    @property
    def overridden_keys(self) -> list[Key]:
        """Those for which the file has a value that is not in effect."""
        return [each.key for each in self.changes if value_at(self.base.document, each.key) is not None]

    def units_under(self, entry: Key) -> list[str]:
        return list(dict.fromkeys(".".join(each.unit) for each in self.changes if each.belongs_to(entry)))

    def label(self, key: Key) -> str:
        """The key as a user knows it, with the camera's name."""
        if key[0] == "cameras":
            key = key[0], self.identities.camera_name(key[1]), *key[2:]
        return ".".join(key)

    def warnings(self) -> list[str]:
        keys: dict[tuple[Key, str], dict[str, None]] = {}
        for change, reason in self.set_aside:
            if reason:
                keys.setdefault((change.key[:2], reason), {})[self.label(change.unit)] = None
        set_aside = (
            f"set aside the saved change of {', '.join(units)}: {why}" for (_, why), units in keys.items()
        )
        typos = (
            f"cameras.{name}.modes: {text}"
            for name, camera in self.config.cameras.items()
            for text in find_likely_typos(camera.modes)
        )
        return [*self.notes, *set_aside, *typos]

    def refuse_unknown_names(self, known: Collection[Problem] = ()) -> None:
        """Raise SightdError for one in a rule that only the file has, unless it is `known` already."""
        saved_units, causes = {change.unit for change in self.changes}, {each.cause for each in known}
        for problem in self.problems:
            if (
                problem.is_fatal
                and problem.cause not in causes
                and ("alerts", problem.rule) not in saved_units
            ):
                raise self.base.file.locate(problem.as_error())

    def draft(self) -> Draft:
        return Draft(self, deepcopy(self.document))

    def edited(self, draft: Draft, force: bool = False) -> "Configuration":
        """Raises SettingError, or without `force`, InUseError if a rule would lose a name."""
        document = draft.document
        for (camera, kind), renames in draft.renames.items():
            follow_rename(self.document, document, camera, kind, renames)
        validator = Validator(self.base.file.folder, self.config.state_dir, dict(self.specs))
        try:
            validated = validator.validate(document)
            while lost := find_lost_names(self.document, self.specs, document, validated.specs):
                if not force:
                    raise InUseError(
                        lost, {each: table["name"] for each, table in self.document["cameras"].items()}
                    )
                remove_lost_names(document, lost)
                validated = validator.validate(document)
        except InvalidConfigError as invalid:
            raise invalid.errors[0] from None
        known = {problem.cause for problem in self.problems}
        if new := [each for each in validated.problems if each.is_fatal and each.cause not in known]:
            raise new[0].as_error()
        superseded = [*draft.discarded, *(change.unit for change in diff(self.document, document))]
        set_aside = [each for each in self.set_aside if not any(map(each[0].belongs_to, superseded))]
        return _assemble(self.base, document, validated, set_aside, self.identities, draft.renames, {})

    def save(self) -> None:
        """Replaces one file, so a crash leaves the old settings or the new. The folder must be locked."""
        state_dir = self.config.state_dir
        try:
            is_current = _by_key(saved.read_changes(state_dir)) == _by_key(self.all_changes)
        except SightdError:
            is_current = False
            with suppress(OSError):
                (state_dir / saved.FILE).rename(state_dir / f"{saved.FILE}.damaged")
        if not is_current:
            saved.write_changes(state_dir, self.all_changes)

    def record_identities(self) -> bool:
        """After `save`. Returns whether a learned model was migrated, which the specs then lack."""
        has_moved_models = migration.move_camera_data(self.config.state_dir, self.identities)
        try:
            self.identities.write(self.config.state_dir)
        except SightdError as error:
            log.warning("a renamed camera or shape may lose its history: %s", error)
        return has_moved_models


def load_configuration(file: ConfigFile, load_files: bool = True) -> Configuration:
    """Changes nothing on disk. Only a mistake in `file` raises SightdError.

    Without `load_files`, models and videos are not checked, and there are no `specs`.
    """
    state_dir, notes, has_saved_layer = file.state_dir(), [], True
    changes: list[Change] = []
    try:
        changes = saved.read_changes(state_dir)
    except SightdError as error:
        notes.append(f"the settings that were saved on the page are not used: {error}")
        has_saved_layer = False
    identities, sources = Identities(), file_sources(file)
    try:
        has_identities = (state_dir / IDENTITIES_FILE).exists()
        identities = (
            Identities.read(state_dir)
            if has_identities
            else migration.cameras_of_last_run(state_dir, sources)
        )
    except (SightdError, OSError) as error:
        notes.append(f"cameras go by their names, so one that was renamed lacks its earlier history: {error}")

    added_cameras = [
        each.key[1]
        for each in changes
        if each.key[0] == "cameras" and each.key[2:] == () and each.value == {}
    ]
    base = identify(file, identities, added_cameras)
    if file.path:  # so that a removal can't hide what the file gains again later
        changes = [each for each in changes if not _is_moot_removal(each, base)]
    unmigrated = migration.unmigrated_sources(base, identities)
    changes += _migrated_shapes(base, state_dir, unmigrated, changes, notes)
    try:
        document, validated, set_aside = merge(
            base, changes, Validator(file.folder, state_dir, {}, load_files)
        )
    except SettingError as error:
        raise file.locate(error) from None
    # A run without the file keeps its removals for the next one with it.
    set_aside += [(each, "") for each in changes if _is_moot_removal(each, base)]
    loaded = _assemble(base, document, validated, set_aside, identities, {}, unmigrated)
    return replace(loaded, notes=notes, has_saved_layer=has_saved_layer)


def _is_moot_removal(change: Change, base: Base) -> bool:
    has_parent = len(change.key) <= 2 or value_at(base.document, change.key[:2]) is not None
    return change.value is None and has_parent and value_at(base.document, change.key) is None


def _migrated_shapes(
    base: Base, state_dir: Path, unmigrated: Mapping[str, list[str]], changes: list[Change], notes: list[str]
) -> list[Change]:
    document = deepcopy(base.document)
    notes += migration.add_saved_shapes(document, state_dir, unmigrated)
    changed_cameras = {change.key[:2] for change in changes}
    migrated = (
        each
        for each in document["cameras"]
        if unmigrated.get(each) and ("cameras", each) not in changed_cameras
    )
    return [
        change
        for each in migrated
        for change in diff(base.document["cameras"][each], document["cameras"][each], ("cameras", each))
    ]


def _changes_between(base: Base, document: Tables) -> list[Change]:
    def host(camera: str) -> str:
        table = base.document["cameras"].get(camera) or document["cameras"][camera]
        return host_of(source_of(table, base.file.folder))

    changes = diff(base.document, document)
    return [each._replace(host=host(each.key[1])) if each.is_connection else each for each in changes]


def _by_key(changes: Collection[Change]) -> dict[Key, Change]:
    return {change.key: change for change in changes}


def _assemble(
    base: Base,
    document: Tables,
    validated: Validated,
    set_aside: SetAside,
    earlier: Identities,
    renames: ShapeRenames,
    unmigrated: Mapping[str, list[str]],
) -> Configuration:
    config = validated.config
    identities = update_identities(earlier, base, config.cameras.values(), renames, unmigrated)
    cameras = {
        name: each.identified_as(identities.cameras[each.identity.id])
        for name, each in config.cameras.items()
    }
    specs = {
        name: spec if spec.config == cameras[name] else replace(spec, config=cameras[name])
        for name, spec in validated.specs.items()
    }
    config = config.model_copy(update={"cameras": cameras})
    return Configuration(base, document, set_aside, identities, config, specs, validated.problems)
