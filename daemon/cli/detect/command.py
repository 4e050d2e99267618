"""`sightd detect`."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from sightd.daemon.cli.options import MinSize, ModelNames, Network
from sightd.models.errors import SightdError
from sightd.pipeline.threads import CORES

app = typer.Typer()
log = logging.getLogger(__name__)


class OutputFormat(StrEnum):
    JSON = "json"
    CSV = "csv"
    MOT = "mot"
    EVENTS = "events"


@app.command()
def detect(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Images, videos and folders.")],
    model: ModelNames = None,
    network: Network = None,
    min_size: MinSize = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="T", help="Minimum score, 0 to 1. [default: each model's own]")
    ] = None,
    rotate: Annotated[
        Literal["0", "90", "180", "270"] | None,
        typer.Option(help="Turn videos and images clockwise by this many degrees."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use a camera's models, zones, lines and masks.")
    ] = None,
    camera: Annotated[
        str | None, typer.Option(metavar="NAME", help="A camera of the config, or one added on the page.")
    ] = None,
    output_format: Annotated[
        OutputFormat,
        typer.Option(
            "--format",
            case_sensitive=False,
            help="A JSON line per frame, a CSV or MOT row per box, or a JSON line per object event.",
        ),
    ] = OutputFormat.JSON,
    threads: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=256, help="[default: one per core]")
    ] = None,
    no_motion: Annotated[
        bool, typer.Option("--no-motion", help="Search the whole of every frame of a video.")
    ] = False,
    draw: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write annotated copies to this file or folder.")
    ] = None,
    summary: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw each object's best picture and time on one image."),
    ] = None,
    gallery: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Name what is found from this gallery.")
    ] = None,
) -> None:
    """Find objects in images and videos."""
    with _without_garbage_collection():
        import cv2

        from sightd.daemon.cli.detect.formats import PRINTERS
        from sightd.daemon.cli.detect.paths import list_files
        from sightd.daemon.cli.detect.runner import BatchDetector
        from sightd.daemon.cli.detect.settings import DetectOptions, load_pipeline
        from sightd.daemon.cli.detect.summary import check_summary, write_summary
        from sightd.pipeline.contact_sheet import ContactSheet
        from sightd.pipeline.images import is_image

        cv2.setNumThreads(1)
        files = list_files(inputs, draw)
        if summary:
            check_summary(summary, files)
        paths = [file.input for file in files]
        printer = PRINTERS[output_format](paths)
        options = DetectOptions(
            model,
            network,
            gallery,
            min_size,
            threshold,
            False if no_motion else None,
            int(rotate) if rotate else None,
        )
        pipeline = load_pipeline(options, config, camera)
        if all(each.role == "motion" for each in pipeline.detector.models) and all(map(is_image, paths)):
            raise SightdError("motion finds nothing in single images; give a video, or another --model")
        sheet = ContactSheet()
        batch = BatchDetector(pipeline, threads or CORES, sheet if summary else None)

    printer.start([*map(str, paths), *pipeline.names()])
    has_failed = False
    for result in batch.run(files):
        if isinstance(result, SightdError):
            log.error("sightd: %s", result)
            has_failed = True
        else:
            printer.print(result)
    if summary:
        write_summary(summary, sheet, has_failed)
    raise typer.Exit(has_failed)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Imported libraries never become garbage, yet scanning them takes a third of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
