"""`sightd trigger`."""

import json
import logging
from typing import Annotated

import typer

from sightd.daemon.cli.admin import CameraName
from sightd.daemon.cli.options import AsJson, StateDir

log = logging.getLogger(__name__)
app = typer.Typer()


@app.command()
def trigger(
    camera: CameraName,
    label: Annotated[str | None, typer.Option(metavar="NAME", help="Default: trigger.")] = None,
    seconds: Annotated[
        float | None, typer.Option(metavar="N", help="How long it lasts. Default: 10.")
    ] = None,
    state_dir: StateDir = None,
    as_json: AsJson = False,
) -> None:
    """Make an object, as for a doorbell, and print its id. It gets a picture, a clip and alerts."""
    from sightd.daemon.transport.control import call

    fields = {key: value for key, value in (("label", label), ("seconds", seconds)) if value is not None}
    made = call(state_dir, "trigger", camera=camera, fields=fields)
    if not made["has_picture"]:
        log.warning("it has no picture, since %s delivers none just now", camera)
    print(json.dumps(made) if as_json else made["id"])
