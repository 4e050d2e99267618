"""`sightd init`: from cameras' addresses to a commented config."""

import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sightd.models.errors import SightdError

if TYPE_CHECKING:
    from sightd.daemon.probe import ProbeResult

app = typer.Typer()

MAX_CHEAP_PIXELS = 1280 * 720
MAX_USEFUL_FPS = 15

_HEADER = """\
# Start with `sightd run --config FILE`. After a change: `sightd check FILE`, then `sightd reload`.
# A line such as "#key = value" is an example that is switched off.

# The page with live video, events and the zone editor. `sightd page` prints its link.
web = "127.0.0.1:8555"

# What to look for. Labels such as car and dog need the network: `sightd models fetch`.
models = ["person"]
"""
_SHAPES = """\
# Points are fractions of the image's width and height. It is easier to draw them on the page.
#zones.porch = [[0.1, 0.5], [0.6, 0.5], [0.6, 1.0], [0.1, 1.0]]
#lines.door = [[0.0, 0.6], [1.0, 0.6]]
"""
_FOOTER = """\
# Keep video of each object.
#[clips]
#retention_days = 10
#retention_gb = 10

# Send a message with an image to your phone.
#[alerts.porch]
#labels = ["person"]
#hours = "22:00-06:00"
#notify = ["ntfys://ntfy.sh/a-long-secret-topic"]

# For Home Assistant.
#[mqtt]
#url = "mqtt://192.0.2.20"
"""


@app.command()
def init(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[[NAME=]SOURCE]...",
            help="URLs, webcams or files. Without any it asks, to keep passwords out of history.",
        ),
    ] = None,
    out: Annotated[Path, typer.Option("--out", "--config", metavar="FILE")] = Path("sightd.toml"),
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Trust this certificate for rtsps:// and https://.")
    ] = None,
    verify_tls: Annotated[bool, typer.Option(help="Check the cameras' certificates.")] = True,
    fetch: Annotated[
        bool | None,
        typer.Option("--fetch/--no-fetch", help="Download the neural network. By default it asks."),
    ] = None,
) -> None:
    """Try your cameras, and write a config for them."""
    from sightd.daemon.cli.check import describe_video
    from sightd.daemon.cli.format import table
    from sightd.daemon.config import load_config
    from sightd.daemon.probe import probe_sources
    from sightd.models.files import atomic_write

    if os.path.lexists(out) and not force:
        raise SightdError(f"{out} exists: give another --out, or --force to replace it")
    tls: dict[str, Any] = {"ca_file": str(ca_file.absolute())} if ca_file else {}
    if not verify_tls:
        tls["verify_tls"] = False
    tables = {
        name: {"source": source} | (tls if source.lower().startswith(("rtsps:", "https:")) else {})
        for name, source in _name_sources(sources or _ask_for_sources()).items()
    }
    cameras = {name: each.video for name, each in load_config(None, {"cameras": tables}).cameras.items()}
    probes = dict(zip(cameras, probe_sources(list(cameras.values())), strict=True))
    print(table([(name, str(cameras[name]), describe_video(probes[name])) for name in cameras]))

    sections = [_camera_section(name, tables[name], probes[name]) for name in cameras]
    has_secrets = any("***" in source.redacted for source in cameras.values())
    text = "\n".join([_HEADER, *sections, _FOOTER])
    atomic_write(out, text.encode(), 0o600 if has_secrets else 0o666)
    print(
        f"Wrote {out}" + (", which only you can read, since it may hold a password." if has_secrets else ".")
    )
    _offer_network(fetch)
    print(f"Next: sightd run --config {shlex.quote(str(out))}")
    if failed := [name for name, probe in probes.items() if "error" in probe]:
        raise SightdError(
            f"no video from {', '.join(failed)}: correct {out}, then run `sightd check {out} --probe`"
        )


def _ask_for_sources() -> list[str]:
    sources = []
    if sys.stdin.isatty():
        print("Give each camera as URL or NAME=URL, such as door=rtsp://user:password@192.168.1.20/stream")
        while source := typer.prompt("Camera (Enter when done)", default="", show_default=False).strip():
            sources.append(source)
    if not sources:
        raise SightdError("give at least one camera, such as: sightd init door=rtsp://camera/stream")
    return sources


def _name_sources(arguments: Sequence[str]) -> dict[str, str]:
    """Those without a name become cam1, cam2, ... A file's path is made absolute."""
    pairs = []
    for argument in arguments:
        named = None if os.path.lexists(argument) else re.fullmatch(r"([^=:/@]+)=(.+)", argument, re.DOTALL)
        pairs.append((named[1].strip(), named[2]) if named else ("", argument))
    taken = [name for name, _ in pairs if name]
    if len(set(taken)) < len(taken):
        raise SightdError(f"two cameras are named {max(taken, key=taken.count)}")
    free = (name for number in count(1) if (name := f"cam{number}") not in taken)
    return {
        name or next(free): str(Path(source).absolute()) if os.path.lexists(source) else source.strip()
        for name, source in pairs
    }


def _camera_section(name: str, settings: Mapping[str, Any], probe: "ProbeResult") -> str:
    import tomlkit

    from sightd.daemon.cli.check import describe_video

    found = f"No video when this was written: {probe['error']}" if "error" in probe else describe_video(probe)
    lines = [f"[cameras.{tomlkit.key(name).as_string()}]", f"# {found}", tomlkit.dumps(settings).rstrip()]
    if probe.get("width", 0) * probe.get("height", 0) > MAX_CHEAP_PIXELS:
        lines.append(
            "# A stream this large is costly to decode. If the camera has a smaller one, make that the"
        )
        lines.append("# source, and give this one as record_source, for clips.")
    if "likely_aspect" in probe:
        lines.append("# Recorders squeeze video to this size. Remove this line if people now look distorted.")
        lines.append(f'aspect = "{probe["likely_aspect"]}"')
    if probe.get("fps", 0) > MAX_USEFUL_FPS:
        lines.append("# Ten frames per second are enough to follow people, and take less CPU.")
        lines.append("fps = 10")
    return "\n".join([*lines, _SHAPES])


def _offer_network(wanted: bool | None) -> None:
    from sightd.daemon.cli.models import fetch
    from sightd.models.network.store import fetched_networks

    if fetched_networks():
        return
    if wanted is None and sys.stdin.isatty():
        print("A small neural network finds vehicles, animals, and people in any pose.")
        wanted = typer.confirm("Download it now (YOLOX-nano, 4 MB, from its makers on GitHub)?", default=True)
    if not wanted:
        print("For vehicles, animals, and people in any pose, get the network: sightd models fetch")
        return
    try:
        fetch()
    except SightdError as error:
        raise SightdError(f"the config is written and works without the network, but {error}") from None
