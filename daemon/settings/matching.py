"""Which camera, zone or line an entry of the config is, after the file has been edited.

It stays the same thing while either its name or its place does: a camera's address, or a shape's points.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from sightd.daemon.identities import Declaration

MAX_NAME_LENGTH = 64


class FileCamera(NamedTuple):
    name: str
    address: str
    """`Source.id`."""
    given_id: str | None
    is_named: bool
    """False on the command line, where cam1 is only a position."""


def match_cameras(
    cameras: Collection[FileCamera], known: Mapping[str, Declaration], reserved: Collection[str]
) -> dict[str, str]:
    """The id of each, by name. A new id is none of the `known` or `reserved` ones."""
    ids = {camera.name: camera.given_id for camera in cameras if camera.given_id}
    addresses = {camera.address for camera in cameras}
    last_addresses = {each.name: each.address for each in known.values() if each.origin == "file"}
    last_uses = Counter(last_addresses.values())
    present_first = sorted(known.items(), key=lambda item: item[1].origin == "gone")

    def is_unchanged(camera: FileCamera, old: Declaration) -> bool:
        return (camera.name, camera.address) == (old.name, old.address)

    def is_renamed(camera: FileCamera, old: Declaration) -> bool:
        if camera.address != old.address or old.origin == "page":
            return False
        # A name whose own last address is no longer in use has moved, perhaps to another's address.
        has_moved = last_addresses.get(camera.name, camera.address) not in addresses
        is_shared = last_uses[old.address] > 1  # then the address doesn't say which of them this is
        return not camera.is_named or (old.origin == "file" and not has_moved and not is_shared)

    def has_new_address(camera: FileCamera, old: Declaration) -> bool:
        # The part before the dash leaves out the scheme, the username and tokens.
        is_same_stream = camera.address.partition("-")[0] == old.address.partition("-")[0]
        return camera.name == old.name and old.origin != "page" and (camera.is_named or is_same_stream)

    tests: list[Callable[[FileCamera, Declaration], bool]] = [is_unchanged, is_renamed, has_new_address]
    taken = set(ids.values())
    for test, camera in itertools.product(tests, cameras):
        matches = (each for each, old in present_first if each not in taken and test(camera, old))
        if camera.name not in ids and (match := next(matches, None)):
            ids[camera.name] = match
            taken.add(match)
    taken.update(known, reserved)
    for camera in cameras:
        if camera.name not in ids:
            ids[camera.name] = new_id(camera.name, taken)
            taken.add(ids[camera.name])
    return ids


def match_shapes(
    ids: Mapping[str, str], before: Mapping[str, str], now: Mapping[str, str], renames: Mapping[str, str]
) -> dict[str, str]:
    """Ids by name, for one kind of shape on one camera, with those of deleted shapes.

    `before` and `now` have a digest of each one's points, and `renames` the old name for each new one.
    """
    old_names = dict(renames)
    gone = {
        points: name for name, points in before.items() if name not in now and name not in renames.values()
    }
    for name, points in now.items():
        if name not in before and name not in old_names and points in gone:
            old_names[name] = gone.pop(points)
    matched = {name: ids.get(old, old) for name, old in old_names.items()}
    for name, shape_id in ids.items():
        if name not in old_names.values():
            matched[former_name(name, matched)] = shape_id
    for name in now:
        if name not in matched:
            matched[name] = new_id(name, matched.values())
    return matched


def new_id(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name[: MAX_NAME_LENGTH - 6]}-{number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)


def former_name(name: str, taken: Collection[str]) -> str:
    """What to call the history of something that was removed, once another has its name."""
    numbered = (f"{name} (removed, {number})" for number in itertools.count(2))
    return next(each for each in itertools.chain([name, f"{name} (removed)"], numbered) if each not in taken)
