"""Where compiled kernels are kept, and a cache for them that survives damage and a full disk."""

import hashlib
import logging
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import parse_bitcode
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

log = logging.getLogger(__name__)

_DIGEST_BYTES = hashlib.sha256().digest_size


def _writable_folder() -> Path | None:
    # Unlike `Path.home`, this doesn't raise for a user without a home folder.
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    if not numba.config.CACHE_DIR and not user_cache.is_absolute():
        return None
    folder = Path(numba.config.CACHE_DIR or user_cache / "sightd") / _hash_of_shared_sources()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


def _hash_of_shared_sources() -> str:
    """Numba notices a change to a kernel's own file, but not to another file whose kernels it calls."""
    pipeline = Path(__file__).parents[1]
    shared = [*pipeline.glob("simd/*.py"), *pipeline.glob("*/*/kernels/*.py")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(shared))).hexdigest()[:16]


CACHE_FOLDER = _writable_folder()
"""None if there is nowhere to write, so that every process compiles for itself."""


class _ChecksummedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Numba doesn't sync its files, so a power cut can leave them empty or partly zeroed."""

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # noqa: BLE001  (a damaged pickle can raise anything)
            log.debug("%s is damaged; compiling again", self._index_path)
            return {}

    def _save_data(self, name: str, data: Any) -> None:
        payload = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(hashlib.sha256(payload).digest() + payload)

    def _load_data(self, name: str) -> Any:
        """None for a damaged file: its machine code might still load, and then crash."""
        contents = Path(self._data_path(name)).read_bytes()
        digest, payload = contents[:_DIGEST_BYTES], contents[_DIGEST_BYTES:]
        return pickle.loads(payload) if hashlib.sha256(payload).digest() == digest else None


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache of one function, in `CACHE_FOLDER`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # Numba reads its folder from a global setting, which other libraries in this process share.
        setting = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(CACHE_FOLDER)
        try:
            super().__init__(function)
        finally:
            numba.config.CACHE_DIR = setting
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _ChecksummedFiles(self.cache_path, self._impl.filename_base, source_stamp)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba would first import its whole compiler and SciPy's BLAS. Machine code needs only its runtime.
        rtsys.initialize(target_context)
        if compiled := self._load_overload(signature, target_context):
            _pack_ir(compiled.library)
        return compiled

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):  # On a full disk, the kernel still runs.
            super().save_overload(signature, data)


def _pack_ir(library: Any) -> None:
    """A kernel's LLVM IR serves only to compile a caller. As bitcode, it takes a quarter of the memory."""
    with library._shared_module as module:
        library._get_module_for_linking = cache(partial(parse_bitcode, module.as_bitcode()))
    library._shared_module = None
