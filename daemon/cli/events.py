"""`sightd watch` and `sightd events`."""

import logging
import re
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sightd.daemon.cli.options import AsJson, KeyFile, StateDir
from sightd.daemon.events.protocol import EVENTS_ADDRESS, STORED_TOPICS, encode
from sightd.models.errors import SightdError

if TYPE_CHECKING:
    from sightd.daemon.events.query import EventFilter, EventQuery

TABLE_ROWS = 50
SILENCE_WARNING_S = 3
TIME_HELP = (
    "An age (90m, 2h, 7d), a local time (08:30, 'yesterday 22:00', '2027-01-31 08:30') or Unix seconds."
)

log = logging.getLogger(__name__)
app = typer.Typer()
history_app = typer.Typer(invoke_without_command=True)
app.add_typer(history_app, name="events")

ObjectId = Annotated[int, typer.Argument(metavar="ID", help="The object's id, from `sightd events`.")]
Names = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Repeatable.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help=TIME_HELP)]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Like --since.")]


class EventType(StrEnum):
    NEW = "new"
    UPDATE = "update"
    END = "end"
    ALERT = "alert"
    ONLINE = "online"
    OFFLINE = "offline"
    TAMPER = "tamper"
    GAP = "gap"


class Verdict(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    NONE = "none"


@app.command()
def watch(
    topics: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TOPIC]...", help="Prefixes such as object/ or object/drive/person/."),
    ] = None,
    events: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help=f"Where the daemon publishes; {EVENTS_ADDRESS} by default."),
    ] = None,
    replay: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Its replay socket, if not where it announces.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="SEQ|TIME", help=f"Start after this stored event, or at this time. {TIME_HELP}"),
    ] = None,
    state_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Watch the daemon that runs on this state folder.")
    ] = None,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Print events as they happen, until interrupted."""
    from sightd.daemon.cli.event_format import describe
    from sightd.daemon.events.client import Client

    roots = (*STORED_TOPICS, "frame/", "heartbeat/")
    for topic in topics or ():
        if not any(topic.startswith(root) or root.startswith(topic) for root in roots):
            raise SightdError(f"no topic starts with {topic!r}; they start with {', '.join(roots)}")
    start = None if since is None else _seq_or_time(since)
    if state_dir and not events:
        addresses = _addresses_of(state_dir)
        events = addresses["events"]
        replay = replay or addresses["replay"]
    events = events or EVENTS_ADDRESS
    show = encode if as_json else describe
    with Client(events, topics or [*STORED_TOPICS, "frame/"], start, replay=replay, key_file=key) as client:
        if first := client.receive(SILENCE_WARNING_S):
            print(show(first), flush=True)
        elif not client.has_received:
            log.warning("waiting for a daemon at %s (on another machine, it may ask for a --key)", events)
        for event in client:
            print(show(event), flush=True)


@history_app.callback()
def search(
    context: typer.Context,
    camera: Names = None,
    label: Names = None,
    zone: Names = None,
    types: Annotated[
        list[EventType] | None, typer.Option("--type", case_sensitive=False, help="Repeatable.")
    ] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=10**9,
            help=f"The newest N; 0 is all. By default {TABLE_ROWS}, or all as JSON.",
        ),
    ] = None,
    state_dir: StateDir = None,
    as_json: AsJson = False,
) -> None:
    """Search the event log, fetch snapshots, and mark objects right or wrong."""
    context.obj = state_dir
    if context.invoked_subcommand:
        return
    from sightd.daemon.cli.event_format import parse_period, table
    from sightd.daemon.events.query import EventFilter, EventQuery

    wanted = EventFilter(camera or (), label or (), zone or (), types or (), *parse_period(since, until))
    query = EventQuery(folder_with_log(state_dir))
    _check_names(query, wanted)
    if as_json:
        sys.stdout.writelines(f"{line}\n" for line in query.search_json(wanted, limit))
        return
    lines = table(query.search(wanted, TABLE_ROWS if limit is None else limit))
    print("\n".join(lines))
    if len(lines) == 1:
        log.info("no event matches")
    elif limit is None and len(lines) > TABLE_ROWS:
        log.info("these are the newest %d; --limit shows more", TABLE_ROWS)


@history_app.command()
def snapshot(
    context: typer.Context,
    object_id: ObjectId,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default ID.jpg.")] = None,
    scene: Annotated[
        bool, typer.Option("--scene", help="The whole frame, with the object outlined.")
    ] = False,
    state_dir: StateDir = None,
) -> None:
    """Save an object's best image as a JPEG."""
    from sightd.daemon.events.objects import ObjectQueries
    from sightd.models.files import atomic_write

    objects = ObjectQueries(folder_with_log(state_dir or context.obj))
    if scene:
        image = objects.scene(object_id)
        jpeg = image.outlined() if image else None
    else:
        jpeg = objects.snapshot(object_id)
    if jpeg is None:
        raise SightdError(f"the event log has no {'scene' if scene else 'snapshot'} of object {object_id}")
    out = out or Path(f"{object_id}.jpg")
    atomic_write(out, jpeg)
    print(out)


@history_app.command()
def mark(
    context: typer.Context,
    object_ids: Annotated[list[int], typer.Argument(metavar="ID...", help="Ids from `sightd events`.")],
    verdict: Annotated[Verdict, typer.Argument(case_sensitive=False, help="`none` takes a mark away.")],
    state_dir: StateDir = None,
) -> None:
    """Mark objects right or wrong, for `sightd learn`."""
    from sightd.daemon.events.feedback import FeedbackStore

    feedback = FeedbackStore(folder_with_log(state_dir or context.obj))
    for object_id in object_ids:
        feedback.mark(object_id, None if verdict is Verdict.NONE else verdict is Verdict.RIGHT)
        log.info(
            "object %d is %s", object_id, "not marked" if verdict is Verdict.NONE else f"marked {verdict}"
        )


def folder_with_log(state_dir: Path | None) -> Path:
    from sightd.daemon.events.layout import events_database
    from sightd.daemon.state_dir import folders_to_try

    folders = folders_to_try(state_dir)
    for folder in folders:
        try:
            if events_database(folder).path.exists():
                return folder
        except OSError as error:
            raise SightdError(f"cannot read {folder}: {error.strerror}") from error
    raise SightdError(f"there is no event log in {' or '.join(map(str, folders))}")


def check_cameras(query: "EventQuery", cameras: Sequence[str]) -> None:
    from sightd.daemon.cli.event_format import explain_unknown

    known = query.names("camera") if cameras else []
    for camera in cameras:
        if camera not in known:
            raise SightdError(explain_unknown("camera", camera, known))


def _check_names(query: "EventQuery", wanted: "EventFilter") -> None:
    """An unknown label or zone gets only a warning, since it may be right and just not have been seen yet."""
    from sightd.daemon.cli.event_format import explain_unknown

    check_cameras(query, wanted.cameras)
    for label in wanted.labels:
        if label.lower() not in map(str.lower, labels := query.names("label")):
            log.warning("%s", explain_unknown("label", label, labels))
    for zone in wanted.zones:
        if zone not in (zones := query.names("zone")):
            log.warning("%s", explain_unknown("zone", zone, zones))


def _seq_or_time(text: str) -> int | datetime:
    """A number of ten digits is Unix seconds: no log gets that long."""
    from sightd.daemon.cli.event_format import parse_time

    if re.fullmatch(r"\s*[0-9]{1,9}\s*", text):
        return int(text)
    return datetime.fromtimestamp(max(parse_time(text), 0), UTC)


def _addresses_of(state_dir: Path) -> dict[str, str]:
    from sightd.daemon.transport import control

    addresses: dict[str, str] = control.call(state_dir, "status")["addresses"]
    return {
        purpose: address.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
        for purpose, address in addresses.items()
    }
