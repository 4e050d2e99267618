"""`sightd worker` and its keys."""

import json
import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from sightd.daemon.cli.options import AsJson, KeyFile
from sightd.models.errors import SightdError

app = typer.Typer()


@app.command()
def worker(
    connect: Annotated[str, typer.Option(metavar="tcp://HOST:PORT", help="The daemon's workers.listen.")],
    key: KeyFile = None,
) -> None:
    """Run detection for a daemon on another machine. Start one worker per core."""
    from sightd.daemon import systemd
    from sightd.daemon.transport.context import is_local

    if not connect.startswith("tcp://"):
        raise SightdError(f"--connect takes tcp://HOST:PORT, not {connect}")
    if not key and not is_local(connect):
        raise SightdError(f"{connect} is on the network, so it needs CURVE: give --key, from `sightd keys`")
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: sys.exit(0))
    systemd.log_as_service()
    from sightd.daemon.workers.worker import Worker

    Worker(connect, key).serve()


@app.command()
def keys(
    clients: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="Workers and subscribers to admit.")
    ],
    role: Annotated[
        Literal["subscriber", "worker"],
        typer.Option(help="A subscriber reads events; a worker receives every camera's video."),
    ],
    folder: Annotated[
        Path, typer.Option("--dir", readable=False, help="Where the key files are kept.")
    ] = Path(),
    as_json: AsJson = False,
) -> None:
    """Make the keys that other machines need to connect.

    Writes daemon.key, for key_file in the daemon's config, and NAME.key, for --key on each machine.
    Run it again to admit more.
    """
    from sightd.daemon.transport.keys import make_keys

    paths = [str(path) for path in make_keys(folder, clients, role)]
    print(json.dumps({"files": paths}) if as_json else "\n".join(paths))
