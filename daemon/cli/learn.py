"""`sightd learn`."""

import json
import math
import os
from pathlib import Path
from typing import Annotated

import typer

from sightd.daemon.cli.options import AsJson, MinSize, StateDir
from sightd.models.errors import SightdError

app = typer.Typer()


@app.command()
def learn(
    camera: Annotated[
        str | None, typer.Argument(metavar="[CAMERA]", help="A camera of the running daemon.")
    ] = None,
    recording: Annotated[
        Path | None, typer.Option(metavar="VIDEO", help="Also learn from this recording of the camera.")
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The recording's objects, as `sightd detect` prints them."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back what the camera learned last.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Without a camera: write the taught model here.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="M", help="Without a camera: the model to teach. Default: person.")
    ] = None,
    min_size: MinSize = None,
    state_dir: StateDir = None,
    as_json: AsJson = False,
) -> None:
    """Teach a camera from objects marked right or wrong, or from a labelled recording."""
    if (recording is None) != (labels is None):
        raise SightdError("--recording and --labels go together")
    if camera and (out or model or min_size is not None):
        raise SightdError(
            "a camera has its own models and sizes; drop either it, or --out, --model and --min-size"
        )
    if undo and (recording or not camera):
        raise SightdError("--undo takes a camera and nothing to learn from")
    if not camera and not (recording and out):
        raise SightdError("name a camera, or give --recording, --labels and --out")
    if min_size is not None and not 0 < min_size < math.inf:
        raise SightdError(f"the minimum size must be a positive number of pixels, not {min_size}")
    if undo:
        from sightd.daemon.control import ask

        answer = ask(state_dir, "undo", timeout=120, camera=camera)
        print(json.dumps(answer) if as_json else answer["text"])
        return

    import cv2
    from threadpoolctl import threadpool_limits

    from sightd.daemon.learning.course import teach_camera, teach_file
    from sightd.daemon.learning.live import LiveCamera
    from sightd.pipeline.datasets.recording import Recording

    # Cameras come first: one core, and only what they leave of it.
    cv2.setNumThreads(1)
    threadpool_limits(1)
    labelled = Recording(recording, labels) if recording and labels else None
    if camera:
        os.nice(10)
        results, done = teach_camera(LiveCamera(camera, state_dir), labelled), f"{camera} uses it now."
    else:
        assert labelled and out
        results, done = [teach_file(model or "person", labelled, min_size, out)], f"Wrote {out}."
    adopted = any(not result.comparison.objection for result in results)
    text = "\n\n".join(result.text(done) for result in results)
    answer = {"adopted": adopted, "text": text, "models": [result.record() for result in results]}
    print(json.dumps(answer) if as_json else text)
    if out and not adopted:
        raise SightdError(f"did not write {out}")
