"""`sightd tokens`."""

import json
import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from sightd.daemon.cli.format import table
from sightd.daemon.cli.options import AsJson, StateDir

log = logging.getLogger(__name__)
app = typer.Typer()
tokens_app = typer.Typer(no_args_is_help=True, help="Give others access to the page and the API.")
app.add_typer(tokens_app, name="tokens")

Name = Annotated[str, typer.Argument(metavar="NAME", help="Who or what uses it.")]


@tokens_app.command()
def add(
    name: Name,
    role: Annotated[
        Literal["viewer", "admin"],
        typer.Option(help="A viewer sees video, objects and counts, and changes nothing."),
    ],
    state_dir: StateDir = None,
    as_json: AsJson = False,
) -> None:
    """Make a token. It is shown only this once."""
    from sightd.daemon.transport.control import find_state_dir
    from sightd.daemon.transport.tokens import add_token

    if state_dir:  # it may be for a daemon that is yet to start
        state_dir.mkdir(0o700, exist_ok=True)
    folder = find_state_dir(state_dir)
    token = add_token(folder, name, role)
    links = [f"{link.rsplit('/', 2)[0]}/{token}/" for link in _tell_daemon(folder)]
    print(json.dumps({"name": name, "role": role, "token": token, "links": links}) if as_json else token)
    for link in [] if as_json else links:
        log.info("Its page: %s", link)


@tokens_app.command("list")
def list_tokens(state_dir: StateDir = None, as_json: AsJson = False) -> None:
    """List the tokens' names and roles."""
    from sightd.daemon.transport.control import find_state_dir
    from sightd.daemon.transport.tokens import read_tokens

    tokens = read_tokens(find_state_dir(state_dir)).items()
    if as_json:
        print(
            json.dumps([{"name": name, "role": each.role, "created": each.created} for name, each in tokens])
        )
    else:
        rows = [
            (name, each.role, time.strftime("%F %H:%M", time.localtime(each.created)))
            for name, each in tokens
        ]
        print(table(rows) or "there are no tokens, other than the link that `sightd page` prints")


@tokens_app.command()
def revoke(name: Name, state_dir: StateDir = None) -> None:
    """End a token's access, and close the streams that it has open."""
    from sightd.daemon.transport.control import find_state_dir
    from sightd.daemon.transport.tokens import revoke_token

    folder = find_state_dir(state_dir)
    revoke_token(folder, name)
    _tell_daemon(folder)
    print(f"revoked {name}")


def _tell_daemon(state_dir: Path) -> list[str]:
    """A running daemon reads the tokens again, and answers with its page's links."""
    from sightd.daemon.transport.control import NoDaemonError, call

    with suppress(NoDaemonError):
        return list(call(state_dir, "page"))
    return []
