"""The private socket on which commands reach a running daemon.

A request is one line, {"command": NAME, "arguments": {...}}; the answer is {"result": ...} or {"error": WHY}.
"""

import asyncio
import inspect
import json
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any

from sightd.daemon.limits import MAX_MODEL_BYTES
from sightd.daemon.state_dir import folders_to_try, socket_path
from sightd.models.errors import SightdError

log = logging.getLogger(__name__)

Command = Callable[..., Awaitable[Any]]
"""Takes a request's arguments by name, and returns JSON or raises SightdError."""

SOCKET = "control.sock"
MAX_REQUEST_BYTES = 2 * MAX_MODEL_BYTES
"""Room for a learned model in base64."""


class NoDaemonError(SightdError):
    pass


def as_command(function: Callable[[], Any]) -> Command:
    async def command() -> Any:
        return function()

    return command


def call(state_dir: Path | None, command: str, *, timeout: float = 10, **arguments: Any) -> Any:
    """Run a command in the daemon that holds `state_dir`, or in the one that can be found."""
    folders = folders_to_try(state_dir)
    for folder in folders:
        try:
            with socket_path(folder, SOCKET) as path, socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(timeout)
                connection.connect(path)
                connection.sendall(json.dumps({"command": command, "arguments": arguments}).encode() + b"\n")
                with connection.makefile("rb") as lines:
                    answer = json.loads(lines.readline())
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            continue
        except PermissionError:
            raise SightdError(f"not allowed to reach the daemon in {folder}; try sudo") from None
        except TimeoutError:
            raise SightdError(f"the daemon in {folder} did not answer in {timeout:g} s") from None
        except (OSError, ValueError):
            raise SightdError(f"the daemon in {folder} closed the connection before it answered") from None
        if "error" in answer:
            raise SightdError(answer["error"])
        return answer["result"]
    raise NoDaemonError(f"no daemon is running in {' or '.join(map(str, folders))}; try --state-dir")


def find_state_dir(explicit: Path | None) -> Path:
    """For a command that needs no daemon: the folder of one that runs, or else the first that exists."""
    folders = folders_to_try(explicit)
    if not explicit:
        with suppress(NoDaemonError):
            return Path(call(None, "status")["state_dir"])
    for folder in folders:
        if folder.is_dir():
            return folder
    raise SightdError(f"there is no state folder {' or '.join(map(str, folders))}; try --state-dir")


@asynccontextmanager
async def serve_commands(
    state_dir: Path, commands: Mapping[str, Command], on_exception: Callable[[], None] = lambda: None
) -> AsyncIterator[None]:
    """`on_exception` is told of each bug in a command. Commands that still run at the exit are cancelled."""
    running: set[asyncio.Task[None]] = set()

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError):
            try:
                reply = {"result": await (await _read_request(reader, commands))()}
            except SightdError as error:
                reply = {"error": str(error)}
            except Exception as error:
                log.exception("a command failed")
                on_exception()
                reply = {"error": f"the command failed with {type(error).__name__}; see the daemon's log"}
            writer.write(json.dumps(reply).encode() + b"\n")
            await writer.drain()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        running.add(task := asyncio.create_task(answer(reader, writer)))
        task.add_done_callback(running.discard)

    with socket_path(state_dir, SOCKET) as path:
        try:
            server = await asyncio.start_unix_server(accept, path, limit=MAX_REQUEST_BYTES)
        except OSError as error:
            raise SightdError(f"cannot make the control socket in {state_dir}: {error.strerror}") from error
        try:
            yield
        finally:
            server.close()
            Path(path).unlink(missing_ok=True)
            for task in running:
                task.cancel()


async def _read_request(reader: asyncio.StreamReader, commands: Mapping[str, Command]) -> Command:
    try:
        request = json.loads(await reader.readline())
        command, arguments = commands[request["command"]], request["arguments"]
        inspect.signature(command).bind(**arguments)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise SightdError("the daemon does not know this request; is it another version?") from None
    return lambda: command(**arguments)
