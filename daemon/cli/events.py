"""`sightd watch` and `sightd events`."""

import typer

app = typer.Typer()
