"""Capture and decoding, without a worker process and without detection."""

import asyncio
from contextlib import closing

from sightd.daemon.cameras.capture import Capture
from sightd.daemon.cameras.reader import SourceReader
from sightd.daemon.cameras.sources import Source
from sightd.daemon.workers.decoding import StreamDecoder
from sightd.pipeline.video_settings import VideoSettings


class BusyScene:
    is_still = False

    def wants(self, time):
        return True


def decode(decoder, packet):
    """The frames that a `StreamDecoder` gives for one more of the daemon's packets."""
    decoder.queue.append(packet)
    frames = []
    while decoder.queue:
        frames += decoder.next_frames()
    return frames


class Viewer:
    """Reads a source until it ends, or until `done(viewer)`. `changes` has each connection and failure."""

    def __init__(self, source, done=lambda viewer: False, repeat=False, **settings):
        self._settings, self._done = VideoSettings(**settings), done
        self.captured, self.changes = [], []
        self._capture, self._connection = Capture(self._on_packet), None
        self._decoder = StreamDecoder(BusyScene())
        self._decoder.configure(self._settings, idle_interval=0)
        asyncio.run(self._watch(source if isinstance(source, Source) else Source.parse(str(source)), repeat))
        self.progress = self._decoder.progress
        self.frames = [each.frame for each in self.captured]

    async def _watch(self, source, repeat):
        def consume(connection):
            with closing(connection.packets()) as packets:
                self._capture.consume(connection, packets)

        async def finish():
            self._capture.end()

        options = {"repeat": repeat, "fps": lambda: self._settings.fps, "finish": finish}
        reader = SourceReader(source, consume, self.changes.append, **options)
        reading = asyncio.create_task(reader.run())
        async with asyncio.timeout(60):
            while not (reading.done() or self._done(self)):
                await asyncio.sleep(0.01)
        reader.stop()
        if reading.done():
            reading.result()

    def _on_packet(self, packet):
        frames = decode(self._decoder, packet)
        if frames and packet.connection != self._connection:
            self._connection = packet.connection
            self.changes.append("{} {}x{}".format(self._capture.codec, *frames[0].frame.source_size))
        self.captured += frames


def first_change(source):
    """The codec and size of a source, or why it has none."""
    return Viewer(source, lambda viewer: viewer.changes).changes[0]
