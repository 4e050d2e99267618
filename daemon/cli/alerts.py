"""`sightd alerts`: list, test, arm and disarm the running daemon's rules."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from sightd.daemon.cli.format import Report, table
from sightd.daemon.cli.modes import Snooze, snooze_seconds
from sightd.daemon.cli.options import AsJson, StateDir
from sightd.models.errors import SightdError

TEST_TIMEOUT_S = 120

app = typer.Typer()
alerts = typer.Typer(no_args_is_help=True, help="List, test, arm and disarm alert rules.")
app.add_typer(alerts, name="alerts")

RuleName = Annotated[str, typer.Argument(metavar="RULE", help="The NAME of an [alerts.NAME] in the config.")]


@alerts.command("list")
def list_rules(state_dir: StateDir = None, as_json: AsJson = False) -> None:
    """Show each rule, whether it is armed, and how its targets are doing."""
    rules = _call(state_dir, "alerts")
    print(json.dumps(rules) if as_json else _format_rules(rules))


@alerts.command()
def test(rule: RuleName, state_dir: StateDir = None, as_json: AsJson = False) -> None:
    """Send a test, with a camera's current view, to each of a rule's targets."""
    targets = _call(state_dir, "test_alert", timeout=TEST_TIMEOUT_S, rule=rule)
    if as_json:
        print(json.dumps(targets))
    elif targets:
        print("\n".join(_format_target(target, "sent") for target in targets))
    if not targets:
        raise SightdError(f"{rule} has nowhere to send a test: give it notify or webhook")
    if failed := sum(bool(target["error"]) for target in targets):
        raise SightdError(f"the test did not reach {failed} of {len(targets)} targets")


@alerts.command()
def arm(rule: RuleName, state_dir: StateDir = None, as_json: AsJson = False) -> None:
    """Let a rule fire again."""
    _set_armed(rule, True, state_dir, as_json)


@alerts.command()
def disarm(
    rule: RuleName, duration: Snooze = None, state_dir: StateDir = None, as_json: AsJson = False
) -> None:
    """Keep a rule from firing until it is armed, or for a time, even across restarts."""
    _set_armed(rule, False, state_dir, as_json, snooze_seconds(duration))


def _set_armed(
    name: str, is_armed: bool, state_dir: Path | None, as_json: bool, seconds: float | None = None
) -> None:
    rule = _call(state_dir, "arm_alert", rule=name, armed=is_armed, seconds=seconds)
    lines = [f"{name}: {text}" for text in (_state(rule), *rule["warnings"])]
    print(json.dumps(rule) if as_json else "\n".join(lines))


def _format_rules(rules: Sequence[Report]) -> str:
    if not rules:
        return "no alert rules; add an [alerts.NAME] table to the config, and run `sightd reload`"
    rows = [(rule["name"], _state(rule), _last_fired(rule), rule["description"]) for rule in rules]
    notes = [f"{rule['name']}: {note}" for rule in rules for note in _notes(rule)]
    return "\n".join([table([("RULE", "STATE", "LAST FIRED", "FIRES FOR"), *rows]), "", *notes])


def _notes(rule: Report) -> Iterator[str]:
    yield from rule["warnings"]
    for target in rule["targets"]:
        yield _format_target(target, "no errors") + "".join(f"; {note}" for note in _backlog(target))
    if not rule["targets"]:
        yield "no notify or webhook, so its alerts are only events"


def _backlog(target: Report) -> Iterator[str]:
    if target["failing_since"]:
        yield f"{target['waiting']} waiting, since {datetime.fromtimestamp(target['failing_since']):%F %T}"
    if target["given_up"]:
        yield f"{target['given_up']} given up"


def _format_target(target: Report, when_fine: str) -> str:
    outcome = f"failed: {target['error']}" if target["error"] else target["warning"] or when_fine
    return f"{target['name']}: {outcome}"


def _state(rule: Report) -> str:
    if rule["snoozed_until"]:
        return f"disarmed until {datetime.fromtimestamp(rule['snoozed_until']):%F %T}"
    if not rule["armed"]:
        return "disarmed"
    return "armed" if rule["in_mode"] else "armed, but off in this mode"


def _last_fired(rule: Report) -> str:
    return f"{datetime.fromtimestamp(rule['last_fired']):%F %T}" if rule["last_fired"] else "never"


def _call(state_dir: Path | None, command: str, **arguments: Any) -> Any:
    from sightd.daemon.transport.control import call

    return call(state_dir, command, **arguments)
