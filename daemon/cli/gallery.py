"""`sightd gallery`."""

import typer

app = typer.Typer()
