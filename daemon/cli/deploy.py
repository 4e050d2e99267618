"""`sightd deploy`."""

import typer

app = typer.Typer()
