"""How a command ends: errors as one line, and running a daemon until a signal stops it."""

import os
import signal
import sys
import traceback
from collections.abc import Coroutine, Iterable
from pathlib import PurePath
from typing import Any, NoReturn

from sightd.daemon.cameras.urls import CameraUrl, looks_like_url
from sightd.daemon.systemd import print_fatal
from sightd.models.errors import SightdError


def report_error(error: SightdError | OSError) -> None:
    """Print one line. It may quote an argument, so URLs among those are redacted."""
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    print_fatal(f"sightd: {hide_urls(message, sys.argv[1:])}")


def hide_urls(message: str, arguments: Iterable[str]) -> str:
    """An error message without the URLs among a command's arguments, which it may quote as file names."""
    for argument in sorted(arguments, key=len, reverse=True):
        url = argument.partition("=")[2] if argument.startswith("--") else argument
        if not looks_like_url(url) or url.startswith(("tcp://", "ipc://")) or os.path.lexists(url):
            continue
        try:
            redacted = CameraUrl.parse(url).redacted
        except ValueError:
            redacted = "***"
        for spelling in url, repr(url)[1:-1], str(PurePath(url)), repr(str(PurePath(url)))[1:-1]:
            message = message.replace(spelling, redacted)
    return message


def flush_output() -> None:
    """Raises SightdError if standard output can't be written, which Python would only mention at exit."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        if not isinstance(error, BrokenPipeError):
            raise SightdError(f"cannot write the output: {error.strerror}") from None


def run_and_exit(main: Coroutine[Any, Any, None]) -> NoReturn:
    """SIGTERM and SIGINT cancel `main`, and exit with status 0 once it has cleaned up.

    The exit does not wait for threads: one may be blocked on a dead camera or disk, or be compiling.
    """
    import asyncio

    loop = asyncio.new_event_loop()
    task = loop.create_task(main)
    for number in signal.SIGTERM, signal.SIGINT:
        loop.add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    status = 0
    try:
        loop.run_until_complete(task)
        flush_output()
    except* (asyncio.CancelledError, BrokenPipeError):
        pass
    except* (SightdError, OSError) as errors:
        report_error(_first(errors))
        status = 1
    except* Exception:  # noqa: BLE001 (a bug, shown as Python would)
        print_fatal(traceback.format_exc().rstrip())
        status = 1
    os._exit(status)


def _first(error: BaseException) -> Any:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
