"""The page's server. It runs no task or timer unless a browser is connected."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from sightd.daemon import systemd
from sightd.daemon.cameras.registry import CameraRegistry
from sightd.daemon.config_fields import Address
from sightd.daemon.http import serve_http
from sightd.daemon.transport.control import Command
from sightd.daemon.transport.page_token import PageToken
from sightd.daemon.web.alerts import AlertRoutes, AlertRules
from sightd.daemon.web.auth import add_security_headers, page_links, reachable_hosts, require_token
from sightd.daemon.web.cameras import CameraRoutes
from sightd.daemon.web.clips import ClipRoutes
from sightd.daemon.web.counts import CountRoutes
from sightd.daemon.web.learning import Finetuning, LearningRoutes
from sightd.daemon.web.objects import ObjectRoutes
from sightd.daemon.web.requests import DiskExecutor, confine_errors
from sightd.daemon.web.settings import WebSettings
from sightd.daemon.web.static_files import static_routes
from sightd.daemon.web.tls import ServerTls

MAX_REQUEST_BYTES = 1 << 20
STDOUT = 1


@dataclass(frozen=True)
class PageServices:
    """All that the page may use of the daemon, beside the state folder."""

    cameras: CameraRegistry
    finetuning: Finetuning
    alerts: AlertRules
    worker_count: Callable[[], int]
    storage_error: Callable[[], str | None]
    count_exception: Callable[[], None]


class PageServer:
    def __init__(self, settings: WebSettings, services: PageServices) -> None:
        self.commands: dict[str, Command] = {"page": self._page_command}
        self._settings = settings
        self._services = services
        self._address: Address = settings.address
        self._token = PageToken(services.cameras.state_dir)
        hosts = reachable_hosts(settings.address.host)
        self._tls = ServerTls(services.cameras.state_dir, hosts) if settings.uses_tls else None
        self._disk = DiskExecutor()
        self._learning = LearningRoutes(services.cameras, services.finetuning, services.count_exception)
        self._camera_routes = CameraRoutes(
            services.cameras, self._learning, services.worker_count, services.storage_error
        )

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[str]:
        """Prints the link, and yields the address without the token, which is fit for logs."""
        self.configure(self._settings)
        async with AsyncExitStack() as stack:
            stack.callback(self._disk.close)
            stack.push_async_callback(self._learning.close)
            tls = self._tls.listener if self._tls else None
            server = serve_http(self._application(), self._settings.address, "the page", tls)
            self._address = await stack.enter_async_context(server)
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

    def _application(self) -> web.Application:
        cameras = self._services.cameras
        application = web.Application(
            middlewares=[require_token(self._token), confine_errors(self._services.count_exception)],
            client_max_size=MAX_REQUEST_BYTES,
        )
        application.on_response_prepare.append(add_security_headers)
        application.add_routes(
            [
                *static_routes(),
                *self._camera_routes.routes(),
                *self._learning.routes(),
                *ObjectRoutes(cameras, self._disk).routes(),
                *ClipRoutes(cameras.state_dir, self._disk).routes(),
                *AlertRoutes(self._services.alerts).routes(),
                *CountRoutes(cameras.state_dir, self._disk).routes(),
            ]
        )
        return application

    def _links(self) -> list[str]:
        return page_links("https" if self._tls else "http", self._address, self._token.text)

    async def _page_command(self) -> list[str]:
        earlier = self._token.text
        self._token.reread()
        if self._token.text != earlier:
            await self._camera_routes.close_streams()
        return self._links()
