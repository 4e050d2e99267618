"""Starts the worker processes on this machine, and replaces those that exit, stop or fail."""

import asyncio
import logging
import os
import signal
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress

from sightd.daemon.memory import create_memory_file
from sightd.daemon.workers.pool import WorkerPool
from sightd.daemon.workers.protocol import NO_STREAM

log = logging.getLogger(__name__)

STABLE_AFTER_S = 5.0
"""A worker that ran for this long is replaced at once; others, with exponential backoff."""
MAX_RESTART_DELAY_S = 5.0
CONNECT_TIMEOUT_S = 60.0
_CRASH_SIGNALS = signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "MALLOC_ARENA_MAX": "1",  # so that cameras reuse the memory that the loading thread has freed
}


class WorkerSupervisor:
    """Each worker keeps a note, in a file in memory, of the stream that it is working on."""

    def __init__(self, address: str, tasks: asyncio.TaskGroup, pool: WorkerPool) -> None:
        self._address, self._tasks, self._pool = address, tasks, pool
        self._slots: list[asyncio.Task[None]] = []
        self._notes: dict[int, int] = {}
        """Descriptors, by process id."""
        self._causes: dict[int, int] = {}
        """For each worker that is being killed, the stream that is to blame."""
        self._loop = asyncio.get_running_loop()
        self._loop.add_signal_handler(signal.SIGCHLD, self._kill_stopped)
        pool.kill_local = self._kill

    def pids(self) -> list[int]:
        return list(self._notes)

    def resize(self, count: int) -> None:
        while len(self._slots) < count:
            self._slots.append(self._tasks.create_task(self._keep_slot_filled()))
        while len(self._slots) > count:
            self._slots.pop().cancel()

    def _kill(self, pid: int, is_streams_fault: bool = False) -> None:
        """With SIGKILL, since a worker has nothing to save and may be stopped or hung."""
        if pid in self._notes:
            noted = int.from_bytes(os.pread(self._notes[pid], 8, 0))
            self._causes.setdefault(pid, noted if is_streams_fault else NO_STREAM)
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)  # its group includes any child that compiles for it

    def _kill_stopped(self) -> None:
        """The kernel signals a stopped child at once, so no frame has to wait for a timeout."""
        for pid in self._notes:
            with suppress(ChildProcessError):
                if os.waitid(os.P_PID, pid, os.WSTOPPED | os.WNOHANG):
                    log.warning("worker %d was stopped", pid)
                    self._kill(pid)

    def _kill_unless_connected(self, pid: int) -> None:
        if not self._pool.local_worker(pid):
            log.warning("worker %d did not connect in %d s", pid, CONNECT_TIMEOUT_S)
            self._kill(pid)

    async def _keep_slot_filled(self) -> None:
        delay_s = 0.0
        while True:
            started_at = time.monotonic()
            try:
                with open(create_memory_file("sightd-worker"), "wb") as note:  # noqa: PTH123
                    note.truncate(8)
                    await self._run_worker(note.fileno())
            except OSError as error:
                log.error("cannot start a worker: %s", error.strerror)
            if time.monotonic() - started_at > STABLE_AFTER_S:
                delay_s = 0.0
            await asyncio.sleep(delay_s)
            delay_s = min(2 * delay_s + 0.1, MAX_RESTART_DELAY_S)

    async def _run_worker(self, note: int) -> None:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "sightd.daemon.workers", self._address, str(note)),
            stdin=PIPE,
            stdout=DEVNULL,
            env=os.environ | _ENVIRONMENT,
            pass_fds=[note],
            process_group=0,  # so that Ctrl-C reaches only the daemon, which then stops its workers
        )
        pid, status = process.pid, None
        self._notes[pid] = note
        self._kill_stopped()  # in case its signal came before it was listed
        timer = self._loop.call_later(CONNECT_TIMEOUT_S, self._kill_unless_connected, pid)
        try:
            status = await process.wait()
            ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            log.warning("worker %d %s; starting another", pid, ending)
        finally:
            timer.cancel()
            has_crashed = status is not None and -status in _CRASH_SIGNALS
            is_explained = has_crashed or status is None or pid in self._causes
            self._kill(pid, has_crashed)
            del self._notes[pid]
            cause = self._causes.pop(pid)
            self._pool.on_process_exit(pid, cause if is_explained else None)
            await process.wait()
