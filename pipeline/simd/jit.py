"""How kernels are compiled."""

import fcntl
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core import event

from sightd.pipeline.simd.cache import CACHE_FOLDER, KernelCache

log = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")

_STEP_OPTIONS = {
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
}


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use, to run without the GIL, and cache the machine code."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy")
    if CACHE_FOLDER:
        dispatcher._cache = KernelCache(function)  # What `cache=True` does, with our subclass.
    return cast(Callable[P, R], dispatcher)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A step of a kernel, compiled into its callers."""
    return cast(Callable[P, R], numba.njit(function, **_STEP_OPTIONS))


def uncounted(function: Callable[P, R]) -> Callable[P, R]:
    """Like `inlined`, for a step that neither makes nor returns an array.

    It keeps no reference counts. They are atomic, and Numba can't remove them around branches.
    """
    return cast(Callable[P, R], numba.njit(function, _nrt=False, **_STEP_OPTIONS))


class _CompileLogger(event.Listener):  # type: ignore[misc]
    """Logs the first compilation. Numba sends no event for a kernel that comes from the cache."""

    def __init__(self, part: str) -> None:
        self._part = part
        self._has_logged = False

    def on_start(self, _: Any) -> None:
        if not self._has_logged:
            self._has_logged = True
            when = (
                "once" if CACHE_FOLDER else "at every start: the cache is not writable, set NUMBA_CACHE_DIR"
            )
            log.info("compiling the %s for this CPU; it takes some seconds and happens %s", self._part, when)

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def compiling(part: str = "detector") -> Iterator[None]:
    """For first calls of kernels: one process compiles and logs it, and the others wait for its result."""
    with ExitStack() as stack:
        if CACHE_FOLDER:
            with suppress(OSError):  # Without the lock, work is only repeated.
                fcntl.flock(stack.enter_context((CACHE_FOLDER / f"{part}.lock").open("w")), fcntl.LOCK_EX)
        stack.enter_context(event.install_listener("numba:compile", _CompileLogger(part)))
        yield
