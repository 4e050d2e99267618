"""Routes for the counts of line crossings, zone figures and heat maps."""

from dataclasses import dataclass
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fastapi import Depends, Query, Response

from sightd.daemon.events.counts import CountRow, counts_csv, read_counts
from sightd.daemon.events.heat import HeatMap, read_heat
from sightd.daemon.events.periods import Period
from sightd.daemon.events.protocol import MAX_UNIX_TIME
from sightd.daemon.events.zones import ZoneRow, read_zones, zones_csv
from sightd.daemon.web.errors import ApiError
from sightd.daemon.web.routing import VIEWER, Page, Paging, UnixTime, media, new_router
from sightd.daemon.web.services import Services

router = new_router("counts")

TimeZoneName = Annotated[
    str, Query(max_length=64, description="Such as Europe/Paris. Default: the daemon's.")
]


@dataclass
class _Selection:
    by: Period = "day"
    since: UnixTime | None = None
    until: UnixTime | None = None
    camera: str | None = None
    label: str | None = None
    time_zone: TimeZoneName = ""

    @property
    def arguments(self) -> tuple[Period, list[str], float | None, float | None, ZoneInfo | None]:
        cameras = [self.camera] if self.camera else []
        return self.by, cameras, self.since, self.until, _time_zone(self.time_zone)


Selection = Annotated[_Selection, Depends()]


async def _read_counts(wanted: Selection, daemon: Services) -> list[CountRow]:
    """A row that only marks an outage is kept whatever its label."""
    rows = await daemon.disk.run(lambda: read_counts(daemon.state_dir, *wanted.arguments))
    return [row for row in rows if wanted.label in (None, row["label"]) or not row["count"]]


async def _read_zones(wanted: Selection, daemon: Services) -> list[ZoneRow]:
    rows = await daemon.disk.run(lambda: read_zones(daemon.state_dir, *wanted.arguments))
    return [row for row in rows if wanted.label in (None, row["label"])]


Rows = Annotated[list[CountRow], Depends(_read_counts)]
ZoneRows = Annotated[list[ZoneRow], Depends(_read_zones)]


@router.get("/counts", openapi_extra=VIEWER)
async def list_counts(rows: Rows, paging: Paging) -> Page[CountRow]:
    """Line crossings by period, oldest first."""
    return paging.page(rows)


@router.get("/counts.csv", openapi_extra=VIEWER, response_class=Response, responses=media("text/csv"))
async def export_counts(rows: Rows, daemon: Services) -> Response:
    return Response(await daemon.disk.run(counts_csv, rows), media_type="text/csv")


@router.get("/zones", openapi_extra=VIEWER)
async def list_zone_figures(rows: ZoneRows, paging: Paging) -> Page[ZoneRow]:
    """Each zone's visits, dwell and peak occupancy by period, oldest first."""
    return paging.page(rows)


@router.get("/zones.csv", openapi_extra=VIEWER, response_class=Response, responses=media("text/csv"))
async def export_zone_figures(rows: ZoneRows, daemon: Services) -> Response:
    return Response(await daemon.disk.run(zones_csv, rows), media_type="text/csv")


@router.get("/cameras/{camera}/heat", openapi_extra=VIEWER)
async def get_heat_map(
    camera: str, daemon: Services, label: str = "person", since: UnixTime = 0, until: UnixTime = MAX_UNIX_TIME
) -> HeatMap:
    """The seconds that objects of one label stood in each part of the camera's view."""
    if camera not in daemon.cameras.configs:
        daemon.running_camera(camera)
    return await daemon.disk.run(read_heat, daemon.state_dir, camera, label, since, until)


def _time_zone(name: str) -> ZoneInfo | None:
    """None is the daemon's own. Browsers use old names, which `tzdata` has and some systems lack."""
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ApiError(422, "time_zone: no time zone has that name", field="time_zone") from None
