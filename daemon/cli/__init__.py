"""The command line. A command imports what it needs when it runs, so that `--help` is instant."""

import io
import logging
import sys
from typing import Annotated

import typer

from sightd.daemon.cli import (
    admin,
    alerts,
    backup,
    bench,
    clips,
    config,
    counts,
    deploy,
    discover,
    evaluate,
    events,
    gallery,
    init,
    learn,
    models,
    modes,
    page,
    run,
    tokens,
    train,
    trigger,
    worker,
)
from sightd.daemon.cli.detect import command as detect
from sightd.daemon.cli.exit import flush_output, hide_urls, report_error
from sightd.daemon.systemd import print_fatal
from sightd.models.errors import SightdError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for commands in (
    init,
    discover,
    run,
    detect,
    events,
    counts,
    alerts,
    modes,
    admin,
    trigger,
    config,
    page,
    tokens,
    train,
    evaluate,
    models,
    learn,
    gallery,
    worker,
    deploy,
    backup,
    bench,
):
    app.add_typer(commands.app)
events.history_app.command()(clips.clip)
events.history_app.command()(clips.keep)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"sightd {version('sightd')}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Watch cameras on an ordinary CPU. Try `sightd demo`."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sightd").setLevel(logging.INFO)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale can't spell
    try:
        try:
            status = app(prog_name="sightd", standalone_mode=False)
        finally:
            flush_output()
    except typer.TyperException as error:  # bad usage
        _show_usage_error(error)
        status = error.exit_code
    except typer.Abort:
        print_fatal("sightd: aborted")
        status = 1
    except (SightdError, OSError) as error:
        report_error(error)
        status = 1
    sys.exit(status)


def _show_usage_error(error: typer.TyperException) -> None:
    """Typer quotes the argument that it refuses, which may be a URL with a password."""
    text = io.StringIO()
    error.show(text)  # type: ignore[attr-defined]
    print_fatal(hide_urls(text.getvalue().rstrip(), sys.argv[1:]))
