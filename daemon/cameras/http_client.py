"""Getting a camera's URL with aiohttp, from the thread of its connection."""

import asyncio
import os
from collections.abc import Iterator
from functools import cached_property
from socket import gaierror
from ssl import SSLContext, SSLError
from string import punctuation
from urllib.parse import quote, urljoin

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from sightd.daemon.cameras.http_login import HttpLogin
from sightd.daemon.cameras.sources import Source
from sightd.daemon.cameras.tls import describe_socket_error, tls_context
from sightd.daemon.cameras.urls import CameraUrl
from sightd.models.errors import SightdError

MAX_REDIRECTS = 5
STALLED = "the stream stalled"
STATUS_REASONS = {
    400: "it does not understand the request (400): check the port and scheme",
    401: "wrong username or password (401)",
    403: "the camera forbids access (403)",
    404: "no stream at this path (404)",
}


class HttpClient:
    """Gets one URL, again and again on one connection. It logs in only when asked, and uses no proxy."""

    def __init__(self, source: Source, timeout: float) -> None:
        assert source.remote
        self._source, self._url, self._timeout = source, source.remote, timeout
        self._runner = asyncio.Runner()
        self._session: aiohttp.ClientSession | None = None
        self._login: HttpLogin | None = None

    def close(self) -> None:
        with self._runner:
            if self._session:
                self._runner.run(self._session.close())

    def get(self) -> tuple[str, Iterator[bytes]]:
        """The content type, and the body in chunks."""
        response = self._runner.run(self._get())
        return response.headers.get("Content-Type", "").split(";")[0].strip().lower(), self._chunks(response)

    async def _get(self) -> aiohttp.ClientResponse:
        url, is_challenged = self._url, False
        for _ in range(MAX_REDIRECTS + 2):
            response = await self._request(url)
            if response.status == 200:
                return response
            response.close()
            if response.status == 401 and url.username and not is_challenged:
                challenges = response.headers.getall("WWW-Authenticate", [])
                self._login, is_challenged = HttpLogin(url.username, url.password, challenges), True
            elif response.status in (301, 302, 303, 307, 308):
                url = _redirect(url, response.headers.get("Location", ""))
            else:
                raise SightdError(
                    STATUS_REASONS.get(response.status, f"the camera answers {response.status}")
                )
        raise SightdError("it redirects too often")

    async def _request(self, url: CameraUrl) -> aiohttp.ClientResponse:
        self._session = self._session or aiohttp.ClientSession(
            headers={"User-Agent": "sightd", "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )
        target = quote("/" + url.resource.partition("#")[0].removeprefix("/"), safe=punctuation)
        try:
            address = URL(f"{URL(f'{url.scheme}://{url.authority}')}{target}", encoded=True)
            headers = {"Authorization": self._login.authorization(address.raw_path_qs)} if self._login else {}
            ssl = self._tls if url.scheme == "https" else True
            async with asyncio.timeout(self._timeout):
                return await self._session.get(address, headers=headers, ssl=ssl, allow_redirects=False)
        except TimeoutError:
            raise SightdError(f"no answer within {self._timeout:.0f} s") from None
        except aiohttp.ClientConnectionError as error:
            raise SightdError(describe_socket_error(_cause_of(error))) from None
        except (aiohttp.ClientError, ValueError):
            raise SightdError("it does not answer in HTTP: check the host, port and scheme") from None

    @cached_property
    def _tls(self) -> SSLContext:
        return tls_context(self._source)

    def _chunks(self, response: aiohttp.ClientResponse) -> Iterator[bytes]:
        """Until the body ends, for whatever reason but a stall."""
        while chunk := self._runner.run(self._read(response)):
            yield chunk

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        try:
            async with asyncio.timeout(self._timeout):
                return await response.content.readany()
        except TimeoutError:
            raise SightdError(STALLED) from None
        except (aiohttp.ClientError, HttpProcessingError):
            return b""


def _cause_of(error: aiohttp.ClientConnectionError) -> OSError:
    """With the system's own words, which asyncio replaces by the address."""
    cause = error.__cause__
    if isinstance(cause, SSLError | gaierror):
        return cause
    number = getattr(cause, "errno", None)
    return OSError(number, os.strerror(number)) if number else OSError()


def _redirect(url: CameraUrl, location: str) -> CameraUrl:
    try:
        target = CameraUrl.parse(urljoin(url.without_login, location), url.username, url.password)
    except ValueError:
        raise SightdError("it redirects to an address that is not valid") from None
    if target.address[0] != url.address[0] or target.scheme not in (url.scheme, "https"):
        place = f"{target.scheme}://{target.authority}"
        raise SightdError(f"it redirects to {place}: if you trust that address, give it as the source")
    return target
