"""Commands that check a config and manage a running daemon."""

import base64
import json
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from sightd.daemon.cli import format as reports
from sightd.daemon.cli.modes import Snooze, snooze_seconds
from sightd.daemon.cli.options import AsJson, StateDir
from sightd.daemon.reload import describe_changes
from sightd.models.errors import SightdError

app = typer.Typer()

CameraName = Annotated[str, typer.Argument(metavar="CAMERA", help="As `sightd status` names it.")]


@app.command()
def status(state_dir: StateDir = None, as_json: AsJson = False) -> None:
    """Show the daemon's cameras, rates, drops and latency."""
    report = _call(state_dir, "status")
    print(json.dumps(report) if as_json else reports.status(report))


@app.command()
def health(state_dir: StateDir = None, as_json: AsJson = False) -> None:
    """Exit with status 0 if the daemon is ready and has a worker, for a container's health check."""
    report = _call(state_dir, "health")
    summary = "{online} of {cameras} cameras online, {workers} workers".format(**report)
    print(json.dumps(report) if as_json else summary)
    if not report["healthy"]:
        raise SightdError("the daemon is still starting, or has no worker")


@app.command()
def check(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Default: /etc/sightd/sightd.toml.")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="The same, as `run` spells it.")] = None,
    probe: Annotated[bool, typer.Option("--probe", help="Also connect to each camera.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check a config and the files that it names."""
    from sightd.daemon.cli.check import check_config, format_reports
    from sightd.daemon.config import SYSTEM_CONFIG

    path = file or config or SYSTEM_CONFIG
    try:
        cameras = check_config(path, probe)
    except SightdError as error:
        if as_json:
            print(json.dumps({"ok": False, "error": str(error)}))
        raise
    failed = [camera["name"] for camera in cameras if "error" in camera]
    print(json.dumps({"ok": not failed, "cameras": cameras}) if as_json else format_reports(path, cameras))
    if failed:
        raise SightdError(f"no video from {', '.join(failed)}")


@app.command()
def reload(state_dir: StateDir = None, as_json: AsJson = False) -> None:
    """Apply changes to the config and models, or say why they are refused."""
    changes = _call(state_dir, "reload", timeout=120)
    print(json.dumps(changes) if as_json else f"reloaded: {describe_changes(changes)}")


@app.command()
def pause(
    camera: CameraName, duration: Snooze = None, state_dir: StateDir = None, as_json: AsJson = False
) -> None:
    """Disconnect from a camera until it is resumed, or for a time."""
    report = _call(state_dir, "pause", camera=camera, seconds=snooze_seconds(duration))
    print(json.dumps(report) if as_json else f"{camera}: {report['state']}")


@app.command()
def resume(camera: CameraName, state_dir: StateDir = None, as_json: AsJson = False) -> None:
    """Reconnect to a paused camera."""
    report = _call(state_dir, "resume", camera=camera)
    print(json.dumps(report) if as_json else f"{camera}: {report['state']}")


@app.command()
def snapshot(
    camera: CameraName,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .jpg or .png. Default: CAMERA-TIME.jpg.")
    ] = None,
    draw: Annotated[bool, typer.Option("--draw", help="Draw detections, zones, lines and masks.")] = False,
    state_dir: StateDir = None,
    as_json: AsJson = False,
) -> None:
    """Save what a camera sees now."""
    from sightd.models.files import atomic_write

    out = out or Path(f"{camera}-{time.strftime('%Y%m%d-%H%M%S')}.jpg")
    if out.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise SightdError(f"{out} should end in .jpg or .png")
    image = _call(state_dir, "snapshot", camera=camera, suffix=out.suffix.lower(), draw=draw)
    atomic_write(out, base64.b64decode(image))
    print(json.dumps({"camera": camera, "path": str(out)}) if as_json else out)


def _call(state_dir: Path | None, command: str, **arguments: Any) -> Any:
    from sightd.daemon.transport.control import call

    return call(state_dir, command, **arguments)
