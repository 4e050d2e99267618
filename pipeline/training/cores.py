"""Spreading training over the machine's cores, with results that don't depend on how many there are."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from sightd.pipeline.threads import CORES, Item, Result, map_ahead

_threads = ThreadPoolExecutor(CORES)


def on_all_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, a few items ahead of its consumer. `work` must not call this itself."""
    return map_ahead(_threads, work, items, 4 * CORES)
