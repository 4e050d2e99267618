"""Writes a backup, whether or not a daemon is using the state folder."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from sightd.daemon.backup.archive import UNSEALED_COMMENT, Contents, count, is_state, seal
from sightd.daemon.clips.history import history_database
from sightd.daemon.clips.kept import KeptVideo
from sightd.daemon.clips.library import ClipLibrary, Segment
from sightd.daemon.events.database import Database
from sightd.models.errors import SightdError

_SQLITE_SIDECARS = ("-wal", "-shm", "-journal")


def create_backup(state_dir: Path, path: Path, *, all_video: bool = False) -> Contents:
    """The file appears whole or not at all, and only its owner can read it."""
    if path.exists() and not path.is_file():
        raise SightdError(f"cannot write {path}: it is not a regular file")
    if path.resolve().is_relative_to(state_dir.resolve()):
        raise SightdError(f"{path} is inside the state folder; write the backup somewhere else")
    try:
        with tempfile.TemporaryDirectory(prefix=f".{path.name[:100]}.", dir=path.parent) as scratch:
            draft = Path(scratch, "backup")
            draft.touch(0o600)
            with draft.open("r+b") as file:
                with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
                    archive.comment = UNSEALED_COMMENT
                    _add_state(archive, state_dir, Path(scratch), all_video)
                seal(file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        is_source = error.filename and Path(error.filename).is_relative_to(state_dir)
        action = f"read {error.filename}" if is_source else f"write {path}"
        raise SightdError(f"cannot {action}: {error.strerror}") from None
    return count(archive.namelist())


def _add_state(archive: ZipFile, state_dir: Path, scratch: Path, all_video: bool) -> None:
    library = ClipLibrary(state_dir)
    tops = [each for each in sorted(state_dir.iterdir()) if is_state(each.name) and each != library.folder]
    files = [*_files(tops), library.margins_file]
    if all_video:
        files.append(history_database(library.folder).path)
    # Databases come last, so that no sink's checkpoint is ahead of the event log.
    for path in sorted(files, key=lambda path: path.suffix == ".db"):
        name = path.relative_to(state_dir).as_posix()
        with suppress(FileNotFoundError):  # a temporary file of the daemon's
            if path.suffix == ".db" and path.stat().st_size:
                archive.write(_copy_database(path, scratch / path.name), name)
            elif not path.name.endswith(_SQLITE_SIDECARS):
                archive.write(path, name)
    for segment in _segments(library, None if all_video else KeptVideo(state_dir)):
        with suppress(FileNotFoundError):  # it has just expired
            path = segment.current_path()
            archive.write(path, path.relative_to(state_dir).as_posix(), ZIP_STORED)


def _files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_file():
            yield path
        elif path.is_dir():
            yield from _files(sorted(path.iterdir()))


def _segments(library: ClipLibrary, kept: KeptVideo | None) -> Iterator[Segment]:
    if kept is None:
        for camera in library.cameras():
            yield from library.segments(camera)
        return
    for camera, spans in kept.spans().items():
        yield from {each.start: each for span in spans for each in library.segments(camera, *span)}.values()


def _copy_database(path: Path, copy: Path) -> Path:
    """As it is at one moment, with what its write-ahead log holds."""
    try:
        with (
            closing(Database(path, [], {}, "").open_to_read()) as db,
            closing(sqlite3.connect(copy)) as target,
        ):
            db.backup(target)
            [problem] = target.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        raise SightdError(f"cannot copy {path}: {error}") from None
    if problem != "ok":
        raise SightdError(f"{path} is damaged, so no backup was written")
    shutil.copystat(path, copy)
    return copy
