"""Keeps track of which workers are alive and hold which models, and gives each camera to one of them."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import zmq

from sightd.daemon.metrics import Metrics
from sightd.daemon.transport.context import SecureContext, enable_heartbeats
from sightd.daemon.workers import protocol
from sightd.daemon.workers.activity import NO_STREAM
from sightd.daemon.workers.feed import CameraFeed
from sightd.daemon.workers.handle import WorkerHandle
from sightd.daemon.workers.placement import choose_move, load_of
from sightd.daemon.workers.protocol import (
    Bye,
    Failure,
    Fetch,
    Heartbeat,
    ModelFile,
    ProtocolError,
    Report,
    SetModels,
    View,
)
from sightd.daemon.workers.router import AsyncRouter

log = logging.getLogger(__name__)

HEARTBEAT_TIMEOUT_S = {"remote": 5.0, "local": 15.0}
QUIET_AFTER_S = 2.5
"""A cut link silences all of a machine's workers, so a remote one that is silent this long is avoided."""
FORGET_AFTER_S = 60.0
AVOID_FOR_S = 60.0

ModelFiles = Mapping[str, tuple[str, bytes]]
"""Each model's file name and contents, by digest."""


class WorkerPool:
    """When a worker is lost, its cameras go on elsewhere, but for the one whose video was the cause.

    A local worker leaves a note of which camera that was. Otherwise all its cameras are *suspects*, and a
    worker takes only one suspect at a time, until that has got past the packets which the lost worker had.
    If this worker is lost too, that suspect was the cause.
    """

    def __init__(self, context: SecureContext, metrics: Metrics) -> None:
        self.kill_local: Callable[[int, bool], None] = lambda pid, has_hung: None
        self._context = context
        self._metrics = metrics
        self._routers: list[AsyncRouter] = []
        self._workers: dict[tuple[AsyncRouter, bytes], WorkerHandle] = {}
        self._ready: list[WorkerHandle] = []
        self._feeds: list[CameraFeed] = []
        self._streams: dict[int, CameraFeed] = {}
        self._files: ModelFiles = {}
        self._required: frozenset[str] = frozenset()
        self._workers_changed = asyncio.Event()
        self._searched = {kind: metrics.jobs.labels(kind) for kind in ("local", "remote")}
        for kind in self._searched:
            metrics.workers.labels(kind).set_function(partial(self._count_ready, kind))
        for reason in "died", "timeout", "invalid":
            metrics.worker_failures.labels(reason)
        metrics.busy_workers.set_function(lambda: sum(min(self._cost_on(each), 1) for each in self._ready))
        metrics.queue.set_function(lambda: sum(feed.lag() > 0 for feed in self._feeds))

    def listen(self, address: str, *, local: bool) -> str:
        """Returns the address with the port that was really bound."""
        router = AsyncRouter(self._context.context.socket(zmq.ROUTER), partial(self._on_frames, local))
        self._routers.append(router)
        if not local:
            enable_heartbeats(router.socket)
            if self._context.key:
                self._context.require_key(router.socket, role="worker")
        return self._context.bind(router.socket, address, "workers", role="worker")

    def close(self) -> None:
        for router in self._routers:
            router.close()
        self._workers.clear()
        self._ready = []

    def ready(self) -> list[WorkerHandle]:
        """The workers that are connected and hold every model in use."""
        return self._ready

    def status(self) -> list[dict[str, Any]]:
        return [
            {
                "kind": worker.kind,
                "host": worker.heartbeat.host,
                "pid": worker.heartbeat.pid,
                "jobs": worker.searched_frames,
                "cameras": len(self._feeds_of(worker)),
                "load": round(self._cost_on(worker), 3),
            }
            for worker in self._ready
        ]

    async def until_ready(self, count: int = 1) -> None:
        await self._until(lambda: len(self._ready) >= count)

    async def prepare(self, files: ModelFiles) -> None:
        """Have workers load these models beside the ones in use, and return once one of them has."""
        self._set_models({**self._files, **files})
        await self._until(
            lambda: not self._ready or any(worker.heartbeat.models >= files.keys() for worker in self._ready)
        )

    def use(self, files: ModelFiles) -> None:
        """From now on, cameras need these models and no others."""
        self._required = frozenset(files)
        self._set_models(files)
        self._update_ready()

    def add(self, feed: CameraFeed) -> None:
        """It has a worker whenever it has video."""
        self._feeds.append(feed)
        feed.on_change = self._place
        self._place()

    def remove(self, feed: CameraFeed) -> None:
        self._feeds.remove(feed)
        feed.detach()

    def has_connected(self, pid: int) -> bool:
        """Whether the local worker with this process id has sent a heartbeat."""
        return any(worker.local and worker.heartbeat.pid == pid for worker in self._workers.values())

    def on_process_exit(self, pid: int, crashed_on: int | None) -> None:
        """`crashed_on` is the stream that it was working on, if it crashed or hung. None if it was killed."""
        for router in self._routers:
            router.drain()
        for key, worker in list(self._workers.items()):
            if worker.local and worker.heartbeat.pid == pid:
                self._drop(worker, "died", None)
                self._release_cameras(worker, crashed_on)
                del self._workers[key]
        self._place()

    def check(self) -> None:
        """Call this about once a second, to find workers that hang, fall behind or whose link is cut."""
        for router in self._routers:
            router.drain()
        now = time.monotonic()
        for key, worker in list(self._workers.items()):
            if now > worker.last_seen_at + HEARTBEAT_TIMEOUT_S[worker.kind]:
                self._drop(worker, "timeout", "stopped answering")
            if not worker.connected and not worker.local and now > worker.last_seen_at + FORGET_AFTER_S:
                del self._workers[key]
        for feed in self._feeds:
            if feed.worker and feed.is_falling_behind():
                feed.worker.avoid_until = now + AVOID_FOR_S
            feed.listener.check()
        self._streams = {feed.stream: feed for feed in self._feeds if feed.worker}
        self._place()
        self._move_one(even_out=False)

    def _count_ready(self, kind: str) -> int:
        return sum(worker.kind == kind for worker in self._ready)

    def _feeds_of(self, worker: WorkerHandle) -> list[CameraFeed]:
        return [feed for feed in self._feeds if feed.worker is worker]

    def _cost_on(self, worker: WorkerHandle) -> float:
        return sum(feed.cost for feed in self._feeds_of(worker))

    def _load(self, worker: WorkerHandle) -> float:
        now = time.monotonic()
        is_quiet = not worker.local and now - worker.last_seen_at > QUIET_AFTER_S
        costs = [feed.cost for feed in self._feeds_of(worker)]
        return load_of(costs, is_avoided=is_quiet or now < worker.avoid_until)

    def _place(self) -> None:
        """Give a worker to each camera that needs one, first to those with the least to catch up on."""
        for worker in list(self._workers.values()):
            if worker.is_gone and not worker.local:  # a local one's exit says more
                self._drop(worker, "died", "is gone")
        waiting = [feed for feed in self._feeds if feed.is_active and not feed.worker]
        for feed in sorted(waiting, key=lambda each: each.backlog.size):
            taken = {each.worker for each in self._feeds if each.suspect_until and feed.suspect_until}
            if able := [each for each in self._ready if each not in taken and feed.can_run_on(each)]:
                self._attach(feed, min(able, key=lambda each: (self._load(each), not each.local)))

    def _attach(self, feed: CameraFeed, worker: WorkerHandle) -> None:
        feed.attach(worker)
        self._streams[feed.stream] = feed

    def _move_one(self, *, even_out: bool) -> bool:
        if len(self._ready) < 2:
            return False
        cameras = {
            worker: {feed: feed.cost for feed in self._feeds_of(worker) if not feed.suspect_until}
            for worker in self._ready
        }
        move = choose_move({each: self._load(each) for each in self._ready}, cameras, even_out=even_out)
        if not move or not move.camera.can_run_on(move.to):
            return False
        move.camera.detach()
        self._attach(move.camera, move.to)
        return True

    def _release_cameras(self, worker: WorkerHandle, crashed_on: int | None) -> None:
        for feed in self._feeds_of(worker):
            is_cause = (
                feed.is_open and bool(feed.suspect_until) if crashed_on is None else feed.stream == crashed_on
            )
            feed.detach(is_suspect=crashed_on is None)
            if is_cause:
                feed.listener.on_worker_crash()

    def _on_frames(self, local: bool, router: AsyncRouter, route: bytes, frames: list[bytes]) -> None:
        worker = self._workers.get((router, route))
        try:
            message, _ = protocol.decode(frames)
            if isinstance(message, Heartbeat):
                self._on_heartbeat(worker or WorkerHandle(router, route, local, message), message)
            elif worker:
                self._on_message(worker, message)
        except ProtocolError as error:
            if worker:
                self._drop(worker, "invalid", f"sent a bad message: {error}")
                worker.avoid_until = time.monotonic() + AVOID_FOR_S
                self._place()

    def _on_heartbeat(self, worker: WorkerHandle, heartbeat: Heartbeat) -> None:
        worker.last_seen_at = time.monotonic()
        if heartbeat == worker.heartbeat if worker.connected else worker.local and worker.has_joined:
            return  # nothing is new, or it is about to be killed
        worker.heartbeat = heartbeat
        if not worker.connected:
            worker.is_gone = False
            worker.send(SetModels(frozenset(self._files), protocol.VERSION))
            if heartbeat.version != protocol.VERSION:
                return
            if not worker.local and not worker.has_joined:
                log.info("worker %s joined", worker.name)
            worker.connected = worker.has_joined = True
            self._workers[worker.router, worker.route] = worker
        for feed in self._feeds_of(worker):
            feed.send_setup()
        was_ready = worker in self._ready
        self._update_ready()
        if not was_ready and worker in self._ready:
            for _ in self._feeds:
                if not self._move_one(even_out=True):
                    break

    def _on_message(self, worker: WorkerHandle, message: protocol.Message) -> None:
        worker.last_seen_at = time.monotonic()
        match message:
            case Report() | View() | Failure():
                feed = self._streams.get(message.stream)
                if feed and feed.stream == message.stream and feed.worker is worker and worker.connected:
                    self._deliver(worker, feed, message)
            case Fetch():
                if message.model in self._files:
                    name, data = self._files[message.model]
                    worker.send(ModelFile(name=name), data)
            case Bye():
                self._drop(worker, None, "left")
                self._place()
            case _:
                raise ProtocolError(f"an unexpected {type(message).__name__}")

    def _deliver(self, worker: WorkerHandle, feed: CameraFeed, message: Report | View | Failure) -> None:
        match message:
            case Report():
                feed.on_report(message)
                if message.progress:
                    worker.searched_frames += message.progress.searched
                    self._searched[worker.kind].inc(message.progress.searched)
            case View():
                feed.on_view(message)
            case Failure():
                feed.listener.on_worker_failure(message)

    def _drop(self, worker: WorkerHandle, failure: str | None, description: str | None) -> None:
        """`failure` is the reason to count, and `description` what to log. Call `_place` afterwards."""
        if not worker.connected:
            return
        if description and (failure != "invalid" or time.monotonic() > worker.avoid_until):
            log.log(logging.WARNING if failure else logging.INFO, "worker %s %s", worker.name, description)
        if failure:
            self._metrics.worker_failures.labels(failure).inc()
        worker.connected = False
        self._ready = [each for each in self._ready if each is not worker]
        self._workers_changed.set()
        if worker.local:
            # Its cameras move when it has exited, and its note can be read.
            self.kill_local(worker.heartbeat.pid, failure == "timeout")
        else:
            self._release_cameras(worker, None if failure in ("died", "timeout") else NO_STREAM)

    def _set_models(self, files: ModelFiles) -> None:
        if files.keys() == self._files.keys():
            return
        self._files = files
        message = SetModels(frozenset(files), protocol.VERSION)
        for worker in self._workers.values():
            # The worker unloads the rest, and they may be needed again before its next heartbeat says so.
            worker.heartbeat.models &= message.models
            worker.send(message)

    def _update_ready(self) -> None:
        self._ready = [
            worker
            for worker in self._workers.values()
            if worker.connected and self._required <= worker.heartbeat.models
        ]
        self._workers_changed.set()
        self._place()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._workers_changed.clear()
            await self._workers_changed.wait()
