"""Serving an aiohttp application, and the one for monitoring: /metrics and /healthz."""

import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from sightd.daemon.config_fields import Address
from sightd.models.errors import SightdError


def metrics_app(registry: CollectorRegistry, health: Callable[[], dict[str, Any]]) -> web.Application:
    async def scrape(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(registry), headers={"Content-Type": content_type})

    async def check(request: web.Request) -> web.Response:
        report = health()
        return web.json_response(report, status=200 if report["healthy"] else 503)

    application = web.Application()
    application.add_routes([web.get("/metrics", scrape), web.get("/healthz", check)])
    return application


def listen(address: Address, purpose: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except (OSError, TypeError) as error:  # TypeError: a host name that can't be encoded
        code = getattr(error, "errno", None) or 0
        reason = os.strerror(code) if code > 0 else "unknown host"
        raise SightdError(f"cannot listen for {purpose} on {address}: {reason}") from error
    # Connections inherit this. asyncio sets it only on sockets that were made with IPPROTO_TCP.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


@asynccontextmanager
async def serve_http(application: web.Application, address: Address, purpose: str) -> AsyncIterator[Address]:
    """Yields the address with the port that was really bound."""
    listener = listen(address, purpose)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield Address(address.host, listener.getsockname()[1])
    finally:
        await runner.cleanup()
