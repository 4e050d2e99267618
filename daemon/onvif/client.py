"""Asking a camera's ONVIF Media service for its streams."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from typing import Any

import aiohttp
from onvif import ONVIFError, ONVIFService
from onvif.definition import SERVICES
from yarl import URL
from zeep.exceptions import Error as SoapError
from zeep.exceptions import Fault, TransportError

from sightd.daemon.mistakes import SettingError
from sightd.daemon.onvif.streams import Profile, Streams, propose
from sightd.models.errors import SightdError

DEVICE_PATH = "/onvif/device_service"
TIMEOUT_S = 30
CONNECT_TIMEOUT_S = 5
MAX_PROFILES = 64

_RTSP = {"Stream": "RTP-Unicast", "Transport": {"Protocol": "RTSP"}}
_WRONG_LOGIN = "it refused the username or password; some cameras have separate ONVIF users"

logging.getLogger("zeep").setLevel(logging.CRITICAL)  # it quotes whole answers


async def read_streams(address: str, username: str, password: str) -> Streams:
    """`address` is a device service's URL, or HOST[:PORT]. Nothing is sent to any other host."""
    url = _device_url(address)
    try:
        async with asyncio.timeout(TIMEOUT_S), AsyncExitStack() as stack:
            profiles = await _DeviceClient(url, username, password, stack).profiles()
    except (
        ONVIFError,
        SoapError,
        aiohttp.ClientError,
        OSError,
        AttributeError,
        TypeError,
        ValueError,
    ) as error:
        raise SightdError(f"{url.host}: {_describe(error)}") from None
    if not profiles:
        raise SightdError(f"{url.host}: it lists no video stream; enter its RTSP address instead")
    return propose(profiles)


class _DeviceClient:
    """Not the library's `ONVIFCamera`, which follows a device to any host and unsets the proxy variables."""

    def __init__(self, url: URL, username: str, password: str, stack: AsyncExitStack) -> None:
        self._url, self._username, self._password, self._stack = url, username, password, stack
        # Devices take the login in the SOAP header, or as HTTP digest authentication.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=False),  # they are self-signed, and only digests are sent
            timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT_S),
            middlewares=[self._stay_on_host, aiohttp.DigestAuthMiddleware(username, password)],
        )
        stack.push_async_callback(self._session.close)

    async def profiles(self) -> list[Profile]:
        clock_offset = await self._clock_offset()
        device = await self._service("devicemgmt", self._url, clock_offset)
        capabilities = await device.GetCapabilities({"Category": "Media"})
        media = await self._service("media", self._on_host(capabilities.Media.XAddr), clock_offset)
        profiles = []
        for each in (await media.GetProfiles())[:MAX_PROFILES]:
            if (encoder := each.VideoEncoderConfiguration) and encoder.Resolution:
                stream = await media.GetStreamUri({"StreamSetup": _RTSP, "ProfileToken": each.token})
                profiles.append(_to_profile(each, str(self._on_host(stream.Uri))))
        return profiles

    async def _clock_offset(self) -> timedelta | None:
        """A login is signed with the time, and many cameras' clocks were never set."""
        device = await self._service("devicemgmt", self._url, None)
        with suppress(SoapError, ONVIFError, AttributeError, TypeError, ValueError):
            clock = (await device.authless_GetSystemDateAndTime()).UTCDateTime
            day, time = clock.Date, clock.Time
            moment = datetime(day.Year, day.Month, day.Day, time.Hour, time.Minute, time.Second, tzinfo=UTC)
            return moment - datetime.now(UTC)
        return None

    async def _service(self, name: str, url: URL, clock_offset: timedelta | None) -> Any:
        definition = SERVICES[name]
        service = ONVIFService(
            str(url),
            self._username,
            self._password,
            str(files("onvif") / "wsdl" / definition["wsdl"]),
            no_cache=True,
            dt_diff=clock_offset,
            binding_name=f"{{{definition['ns']}}}{definition['binding']}",
        )
        self._stack.push_async_callback(service.close)
        service.transport.session = self._session
        await service.setup()
        return service

    def _on_host(self, url: str) -> URL:
        """Behind NAT, or after a change of address, a device names a host that is not itself."""
        return URL(url.strip(), encoded=True).with_user(None).with_host(self._url.host or "")

    async def _stay_on_host(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if request.url.host != self._url.host:
            raise SightdError(f"{self._url.host}: it redirects to another host, which is not followed")
        return await send(request)


def _device_url(address: str) -> URL:
    address = address.strip()
    with suppress(ValueError):
        url = URL(address if "://" in address else f"http://{address}")
        if url.scheme in ("http", "https") and url.host and not url.user and " " not in address:
            return url.with_path(DEVICE_PATH) if url.path == "/" else url
    raise SettingError(["address"], "expected the camera's host, HOST:PORT, or the URL of its ONVIF service")


def _to_profile(profile: Any, source: str) -> Profile:
    encoder, video_input = profile.VideoEncoderConfiguration, profile.VideoSourceConfiguration
    return Profile(
        name=profile.Name or profile.token,
        source=source,
        codec=str(encoder.Encoding).lower(),
        width=encoder.Resolution.Width,
        height=encoder.Resolution.Height,
        fps=encoder.RateControl.FrameRateLimit if encoder.RateControl else None,
        video_input=(video_input and video_input.SourceToken) or "",
    )


def _describe(error: BaseException) -> str:
    """In our own words: the library's may quote the device."""
    match error:
        case ONVIFError() if error.__cause__:
            return _describe(error.__cause__)
        case TimeoutError():
            return "it did not answer in time"
        case aiohttp.ClientConnectorDNSError():
            return "its host name is not found"
        case aiohttp.ClientConnectionError() | OSError():
            return "cannot connect to it; check the port, and that ONVIF is turned on in the camera"
        case TransportError(status_code=401 | 403):
            return _WRONG_LOGIN
        case Fault() if (
            "auth" in f"{error.message} {error.code} {list(map(str, error.subcodes or ()))}".lower()
        ):
            return _WRONG_LOGIN
    return "it does not answer as an ONVIF camera does; enter its RTSP address instead"
