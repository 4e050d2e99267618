"""`sightd counts` and `sightd zones`."""

import json
import logging
import sys
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from sightd.daemon.cli.events import Names, Since, Until, check_cameras, folder_with_log
from sightd.daemon.cli.options import AsJson, StateDir
from sightd.models.errors import SightdError

log = logging.getLogger(__name__)
app = typer.Typer()


class CountPeriod(StrEnum):
    HOUR = "hour"
    DAY = "day"
    WEEK = "week"


Row = TypeVar("Row")
By = Annotated[CountPeriod, typer.Option(case_sensitive=False, help="In local time. Weeks start on Monday.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV for a spreadsheet.")]


@app.command()
def counts(
    camera: Names = None,
    since: Since = None,
    until: Until = None,
    by: By = CountPeriod.DAY,
    as_csv: AsCsv = False,
    as_json: AsJson = False,
    state_dir: StateDir = None,
) -> None:
    """Show how many objects crossed each line, by hour, day or week."""
    from sightd.daemon.cli.event_format import count_table
    from sightd.daemon.events.counts import counts_csv, read_counts

    folder, start, stop = _check_options(camera or (), since, until, as_csv and as_json, state_dir)
    rows = read_counts(folder, by.value, camera or (), start, stop)
    _print(rows, counts_csv if as_csv else None, None if as_json else count_table)
    if as_csv and any(row["incomplete"] for row in rows):
        log.warning("some periods had outages, which the table and --json mark")
    if not (rows or as_csv or as_json):
        log.info("nothing crossed a line in that period; set a camera's lines in the config or on the page")


@app.command()
def zones(
    camera: Names = None,
    since: Since = None,
    until: Until = None,
    by: By = CountPeriod.DAY,
    as_csv: AsCsv = False,
    as_json: AsJson = False,
    state_dir: StateDir = None,
) -> None:
    """Show each zone's visits, their median and longest dwell, and its peak occupancy."""
    from sightd.daemon.cli.event_format import zone_table
    from sightd.daemon.events.zones import read_zones, zones_csv

    folder, start, stop = _check_options(camera or (), since, until, as_csv and as_json, state_dir)
    rows = read_zones(folder, by.value, camera or (), start, stop)
    _print(rows, zones_csv if as_csv else None, None if as_json else zone_table)
    if not (rows or as_csv or as_json):
        log.info("nothing entered a zone in that period; set a camera's zones in the config or on the page")


def _check_options(
    cameras: Sequence[str],
    since: str | None,
    until: str | None,
    has_two_formats: bool,
    state_dir: Path | None,
) -> tuple[Path, float | None, float | None]:
    """Returns the state folder, and the start and end of the period."""
    from sightd.daemon.cli.event_format import parse_period
    from sightd.daemon.events.query import EventQuery

    if has_two_formats:
        raise SightdError("give --csv or --json, not both")
    start, stop = parse_period(since, until)
    if start is not None and start == stop:
        raise SightdError("--since and --until are the same moment: for one day, give the next as --until")
    folder = folder_with_log(state_dir)
    check_cameras(EventQuery(folder), cameras)
    return folder, start, stop


def _print(
    rows: list[Row], to_csv: Callable[[list[Row]], str] | None, to_table: Callable[[list[Row]], str] | None
) -> None:
    """As JSON lines if there is no other format."""
    if to_csv:
        sys.stdout.buffer.write(to_csv(rows).encode())
    elif to_table:
        print(to_table(rows))
    else:
        sys.stdout.writelines(f"{json.dumps(row)}\n" for row in rows)
