"""The config file and the options of `sightd run`, which override it. See docs/daemon.md.

Each part of the daemon defines its own table; this module assembles them and explains mistakes.
"""

import difflib
import itertools
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from sightd.daemon.cameras.settings import CameraConfig, CameraName, Galleries, ModelName, Models
from sightd.daemon.clips.settings import ClipSettings
from sightd.daemon.config_fields import (
    Address,
    Credential,
    File,
    HostPort,
    Login,
    has_url_scheme,
    read_text,
)
from sightd.daemon.events.settings import EventSettings
from sightd.daemon.identities import CameraIdentity
from sightd.daemon.limits import MAX_CAMERAS
from sightd.daemon.mistakes import SettingError, by_helpfulness, describe_mistake
from sightd.daemon.sinks.registry import SinkSettings
from sightd.daemon.state_dir import default_folder
from sightd.daemon.transport.context import is_local
from sightd.daemon.transport.keys import DaemonKey
from sightd.daemon.transport.web_settings import WebSettings
from sightd.daemon.workers.settings import WorkerSettings
from sightd.models.catalog import DEFAULT_MODEL
from sightd.models.errors import SightdError
from sightd.pipeline.stream.settings import SceneSettings, Threshold
from sightd.pipeline.video_settings import Rate

SYSTEM_CONFIG = Path("/etc/sightd/sightd.toml")

Tables = dict[str, Any]


class Config(SinkSettings):
    state_dir: File = Field(default_factory=default_folder)
    key_file: Credential | None = None
    metrics: HostPort = Address("127.0.0.1", 9555)
    web: WebSettings | None = None
    events: EventSettings = EventSettings()
    clips: ClipSettings | None = None
    workers: WorkerSettings = WorkerSettings()
    cameras: dict[CameraName, CameraConfig] = Field(default={}, max_length=MAX_CAMERAS)

    # Defaults for every camera that doesn't set its own.
    models: Models = (DEFAULT_MODEL,)
    network: ModelName | None = None
    galleries: Galleries = ()
    min_size: float | None = Field(default=None, gt=0)
    threshold: Threshold | None = None
    network_budget: float = Field(default=SceneSettings().network_budget, gt=0, le=1)
    fps: Rate | None = None
    loop: bool = False

    def read_key(self) -> DaemonKey | None:
        return DaemonKey.read(self.key_file) if self.key_file else None

    @model_validator(mode="after")
    def _require_keys_off_loopback(self) -> Self:
        addresses = {"workers.listen": self.workers.listen}
        if not self.events.public:
            addresses |= {"events.address": self.events.address, "events.replay": self.events.replay}
        for key, address in addresses.items():
            if address and not is_local(address) and not self.key_file:
                alternative = ", or set events.public = true" if key.startswith("events") else ""
                raise ValueError(
                    f"{key}: {address} is open to the network, so it needs CURVE keys: "
                    f"make them with `sightd keys` and set key_file{alternative}"
                )
        return self

    @model_validator(mode="before")
    @classmethod
    def _turn_clips_on_for_record(cls, tables: Tables) -> Tables:
        match tables.get("cameras"):
            case dict(cameras) if tables.get("clips") is None:
                modes = [each.get("record") for each in cameras.values() if isinstance(each, dict)]
                return tables | {"clips": {}} if "always" in modes or "events" in modes else tables
        return tables

    @model_validator(mode="after")
    def _apply_camera_defaults(self) -> Self:
        defaults = self.model_fields_set & CameraConfig.model_fields.keys()
        for name, camera in self.cameras.items():
            inherited = {key: getattr(self, key) for key in defaults - camera.model_fields_set}
            if isinstance(self.threshold, dict) and isinstance(camera.threshold, dict):
                inherited["threshold"] = self.threshold | camera.threshold
            identity = CameraIdentity(id=camera.id or name, name=name)
            self.cameras[name] = camera.model_copy(update=inherited).identified_as(identity)
        return self


class InvalidConfigError(SightdError):
    """`errors` has the most helpful first. `is_in_files` if they are all in files that it names."""

    def __init__(self, errors: list[SettingError], is_in_files: bool = False) -> None:
        super().__init__(str(errors[0]))
        self.errors = errors
        self.is_in_files = is_in_files


class _Location(BaseModel):
    state_dir: File = Field(default_factory=default_folder)


@dataclass(frozen=True)
class ConfigFile:
    """The file's tables with the command line's over them, not yet validated."""

    path: Path | None
    folder: Path
    """Where relative paths start."""
    tables: Tables
    unnamed: frozenset[str]
    """The cameras of the command line."""

    def validate(self) -> Config:
        try:
            return validate_tables(self.tables, self.folder)
        except InvalidConfigError as invalid:
            raise self.locate(invalid.errors[0]) from None

    def state_dir(self) -> Path:
        try:
            return _Location.model_validate(self.tables, context=self.folder).state_dir
        except ValidationError as error:
            raise self.locate(_explain(error.errors()[0])) from None

    def locate(self, error: SettingError) -> SightdError:
        return SightdError(f"{self.path}: {error}" if self.path else str(error))


def read_config(
    path: Path | None, overrides: Tables | None = None, sources: Sequence[str] = ()
) -> ConfigFile:
    """`overrides` has the file's shape. Each of `sources` adds a camera, named cam1, cam2, ... but never like
    one in the file. Relative paths in both must have been made absolute.
    """
    tables = read_toml(path) if path else {}
    overrides = overrides or {}
    _normalise_keys(tables, Config)
    _drop_login_of_other_broker(tables, overrides)
    tables = _merge(tables, overrides)
    unnamed = _add_cameras(tables, sources)
    return ConfigFile(path, path.absolute().parent if path else Path.cwd(), tables, unnamed)


def load_config(path: Path | None, overrides: Tables | None = None, sources: Sequence[str] = ()) -> Config:
    """Without the changes that were saved from the page, which `settings.configuration` adds."""
    return read_config(path, overrides, sources).validate()


def validate_tables(tables: Tables, folder: Path) -> Config:
    try:
        return Config.model_validate(tables, context=folder)
    except ValidationError as error:
        mistakes = by_helpfulness(error.errors(include_input=False))
    raise InvalidConfigError([_explain(mistake) for mistake in mistakes])


def read_toml(path: Path) -> Tables:
    if has_url_scheme(path):
        raise SightdError("expected a config file, not a URL; to watch a camera, use `sightd run URL`")
    try:
        return tomllib.loads(re.sub(r"\r\n?", "\n", read_text(path)))
    except ValueError as error:
        raise SightdError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise SightdError(f"{path} is nested too deeply") from None


def _normalise_keys(table: Any, schema: Any) -> None:
    """Turn keys such as Min-Size into min_size. Names that the user chose, such as cameras', are kept."""
    if schema is None or not isinstance(table, dict):
        return
    for key in list(table):
        usual = key.lower().replace("-", "_")
        if usual in getattr(schema, "model_fields", ()) and usual not in table:
            table[usual] = table.pop(key)
    for key, value in table.items():
        _normalise_keys(value, _schema_of(schema, key))


def _schema_of(parent: Any, key: str) -> Any:
    """The model class or `dict` type of the table under `key`; None if that is not a table."""
    if get_origin(parent) is dict:
        return _table_type(get_args(parent)[1])
    field = getattr(parent, "model_fields", {}).get(key)
    return _table_type(field.annotation) if field else None


def _table_type(annotation: Any) -> Any:
    """Looks through unions and `Annotated`."""
    if get_origin(annotation) is dict or (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return annotation
    return next(filter(None, map(_table_type, get_args(annotation))), None)


def _drop_login_of_other_broker(tables: Tables, overrides: Tables) -> None:
    """`--mqtt` must not send the login of the file's broker to a different one."""
    configured = tables.get("mqtt")
    url = overrides.get("mqtt", {}).get("url")
    if url and isinstance(configured, dict) and _server(configured.get("url", url)) != _server(url):
        for key in Login.model_fields:
            configured.pop(key, None)


def _server(url: object) -> object:
    try:
        parts = urlsplit(str(url))
        return parts.scheme, parts.hostname, parts.port
    except ValueError:  # validation reports it
        return url


def _merge(tables: Tables, overrides: Tables) -> Tables:
    merged = dict(tables)
    for key, value in overrides.items():
        both_are_tables = isinstance(value, dict) and isinstance(tables.get(key), dict)
        merged[key] = _merge(tables[key], value) if both_are_tables else value
    return merged


def _add_cameras(tables: Tables, sources: Sequence[str]) -> frozenset[str]:
    """Returns their names."""
    cameras = tables.get("cameras", {})
    if not (sources and isinstance(cameras, dict)):
        return frozenset()
    taken = {name.casefold() for name in cameras}
    free_names = (name for number in itertools.count(1) if (name := f"cam{number}") not in taken)
    added = {next(free_names): {"source": source} for source in sources}
    tables["cameras"] = cameras | added
    return frozenset(added)


def _explain(mistake: ErrorDetails) -> SettingError:
    error = SettingError(mistake["loc"], describe_mistake(mistake))
    match mistake["type"]:
        case "extra_forbidden":
            return SettingError(error.keys, error.problem + _suggest_key(error.keys))
        case "model_type" | "dict_type":
            example = "cameras.door" if error.place == "cameras" else error.place
            return SettingError(error.keys, f"expected a table, such as [{example}]")
    return error


def _suggest_key(keys: Sequence[str]) -> str:
    *parents, unknown = keys
    schema: Any = Config
    for parent in parents:
        schema = _schema_of(schema, parent)
    nearest = difflib.get_close_matches(unknown.lower(), getattr(schema, "model_fields", ()), 1)
    return f"; did you mean {nearest[0]}?" if nearest else ""
