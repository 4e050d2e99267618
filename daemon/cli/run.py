"""`sightd run` and `sightd demo`."""

import typer

app = typer.Typer()
