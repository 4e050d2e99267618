"""`sightd discover`."""

import json
import logging

import typer

from sightd.daemon.cli.format import table
from sightd.daemon.cli.options import AsJson

log = logging.getLogger(__name__)
app = typer.Typer()


@app.command()
def discover(as_json: AsJson = False) -> None:
    """List the ONVIF cameras on this machine's networks. The page can add one, given its login."""
    import asyncio

    from sightd.daemon.onvif import discovery

    devices = asyncio.run(discovery.discover())
    if as_json:
        print(json.dumps([device.model_dump() for device in devices]))
    elif devices:
        print(table([(each.host, each.name or "", each.hardware or "", each.address) for each in devices]))
    else:
        log.info("no camera answered; one must be on the same network, with ONVIF turned on")
