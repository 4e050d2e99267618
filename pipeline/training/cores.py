"""Spreading training over the machine's cores, with results that don't depend on how many there are."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_threads = ThreadPoolExecutor(CORES)


def on_all_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, a few items ahead of its consumer. `work` must not call this itself."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(_threads.submit(work, item))
        if len(pending) > 4 * CORES:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
