"""The little of MP4's box structure that PyAV does not expose."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

_HEADER_BYTES = 1024
_MATRIX_BYTES = 36


def top_level_boxes(path: Path) -> Iterator[tuple[bytes, int]]:
    """The type of each whole box, and where it ends."""
    position, file_size = 0, path.stat().st_size
    with path.open("rb") as file:
        while len(header := os.pread(file.fileno(), 8, position)) == 8:
            size, kind = struct.unpack(">I4s", header)
            position += size
            if size < 8 or position > file_size:
                return
            yield kind, position


def track_matrix(path: Path) -> bytes:
    """The display matrix of a segment's first track. In `tkhd`, only the width and height follow it."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    start = header.find(b"tkhd") - 4
    end = start + int.from_bytes(header[start : start + 4]) - 8
    return header[end - _MATRIX_BYTES : end]
