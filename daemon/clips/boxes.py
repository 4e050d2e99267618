"""The little of MP4's box structure that PyAV does not expose."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_HEADER_BYTES = 1024
_MATRIX_BYTES = 36


def top_level_boxes(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """The type of each whole box, and where it ends."""
    position, file_size = 0, file.seek(0, os.SEEK_END)
    while file.seek(position) + 8 <= file_size:
        size, kind = struct.unpack(">I4s", file.read(8))
        position += size
        if size < 8 or position > file_size:
            return
        yield kind, position


def track_matrix(path: Path) -> bytes:
    with path.open("rb") as file:
        return matrix_in(file.read(_HEADER_BYTES))


def matrix_in(header: bytes) -> bytes:
    """The display matrix of the first track. In `tkhd`, only the width and height follow it."""
    start = header.find(b"tkhd") - 4
    end = start + int.from_bytes(header[start : start + 4]) - 8
    return header[end - _MATRIX_BYTES : end]
