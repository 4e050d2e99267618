"""`sightd learn`."""

import typer

app = typer.Typer()
