"""`sightd config`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sightd.daemon.cli.options import StateDir

app = typer.Typer()


@app.command()
def config(
    changes: Annotated[
        bool, typer.Option("--changes", help="Only those saved from the page or the API.")
    ] = False,
    file: Annotated[
        Path | None,
        typer.Option("--config", metavar="FILE", help="In place of the daemon's own config file."),
    ] = None,
    state_dir: StateDir = None,
) -> None:
    """Print the config file with the saved changes merged into it, without secrets."""
    from sightd.daemon.transport.control import NoDaemonError, call

    try:
        text = _from_files(changes, file, state_dir) if file else call(state_dir, "config", changes=changes)
    except NoDaemonError:
        text = _from_files(changes, file, state_dir)
    sys.stdout.buffer.write(text.encode())  # TOML is UTF-8, whatever the locale


def _from_files(changes: bool, file: Path | None, state_dir: Path | None) -> str:
    """By default, those of the last run. Its command line is not known."""
    from sightd.daemon.config import read_config
    from sightd.daemon.identities import Identities
    from sightd.daemon.settings.configuration import load_configuration
    from sightd.daemon.settings.display import changes_toml, merged_toml
    from sightd.daemon.settings.saved import read_changes
    from sightd.daemon.transport.control import find_state_dir

    if not file:
        state_dir = find_state_dir(state_dir)
        if changes:
            return changes_toml(read_changes(state_dir))
        file = Identities.read(state_dir).config_file
    overrides = {"state_dir": state_dir.absolute()} if state_dir else {}
    configuration = load_configuration(read_config(file, overrides), load_files=False)
    return changes_toml(configuration.all_changes) if changes else merged_toml(configuration.document)
