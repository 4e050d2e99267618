"""The names that alert rules use, kept in step with the cameras, shapes and labels that they stand for."""

from collections.abc import Iterable, Mapping

from sightd.daemon.cameras.spec import CameraSpec
from sightd.daemon.config import Tables
from sightd.daemon.config_fields import as_list
from sightd.models.errors import SightdError

Specs = Mapping[str, CameraSpec]
"""Of the enabled cameras, by name."""
LostNames = dict[str, dict[str, list[str]]]
"""By rule, and then by key."""

_NOUNS = {"cameras": "camera", "zones": "zone", "lines": "line", "labels": "label", "names": "name"}


class InUseError(SightdError):
    def __init__(self, lost: LostNames, camera_names: Mapping[str, str]) -> None:
        self.rules = list(lost)
        uses = (
            f"the alert rule {rule} uses the {_NOUNS[key]} {camera_names[name] if key == 'cameras' else name}"
            for rule, keys in lost.items()
            for key, names in keys.items()
            for name in names
        )
        super().__init__("; ".join(uses))


def follow_rename(old: Tables, new: Tables, camera: str, kind: str, renames: Mapping[str, str]) -> None:
    """`renames` has the old name for each new one. A rule keeps the old one while another camera has it."""
    new_names = {before.casefold(): after for after, before in renames.items()}
    for rule in new["alerts"].values():
        cameras = _cameras_of(rule, old)
        if camera not in cameras:
            continue
        elsewhere = _folded(
            name for each in cameras if each != camera for name in cameras[each].get(kind, ())
        )
        names = []
        for name in listed(rule, kind):
            if name.casefold() in elsewhere or name.casefold() not in new_names:
                names.append(name)
            if name.casefold() in new_names:
                names.append(new_names[name.casefold()])
        if names != listed(rule, kind):
            rule[kind] = list(dict.fromkeys(names))


def find_lost_names(old: Tables, old_specs: Specs, new: Tables, new_specs: Specs) -> LostNames:
    """The names in rules that stood for something in the old document, and don't in the new."""
    lost: LostNames = {}
    for name, rule in new["alerts"].items():
        before, after = _available(rule, old, old_specs), _available(rule, new, new_specs)
        for key in before.keys() & after.keys():
            if names := [each for each in listed(rule, key) if each.casefold() in before[key] - after[key]]:
                lost.setdefault(name, {})[key] = names
    return lost


def remove_lost_names(document: Tables, lost: LostNames) -> None:
    """A rule that is left with an empty list would match everything, so it is deleted."""
    for name, keys in lost.items():
        rule = document["alerts"][name]
        for key, names in keys.items():
            rule[key] = [each for each in listed(rule, key) if each not in names]
        if not all(rule[key] for key in keys):
            del document["alerts"][name]


def _available(rule: Tables, document: Tables, specs: Specs) -> dict[str, set[str]]:
    cameras = _cameras_of(rule, document).values()
    available = {
        "cameras": _folded(document["cameras"]),
        "zones": _folded(name for camera in cameras for name in camera.get("zones", ())),
        "lines": _folded(name for camera in cameras for name in camera.get("lines", ())),
    }
    # What a disabled camera would find is not known.
    if cameras and all(camera["name"] in specs for camera in cameras):
        running = [specs[camera["name"]] for camera in cameras]
        available["labels"] = _folded(label for spec in running for label in spec.labels)
        available["names"] = _folded(
            name for spec in running for names in spec.names_by_label.values() for name in names
        )
    return available


def _cameras_of(rule: Tables, document: Tables) -> dict[str, Tables]:
    named = listed(rule, "cameras")
    return {each: table for each, table in document["cameras"].items() if not named or each in named}


def listed(rule: Tables, key: str) -> list[str]:
    return [name.strip() for name in as_list(rule.get(key, []))]


def _folded(names: Iterable[str]) -> set[str]:
    return {name.casefold() for name in names}
