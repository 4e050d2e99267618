"""How kernels are compiled, and where the machine code is kept."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")


def _cache_folder() -> Path:
    # Numba notices a change to a kernel's own file, but not to a file whose kernels it calls.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(numba.config.CACHE_DIR or home / "sightd") / hashlib.sha256(sources).hexdigest()[:16]


CACHE_FOLDER = _cache_folder()


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use, to run without the GIL, and keep the result in `CACHE_FOLDER`."""
    others, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE_FOLDER)
    try:
        return cast(Callable[P, R], numba.njit(function, nogil=True, cache=True, error_model="numpy"))
    finally:
        numba.config.CACHE_DIR = others


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A step of a kernel, compiled into its callers."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(Callable[P, R], numba.njit(function, forceinline=True, **options))
