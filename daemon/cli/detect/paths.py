"""The files that `sightd detect` reads, and where their annotated copies go."""

import errno
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sightd.models.errors import SightdError
from sightd.pipeline import images, video
from sightd.pipeline.images import find_files, is_image

log = logging.getLogger(__name__)

MEDIA_SUFFIXES = images.SUFFIXES | video.SUFFIXES
OUTPUT_VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".avi")


class FileJob(NamedTuple):
    input: Path
    output: Path | None
    """Where its annotated copy goes."""


class _InputFile(NamedTuple):
    path: Path
    name: Path
    """Its path within the folder that the user named."""


def list_files(inputs: Sequence[Path], draw: Path | None) -> list[FileJob]:
    """`draw` is a file if it is named like one, and otherwise a folder that mirrors the inputs."""
    found = [each for path in inputs for each in _expand(path)]
    if draw is None:
        return [FileJob(each.path, None) for each in found]
    if draw.suffix.lower() in MEDIA_SUFFIXES and not os.path.isdir(draw):  # noqa: PTH112
        jobs = [_draw_to_file(found, draw)]
        check_writable(draw.parent, draw)
    else:
        jobs = list(_draw_to_folder(found, draw))
        check_writable(draw, draw)
    real_inputs = {os.path.realpath(each.path) for each in found}
    for job in jobs:
        if job.output and os.path.realpath(job.output) in real_inputs:
            raise SightdError(f"--draw would overwrite {job.output}, which is an input")
    return jobs


def _expand(path: Path) -> list[_InputFile]:
    try:
        path.stat()
    except OSError as error:
        if ":/" in str(path):
            raise SightdError("detect reads files; for a camera's address, use `sightd run`") from None
        raise SightdError(f"cannot read {path}: {error.strerror}") from error
    if not path.is_dir():
        return [_InputFile(path, Path(path.name))]
    files = find_files(path)
    media = [file for file in files if file.suffix.lower() in MEDIA_SUFFIXES]
    others = Counter(file.suffix.lower() for file in files if file.suffix.lower() not in MEDIA_SUFFIXES)
    kinds = ", ".join(f"{count} {suffix or 'without a suffix'}" for suffix, count in others.most_common(5))
    if not media:
        raise SightdError(f"{path} holds no images or videos" + (f", only {kinds}" if others else ""))
    if others:
        noun = "file" if others.total() == 1 else "files"
        log.info(
            "%s: passed over %d %s, not named like an image or video: %s", path, others.total(), noun, kinds
        )
    return [_InputFile(file, file.relative_to(path)) for file in media]


def _draw_to_file(found: Sequence[_InputFile], draw: Path) -> FileJob:
    if len(found) > 1:
        raise SightdError(f"--draw needs a folder for {len(found)} files, not {draw}")
    path = found[0].path
    if is_image(path) and not is_image(draw):
        raise SightdError(f"--draw needs an image's name, such as {draw.with_suffix('.jpg')}")
    if not is_image(path) and draw.suffix.lower() not in OUTPUT_VIDEO_SUFFIXES:
        raise SightdError(f"--draw writes video as {', '.join(OUTPUT_VIDEO_SUFFIXES)}, not {draw.suffix}")
    return FileJob(path, draw)


def _draw_to_folder(found: Sequence[_InputFile], folder: Path) -> Iterator[FileJob]:
    taken: set[Path] = set()
    copies: Counter[Path] = Counter()
    for path, name in found:
        if not is_image(name) and name.suffix.lower() not in OUTPUT_VIDEO_SUFFIXES:
            name = name.with_suffix(".mp4")
        output = folder / name
        while output in taken:
            copies[name] += 1
            output = folder / name.with_stem(f"{name.stem}-{copies[name] + 1}")
        taken.add(output)
        yield FileJob(path, output)


def check_writable(folder: Path, output: Path) -> None:
    """One error before any work, instead of one for each file. The folder need not exist yet."""
    existing = next(filter(os.path.exists, (folder, *folder.absolute().parents)))
    if not existing.is_dir():
        raise SightdError(f"cannot write {output}: {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        is_read_only = os.statvfs(existing).f_flag & os.ST_RDONLY
        raise SightdError(
            f"cannot write {output}: {os.strerror(errno.EROFS if is_read_only else errno.EACCES)}"
        )
