"""Keeps track of which workers are alive and hold which models, and gives each camera to one of them."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from functools import partial

import zmq

from sightd.daemon.metrics import Metrics
from sightd.daemon.transport.context import SecureContext, enable_heartbeats
from sightd.daemon.workers import protocol
from sightd.daemon.workers.feed import CameraFeed, WorkerHandle
from sightd.daemon.workers.placement import choose_move
from sightd.daemon.workers.router import AsyncRouter

log = logging.getLogger(__name__)

HEARTBEAT_TIMEOUT_S = {"remote": 5.0, "local": 15.0}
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
        self.ready: list[WorkerHandle] = []
        """The workers that are connected and hold every model in use. None is, before the first `use`."""
        self.kill_local: Callable[[int, bool], None] = lambda pid, has_hung: None
        self._context, self._metrics = context, metrics
        self._routers: list[AsyncRouter] = []
        self._workers: dict[tuple[AsyncRouter, bytes], WorkerHandle] = {}
        self._feeds: list[CameraFeed] = []
        self._files: ModelFiles = {}
        self._required: frozenset[str] | None = None
        self._workers_changed = asyncio.Event()
        self._searched = {kind: metrics.jobs.labels(kind) for kind in HEARTBEAT_TIMEOUT_S}
        metrics.workers.labels("local").set_function(lambda: sum(each.local for each in self.ready))
        metrics.workers.labels("remote").set_function(lambda: sum(not each.local for each in self.ready))
        for reason in "died", "timeout", "invalid":
            metrics.worker_failures.labels(reason)
        metrics.busy_workers.set_function(lambda: sum(min(each.cost(), 1) for each in self.ready))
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

    async def until_ready(self, count: int = 1) -> None:
        await self._until(lambda: len(self.ready) >= count)

    async def prepare(self, files: ModelFiles) -> None:
        """Have workers load these models beside the ones in use, and return once one of them has."""
        self._set_models({**self._files, **files})
        if self._feeds:  # or there is no gap to avoid, and a worker's first model takes long
            await self._until(
                lambda: not self.ready or any(each.heartbeat.models >= files.keys() for each in self.ready)
            )

    def use(self, files: ModelFiles) -> None:
        """From now on, cameras need these models and no others."""
        self._required = frozenset(files)
        self._set_models(files)
        self._update()

    def add(self, feed: CameraFeed) -> None:
        """It has a worker whenever it has video."""
        self._feeds.append(feed)
        feed.on_change = self._update

    def remove(self, feed: CameraFeed) -> None:
        self._feeds.remove(feed)

    def local_worker(self, pid: int) -> WorkerHandle | None:
        """None until it has sent a heartbeat."""
        return next(
            (each for each in self._workers.values() if each.local and each.heartbeat.pid == pid), None
        )

    def on_process_exit(self, pid: int, crashed_on: int | None) -> None:
        """`crashed_on` is the stream that ended the worker, or NO_STREAM. None if that is unknown."""
        self._drain()
        if worker := self.local_worker(pid):
            self._drop(worker, "died", None)
            self._release_cameras(worker, crashed_on)
            del self._workers[worker.router, worker.route]
        self._update()

    def check(self) -> None:
        """Call this about once a second, to find workers that hang, fall behind or whose link is cut."""
        self._drain()
        now = time.monotonic()
        for key, worker in list(self._workers.items()):
            if now > worker.last_seen_at + HEARTBEAT_TIMEOUT_S[worker.kind]:
                self._drop(worker, "timeout", "stopped answering")
            if not worker.local and now > worker.last_seen_at + FORGET_AFTER_S:
                del self._workers[key]
        for feed in self._feeds:
            if feed.worker and feed.is_falling_behind():
                feed.worker.avoid_until = now + AVOID_FOR_S
            feed.listener.check()
        self._update()
        self._move_one(even_out=False)

    def _drain(self) -> None:
        for router in self._routers:
            router.drain()

    def _update(self) -> None:
        """Find the workers that are ready, and give them the cameras that wait, the least behind first."""
        for worker in self._workers.values():
            if worker.is_gone and not worker.local:  # a local one's exit says more
                self._drop(worker, "died", "is gone")
        if (required := self._required) is not None:
            workers = self._workers.values()
            self.ready = [each for each in workers if each.connected and required <= each.heartbeat.models]
        self._workers_changed.set()
        waiting = [feed for feed in self._feeds if feed.is_active and not feed.worker]
        for feed in sorted(waiting, key=lambda each: each.backlog.size):
            taken = {each.worker for each in self._feeds if each.suspect_until and feed.suspect_until}
            if able := [each for each in self.ready if each not in taken and feed.can_run_on(each)]:
                feed.attach(min(able, key=lambda each: (each.load(), not each.local)))

    def _move_one(self, *, even_out: bool) -> bool:
        cameras = {
            worker: {feed: feed.cost for feed in worker.feeds.values() if not feed.suspect_until}
            for worker in self.ready
        }
        move = cameras and choose_move({each: each.load() for each in cameras}, cameras, even_out=even_out)
        if not move or not move[0].can_run_on(move[1]):
            return False
        move[0].attach(move[1])
        return True

    def _release_cameras(self, worker: WorkerHandle, crashed_on: int | None) -> None:
        for stream, feed in list(worker.feeds.items()):
            is_cause = feed.is_open and feed.suspect_until if crashed_on is None else stream == crashed_on
            feed.detach(is_suspect=crashed_on is None)
            if is_cause:
                for other in self._feeds if feed.suspect_until else ():
                    other.suspect_until = 0  # the cause has been found, so they need not wait their turn
                feed.listener.on_worker_crash()

    def _on_frames(self, local: bool, router: AsyncRouter, route: bytes, frames: list[bytes]) -> None:
        worker = self._workers.get((router, route))
        try:
            message, _ = protocol.decode(frames)
            if isinstance(message, protocol.Heartbeat):
                self._on_heartbeat(worker or WorkerHandle(router, route, local, message), message)
            elif worker:
                self._on_message(worker, message)
        except protocol.ProtocolError as error:
            if worker:
                now = time.monotonic()
                self._drop(
                    worker, "invalid", f"sent a bad message: {error}" if now > worker.avoid_until else None
                )
                worker.avoid_until = now + AVOID_FOR_S
                self._update()

    def _on_heartbeat(self, worker: WorkerHandle, heartbeat: protocol.Heartbeat) -> None:
        is_known = (worker.router, worker.route) in self._workers
        worker.last_seen_at = time.monotonic()
        if worker.connected and heartbeat == worker.heartbeat:
            return
        if not worker.connected:
            if worker.local and is_known:  # it is about to be killed
                return
            worker.is_gone = False
            worker.send(protocol.SetModels(frozenset(self._files), protocol.VERSION))
            if heartbeat.version != protocol.VERSION:
                return
            if not worker.local and not is_known:
                log.info("worker %s joined", worker.name)
            self._workers[worker.router, worker.route] = worker
        was_ready, worker.connected, worker.heartbeat = worker in self.ready, True, heartbeat
        for feed in worker.feeds.values():
            feed.configure(feed.setup)
        self._update()
        if not was_ready and worker in self.ready:
            for _ in self._feeds:
                if not self._move_one(even_out=True):
                    break

    def _on_message(self, worker: WorkerHandle, message: protocol.Message) -> None:
        worker.last_seen_at = time.monotonic()
        match message:
            case protocol.Report() | protocol.View() | protocol.Failure():
                if worker.connected and (feed := worker.feeds.get(message.stream)):
                    feed.receive(message)
                if isinstance(message, protocol.Report) and message.progress:
                    worker.searched_frames += message.progress.searched
                    self._searched[worker.kind].inc(message.progress.searched)
            case protocol.Fetch():
                if message.model in self._files:
                    name, data = self._files[message.model]
                    worker.send(protocol.ModelFile(name=name), data)
            case protocol.Bye():
                self._drop(worker, None, "left")
                self._update()
            case _:
                raise protocol.ProtocolError(f"an unexpected {type(message).__name__}")

    def _drop(self, worker: WorkerHandle, failure: str | None, description: str | None) -> None:
        """`failure` is the reason to count, and `description` what to log. Call `_update` afterwards."""
        if not worker.connected:
            return
        if description:
            log.log(logging.WARNING if failure else logging.INFO, "worker %s %s", worker.name, description)
        if failure:
            self._metrics.worker_failures.labels(failure).inc()
        worker.connected = False
        if worker.local:  # its cameras move when it has exited
            self.kill_local(worker.heartbeat.pid, failure == "timeout")
        else:
            self._release_cameras(worker, None if failure in ("died", "timeout") else protocol.NO_STREAM)

    def _set_models(self, files: ModelFiles) -> None:
        if files.keys() != self._files.keys():
            self._files, message = files, protocol.SetModels(frozenset(files), protocol.VERSION)
            for worker in self._workers.values():
                # It unloads the rest, and they may be needed again before its next heartbeat says so.
                worker.heartbeat.models &= message.models
                worker.send(message)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._workers_changed.clear()
            await self._workers_changed.wait()
