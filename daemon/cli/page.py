"""`sightd page`."""

from typing import Annotated

import typer

from sightd.daemon.cli.options import StateDir
from sightd.models.errors import SightdError

app = typer.Typer()


@app.command()
def page(
    new_token: Annotated[bool, typer.Option("--new-token", help="Make earlier links useless.")] = False,
    state_dir: StateDir = None,
) -> None:
    """Print the link to the daemon's live page."""
    from sightd.daemon.control import ask

    if "page" not in ask(state_dir, "status")["addresses"]:
        raise SightdError(
            "the daemon serves no page; start it with --web HOST:PORT, or set web in the config"
        )
    print(*ask(state_dir, "page", renew=new_token), sep="\n")
