"""The route that says when cameras were not watching, so that a chart doesn't show those times as zero."""

from pydantic import BaseModel

from sightd.daemon.events.coverage import first_watched
from sightd.daemon.events.figures import FigureQuery, PeriodRow, period_rows
from sightd.daemon.events.layout import events_database
from sightd.daemon.events.naming import camera_ids, read_identities
from sightd.daemon.web.routes.counts import Selection
from sightd.daemon.web.routing import VIEWER, new_router
from sightd.daemon.web.services import Services

router = new_router("counts")


class Coverage(BaseModel):
    first_watched: float
    incomplete: list[PeriodRow]
    """The periods since then with an outage or dropped frames."""


@router.get("/coverage", openapi_extra=VIEWER)
async def get_coverage(wanted: Selection, daemon: Services) -> dict[str, Coverage]:
    """For each camera that has ever been watched, the times in which it was not."""

    def read() -> dict[str, Coverage]:
        identities = read_identities(daemon.state_dir)
        by, names, since, until, zone = wanted.arguments
        query = FigureQuery(by, camera_ids(identities, names), since, until, zone)
        with events_database(daemon.state_dir).reading() as db:
            return {
                identities.camera_name(camera): Coverage(
                    first_watched=first,
                    incomplete=[row for _, row in period_rows(db, camera, (), query, identities)],
                )
                for camera, first in first_watched(db).items()
                if not query.cameras or camera in query.cameras
            }

    return await daemon.disk.run(read)
