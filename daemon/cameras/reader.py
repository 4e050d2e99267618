"""Keeps a source connected: a thread for each connection, a watchdog, and retries with backoff."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from sightd.daemon.cameras.connection import NO_VIDEO, STALL_TIMEOUT_S, Connection, StreamLostError
from sightd.daemon.cameras.sources import Source
from sightd.models.errors import SightdError

FIRST_RETRY_S, MAX_RETRY_S = 0.25, 5.0
MAX_OPEN_S = 15.0
MAX_STALL_TIMEOUT_S = 60.0
SLOW_START_TIMEOUT_S = 15.0
"""For a camera that has sent nothing in the usual time: it may be waiting for its next keyframe."""
WATCHDOG_INTERVAL_S = 0.25
MAX_BLOCKED_THREADS = 3
"""A read from a webcam cannot be interrupted, so its thread is left behind until the read returns."""


class SourceReader:
    """Calls `consume` with each open connection, on that connection's thread.

    `on_failure` gets the reason for each connection that is lost or refused, on the event loop. Before that,
    and after a file's end, `finish` is awaited.
    """

    def __init__(
        self,
        source: Source,
        consume: Callable[[Connection], None],
        on_failure: Callable[[str], None],
        *,
        repeat: bool = False,
        audio: bool = False,
        fps: Callable[[], float | None] = lambda: None,
        finish: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0),
    ) -> None:
        self._source, self._consume, self._on_failure = source, consume, on_failure
        self._repeat, self._audio, self._fps, self._finish = repeat, audio, fps, finish
        self.stall_timeout = STALL_TIMEOUT_S
        self._threads = asyncio.Semaphore(MAX_BLOCKED_THREADS)
        self._connection: Connection | None = None

    async def run(self) -> None:
        """Until it is cancelled, or a file has been played once without `repeat`.

        Raises whatever `consume` raises, other than SightdError.
        """
        plays_once = self._source.kind == "file" and not self._repeat
        delay = FIRST_RETRY_S
        while True:
            started_at = time.monotonic()
            try:
                await self.read_once()
                await self._finish()
            except SightdError as error:
                await self._finish()
                self._on_failure(str(error))
                if isinstance(error, StreamLostError) and self._connection and self._connection.video_packets:
                    delay = FIRST_RETRY_S
                    self.stall_timeout = _stall_timeout(self._connection)
                elif str(error) == NO_VIDEO:
                    self.stall_timeout = SLOW_START_TIMEOUT_S
                elif time.monotonic() - started_at > MAX_OPEN_S:
                    delay = FIRST_RETRY_S
                if not plays_once:
                    await asyncio.sleep(delay)
                delay = min(2 * delay, MAX_RETRY_S)
            if plays_once:
                return

    def stop(self) -> None:
        """Stop the connection's thread now: a cancelled `run` does so only when the loop next turns."""
        if self._connection:
            self._connection.stop()

    async def read_once(self) -> None:
        """One connection. Raises SightdError with the reason if it fails."""
        await self._threads.acquire()
        connection = self._connection = Connection(
            self._source, audio=self._audio, fps=self._fps, stall_timeout=self.stall_timeout
        )
        loop = asyncio.get_running_loop()
        finished: asyncio.Future[Exception | None] = loop.create_future()

        def read() -> None:
            failure = None
            try:
                with connection:
                    self._consume(connection)
            except Exception as error:  # noqa: BLE001 (it is raised again on the event loop)
                failure = error
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(finished.set_result, failure)

        finished.add_done_callback(lambda _: self._threads.release())
        threading.Thread(target=read, name="capture", daemon=True).start()
        try:
            while not finished.done():
                await asyncio.wait([finished], timeout=self._check_progress(connection))
        finally:
            connection.stop()
        if failure := finished.result():
            raise failure

    def _check_progress(self, connection: Connection) -> float | None:
        """Raise on a stall, since not all demuxers time out. Returns the seconds until the next check."""
        if self._source.kind == "file":
            return None
        now = time.monotonic()
        waited = now - (connection.waiting_since or now)
        if connection.opened_at is None:
            if waited > MAX_OPEN_S + connection.stall_timeout:
                raise SightdError("it does not answer")
            return 1.0
        limit = min(connection.stall_timeout, _stall_timeout(connection)) + connection.expected_delay
        if waited >= limit:
            raise connection.stall_error()
        return max(limit - waited, WATCHDOG_INTERVAL_S)


def _stall_timeout(connection: Connection) -> float:
    """Three of the camera's mean frame intervals, so that a very slow one stalls only once."""
    now = time.monotonic()
    interval = (now - (connection.opened_at or now)) / max(connection.video_packets, 1)
    return min(max(3 * interval, STALL_TIMEOUT_S), MAX_STALL_TIMEOUT_S)
