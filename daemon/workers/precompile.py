"""Fills the kernel cache from a process of its own.

A process that has compiled kernels keeps about 100 MB of the compiler's memory for as long as it runs, and a
worker runs for months. So the first time that a kind of model is used, a child compiles and then exits.
"""

import subprocess
import sys
from contextlib import suppress

from sightd.daemon.systemd import log_as_service
from sightd.models.catalog import parse_model
from sightd.models.model import Model
from sightd.pipeline.detection.detector import warm_up
from sightd.pipeline.simd.cache import CACHE_FOLDER
from sightd.pipeline.stream import scene


def precompile(model: Model, name: str, data: bytes) -> None:
    """If this fails, the caller's own `warm_up` compiles the kernels, or reports why it can't."""
    if not CACHE_FOLDER:
        return
    marker = CACHE_FOLDER / f"{model.kind}.compiled"
    with suppress(OSError, subprocess.CalledProcessError):
        if not marker.exists():
            subprocess.run([sys.executable, "-P", "-m", __name__, name], input=data, check=True)
            marker.touch()


if __name__ == "__main__":
    log_as_service()
    warm_up([parse_model(sys.stdin.buffer.read(), sys.argv[1])])
    scene.warm_up()
