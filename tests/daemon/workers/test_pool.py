"""Placement and failover, over real sockets, with workers that misbehave."""

import asyncio
import itertools
import threading
import time
from contextlib import ExitStack, closing

import pytest

from sightd.daemon.metrics import Metrics
from sightd.daemon.transport.context import SecureContext
from sightd.daemon.workers import feed
from sightd.daemon.workers import pool as pool_module
from sightd.daemon.workers.feed import CameraFeed
from sightd.daemon.workers.pool import WorkerPool
from sightd.daemon.workers.protocol import CameraSetup, Packet, PacketHeader
from sightd.pipeline.video import VideoFormat
from tests.support.fake_worker import FakeWorker, acknowledge

FORMAT = VideoFormat("h264", "avc1", 64, 48, None, 0, 0, 0, None, 1, False)
POISON = 666
"""The size of a packet."""


class Camera:
    """It sends a packet of this size at each tick, until it is blamed for a crash."""

    def __init__(self, size):
        self.feed = CameraFeed(CameraSetup((), {}), self)
        self.acknowledged, self.crashes = 0, 0
        self._size, self._numbers = size, itertools.count(1)

    def send(self):
        if not self.crashes:
            header = PacketHeader(next(self._numbers), self._size, True, None, 0, time.monotonic())
            self.feed.add(Packet(header, bytes(self._size), (1, FORMAT)))

    def on_report(self, report):
        self.acknowledged = report.progress.packet if report.progress else self.acknowledged

    def on_worker_crash(self):
        self.crashes += 1
        self.feed.stop()

    def check(self):
        pass


def run(workers, sizes, until):
    """Returns the cameras, the workers, and the pool's status once `until(cameras)` holds."""

    async def main():
        with (
            closing(SecureContext()) as context,
            closing(WorkerPool(context, Metrics())) as pool,
            ExitStack() as stack,
        ):
            address, started = pool.listen("tcp://127.0.0.1:0", local=False), []
            pool.use({})
            for options in workers:
                started.append(stack.enter_context(FakeWorker(address, **options)))
                await pool.until_ready(len(started))
            cameras = [Camera(size) for size in sizes]
            for camera in cameras:
                pool.add(camera.feed)
            while not until(cameras):
                for camera in cameras:
                    camera.send()
                await asyncio.sleep(0.03)
                silent = {each.native_id for each in started if each.cut.is_set()}
                for worker in pool.ready:
                    worker.last_seen_at -= 1000 * (worker.heartbeat.pid in silent)
                pool.check()
            return cameras, started, [worker.status() for worker in pool.ready]

    return asyncio.run(asyncio.wait_for(main(), 60))


def all_progress(cameras):
    return all(camera.acknowledged > 10 or camera.crashes for camera in cameras)


@pytest.fixture(autouse=True)
def no_timeouts_by_the_clock(monkeypatch):
    """`run` lets the time pass for silent workers alone, so that a busy machine drops no other."""
    monkeypatch.setitem(pool_module.HEARTBEAT_TIMEOUT_S, "remote", 600)
    monkeypatch.setattr(feed, "QUIET_AFTER_S", 600)


def test_equal_workers_share_the_cameras():
    _, _, status = run([{}, {}], [1] * 6, all_progress)
    assert [worker["cameras"] for worker in status] == [3, 3]


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(lambda message: None, id="silence"),
        pytest.param(lambda message: "rubbish", id="no object"),
        pytest.param(lambda message: acknowledge(message) | {"arrivals": [None]}, id="bad field"),
        pytest.param(lambda message: {"type": "close", "stream": 1}, id="the daemon's message"),
        pytest.param(lambda message: {"type": "bye"}, id="leaves"),
    ],
)
def test_a_bad_workers_camera_goes_on_elsewhere_with_every_packet(answer):
    (camera,), (bad, good), _ = run([{"answer": answer}, {}], [1], all_progress)
    numbers = [header[0] for message in good.messages("packets") for header in message["packets"]]
    assert len(bad.messages("open")) == 1
    assert numbers == list(range(1, len(numbers) + 1))
    assert not camera.crashes


def test_a_cut_link_blames_no_camera_however_many_workers_are_behind_it():
    cut = threading.Event()
    behind = {"answer": lambda message: cut.set(), "cut": cut}
    cameras, _, _ = run([behind, behind, behind, {}], [1] * 4, all_progress)
    assert [camera.crashes for camera in cameras] == [0] * 4


def test_video_that_ends_any_remote_worker_ends_only_two_and_only_its_camera_is_blamed():
    def dies_of_poison(message):
        return None if message["packets"][0][1] == POISON else acknowledge(message)

    cameras, _, status = run([{"answer": dies_of_poison}] * 4, [1] * 3 + [POISON] + [1] * 4, all_progress)
    assert [camera.crashes for camera in cameras] == [0, 0, 0, 1, 0, 0, 0, 0]
    assert len(status) == 2
