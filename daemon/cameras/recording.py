"""Feeds a camera's clip recorder: from the stream that is decoded, or from its `record_source`."""

import logging
from collections.abc import Callable

from sightd.daemon.cameras.connection import Connection, TimedPackets
from sightd.daemon.cameras.reader import SourceReader
from sightd.daemon.cameras.settings import CameraConfig
from sightd.daemon.cameras.sources import Source
from sightd.daemon.clips.packets import PacketCopier
from sightd.daemon.clips.service import ClipService

log = logging.getLogger(__name__)


class Recording:
    """`on_error` gets any unexpected exception, on any thread. Detection goes on without clips."""

    def __init__(
        self,
        clips: ClipService,
        config: CameraConfig,
        offline_reason: Callable[[], str | None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.recorder = clips.add_camera(config.identity.id)
        self.recorder.offline_reason = lambda: self.error or offline_reason()
        self.error: str | None = None
        """Why `record_source` delivers no video."""
        self._on_error = on_error
        self._connection: Connection | None = None
        self.configure(config)

    def configure(self, config: CameraConfig) -> None:
        self._aspect = config.aspect
        self.recorder.name, self.recorder.rotate = config.identity.name, config.rotate
        self.recorder.set_mode(config.record)

    def tap(self, connection: Connection) -> TimedPackets:
        """The connection's packets, each copied to the recorder on its way."""
        self._connection = connection
        copier, has_failed = None, False
        self.recorder.failure = None
        try:
            for packet, now, waited in connection.packets():
                try:
                    if not has_failed:
                        copier = copier or PacketCopier(
                            connection.container,
                            connection.decoder,
                            self._aspect,
                            connection.has_timestamps,
                        )
                        self.recorder.add(copier, packet, now)
                except Exception as error:  # noqa: BLE001
                    has_failed = True
                    self.recorder.failure = f"internal error ({type(error).__name__})"
                    self.recorder.end_stream()
                    self._on_error(error)
                yield packet, now, waited
        finally:
            if self._connection is connection:  # a thread that was left behind may end much later
                self.recorder.end_stream()

    def reader(self, source: Source, *, repeat: bool) -> SourceReader:
        """For a `record_source`, whose packets are never decoded."""
        return SourceReader(source, self._consume, self._on_failure, repeat=repeat, audio=True)

    def _consume(self, connection: Connection) -> None:
        for _, now, _ in self.tap(connection):
            if self.error and now - (connection.opened_at or now) > 5:
                self.error = None
                log.info("%s: record_source is back", self.recorder.name)

    def _on_failure(self, reason: str) -> None:
        self.recorder.end_stream()
        if reason != self.error:
            log.warning("%s: no clips, record_source is offline: %s", self.recorder.name, reason)
        self.error = reason
