"""`sightd bench`."""

import typer

app = typer.Typer()
