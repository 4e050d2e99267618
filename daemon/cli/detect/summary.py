"""`sightd detect --summary`."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from sightd.daemon.cli.detect.paths import FileJob, check_writable
from sightd.daemon.cli.detect.writers import write_image
from sightd.models.errors import SightdError
from sightd.pipeline.contact_sheet import ContactSheet
from sightd.pipeline.images import is_image

log = logging.getLogger(__name__)


def check_summary(path: Path, files: Sequence[FileJob]) -> None:
    """Before the work, which may take hours."""
    if not is_image(path) or path.is_dir():
        raise SightdError(f"--summary needs an image's name, such as summary.jpg, not {path}")
    if image := next((file.input for file in files if is_image(file.input)), None):
        raise SightdError(f"--summary needs videos, and {image} is an image")
    if os.path.realpath(path) in (os.path.realpath(file.input) for file in files):
        raise SightdError(f"--summary would overwrite {path}, which is an input")
    check_writable(path.parent, path)


def write_summary(path: Path, sheet: ContactSheet, is_partial: bool) -> None:
    """Further sheets get a number."""
    if not sheet.has_frames:
        return
    warning = "Some of the video could not be read, so objects may be missing" if is_partial else ""
    for number, image in enumerate(sheet.draw(warning), 1):
        target = path if number == 1 else path.with_stem(f"{path.stem}-{number}")
        write_image(target, image)
        log.info("wrote %s", target)
