"""Commands that manage a running daemon."""

import typer

app = typer.Typer()
