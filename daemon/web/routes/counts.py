"""Routes for the counts of line crossings."""

from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fastapi import Depends, Query, Response

from sightd.daemon.events.counts import CountRow, counts_csv, read_counts
from sightd.daemon.events.periods import Period
from sightd.daemon.web.routing import VIEWER, Page, Paging, UnixTime, media, new_router
from sightd.daemon.web.services import Services

router = new_router("counts")

TimeZoneName = Annotated[
    str, Query(max_length=64, description="Such as Europe/Paris. Default: the daemon's.")
]


async def _read_rows(
    daemon: Services,
    by: Period = "day",
    since: UnixTime | None = None,
    until: UnixTime | None = None,
    camera: str | None = None,
    label: str | None = None,
    time_zone: TimeZoneName = "",
) -> list[CountRow]:
    def read() -> list[CountRow]:
        rows = read_counts(
            daemon.state_dir, by, [camera] if camera else [], since, until, _time_zone(time_zone)
        )
        return [row for row in rows if label in (None, row["label"]) or not row["count"]]

    return await daemon.disk.run(read)


Rows = Annotated[list[CountRow], Depends(_read_rows)]


@router.get("/counts", openapi_extra=VIEWER)
async def list_counts(rows: Rows, paging: Paging) -> Page[CountRow]:
    """Line crossings by period, oldest first."""
    return paging.page(rows)


@router.get("/counts.csv", openapi_extra=VIEWER, response_class=Response, responses=media("text/csv"))
async def export_counts(rows: Rows, daemon: Services) -> Response:
    return Response(await daemon.disk.run(counts_csv, rows), media_type="text/csv")


def _time_zone(name: str) -> ZoneInfo | None:
    """None, which is the daemon's own, if this machine doesn't know the name."""
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None
