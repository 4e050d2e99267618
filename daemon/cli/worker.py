"""`sightd worker` and its keys."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def keys(
    clients: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="Workers and subscribers to admit.")
    ],
    folder: Annotated[Path, typer.Option("--dir", help="Where the key files are kept.")] = Path(),
) -> None:
    """Make the keys that other machines need to connect.

    Writes daemon.key, for key_file in the daemon's config, and NAME.key, for --key on each machine.
    Run it again to admit more.
    """
    from sightd.daemon.keys import make_keys

    for path in make_keys(folder, clients):
        print(path)
