"""Puts a backup into a state folder. What was there is set aside, never deleted."""

import os
import shutil
import tempfile
import time
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

from sightd.daemon import state_dir as state
from sightd.daemon.backup.archive import (
    CHUNK_BYTES,
    SET_ASIDE_PREFIX,
    STAGING_PREFIX,
    Contents,
    count,
    is_state,
    verify,
)
from sightd.daemon.events.layout import events_database
from sightd.models.errors import SightdError

MAX_PATH_DEPTH = 16


class Restored(NamedTuple):
    contents: Contents
    set_aside: Path | None
    """The folder that now holds what the state folder held before."""


def restore_backup(path: Path, state_dir: Path) -> Restored:
    if not path.is_file():
        raise SightdError(
            f"cannot read {path}: {'it is not a file' if path.exists() else 'there is no such file'}"
        )
    try:
        with path.open("rb") as file:
            verify(file, str(path))
            with ZipFile(file) as archive:
                _check_names(archive, path)
                with state.lock(state_dir):
                    return Restored(count(archive.namelist()), _unpack(archive, state_dir))
    except (BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise SightdError(f"{path} is damaged: {error}") from None
    except OSError as error:
        raise SightdError(f"cannot restore {path}: {error.filename or state_dir}: {error.strerror}") from None


def _check_names(archive: ZipFile, path: Path) -> None:
    for name in archive.namelist():
        parts = name.split("/")
        if {"", ".", ".."} & set(parts) or len(parts) > MAX_PATH_DEPTH or not is_state(parts[0]):
            raise SightdError(f"{path} holds {name[:200]!r}, which is no path in a state folder")


def _unpack(archive: ZipFile, state_dir: Path) -> Path | None:
    needed, free = sum(each.file_size for each in archive.infolist()), shutil.disk_usage(state_dir).free
    if needed > free:
        raise SightdError(
            f"the backup needs {needed / 1e6:.0f} MB, and {state_dir} has {free / 1e6:.0f} MB free"
        )
    # Only regular files are written, into a new folder, so no link can lead out of it.
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=state_dir) as name:
        staging = Path(name)
        for member in archive.infolist():
            target = staging / member.filename
            target.parent.mkdir(0o700, parents=True, exist_ok=True)
            target.touch(0o600)
            with archive.open(member) as source, target.open("wb") as file:
                shutil.copyfileobj(source, file, CHUNK_BYTES)
                os.fsync(file.fileno())
        if (log := events_database(staging)).path.exists():
            with log.reading():  # which refuses a layout that is too new
                pass
        _give_to_owner(state_dir, [*staging.rglob("*"), state_dir / "run", state_dir / "run/lock"])
        return _swap(staging, state_dir)


def _give_to_owner(state_dir: Path, paths: list[Path]) -> None:
    """Under sudo, the files must belong to the daemon's user."""
    if os.geteuid() == 0:
        owner = state_dir.stat()
        for path in paths:
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def _swap(staging: Path, state_dir: Path) -> Path | None:
    old = [each for each in state_dir.iterdir() if is_state(each.name)]
    set_aside, moves = None, [(each, state_dir / each.name) for each in staging.iterdir()]
    with ExitStack() as undo:
        if old:
            prefix = time.strftime(f"{SET_ASIDE_PREFIX}%Y%m%d-%H%M%S-")
            set_aside = Path(tempfile.mkdtemp(prefix=prefix, dir=state_dir))
            undo.callback(set_aside.rmdir)
            moves = [(each, set_aside / each.name) for each in old] + moves
        for source, target in moves:
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()
    return set_aside
