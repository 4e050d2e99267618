"""What all routes share: who may call them, the limit on a request, and the form of a list."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field

from sightd.daemon.events.protocol import MAX_INTEGER, MAX_UNIX_TIME
from sightd.daemon.web.auth import Role, Session
from sightd.daemon.web.errors import ApiError

PREFIX = "/api/v1"
MAX_REQUEST_BYTES = 1 << 20
MAX_ITEMS = 10_000

ROLE_KEY = "x-role"
VIEWER = {ROLE_KEY: "viewer"}
"""As a GET route's `openapi_extra`, it opens the route to viewers. An unmarked route is for admins only."""
SHARED = {ROLE_KEY: "share"}
"""Also to the share link of the `object_id` or `alert_seq` that is in the path."""

T = TypeVar("T")

UnixTime = Annotated[float, Field(ge=0, le=MAX_UNIX_TIME)]
ObjectId = Annotated[int, Path(ge=0, le=MAX_INTEGER)]


class Input(BaseModel):
    """A request's body or query."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = None
    """Where the list goes on, relative to the API's base."""


def media(content_type: str) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that answers with something other than JSON."""
    return {200: {"content": {content_type: {}}}}


JPEG = media("image/jpeg")


def next_url(request: Request, **changes: object) -> str:
    path = request.scope["path"].partition(f"{PREFIX}/")[2]
    return f"{path}?{urlencode({**request.query_params, **changes})}"


class _Paging:
    """For a list that is whole in memory."""

    def __init__(self, request: Request, limit: int, offset: int) -> None:
        self._request = request
        self._start, self._stop = offset, offset + limit

    def page(self, items: Sequence[T]) -> Page[T]:
        following = next_url(self._request, offset=self._stop) if self._stop < len(items) else None
        return Page(items=list(items[self._start : self._stop]), next=following)


async def _paging(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=MAX_ITEMS)] = MAX_ITEMS,
    offset: Annotated[int, Query(ge=0, le=MAX_INTEGER)] = 0,
) -> _Paging:
    return _Paging(request, limit, offset)


Paging = Annotated[_Paging, Depends(_paging)]


def new_router(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=GuardedRoute)


class GuardedRoute(APIRoute):
    """Checks the role before anything of the request is parsed."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        options["openapi_extra"] = {ROLE_KEY: "admin", **(options.get("openapi_extra") or {})}
        self.role: Role = options["openapi_extra"][ROLE_KEY]
        super().__init__(path, endpoint, **options)
        if self.role != "admin" and self.methods != {"GET"}:
            raise ValueError(f"{path}: only admins may do anything but GET")

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            require_role(request.auth, self.role, request.path_params)
            return await handle(_as_limited_json(request))

        return guarded


def require_role(session: Session, needed: Role, path_params: Mapping[str, str]) -> None:
    if session.role == "share":
        own = session.model_dump(exclude_none=True)
        if needed != "share" or any(
            name not in own or text != str(own[name]) for name, text in path_params.items()
        ):
            raise ApiError(403, "a share link shows only its own object or alert")
    if session.role == "viewer" and needed == "admin":
        raise ApiError(403, "this needs an admin's token, and this one is a viewer's")


def _as_limited_json(request: Request) -> Request:
    """Every body is JSON, whatever its type says, so that `curl -d` needs no header."""
    received = 0

    async def receive() -> Any:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > MAX_REQUEST_BYTES:
            raise ApiError(413, f"the request is larger than the limit of {MAX_REQUEST_BYTES >> 20} MB")
        return message

    others = [header for header in request.scope["headers"] if header[0] != b"content-type"]
    request.scope["headers"] = [*others, (b"content-type", b"application/json")]
    return Request(request.scope, receive)
