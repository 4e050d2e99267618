"""The file: a ZIP archive of paths in the state folder, whose comment ends in the SHA-256 of all before."""

import hashlib
import os
import re
from typing import IO, NamedTuple

from sightd.models.errors import SightdError

VERSION = 1
DIGEST_LENGTH = 64
UNSEALED_COMMENT = b"sightd backup %d sha256:" % VERSION + b"0" * DIGEST_LENGTH
CHUNK_BYTES = 1 << 20
SET_ASIDE_PREFIX = "before-restore-"
STAGING_PREFIX = ".restoring-"

_COMMENT = re.compile(rb"sightd backup (\d+) sha256:([0-9a-f]{64})\Z")


class Contents(NamedTuple):
    files: int
    segments: int
    """Those of the files that are video."""


def is_state(name: str) -> bool:
    """Whether an entry at the top of the state folder belongs in a backup."""
    return name not in ("run", "lost+found") and not name.startswith((SET_ASIDE_PREFIX, STAGING_PREFIX))


def count(names: list[str]) -> Contents:
    return Contents(len(names), sum(name.startswith("clips/") and name.endswith(".mp4") for name in names))


def seal(file: IO[bytes]) -> None:
    digest = _digest(file)
    file.seek(-DIGEST_LENGTH, os.SEEK_END)
    file.write(digest)


def verify(file: IO[bytes], name: str) -> None:
    file.seek(max(file.seek(0, os.SEEK_END) - 2 * len(UNSEALED_COMMENT), 0))
    comment = _COMMENT.search(file.read())
    if not comment:
        raise SightdError(f"{name} is not a sightd backup, or is damaged or cut short")
    if int(comment[1]) > VERSION:
        raise SightdError(f"{name} was written by a newer sightd; upgrade to restore it")
    if comment[2] != _digest(file):
        raise SightdError(f"{name} is damaged: its checksum is wrong")


def _digest(file: IO[bytes]) -> bytes:
    digest, left = hashlib.sha256(), file.seek(0, os.SEEK_END) - DIGEST_LENGTH
    file.seek(0)
    while chunk := file.read(min(left, CHUNK_BYTES)):
        digest.update(chunk)
        left -= len(chunk)
    return digest.hexdigest().encode()
