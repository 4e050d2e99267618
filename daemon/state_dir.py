"""The state folder: where it is, who holds it, and the private sockets inside it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sightd.models.errors import SightdError
from sightd.models.files import atomic_write

SYSTEM_FOLDER = Path("/var/lib/sightd")
MAX_SOCKET_PATH_BYTES = 100


def default_folder() -> Path:
    if given_by_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(given_by_systemd)
    try:
        return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "sightd"
    except RuntimeError:
        raise SightdError("this user has no home directory to keep the state in; give --state-dir") from None


def folders_to_try(explicit: Path | None) -> list[Path]:
    """Where a command looks for a daemon: the user's own, then the system's."""
    if explicit:
        return [explicit]
    try:
        return [default_folder(), SYSTEM_FOLDER]
    except SightdError:
        return [SYSTEM_FOLDER]


def write_secret(path: Path, text: str) -> None:
    """For the folder's owner only, which is the service also when root runs the command."""
    atomic_write(path, text.encode(), mode=0o600)
    with suppress(OSError):  # some file systems have neither owners nor modes
        os.chown(path, path.parent.stat().st_uid, -1, follow_symlinks=False)


@contextmanager
def lock(folder: Path) -> Iterator[None]:
    """Make the folder and keep other daemons out of it. The kernel unlocks it if the process dies."""
    with ExitStack() as stack:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            (folder / "run").mkdir(0o700, exist_ok=True)
            lock_file = stack.enter_context((folder / "run/lock").open("a"))
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SightdError(f"another sightd is already running on the state folder {folder}") from None
        except OSError as error:
            raise SightdError(f"cannot use the state folder {folder}: {error.strerror}") from error
        yield


@contextmanager
def socket_path(folder: Path, name: str) -> Iterator[str]:
    """A path to a private socket that is short enough to bind, however long the folder's path is."""
    path = folder.absolute() / "run" / name
    if len(bytes(path)) <= MAX_SOCKET_PATH_BYTES:
        yield str(path)
        return
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/{os.getpid()}/fd/{descriptor}/{name}"
    finally:
        os.close(descriptor)
