"""Video over HTTP: MJPEG, a single JPEG that is polled, or any container that can be read as a stream.

FFmpeg's own client has no SHA-256 digest login, and does not say why a certificate was refused.
"""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

from av.container import InputContainer

from sightd.daemon.cameras.http_client import HttpClient
from sightd.daemon.cameras.sources import NO_PROBING, Source
from sightd.models.errors import SightdError
from sightd.pipeline.video import open_container

MAX_JPEG_BYTES = 32 << 20

_JPEG_START, _JPEG_END, _START_OF_SCAN = b"\xff\xd8\xff", b"\xff\xd9", 0xDA
_JPEG_TYPES = ("image/jpeg", "image/jpg", "image/pjpeg")


class HttpVideo:
    """`poll_interval` gives the seconds between requests, if the URL turns out to be of a single JPEG."""

    def __init__(
        self, source: Source, timeout: float, poll_interval: Callable[[], float], stopping: threading.Event
    ) -> None:
        self.is_polled = False
        self._client = HttpClient(source, timeout)
        self._poll_interval, self._stopping = poll_interval, stopping

    def open(self, cleanup: ExitStack) -> InputContainer:
        cleanup.enter_context(closing(self._client))
        content_type, body = self._get()
        first = next(body, b"")
        body = itertools.chain([first], body)
        if first.startswith(b"#EXTM3U") or "mpegurl" in content_type or "dash+xml" in content_type:
            raise SightdError("HLS and DASH are not supported: use the camera's RTSP or MJPEG address")
        is_jpeg = content_type in _JPEG_TYPES or first.startswith(_JPEG_START)
        if is_jpeg or content_type.startswith("multipart/") or first.lstrip().startswith(b"--"):
            parts = map(_multipart_part, self._jpegs(body, may_poll=is_jpeg))
            return open_container(_ChunkReader(parts), format="mpjpeg", container_options=NO_PROBING)
        if content_type.startswith(("text/", "image/", "application/json", "application/xml")):
            raise SightdError(f"it sends {content_type[:40]!r}, which is not video or a JPEG")
        # The whitelist keeps a playlist from sending FFmpeg to other hosts or to local files.
        options = {"analyzeduration": "500000", "fpsprobesize": "0", "protocol_whitelist": "none"}
        return open_container(_ChunkReader(body), options=options)

    def _jpegs(self, body: Iterator[bytes], *, may_poll: bool) -> Iterator[bytes]:
        while True:
            requested_at, count = time.monotonic(), 0
            for jpeg in split_jpegs(body):
                count += 1
                yield jpeg
            if count != 1 or not may_poll:
                return
            self.is_polled = True
            if self._stopping.wait(requested_at + self._poll_interval() - time.monotonic()):
                return
            _, body = self._get()

    def _get(self) -> tuple[str, Iterator[bytes]]:
        """The body ends when the connection is stopped, or one without any JPEG would be read for ever."""
        content_type, body = self._client.get()
        return content_type, itertools.takewhile(lambda _: not self._stopping.is_set(), body)


def split_jpegs(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Each JPEG in a stream, as soon as it is whole. Cameras get boundaries and lengths wrong too often."""
    data = bytearray()
    searched = 0
    for chunk in chunks:
        data += chunk
        while (start := data.find(_JPEG_START)) >= 0:
            del data[:start]
            scan = _start_of_scan(data)
            if scan is None:
                break
            end = data.find(_JPEG_END, max(scan, searched))
            following = data.find(_JPEG_START, max(scan, searched), end if end >= 0 else len(data))
            if end < 0 and following < 0:
                searched = len(data) - len(_JPEG_START)
                break
            length = following if following >= 0 else end + len(_JPEG_END)
            yield bytes(data[:length])
            del data[:length]
            searched = 0
        else:
            del data[: -len(_JPEG_START)]
        if len(data) > MAX_JPEG_BYTES:
            raise SightdError(f"it sends an image larger than the limit of {MAX_JPEG_BYTES >> 20} MB")


def _start_of_scan(jpeg: bytearray) -> int | None:
    """The offset after the headers, which may hold a whole thumbnail; None if they are incomplete."""
    offset = 2
    while offset + 4 <= len(jpeg):
        if jpeg[offset] != 0xFF or jpeg[offset + 1] == _START_OF_SCAN:
            return offset
        is_padding = jpeg[offset + 1] == 0xFF
        offset += 1 if is_padding else 2 + int.from_bytes(jpeg[offset + 2 : offset + 4])
    return None


def _multipart_part(jpeg: bytes) -> bytes:
    return b"\r\n--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b" % (len(jpeg), jpeg)


class _ChunkReader:
    """A file for FFmpeg, which never waits for more than one chunk."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def read(self, size: int) -> bytes:
        if not self._rest:
            self._rest = memoryview(next(self._chunks, b""))
        data, self._rest = self._rest[:size], self._rest[size:]
        return bytes(data)
