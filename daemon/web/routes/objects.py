"""Routes for reviewing objects: lists, the timeline, images and marks."""

from collections.abc import Sequence
from typing import Annotated, Final, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, BeforeValidator, Field

from sightd.daemon.events.objects import ImageInfo, ObjectFilter, ObjectRecord
from sightd.daemon.events.protocol import MAX_INTEGER
from sightd.daemon.events.query import EventFilter, NameKind
from sightd.daemon.events.types import AlertEvent
from sightd.daemon.identities import Identities
from sightd.daemon.web.errors import ApiError
from sightd.daemon.web.routing import (
    JPEG,
    SHARED,
    VIEWER,
    Input,
    ObjectId,
    Page,
    UnixTime,
    new_router,
    next_url,
)
from sightd.daemon.web.services import PageServices, Services

MAX_OBJECTS = 400
"""In one answer. A very large screen shows about 300."""
ANY_RULE = "*"
NAME_KINDS: Final = ("camera", "label", "zone", "rule")

router = new_router("objects")

Id = Annotated[int, Field(ge=0, le=MAX_INTEGER)]
Mark = Literal["right", "wrong"]


class FilterQuery(Input):
    camera: str | None = None
    label: str | None = None
    zone: str | None = None
    alert: str | None = None
    """The name of a rule that fired, or `*` for any."""
    mark: Literal["right", "wrong", "none", "kept"] | None = None
    since: UnixTime | None = None
    until: UnixTime | None = None

    def to_filter(self) -> ObjectFilter:
        return ObjectFilter(
            cameras=[self.camera] if self.camera else [],
            labels=[self.label] if self.label else [],
            zones=[self.zone] if self.zone else [],
            rules=[self.alert] if self.alert and self.alert != ANY_RULE else [],
            has_alert=self.alert == ANY_RULE,
            mark=None if self.mark == "kept" else self.mark,
            kept=self.mark == "kept",
            since=self.since,
            until=self.until,
        )


class ListQuery(FilterQuery):
    before: Id | None = None
    after: Id | None = None
    limit: int = Field(default=50, ge=1, le=MAX_OBJECTS)


class ObjectsQuery(ListQuery):
    ids: Annotated[list[Id], BeforeValidator(lambda texts: ",".join(texts).split(",") if texts else [])] = (
        Field(default=[], max_length=MAX_OBJECTS)
    )
    """Just these objects, whatever the other parameters say."""


class ActivityQuery(FilterQuery):
    bin_s: float = Field(ge=1, le=1e9)


class Marking(Input):
    mark: Mark | None


class Image(BaseModel):
    url: str
    """It changes when a better image replaces this one."""
    box: list[float]


class SeenObject(BaseModel):
    id: int
    camera: str
    label: str
    identity: str | None = None
    top_score: float
    time: float
    start_time: float
    end_time: float | None
    cut_short: bool
    """Whether the object may have stayed longer than sightd could see."""
    triggered: bool = False
    """Whether it came from outside, such as a doorbell, and no model found it."""
    stationary: bool
    zones: list[str]
    dwell: dict[str, float]
    snapshot: Image | None
    scene: Image | None
    alerts: list[str]
    mark: Mark | None
    kept: bool
    expired: bool


class ActivityResponse(BaseModel):
    objects: list[int]
    alerts: list[int]


@router.get("/objects", openapi_extra=VIEWER)
async def list_objects(
    query: Annotated[ObjectsQuery, Query()], request: Request, daemon: Services
) -> Page[SeenObject]:
    """The objects that match, newest first."""
    objects = daemon.bus.objects
    if query.ids:
        return Page(items=describe_objects(await daemon.disk.run(objects.get_many, query.ids), daemon))
    records = await daemon.disk.run(objects.page, query.to_filter(), query.limit, query.before, query.after)
    return _page(records, query, request, daemon)


@router.get("/marks", openapi_extra=VIEWER)
async def list_marked_objects(
    query: Annotated[ListQuery, Query()], request: Request, daemon: Services
) -> Page[SeenObject]:
    """A camera's marked objects, also those that have expired."""
    objects = daemon.bus.objects
    source = daemon.settings.current.identities.camera_id(query.camera) if query.camera else None
    marked = await daemon.disk.run(objects.marked, source, limit=query.limit, before=query.before)
    ids = [record["event"]["id"] for record in marked if record["event"]["id"] > (query.after or 0)]
    # A mark holds the object as it was then; the event log may know more.
    return _page(await daemon.disk.run(objects.get_many, ids), query, request, daemon)


@router.get("/camera-alerts", openapi_extra=VIEWER)
async def list_camera_alerts(
    query: Annotated[ListQuery, Query()], request: Request, daemon: Services
) -> Page[AlertEvent]:
    """Alerts about a camera and no object, such as outages, newest first."""
    wanted = EventFilter([query.camera] if query.camera else [], since=query.since, until=query.until)
    rule = None if query.alert == ANY_RULE else query.alert
    alerts = await daemon.disk.run(daemon.bus.query.camera_alerts, wanted, rule, query.limit)
    is_full = len(alerts) == query.limit
    return Page(items=alerts, next=next_url(request, until=alerts[-1]["time"]) if is_full else None)


@router.get("/alerts/{alert_seq}", openapi_extra=SHARED)
async def get_alert(alert_seq: ObjectId, daemon: Services) -> AlertEvent:
    """As it was stored, with the names of that time."""
    if alert := await daemon.disk.run(daemon.bus.query.alert, alert_seq):
        return alert
    raise ApiError(404, f"the event log has no alert {alert_seq}")


@router.get("/alerts/{alert_seq}/picture.jpg", openapi_extra=SHARED, response_class=Response, responses=JPEG)
async def get_alert_picture(alert_seq: ObjectId, daemon: Services) -> Response:
    """The picture that was sent with an alert."""
    return _jpeg(await daemon.disk.run(daemon.bus.query.alert_image, await get_alert(alert_seq, daemon)))


@router.get("/choices", openapi_extra=VIEWER)
async def get_choices(daemon: Services) -> dict[NameKind, list[str]]:
    """The names that the event log holds, by which objects can be filtered."""
    return {kind: await daemon.disk.run(daemon.bus.query.names, kind) for kind in NAME_KINDS}


@router.get("/timeline", openapi_extra=VIEWER)
async def get_timeline(
    query: Annotated[ActivityQuery, Query()], daemon: Services
) -> dict[str, ActivityResponse]:
    """By camera, how many objects were present in each `bin_s` seconds from `since` to `until`."""
    timelines = await daemon.disk.run(daemon.bus.objects.timeline, query.to_filter(), query.bin_s)
    return {camera: ActivityResponse(**activity) for camera, activity in timelines.items()}


@router.get("/objects/{object_id}", openapi_extra=SHARED)
async def get_object(object_id: ObjectId, daemon: Services) -> SeenObject:
    return describe_objects([await find_object(object_id, daemon)], daemon)[0]


@router.get(
    "/objects/{object_id}/snapshot.jpg", openapi_extra=SHARED, response_class=Response, responses=JPEG
)
async def get_snapshot(object_id: ObjectId, daemon: Services) -> Response:
    """The object's best picture, cropped."""
    return _jpeg(await daemon.disk.run(daemon.bus.objects.snapshot, object_id))


@router.get("/objects/{object_id}/scene.jpg", openapi_extra=SHARED, response_class=Response, responses=JPEG)
async def get_scene(object_id: ObjectId, daemon: Services) -> Response:
    """The object in its whole frame."""
    scene = await daemon.disk.run(daemon.bus.objects.scene, object_id)
    return _jpeg(scene.jpeg if scene else None)


@router.put("/objects/{object_id}/mark")
async def set_mark(object_id: ObjectId, body: Marking, daemon: Services) -> Marking:
    """Mark the object right or wrong, for the camera to learn from. Null takes the mark away."""
    await find_object(object_id, daemon)
    await daemon.disk.run(daemon.bus.feedback.mark, object_id, body.mark == "right" if body.mark else None)
    await daemon.cameras.refresh_false_positives()
    return body


async def find_object(object_id: int, daemon: PageServices) -> ObjectRecord:
    if record := await daemon.disk.run(daemon.bus.objects.get, object_id):
        return record
    raise ApiError(404, f"the event log has no object {object_id}")


def describe_objects(records: Sequence[ObjectRecord], daemon: PageServices) -> list[SeenObject]:
    return [_describe(record, daemon.settings.current.identities) for record in records]


def _page(
    records: Sequence[ObjectRecord], query: ListQuery, request: Request, daemon: PageServices
) -> Page[SeenObject]:
    following = next_url(request, before=records[-1]["event"]["id"]) if len(records) == query.limit else None
    return Page(items=describe_objects(records, daemon), next=following)


def _describe(record: ObjectRecord, identities: Identities) -> SeenObject:
    event = record["event"]
    # A mark may be from before cameras had ids, and so under a name that nothing else remembers.
    is_known = record["expired"] and record["source"] in identities.cameras
    camera = identities.camera_name(record["source"]) if is_known else event["camera"]
    return SeenObject.model_validate(
        {
            **event,
            "camera": camera,
            "cut_short": bool(event.get("interrupted") or event.get("cut_short")),
            "snapshot": _image(event["id"], "snapshot", record["snapshot"]),
            "scene": _image(event["id"], "scene", record["scene"]),
            "alerts": record["rules"],
            "mark": {True: "right", False: "wrong", None: None}[record["right"]],
            "kept": record["kept"],
            "expired": record["expired"],
        }
    )


def _image(object_id: int, kind: str, info: ImageInfo | None) -> Image | None:
    return Image(url=f"objects/{object_id}/{kind}.jpg?{info['number']}", box=info["box"]) if info else None


def _jpeg(data: bytes | None) -> Response:
    if not data:
        raise ApiError(404, "no such image is stored")
    return Response(data, media_type="image/jpeg")
