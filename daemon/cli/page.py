"""`sightd page`."""

import json
import logging
from contextlib import suppress
from typing import Annotated

import typer

from sightd.daemon.cli.options import AsJson, StateDir
from sightd.models.errors import SightdError

log = logging.getLogger(__name__)
app = typer.Typer()


@app.command()
def page(
    new_token: Annotated[
        bool, typer.Option("--new-token", help="Replace the token, so that earlier links stop working.")
    ] = False,
    state_dir: StateDir = None,
    as_json: AsJson = False,
) -> None:
    """Print the link to the daemon's page."""
    from sightd.daemon.transport.control import NoDaemonError, call, find_state_dir
    from sightd.daemon.transport.page_token import renew_token

    links: list[str] = []
    if new_token:
        state_dir = find_state_dir(state_dir)
        renew_token(state_dir)
        with suppress(NoDaemonError):
            links = call(state_dir, "page")
        if not links:
            log.info(
                "replaced the token in %s; `sightd page` prints the link once a daemon serves it", state_dir
            )
    elif not (links := call(state_dir, "page")):
        raise SightdError(
            "the daemon serves no page; start it with --web HOST:PORT, or set web in the config"
        )
    if links or as_json:
        print(json.dumps({"links": links}) if as_json else "\n".join(links))
