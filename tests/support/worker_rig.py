"""A worker's own code on a file's packets, in this process and as fast as it goes."""

import math
from concurrent.futures import wait
from functools import cache

from sightd.daemon.cameras.capture import Capture
from sightd.daemon.cameras.connection import Connection
from sightd.daemon.cameras.sources import Source
from sightd.daemon.workers import protocol
from sightd.daemon.workers.library import ModelLibrary
from sightd.daemon.workers.protocol import CameraSetup, Open, Packets, Report
from sightd.daemon.workers.runner import CameraRunner
from sightd.models.catalog import choose_models, read_model

START = 1000.0
"""When the first packet arrives."""


def packets_of(path):
    """As the daemon would pass them on from a camera with a perfect link, with the mark of the end."""
    packets = []
    capture = Capture(packets.append)
    with Connection(Source.parse(str(path))) as connection:
        interval, video = connection.decoder.frame_interval, connection.decoder.stream
        own = (packet for packet, _, _ in connection.packets(real_time=False) if packet.stream is video)
        capture.consume(connection, ((packet, 0, 0) for packet in own))
    capture.end()
    first_pts = packets[0].header.pts
    for index, packet in enumerate(packets):
        header = packet.header
        shown = index * interval if header.pts is None else header.pts - first_pts
        arrived_at = START + max(shown, index * interval)
        packets[index] = packet._replace(header=header._replace(time=START + shown, arrived_at=arrived_at))
    return packets


@cache
def loaded(names=("person",), network="none"):
    """A worker's library with these models, and the `models` of a setup that uses them."""
    library, models = ModelLibrary(), []
    for name, model in choose_models(names, network):
        library.load(name, read_model(name))
        models.append((protocol.digest_of(name, read_model(name)), tuple(model.labels)))
    wait(library.models.values())
    return library, tuple(models)


class Rig:
    """One camera on one worker. `messages` has all that it sent, as the daemon would decode it."""

    def __init__(
        self, names=("person",), network="none", idle_interval=0, opening=None, stream=0, **settings
    ):
        library, models = loaded(names, network)
        self.messages = []
        self.sent_at = []
        """For each message, when the newest packet had arrived."""
        self._now = START
        self.setup = CameraSetup(models, settings, idle_interval)
        self.runner = CameraRunner(Open(stream, self.setup, **opening or {}), library, self._receive)

    def play(self, packets):
        for header, data, connection, _ in packets:
            self._now = header.arrived_at
            self.runner.receive(Packets(0, [header], -START, connection), data)
            while self.has_work:
                self.runner.take_turn(rested_at=math.inf)
        return self

    @property
    def has_work(self):
        return self.runner.due_at == 0

    @property
    def reports(self):
        return [message for message in self.messages if isinstance(message, Report)]

    @property
    def changes(self):
        return [change for report in self.reports for change in report.changes]

    def total(self, measure):
        return sum(measure(report.progress) for report in self.reports if report.progress)

    @property
    def decoded_packets(self):
        return self.total(lambda progress: len(progress.seconds.get("decode", ())))

    def _receive(self, message):
        self.messages.append(protocol.decode([protocol.encode(message), b""])[0])
        self.sent_at.append(self._now - START)
