"""`sightd mode`, and the option that snoozes a rule or a camera."""

import json
import logging
from typing import Annotated

import typer

from sightd.daemon.cli.options import AsJson, StateDir

log = logging.getLogger(__name__)
app = typer.Typer()

Snooze = Annotated[
    str | None, typer.Option("--for", metavar="DURATION", help="Such as 30m or 2h. It then wakes by itself.")
]


def snooze_seconds(duration: str | None) -> float | None:
    from sightd.daemon.cli.event_format import parse_duration

    return None if duration is None else parse_duration(duration)


@app.command()
def mode(
    name: Annotated[str | None, typer.Argument(help="home, away, or any that the config names.")] = None,
    state_dir: StateDir = None,
    as_json: AsJson = False,
) -> None:
    """Show the running daemon's mode, or switch to another."""
    from sightd.daemon.transport.control import call

    report = call(state_dir, "mode", name=name)
    print(json.dumps(report) if as_json else report["mode"])
    if report["warning"]:
        log.warning("%s", report["warning"])
