"""Between the ids that the log's columns hold, and the current names of cameras, zones and lines."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar, cast

from pydantic import ValidationError

from sightd.daemon.events.types import ObjectEvent, StoredEvent
from sightd.daemon.identities import FILE, Identities

E = TypeVar("E", bound=StoredEvent)

_parse_identities = lru_cache(maxsize=1)(Identities.model_validate_json)


def read_identities(state_dir: Path) -> Identities:
    """If the file is damaged, which the config reports, everything goes by its first name.

    The result is shared, since every batch of events needs it. Don't change it.
    """
    with suppress(OSError, ValidationError):
        return _parse_identities((state_dir / FILE).read_bytes())
    return Identities()


def camera_id_of(event: StoredEvent) -> str:
    return event.get("camera_id", event["camera"])


def camera_ids(identities: Identities, names: Sequence[str]) -> list[str]:
    return [identities.camera_id(name) for name in names]


def zone_ids_by_camera(identities: Identities, names: Sequence[str]) -> dict[tuple[str, ...], list[str]]:
    """For the cameras on which these zones' ids differ from their names: those ids, and the cameras' ids."""
    groups = defaultdict(list)
    for camera in identities.cameras.values():
        renamed = {zone_id for name, zone_id in camera.zones.items() if name != zone_id}
        ids = tuple(
            camera.shape_id("zone", name) for name in names if name in camera.zones or name not in renamed
        )
        if ids != tuple(names):
            groups[ids].append(camera.id)
    return groups


def with_ids(event: ObjectEvent, identities: Identities) -> ObjectEvent:
    """A copy in which every name is an id."""
    camera = camera_id_of(event)
    copy = event.copy()
    copy["camera"] = camera
    copy["zones"] = [identities.shape_id("zone", camera, zone) for zone in event["zones"]]
    copy["dwell"] = {}
    for zone, seconds in event["dwell"].items():  # a zone that was renamed during the visit is there twice
        zone_id = identities.shape_id("zone", camera, zone)
        copy["dwell"][zone_id] = copy["dwell"].get(zone_id, 0) + seconds
    copy["crossed"] = [
        {**crossing, "line": identities.shape_id("line", camera, crossing["line"])}
        for crossing in event["crossed"]
    ]
    return copy


def with_current_camera(event: E, identities: Identities) -> E:
    """The event itself, unless its camera has been renamed since."""
    camera_id = camera_id_of(event)
    if camera_id not in identities.cameras or (name := identities.camera_name(camera_id)) == event["camera"]:
        return event
    return cast(E, {**event, "camera": name, "camera_id": camera_id})
