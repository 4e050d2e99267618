"""Routes for the event log: in pages, or as a stream of server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from sightd.daemon.events.protocol import MAX_INTEGER, encode
from sightd.daemon.events.query import EVENTS_PER_READ
from sightd.daemon.events.schema import known_fields
from sightd.daemon.events.types import StoredEvent
from sightd.daemon.web.errors import ApiError
from sightd.daemon.web.routing import VIEWER, Page, media, new_router, next_url
from sightd.daemon.web.services import PageServices, Services

MAX_STREAMS = 256
POLL_INTERVAL_S = 0.05
KEEP_ALIVE_S = 15

router = new_router("events")

After = Annotated[
    int | None, Query(ge=0, le=MAX_INTEGER, description="The `seq` of the last event you have.")
]


class _EventStreamCount:
    def __init__(self, _: PageServices) -> None:
        self.count = 0


@router.get("/events", openapi_extra=VIEWER)
async def list_events(
    request: Request,
    daemon: Services,
    after: After = None,
    limit: Annotated[int, Query(ge=1, le=EVENTS_PER_READ)] = 100,
) -> Page[StoredEvent]:
    """The stored events, oldest first."""
    batch = await daemon.disk.run(daemon.bus.query.after, after or 0)
    events = [event for _, body in batch.events[:limit] if (event := known_fields(body))]
    through = events[-1]["seq"] or 0 if len(batch.events) > limit else batch.through
    return Page(items=events, next=next_url(request, after=through) if through < batch.latest else None)


@router.get(
    "/events/stream", openapi_extra=VIEWER, response_class=Response, responses=media("text/event-stream")
)
async def stream_events(
    daemon: Services,
    after: After = None,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_INTEGER)] = None,
) -> Response:
    """Each event as it is stored, as JSON, with its `seq` as the id. By default it starts now."""
    if daemon.instance(_EventStreamCount).count >= MAX_STREAMS:
        raise ApiError(503, f"more than the limit of {MAX_STREAMS} event streams")
    latest = daemon.bus.writer.seq
    start = next(seq for seq in (last_event_id, after, latest) if seq is not None)
    # A position past the end is from a log that has been replaced, all of whose events are new.
    messages = _follow(daemon, start if start <= latest else 0)
    return StreamingResponse(messages, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


async def _follow(daemon: PageServices, seq: int) -> AsyncIterator[str]:
    """Reads from the log, so a slow client only falls behind, and nothing is queued for it."""
    writer, streams = daemon.bus.writer, daemon.instance(_EventStreamCount)
    streams.count += 1
    try:
        log_id = writer.log_id
        yield f"id: {seq}\n\n"
        while True:
            keep_alive_at = time.monotonic() + KEEP_ALIVE_S
            while writer.seq <= seq and writer.log_id == log_id and time.monotonic() < keep_alive_at:
                await asyncio.sleep(POLL_INTERVAL_S)
            if writer.log_id != log_id:
                log_id, seq = writer.log_id, 0
            seq, messages = await daemon.disk.run(_read_messages, daemon, seq)
            yield messages or ": keep-alive\n\n"
    finally:
        streams.count -= 1


def _read_messages(daemon: PageServices, seq: int) -> tuple[int, str]:
    """The new position, and the events up to it."""
    batch = daemon.bus.query.after(seq)
    events = filter(None, (known_fields(body) for _, body in batch.events))
    return max(seq, batch.through), "".join(f"id: {each['seq']}\ndata: {encode(each)}\n\n" for each in events)
