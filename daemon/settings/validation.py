"""Checking a document as a whole: its schema, the files that it names, and the names in its rules."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sightd.daemon.camera_files import SpecLoader
from sightd.daemon.cameras.settings import CameraConfig
from sightd.daemon.cameras.spec import CameraSpec
from sightd.daemon.config import Config, InvalidConfigError, Tables, validate_tables
from sightd.daemon.mistakes import SettingError
from sightd.daemon.settings.base import to_config_tables
from sightd.daemon.sinks.alerts.checks import find_problems
from sightd.models.errors import SightdError


class Problem(NamedTuple):
    """With a name in a rule."""

    rule: str
    text: str
    is_fatal: bool

    @property
    def cause(self) -> tuple[str, str]:
        """Without the hint, which changes with what else there is."""
        return self.rule, self.text.partition("; ")[0]

    def as_error(self) -> SettingError:
        key, _, problem = self.text.partition(": ")
        return SettingError(("alerts", self.rule, key), problem)


@dataclass(frozen=True)
class Validated:
    config: Config
    specs: dict[str, CameraSpec]
    """Of the enabled cameras, by name."""
    problems: list[Problem]


@dataclass
class Validator:
    """Loads a camera's files again only if its settings differ from those that it saw last."""

    folder: Path
    state_dir: Path
    loaded: dict[str, CameraSpec] = field(default_factory=dict)
    load_files: bool = True

    def __post_init__(self) -> None:
        self._loader = SpecLoader(self.state_dir)

    def validate(self, document: Tables) -> Validated:
        """Raises InvalidConfigError."""
        config = validate_tables(to_config_tables(document), self.folder)
        specs, errors = {}, []
        for name, camera in config.cameras.items():
            try:
                if camera.enabled and self.load_files:
                    specs[name] = self._load(name, camera)
            except SightdError as error:
                errors.append(SettingError(("cameras", name), str(error)))
        if errors:
            raise InvalidConfigError(errors, is_in_files=True)
        problems = [
            Problem(name, *problem)
            for name, rule in config.alerts.items()
            for problem in find_problems(rule, config.cameras, specs)
        ]
        return Validated(config, specs, problems)

    def _load(self, name: str, camera: CameraConfig) -> CameraSpec:
        spec = self.loaded.get(name)
        if not spec or spec.config.identified_as(camera.identity) != camera:
            spec = self.loaded[name] = self._loader.load(camera)
        return spec
