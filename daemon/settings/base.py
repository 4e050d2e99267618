"""The lower layer: the config file and the command line, as a document."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from sightd.daemon.cameras.sources import Source
from sightd.daemon.config import ConfigFile, InvalidConfigError, Tables
from sightd.daemon.config_fields import as_list
from sightd.daemon.identities import Identities
from sightd.daemon.mistakes import SettingError
from sightd.daemon.settings.matching import FileCamera, match_cameras


@dataclass(frozen=True)
class Base:
    file: ConfigFile
    document: Tables
    sources: dict[str, Source]
    """By camera id, those that can be parsed. They have no real password."""


def file_sources(file: ConfigFile) -> dict[str, Source]:
    """By name."""
    for kind in "cameras", "alerts":
        entries = file.tables.get(kind, {})
        if not isinstance(entries, dict) or not all(isinstance(each, dict) for each in entries.values()):
            file.validate()  # which refuses that
    parsed = {name: source_of(table, file.folder) for name, table in file.tables.get("cameras", {}).items()}
    return {name: source for name, source in parsed.items() if source}


def identify(file: ConfigFile, identities: Identities, reserved: Collection[str]) -> Base:
    sources = file_sources(file)
    document = deepcopy(file.tables)
    if isinstance(document.get("web"), str):  # so that the page can add a key
        document["web"] = {"address": document["web"]}
    tables: dict[str, Tables] = document.get("cameras", {})
    if any("name" in table or not isinstance(table.get("id", ""), str) for table in tables.values()):
        file.validate()
    cameras = [
        FileCamera(
            name, sources[name].id if name in sources else "", table.pop("id", None), name not in file.unnamed
        )
        for name, table in tables.items()
    ]
    ids = match_cameras(cameras, identities.declared, reserved)
    uses = Counter(ids.values())
    if clash := next((name for name in reversed(ids) if uses[ids[name]] > 1), None):
        raise file.locate(SettingError(("cameras", clash, "id"), "another camera has this id"))
    document["cameras"] = {ids[name]: {"name": name, **table} for name, table in tables.items()}
    # A rule may also name a camera as the page does.
    present = {each.name: each.id for each in identities.cameras.values() if identities.is_present(each.id)}
    document["alerts"] = {
        name: rename_cameras(rule, present | ids) for name, rule in document.get("alerts", {}).items()
    }
    return Base(file, document, {ids[name]: source for name, source in sources.items()})


def to_config_tables(document: Tables) -> Tables:
    """With names in place of ids. Raises InvalidConfigError if two cameras have one name."""
    cameras: dict[str, Tables] = {}
    for camera_id, table in document["cameras"].items():
        name = str(table.get("name", camera_id))
        if name in cameras:
            raise InvalidConfigError(
                [SettingError(("cameras", name, "name"), "another camera has this name")]
            )
        cameras[name] = {"id": camera_id} | {key: value for key, value in table.items() if key != "name"}
    names = {table["id"]: name for name, table in cameras.items()}
    rules = {name: rename_cameras(rule, names) for name, rule in document["alerts"].items()}
    return document | {"cameras": cameras, "alerts": rules}


def rename_cameras(rule: Tables, new_names: Mapping[str, str]) -> Tables:
    """Like a rule, it ignores case. What it doesn't know is left for validation."""
    listed = as_list(rule.get("cameras"))
    if not isinstance(listed, list) or not all(isinstance(each, str) for each in listed):
        return rule
    folded = {old.casefold(): new for old, new in new_names.items()}
    return rule | {
        "cameras": [new_names.get(each) or folded.get(each.strip().casefold(), each) for each in listed]
    }


def source_of(camera: Tables, folder: Path) -> Source | None:
    has_password = camera.get("password") or camera.get("password_file")
    with suppress(ValueError, KeyError, TypeError):
        return Source.parse(
            str(camera["source"]), camera.get("username"), "-" if has_password else None, folder
        )
    return None


def host_of(source: Source | None) -> str:
    """What may be sent a login. Another scheme may be without TLS, and another port another service."""
    if not (source and source.remote):
        return "local"
    host, port = source.remote.address
    return f"{source.remote.scheme}://{host.lower()}:{port}"
