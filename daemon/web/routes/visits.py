"""Routes for reviewing by visit, and for marking visits as seen."""

from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel, Field

from sightd.daemon.events import visits
from sightd.daemon.events.protocol import MAX_INTEGER
from sightd.daemon.web.routes.objects import Id, SeenObject, describe_objects
from sightd.daemon.web.routing import VIEWER, Input, Page, UnixTime, new_router, next_url
from sightd.daemon.web.services import PageServices, Services

MAX_VISITS = 200
MAX_HIGHLIGHTS = 4

router = new_router("visits")


class VisitSelection(Input):
    camera: str | None = None
    since: UnixTime | None = None
    until: UnixTime | None = None
    """With `since`, the period in which the objects appeared."""
    first: Id = 0
    last: Id = MAX_INTEGER
    """With `first`, the range of the objects' ids."""

    def to_filter(self, only_new: bool = False) -> visits.VisitFilter:
        return visits.VisitFilter(self.camera, self.since, self.until, self.first, self.last, only_new)


class VisitsQuery(VisitSelection):
    new: bool = False
    """Only objects that are not marked as seen."""
    limit: int = Field(default=50, ge=1, le=MAX_VISITS)
    before: Id | None = None
    before_alerted: bool = False
    """With `before`, the last visit of the page before. `next` sets both."""


class Seen(VisitSelection):
    seen: bool


class VisitResponse(BaseModel):
    camera: str
    first: int
    last: int
    """With `first`, the range of its objects' ids."""
    start_time: float
    end_time: float
    ongoing: bool
    lasted_longer: bool
    """Whether an object stayed on after `end_time`, as a parked car does."""
    labels: dict[str, int]
    """How many objects have each."""
    alerts: list[str]
    seen: bool
    highlights: list[SeenObject]
    """A few of its objects: those with an alert, and then those that stayed longest."""


class VisitPage(Page[VisitResponse]):
    total: int
    alerted: int
    """With `total`, the visits on all pages."""
    last: int | None
    """The highest id of their objects."""
    complete: bool
    """False if there are too many objects, and the oldest were left out."""


@router.get("/visits", openapi_extra=VIEWER)
async def list_visits(
    query: Annotated[VisitsQuery, Query()], request: Request, daemon: Services
) -> VisitPage:
    """Objects that overlap in time on a camera, as one item. Alerts come first, and then the newest."""
    found, is_complete = await daemon.disk.run(
        visits.read_visits, daemon.state_dir, query.to_filter(query.new)
    )
    last = max((visit.members[-1].id for visit in found), default=None)
    rest = found
    if query.before is not None:
        rest = [visit for visit in found if visit.rank < (query.before_alerted, query.before)]
    listed = rest[: query.limit]
    following = None
    if len(rest) > len(listed):
        is_alerted, first = listed[-1].rank
        following = next_url(request, last=last, before=first, before_alerted=is_alerted)
    return VisitPage(
        items=await _describe(listed, daemon),
        next=following,
        total=len(found),
        alerted=sum(visit.rank[0] for visit in found),
        last=last,
        complete=is_complete,
    )


@router.put("/visits/seen", status_code=204)
async def mark_seen(body: Seen, daemon: Services) -> None:
    """Mark the matching objects as seen or new. For one visit, give its `camera`, `first` and `last`."""
    await daemon.disk.run(visits.set_seen, daemon.state_dir, body.to_filter(), body.seen)


async def _describe(listed: list[visits.Visit], daemon: PageServices) -> list[VisitResponse]:
    highlights = [_highlights(visit) for visit in listed]
    records = await daemon.disk.run(daemon.bus.objects.get_many, [each for ids in highlights for each in ids])
    objects = {each.id: each for each in describe_objects(records, daemon)}
    return [
        VisitResponse(
            camera=visit.camera,
            first=visit.members[0].id,
            last=visit.members[-1].id,
            start_time=visit.start,
            end_time=visit.end,
            ongoing=any(member.is_open and not member.is_capped for member in visit.members),
            lasted_longer=any(member.is_capped for member in visit.members),
            labels=visit.labels,
            alerts=visit.rules,
            seen=all(member.is_seen for member in visit.members),
            highlights=[objects[each] for each in ids if each in objects],
        )
        for visit, ids in zip(listed, highlights, strict=True)
    ]


def _highlights(visit: visits.Visit) -> list[int]:
    ranked = sorted(visit.members, key=lambda member: (not member.rules, member.start - member.end))
    return [member.id for member in ranked[:MAX_HIGHLIGHTS]]
