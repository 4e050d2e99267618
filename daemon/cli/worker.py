"""`sightd worker` and its keys."""

import typer

app = typer.Typer()
