"""Opening the SQLite files of the state folder, whose layout is versioned."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sightd.models.errors import SightdError

WAL_BYTES = 2**20


@dataclass(frozen=True)
class Database:
    path: Path
    migrations: Sequence[str]
    """Script `n` takes the layout from version `n` to `n + 1`. Never edit one that has been released."""

    def open_to_write(self) -> sqlite3.Connection:
        """Create or upgrade the file as needed. The caller closes the connection."""
        db = sqlite3.connect(self.path, timeout=1, check_same_thread=False)
        try:
            version = self._version(db)
            db.executescript(f"""
                PRAGMA auto_vacuum = INCREMENTAL;
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = FULL;
                PRAGMA wal_autocheckpoint = {WAL_BYTES // 4096};
                PRAGMA journal_size_limit = {WAL_BYTES};
            """)
            for number, script in enumerate(self.migrations[version:], version + 1):
                db.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT")
        except (sqlite3.Error, SightdError):
            db.close()
            raise
        return db

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view of the file, which holds up no writer."""
        try:
            self.path.stat()
            with closing(sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=ro", uri=True)) as db:
                db.execute("BEGIN")
                self._version(db)
                yield db
        except OSError as error:
            raise SightdError(f"cannot read {self.path}: {error.strerror}") from error
        except sqlite3.Error as error:
            raise SightdError(f"cannot read {self.path}: {error}") from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        try:
            with closing(self.open_to_write()) as db, db:
                yield db
        except sqlite3.Error as error:
            raise SightdError(f"cannot write {self.path}: {error}") from error

    def _version(self, db: sqlite3.Connection) -> int:
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(self.migrations):
            raise SightdError(
                f"{self.path} was written by a newer sightd (layout {version}); upgrade to open it"
            )
        return version
