"""Keeping the daemon's resident memory level."""

import asyncio
import ctypes

TRIM_SECONDS = 5


async def keep_trimming() -> None:
    """Hand free pages back to the system.

    glibc does so by itself only at the top of a heap. Each capture thread has a heap, and a decoder that
    reconnects leaves holes in it, so without this the daemon grows for hours.
    """
    trim = ctypes.CDLL(None).malloc_trim
    while True:
        await asyncio.sleep(TRIM_SECONDS)
        await asyncio.to_thread(trim, ctypes.c_size_t(0))
