"""Installing a network. Only `sightd models fetch` and the page's button call this: never sightd unasked."""

import asyncio
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp

from sightd.models.errors import SightdError, suggest
from sightd.models.files import atomic_write
from sightd.models.network.store import DEFAULT_NETWORK, DOWNLOADS, network_folders

TIMEOUT_S = 30
MAX_DOWNLOAD_BYTES = 64 << 20
_TOO_LARGE = f"it is larger than {MAX_DOWNLOAD_BYTES >> 20} MB"

OnProgress = Callable[[int, int | None], None]
"""Takes the bytes received so far, and the total if the server gave it."""


def fetch(name: str | None = None, source: Path | None = None, on_progress: OnProgress | None = None) -> Path:
    """Install a network from its makers, or from the file `source`, and make it the default.

    Nothing is stored unless its SHA-256 is the pinned one. Without `name`, a file may be any known network.
    """
    name = name and name.lower().replace("_", "-")
    if name is not None and name not in DOWNLOADS:
        raise SightdError(f"network {name}: expected {', '.join(DOWNLOADS)}{suggest(name, DOWNLOADS)}")
    folder = _make_folder()
    if source is not None:
        name, data = _read_known_file(source, name)
    else:
        name = name or DEFAULT_NETWORK
        data = _read_installed(folder / f"{name}.onnx", name) or _download(name, on_progress)
    path = folder / f"{name}.onnx"
    atomic_write(path, data)  # Also when it was there already: the latest file is the default.
    with suppress(OSError):
        path.chmod(0o644)
    return path


def _make_folder() -> Path:
    """Readable by all whatever the umask, because the service runs as another user."""
    folder = network_folders()[0]
    try:
        for missing in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
            missing.mkdir(exist_ok=True)
            missing.chmod(0o755)
    except OSError as error:
        raise SightdError(f"cannot write {folder}: {error.strerror}") from error
    if not os.access(folder, os.W_OK):
        raise SightdError(f"cannot write {folder}: Permission denied")
    return folder


def _identify(data: bytes) -> str | None:
    digest = hashlib.sha256(data).hexdigest()
    return next((name for name, download in DOWNLOADS.items() if download.sha256 == digest), None)


def _read_installed(path: Path, name: str) -> bytes | None:
    """None if it is missing or damaged."""
    with suppress(SightdError):
        return _read_known_file(path, name)[1]
    return None


def _read_known_file(path: Path, expected: str | None) -> tuple[str, bytes]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_DOWNLOAD_BYTES)
    except OSError as error:
        raise SightdError(f"cannot read {path}: {error.strerror}") from error
    name = _identify(data)
    if name is None:
        wanted = expected or " or ".join(DOWNLOADS)
        problem = f"{path} is not {wanted}: its SHA-256 is not the pinned one"
        raise SightdError(f"{problem}; to use a network of your own, pass `--network {path}`")
    if expected not in (None, name):
        raise SightdError(f"{path} is {name}, not {expected}")
    return name, data


def _download(name: str, on_progress: OnProgress | None) -> bytes:
    url = DOWNLOADS[name].url
    try:
        data = asyncio.run(_receive(url, on_progress))
    except (OSError, ValueError, aiohttp.ClientError) as error:
        problem = f"cannot download {name} from {urlsplit(url).hostname}: {_reason(error)}"
        raise SightdError(f"{problem}; try again, or get {url} elsewhere and pass it with --from") from error
    if _identify(data) != name:
        raise SightdError(f"the download of {name} does not have the pinned SHA-256, so it was discarded")
    return data


async def _receive(url: str, on_progress: OnProgress | None) -> bytes:
    """It follows redirects, and uses the proxy that the environment names."""
    data = bytearray()
    timeout = aiohttp.ClientTimeout(connect=TIMEOUT_S, sock_read=TIMEOUT_S)
    async with (
        aiohttp.ClientSession(timeout=timeout, trust_env=True, raise_for_status=True) as session,
        session.get(url, headers={"Accept-Encoding": "identity"}, middlewares=[_without_login]) as response,
    ):
        total = response.content_length
        if (total or 0) > MAX_DOWNLOAD_BYTES:
            raise OSError(_TOO_LARGE)
        async for chunk in response.content.iter_any():
            data += chunk
            if len(data) > MAX_DOWNLOAD_BYTES:
                raise OSError(_TOO_LARGE)
            if on_progress:
                on_progress(len(data), total)
    return bytes(data)


async def _without_login(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """With `trust_env`, aiohttp would also send the default login of ~/.netrc."""
    request.headers.popall("Authorization", None)
    return await send(request)


def _reason(error: Exception) -> str:
    match error:
        case aiohttp.TooManyRedirects():
            return "it redirects too often"
        case aiohttp.ClientResponseError():
            return f"HTTP status {error.status}"
        case aiohttp.ClientPayloadError():
            return "the connection was cut"
        case TimeoutError():
            return "timed out"
        case aiohttp.ClientConnectorError(os_error=ConnectionError(errno=int(number))):
            return os.strerror(number)
    cause = error.__cause__ or error
    return " ".join(str(getattr(cause, "strerror", None) or cause).split())[:200]
