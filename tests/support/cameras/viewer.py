"""Capture without detection."""

import asyncio
from contextlib import closing

from sightd.daemon.cameras.capture import Capture
from sightd.daemon.cameras.reader import SourceReader
from sightd.daemon.cameras.sources import Source
from sightd.daemon.metrics import CameraMetrics, Metrics


class Viewer:
    """Reads a source until it ends, or until `done(viewer)`. `changes` has each connection and failure."""

    def __init__(self, source, done=lambda viewer: False, fps=None, aspect=None, repeat=False):
        self.fps, self.aspect, self._done = fps, aspect, done
        self.captured, self.changes, self.lags = [], [], []
        self.metrics = CameraMetrics(Metrics(), "camera")
        asyncio.run(self._watch(source if isinstance(source, Source) else Source.parse(str(source)), repeat))
        self.counts = self.metrics.summary()["frames"]
        self.frames = [each.frame for each in self.captured]

    async def _watch(self, source, repeat):
        capture = Capture(self, self.metrics)

        def consume(connection):
            with closing(connection.packets()) as packets:
                capture.consume(connection, packets)

        reader = SourceReader(source, consume, self.changes.append, repeat=repeat, fps=lambda: self.fps)
        reading = asyncio.create_task(reader.run())
        async with asyncio.timeout(60):
            while not (reading.done() or self._done(self)):
                await asyncio.sleep(0.01)
        reader.stop()
        if reading.done():
            reading.result()

    rotate = 0

    def wants(self, time):
        return True

    def on_first_frame(self, connection, frame):
        self.changes.append(
            "{} {}x{}".format(connection.decoder.codec.codec.canonical_name, *frame.source_size)
        )

    def on_frame(self, captured):
        self.captured.append(captured)
        self.lags.append(self.metrics.lag)


def first_change(source):
    """The codec and size of a source, or why it has none."""
    return Viewer(source, lambda viewer: viewer.changes).changes[0]
