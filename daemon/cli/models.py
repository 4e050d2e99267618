"""`sightd models`."""

import typer

app = typer.Typer()
