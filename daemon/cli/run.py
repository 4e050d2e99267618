"""`sightd run` and `sightd demo`."""

import os
import signal
from pathlib import Path
from typing import Annotated, Any

import typer

from sightd.daemon.cli.options import MinSize, ModelNames, Network
from sightd.models.errors import SightdError

app = typer.Typer()


def _option(metavar: str, explanation: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, readable=False, help=explanation)


@app.command()
def run(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="RTSP or HTTP URLs, webcams (0, /dev/video0) or files."),
    ] = None,
    config: Annotated[Path | None, _option("FILE", "A TOML file of cameras and settings.")] = None,
    models: ModelNames = None,
    network: Network = None,
    galleries: Annotated[
        list[Path] | None, _option("FILE", "Name what a model finds. Repeatable.", "--gallery")
    ] = None,
    min_size: MinSize = None,
    workers: Annotated[int | None, _option("N", "Worker processes. By default, one per core.")] = None,
    loop: Annotated[bool, typer.Option("--loop", help="Play files again and again.")] = False,
    clips: Annotated[bool, typer.Option("--clips", help="Keep video of each object.")] = False,
    events: Annotated[str | None, _option("ADDRESS", "Publish here. Default: tcp://127.0.0.1:5555.")] = None,
    replay: Annotated[
        str | None, _option("ADDRESS", "Serve past events. Default: tcp://127.0.0.1:5556.")
    ] = None,
    metrics: Annotated[str | None, _option("HOST:PORT", "For Prometheus. Default: 127.0.0.1:9555.")] = None,
    state_dir: Annotated[Path | None, _option("DIR", "Default: ~/.local/state/sightd.")] = None,
    web: Annotated[str | None, _option("HOST:PORT", "Serve the page and the API.")] = None,
    setup_web: Annotated[
        str | None,
        _option("HOST:PORT", "If the config file doesn't exist, go without it and serve the page."),
    ] = None,
    mqtt: Annotated[str | None, _option("mqtt://HOST:PORT", "Also publish to this broker.")] = None,
) -> None:
    """Watch cameras and publish what they see.

    Options override the config file. Cameras given here are named cam1, cam2, ...
    """
    _exit_on_sigterm()
    if setup_web and not (config and os.path.lexists(config)):
        config, web = None, web or setup_web
    if not (sources or config or web):
        raise SightdError(
            "give a source, such as rtsp://camera/stream, 0 or clip.mp4, or --config FILE, "
            "or --web 127.0.0.1:8555 to add cameras on the page"
        )
    from sightd.daemon.app import Daemon
    from sightd.daemon.cli.exit import run_and_exit
    from sightd.daemon.config import read_config
    from sightd.daemon.config_fields import has_url_scheme
    from sightd.daemon.systemd import log_as_service
    from sightd.models.catalog import is_file

    def from_here(name: str) -> str:
        """The config's relative paths start from its folder, but those given here don't."""
        return str(Path(name).absolute()) if os.path.lexists(name) else name

    def model_from_here(name: str) -> str:
        return from_here(name) if is_file(name) else name

    def absolute(path: Path) -> Path:
        return path if has_url_scheme(path) else path.absolute()  # a URL is left for the config to refuse

    overrides = {
        "models": [model_from_here(name) for name in models or []],
        "network": network and model_from_here(network),
        "galleries": [absolute(path) for path in galleries or []],
        "min_size": min_size,
        "loop": loop or None,
        "workers": {"count": workers},
        "events": {"address": events, "replay": replay},
        "metrics": metrics,
        "state_dir": state_dir and absolute(state_dir),
        "web": {"address": web},
        "mqtt": {"url": mqtt},
    }
    log_as_service()
    cameras = [from_here(source) for source in sources or []]
    given: dict[str, Any] = _given(overrides) | ({"clips": {}} if clips else {})
    run_and_exit(Daemon(lambda: read_config(config, given, cameras)).run())


@app.command()
def demo(
    web: Annotated[bool, typer.Option("--web", help="Loop the video and serve the live page.")] = False,
) -> None:
    """Run the daemon on a short video, and show its events, an alert and a clip."""
    _exit_on_sigterm()
    from sightd.daemon.cli.demo import run_demo
    from sightd.daemon.cli.exit import run_and_exit

    run_and_exit(run_demo(web))


def _exit_on_sigterm() -> None:
    """Until the event loop takes the signal over, there is nothing to clean up."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))


def _given(options: dict[str, Any]) -> dict[str, Any]:
    pruned = {key: _given(value) if isinstance(value, dict) else value for key, value in options.items()}
    return {key: value for key, value in pruned.items() if value not in (None, [], {})}
