"""Which stream a local worker is working on, noted where the daemon can read it after a crash."""

import os

NO_STREAM = 0


def note_stream(descriptor: int, stream: int) -> None:
    os.pwrite(descriptor, stream.to_bytes(8), 0)


def noted_stream(descriptor: int) -> int:
    return int.from_bytes(os.pread(descriptor, 8, 0))
