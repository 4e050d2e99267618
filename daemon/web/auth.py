"""Who may use the page: whoever has its link, and no other site.

The token is the first part of every path. A cookie would also be sent to every other port of the same host.
"""

import socket

import psutil
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from sightd.daemon.config_fields import Address
from sightd.daemon.transport.page_token import PageToken
from sightd.daemon.web.static_files import STATIC_DIR

SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
INVALID_TOKEN_HEADERS = {
    # Without a token no style sheet can be fetched, so this page's is inline.
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    # Tells an open page to drop what it shows.
    "Sightd-Token-Invalid": "true",
}


def require_token(token: PageToken) -> Middleware:
    invalid_token_page = (STATIC_DIR / "locked.html").read_text("utf-8")

    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not token.verify(request.rel_url.raw_path[1:].partition("/")[0]):
            raise web.HTTPForbidden(
                text=invalid_token_page, content_type="text/html", headers=INVALID_TOKEN_HEADERS
            )
        if _is_from_another_site(request):
            raise web.HTTPForbidden(text="Other sites may not use this page.")
        return await handler(request)

    return middleware


async def add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in SECURITY_HEADERS.items():
        response.headers.setdefault(name, value)


def page_links(scheme: str, address: Address, token: str) -> list[str]:
    return [f"{scheme}://{Address(host, address.port)}/{token}/" for host in reachable_hosts(address.host)]


def _is_from_another_site(request: web.Request) -> bool:
    """A second check behind the token. Other sites may link to the page, and do nothing else."""
    headers = request.headers
    if request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document":
        return False
    if "Sec-Fetch-Site" in headers:
        return headers["Sec-Fetch-Site"] not in ("same-origin", "none")
    # Browsers send the headers above only to loopback and over TLS.
    return "Origin" in headers and headers["Origin"].partition("://")[2] != request.host


def reachable_hosts(host: str) -> list[str]:
    """A wildcard is no use in a link, so it is replaced by each of the machine's addresses."""
    family = {"0.0.0.0": socket.AF_INET, "::": socket.AF_INET6}.get(host)
    if not family:
        return [host]
    return [
        each.address
        for addresses in psutil.net_if_addrs().values()
        for each in addresses
        if each.family == family and "%" not in each.address
    ]
