"""The server of the page and the API. It runs no task or timer unless a client is connected."""

import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from starlette.types import ASGIApp

from sightd.daemon import systemd
from sightd.daemon.config_fields import Address
from sightd.daemon.http import listen
from sightd.daemon.transport.control import Command
from sightd.daemon.transport.web_settings import WebSettings
from sightd.daemon.web.access import page_links, reachable_hosts
from sightd.daemon.web.application import create_application
from sightd.daemon.web.services import PageServices
from sightd.daemon.web.tls import ServerTls

MAX_WEBSOCKET_MESSAGE_BYTES = 1024
STDOUT = 1


class PageServer:
    def __init__(self, settings: WebSettings, services: PageServices) -> None:
        self.commands: dict[str, Command] = {"page": self._page_command}
        self._settings = settings
        self._services = services
        self._access = services.access
        self._access.public_url = settings.public_url
        self._address = settings.address
        hosts = reachable_hosts(settings.address.host)
        self._tls = ServerTls(services.state_dir, hosts) if settings.uses_tls else None

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[str]:
        """Prints the link, and yields the address without the token, which is fit for logs."""
        self.configure(self._settings)
        async with self._services.cleanup as stack:
            stack.callback(self._services.disk.close)
            listener = stack.enter_context(listen(self._address, "the page"))
            self._address = Address(self._address.host, listener.getsockname()[1])
            tls = self._tls.listener if self._tls else None
            await stack.enter_async_context(serve_asgi(create_application(self._services), listener, tls))
            stack.callback(self._access.streams.close, lambda _: True)
            # More people may read a service's journal than its state folder.
            is_public = systemd.is_journal(STDOUT)
            for link in ["`sightd page` prints the link"] if is_public else self._links():
                print(f"Live page: {link}", flush=True)
            yield str(self._address)

    def configure(self, settings: WebSettings) -> None:
        """Also after a renewal: new connections get the certificate that is in the files now."""
        if self._tls:
            self._tls.load(settings)
        self._settings = settings
        self._access.public_url = settings.public_url

    def _links(self) -> list[str]:
        token = self._access.authenticator.page_token.text
        return page_links("https" if self._tls else "http", self._address, token)

    async def _page_command(self) -> list[str]:
        self._access.reread()
        return self._links()


@asynccontextmanager
async def serve_asgi(
    application: ASGIApp, listener: socket.socket, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    """Without `Server.serve`, which takes over the process's signals and wakes ten times a second."""
    logging.getLogger("uvicorn").setLevel(logging.CRITICAL)  # its lines quote paths, and so tokens
    config = uvicorn.Config(
        application,
        http="h11",
        ws="websockets-sansio",
        ws_max_size=MAX_WEBSOCKET_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=0,
    )
    config.load()
    config.ssl = tls
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    try:
        yield
    finally:
        await server.shutdown()
