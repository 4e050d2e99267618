"""Schedules jobs on workers, and keeps track of which workers are alive and hold which models."""

import asyncio
import bisect
import logging
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
import zmq

from sightd.daemon.metrics import Metrics
from sightd.daemon.transport.context import SecureContext, enable_heartbeats
from sightd.daemon.workers import protocol
from sightd.daemon.workers.handle import JobError, JobTimeoutError, RunningJob, WorkerHandle
from sightd.daemon.workers.pixels import SharedFrame
from sightd.daemon.workers.protocol import (
    Bye,
    Fetch,
    Heartbeat,
    Job,
    JobResult,
    ModelFile,
    ProtocolError,
    SetModels,
)
from sightd.daemon.workers.router import AsyncRouter

log = logging.getLogger(__name__)

HEARTBEAT_TIMEOUT_S = {"remote": 5.0, "local": 15.0}
FORGET_AFTER_S = 60.0
REMOTE_LATENCY_SLACK_S = 0.05
"""A remote worker is used even if waiting for another would be quicker by up to this much."""
PROTOCOL_ERROR_PENALTY_S = 60.0
"""Recorded as the latency of a worker that sent a bad message, so that it is the last to be chosen."""

ModelFiles = Mapping[str, tuple[str, bytes]]
"""Each model's file name and contents, by digest."""


class _Waiter(NamedTuple):
    rank: float
    worker: asyncio.Future[WorkerHandle | None]


class WorkerPool:
    def __init__(self, context: SecureContext, metrics: Metrics) -> None:
        self.on_local_failure: Callable[[int], None] = lambda pid: None
        self._context = context
        self._metrics = metrics
        self._routers: list[AsyncRouter] = []
        self._workers: dict[tuple[AsyncRouter, bytes], WorkerHandle] = {}
        self._shared_frames: dict[int, SharedFrame] = {}
        self._ready: list[WorkerHandle] = []
        self._queue: list[_Waiter] = []
        self._files: ModelFiles = {}
        self._required: frozenset[str] = frozenset()
        self._workers_changed = asyncio.Event()
        self._completed = {kind: metrics.jobs.labels(kind) for kind in ("local", "remote")}
        for kind in self._completed:
            metrics.workers.labels(kind).set_function(partial(self._count_ready, kind))
        for reason in "died", "timeout", "invalid":
            metrics.worker_failures.labels(reason)
        metrics.busy_workers.set_function(lambda: sum(worker.job is not None for worker in self._ready))
        metrics.queue.set_function(self.waiting)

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

    def waiting(self) -> int:
        return len(self._queue)

    def status(self) -> list[dict[str, Any]]:
        return [
            {
                "kind": worker.kind,
                "host": worker.heartbeat.host,
                "pid": worker.heartbeat.pid,
                "jobs": worker.completed_jobs,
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
        """From now on, jobs need these models and no others."""
        self._required = frozenset(files)
        self._set_models(files)
        self._update_ready()

    async def acquire(self, rank: float, timeout_s: float) -> WorkerHandle | None:
        """Reserve a worker for one `run`, and `release` it afterwards. The lowest rank is served first."""
        if not self._queue and (idle := self._choose_worker(waiting=1)):
            idle.reserved = True
            return idle
        loop = asyncio.get_running_loop()
        waiter = _Waiter(rank, loop.create_future())
        bisect.insort(self._queue, waiter, key=lambda each: each.rank)
        self._dispatch()
        if waiter.worker.done():
            return waiter.worker.result()
        timer = loop.call_later(timeout_s, self._leave_queue, waiter)
        try:
            return await waiter.worker
        except asyncio.CancelledError:
            self._leave_queue(waiter)
            if not waiter.worker.cancelled() and (worker := waiter.worker.result()):
                self.release(worker)
            raise
        finally:
            timer.cancel()

    def release(self, worker: WorkerHandle) -> None:
        worker.reserved = False
        self._dispatch()

    async def run(
        self,
        worker: WorkerHandle,
        job: Job,
        payload: bytes,
        labels: Sequence[Collection[str]],
        timeout_s: float,
    ) -> JobResult:
        """Raises JobError. After `timeout_s` the job is given up, and after three times that, the worker."""
        if not (worker.connected and worker.router.send(worker.route, job, payload)):
            self._drop(worker, "died", "is gone")
            raise JobError("its worker is gone")
        loop = asyncio.get_running_loop()
        now = worker.last_job_sent_at = time.monotonic()
        running = worker.job = RunningJob(job, labels, now + 3 * timeout_s, loop.create_future())
        timer = loop.call_later(
            timeout_s, running.resolve, JobTimeoutError("its worker did not answer in time")
        )
        try:
            outcome = await running.outcome
        finally:
            timer.cancel()
        if isinstance(outcome, JobError):
            raise outcome
        if outcome.error:
            raise JobError(outcome.error)
        return outcome

    def has_connected(self, pid: int) -> bool:
        """Whether the local worker with this process id has sent a heartbeat."""
        return any(worker.local and worker.heartbeat.pid == pid for worker in self._workers.values())

    def on_process_start(self, pid: int, shared_frame: SharedFrame) -> None:
        self._shared_frames[pid] = shared_frame

    def on_process_exit(self, pid: int) -> None:
        del self._shared_frames[pid]
        for key, worker in list(self._workers.items()):
            if worker.local and worker.heartbeat.pid == pid:
                self._drop(worker, "died", None)
                del self._workers[key]

    def check(self) -> None:
        """Call this about once a second, to find workers that hang or whose link is cut."""
        for router in self._routers:
            router.drain()
        now = time.monotonic()
        for key, worker in list(self._workers.items()):
            if now > (
                worker.job.worker_deadline
                if worker.job
                else worker.last_seen_at + HEARTBEAT_TIMEOUT_S[worker.kind]
            ):
                self._drop(worker, "timeout", "stopped answering")
            if not worker.connected and now > worker.last_seen_at + FORGET_AFTER_S:
                del self._workers[key]
        self._dispatch()

    def _count_ready(self, kind: str) -> int:
        return sum(worker.kind == kind for worker in self._ready)

    def _leave_queue(self, waiter: _Waiter) -> None:
        if waiter in self._queue:
            self._queue.remove(waiter)
        if not waiter.worker.done():
            waiter.worker.set_result(None)

    def _dispatch(self) -> None:
        while self._queue and (worker := self._choose_worker(len(self._queue))):
            waiter = self._queue.pop(0)
            if not waiter.worker.cancelled():
                worker.reserved = True
                waiter.worker.set_result(worker)

    def _choose_worker(self, waiting: int) -> WorkerHandle | None:
        """The idle worker for the first in the queue; None if there is none, or waiting would be quicker."""
        idle = [worker for worker in self._ready if not worker.reserved and not worker.job]
        if not idle:
            return None
        # Always the same local worker while it keeps up, since its models are in the CPU's cache.
        for worker in idle:
            if worker.local:
                return worker
        now = time.monotonic()
        quickest = min(idle, key=lambda worker: worker.expected_latency(now))
        wait_s = min(worker.expected_latency(now) for worker in self._ready) * (1 + waiting)
        return quickest if quickest.expected_latency(now) <= wait_s + REMOTE_LATENCY_SLACK_S else None

    def _on_frames(self, local: bool, router: AsyncRouter, route: bytes, frames: list[bytes]) -> None:
        worker = self._workers.get((router, route))
        try:
            message, _ = protocol.decode(frames)
            if isinstance(message, Heartbeat):
                shared_frame = self._shared_frames.get(message.pid) if local else None
                self._on_heartbeat(
                    worker or WorkerHandle(router, route, local, message, shared_frame), message
                )
            elif worker:
                self._on_message(worker, message)
        except ProtocolError as error:
            if worker:
                self._drop(worker, "invalid", f"sent a bad message: {error}")
                worker.round_trips.extend([PROTOCOL_ERROR_PENALTY_S] * 3)

    def _on_heartbeat(self, worker: WorkerHandle, heartbeat: Heartbeat) -> None:
        worker.last_seen_at = time.monotonic()
        if worker.connected and heartbeat == worker.heartbeat:
            return
        worker.heartbeat = heartbeat
        if not worker.connected:
            worker.router.send(worker.route, SetModels(models=frozenset(self._files)))
            if heartbeat.version != protocol.VERSION:
                return
            if not worker.local and not worker.round_trips:
                log.info("worker %s joined", worker.name)
            worker.connected = True
            self._workers[worker.router, worker.route] = worker
        self._update_ready()

    def _on_message(self, worker: WorkerHandle, message: protocol.Message) -> None:
        worker.last_seen_at = time.monotonic()
        match message:
            case JobResult() if not worker.connected:
                pass  # it was given up
            case JobResult() if worker.job and message.job == worker.job.request.id:
                message.check_against(worker.job.request, worker.job.labels)
                worker.job.resolve(message)
                worker.job = None
                worker.round_trips.append(worker.last_seen_at - worker.last_job_sent_at)
                worker.completed_jobs += 1
                self._completed[worker.kind].inc()
                self._dispatch()
            case Fetch():
                if message.model in self._files:
                    name, data = self._files[message.model]
                    worker.router.send(worker.route, ModelFile(name=name), data)
            case Bye():
                self._drop(worker, None, "left")
            case _:
                raise ProtocolError(f"an unexpected {type(message).__name__}")

    def _drop(self, worker: WorkerHandle, failure: str | None, description: str | None) -> None:
        """`failure` is the reason to count, and `description` what to log."""
        if not worker.connected:
            return
        if description and PROTOCOL_ERROR_PENALTY_S not in worker.round_trips:
            log.log(logging.WARNING if failure else logging.INFO, "worker %s %s", worker.name, description)
        if failure:
            self._metrics.worker_failures.labels(failure).inc()
        if worker.job:
            worker.round_trips.append(time.monotonic() - worker.last_job_sent_at)
            worker.job.resolve(JobError("its worker was lost"))
        worker.connected = False
        worker.job = None
        if worker.local:
            self.on_local_failure(worker.heartbeat.pid)
        self._update_ready()

    def _set_models(self, files: ModelFiles) -> None:
        if files.keys() == self._files.keys():
            return
        self._files = files
        message = SetModels(models=frozenset(files))
        for worker in self._workers.values():
            # The worker unloads the rest, and they may be needed again before its next heartbeat says so.
            kept = worker.heartbeat.models & message.models
            worker.heartbeat = msgspec.structs.replace(worker.heartbeat, models=kept)
            worker.router.send(worker.route, message)

    def _update_ready(self) -> None:
        self._ready = [
            worker
            for worker in self._workers.values()
            if worker.connected and self._required <= worker.heartbeat.models
        ]
        self._workers_changed.set()
        self._dispatch()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._workers_changed.clear()
            await self._workers_changed.wait()
