"""What every request passes through: its token is checked, and its failure is confined to it.

The token is a bearer token, or else the first part of the path, since a browser can add no header to the
request for an image or a WebSocket. A cookie would also be sent to every other port of the same host.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from fastapi.responses import HTMLResponse, RedirectResponse, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sightd.daemon.web.auth import Authenticator
from sightd.daemon.web.errors import ApiError, describe_exception
from sightd.daemon.web.static_files import STATIC_DIR

log = logging.getLogger(__name__)

SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; media-src 'self' blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
INVALID_TOKEN_HEADERS = {
    "WWW-Authenticate": "Bearer",
    # Without a token no style sheet can be fetched, so the locked page's is inline.
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    # Tells an open page to drop what it shows. A proxy's own 401 doesn't have it.
    "Sightd-Token-Invalid": "true",
}


class OpenStreams:
    """The requests that only read, and may go on for ever."""

    def __init__(self) -> None:
        self.tokens: dict[asyncio.Timeout, str] = {}

    def close(self, should_close: Callable[[str], bool]) -> None:
        for deadline, token in self.tokens.items():
            if should_close(token) and not deadline.expired():
                deadline.reschedule(0)


class AccessMiddleware:
    """Puts the token's `Session` in the scope, as `auth`. Each route then checks its role."""

    def __init__(
        self,
        app: ASGIApp,
        authenticator: Authenticator,
        streams: OpenStreams,
        count_exception: Callable[[], None],
    ) -> None:
        self._app = app
        self._authenticator = authenticator
        self._streams = streams
        self._count_exception = count_exception
        self._locked_page = (STATIC_DIR / "locked.html").read_text("utf-8")
        self._logged: set[tuple[object, type]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            if message["type"].endswith("http.response.start"):
                headers = MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = await self._serve(scope, receive, send_with_headers)
        if refusal and not has_answered:
            with suppress(OSError):
                await refusal(scope, receive, send_with_headers)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> Response | None:
        """Returns the answer, if the application did not give one."""
        token = _take_token(scope)
        scope["auth"] = self._authenticator.session_of(token)
        if not scope["auth"]:
            return self._invalid_token(scope)
        if _is_from_another_site(scope):
            return ApiError(403, "other sites may not use this page").response()
        if scope["path"] == f"/{token}":
            return RedirectResponse(f"./{token}/", 302)  # relative, since a proxy may have added a prefix
        deadline = asyncio.timeout(None)
        try:
            async with deadline:
                if scope.get("method", "GET") == "GET":  # a change is never cut off halfway
                    self._streams.tokens[deadline] = token
                await self._app(scope, receive, send)
        except (ClientDisconnect, ConnectionError):
            return ApiError(400, "the connection was lost").response()
        except Exception as error:  # noqa: BLE001
            if not deadline.expired():
                return self._report(scope, error)
            if self._authenticator.session_of(token):
                return ApiError(503, "sightd is stopping").response()
            return self._invalid_token(scope)
        finally:
            self._streams.tokens.pop(deadline, None)
        return None

    def _invalid_token(self, scope: Scope) -> Response:
        if "/api/" not in scope["path"]:
            return HTMLResponse(self._locked_page, 401, INVALID_TOKEN_HEADERS)
        message = "the token is missing, wrong, revoked or expired; send it as `Authorization: Bearer TOKEN`"
        return ApiError(401, message, headers=INVALID_TOKEN_HEADERS).response()

    def _report(self, scope: Scope, error: Exception) -> Response:
        route = getattr(scope.get("route"), "path", None)  # its pattern, which holds no token
        if (route, type(error)) not in self._logged:  # an open page repeats its requests every second
            self._logged.add((route, type(error)))
            log.error("the request for %s failed", route, exc_info=error)
        self._count_exception()
        return ApiError(500, describe_exception(error)).response()


def _take_token(scope: Scope) -> str:
    """A token in the path becomes the root path, which routes don't see."""
    first: str = scope["path"][1:].partition("/")[0]
    if first != "api":
        scope["root_path"] = f"/{first}"
        return first
    scheme, _, token = Headers(scope=scope).get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _is_from_another_site(scope: Scope) -> bool:
    """A second check behind the token. Other sites may link to the page, and do nothing else."""
    headers = Headers(scope=scope)
    if scope.get("method") == "GET" and headers.get("Sec-Fetch-Dest") == "document":
        return False
    if "Sec-Fetch-Site" in headers:
        return headers["Sec-Fetch-Site"] not in ("same-origin", "none")
    # Browsers send the headers above only to loopback and over TLS.
    return "Origin" in headers and headers["Origin"].partition("://")[2] != headers.get("Host")
