"""Routes for access: the caller's own, named tokens, and share links."""

import time

from fastapi import Request
from pydantic import BaseModel, Field

from sightd.daemon.cameras.settings import CameraName
from sightd.daemon.transport import tokens
from sightd.daemon.web.auth import SHARE_HOURS, Session
from sightd.daemon.web.errors import ApiError
from sightd.daemon.web.routes.objects import find_object
from sightd.daemon.web.routing import SHARED, Input, ObjectId, Page, Paging, new_router
from sightd.daemon.web.services import Services

MAX_SHARE_HOURS = 30 * 24

router = new_router("access")


class TokenRequest(Input):
    name: CameraName
    role: tokens.TokenRole


class Token(TokenRequest):
    created: float


class NewToken(TokenRequest):
    token: str
    """Shown only this once."""
    path: str
    """Of its page, from the server's root."""


class ShareRequest(Input):
    hours: float = Field(default=SHARE_HOURS, gt=0, le=MAX_SHARE_HOURS)


class ShareLink(BaseModel):
    path: str
    """From the server's root."""
    url: str
    expires: int


@router.get("/session", openapi_extra=SHARED)
async def get_session(request: Request) -> Session:
    """What the request's own token may do."""
    session: Session = request.auth
    return session


@router.get("/tokens")
async def list_tokens(daemon: Services, paging: Paging) -> Page[Token]:
    stored = await daemon.disk.run(tokens.read_tokens, daemon.state_dir)
    return paging.page(
        [Token(name=name, role=each.role, created=each.created) for name, each in stored.items()]
    )


@router.post("/tokens", status_code=201)
async def add_token(body: TokenRequest, daemon: Services) -> NewToken:
    if body.name in await daemon.disk.run(tokens.read_tokens, daemon.state_dir):
        raise ApiError(409, f"name: a token is named {body.name} already", field="name")
    token = await daemon.disk.run(tokens.add_token, daemon.state_dir, body.name, body.role)
    daemon.access.reread()
    return NewToken(name=body.name, role=body.role, token=token, path=f"{token}/")


@router.delete("/tokens/{name}", status_code=204)
async def revoke_token(name: str, daemon: Services) -> None:
    """End the token's access, and close the streams that it has open."""
    if name not in await daemon.disk.run(tokens.read_tokens, daemon.state_dir):
        raise ApiError(404, "no token has that name")
    await daemon.disk.run(tokens.revoke_token, daemon.state_dir, name)
    daemon.access.reread()


@router.post("/objects/{object_id}/share")
async def share_object(
    object_id: ObjectId, request: Request, daemon: Services, body: ShareRequest | None = None
) -> ShareLink:
    """Make a link that shows this object's pictures and clip to anyone, until it expires."""
    await find_object(object_id, daemon)
    expires = round(time.time() + (body or ShareRequest()).hours * 3600)
    token = daemon.access.authenticator.share_token("object_id", object_id, expires)
    url = daemon.access.public_link(token) or f"{request.url.scheme}://{request.url.netloc}/{token}/"
    return ShareLink(path=f"{token}/", url=url, expires=expires)
