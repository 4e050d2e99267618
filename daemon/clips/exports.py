"""Exported clips for the page, kept for a while so that a player can seek in them.

Run as a module, this is the low-priority process that converts one.
"""

import asyncio
import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

from sightd.daemon.clips.export import ExportedClip, export_clip, needs_encoding
from sightd.daemon.clips.library import Clip, ClipLibrary
from sightd.models.errors import SightdError

MAX_FILES = 16
MAX_BYTES = 1 << 30
"""Of the cache, and of the video for one clip."""


class ClipExports:
    """Use it on the event loop. One clip is copied and one converted at a time.

    Any file may be deleted at any time, so ask for the clip again on each request.
    """

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._folder = ClipLibrary(state_dir).exports_folder
        self._cache: dict[Path, ExportedClip] = {}
        """The least recently used comes first."""
        self._copying, self._converting = asyncio.Lock(), asyncio.Lock()

    async def get(self, clip: Clip, *, convert: bool = False) -> ExportedClip:
        """Raises SightdError. `convert` gives H.264, which any browser plays."""
        key = repr((clip.camera, clip.start, clip.end, convert))
        path = self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.mp4"
        if exported := self._cached(path):
            return exported
        convert = convert or await asyncio.to_thread(needs_encoding, clip)
        async with self._converting if convert else self._copying:
            if not self._cached(path):  # by another request meanwhile
                await self._make_room(clip)
                if convert:
                    self._cache[path] = await self._convert(clip, path)
                else:
                    self._cache[path] = await asyncio.to_thread(export_clip, clip, path)
            return self._cache[path]

    def _cached(self, path: Path) -> ExportedClip | None:
        exported = self._cache.pop(path, None)
        if exported and path.exists():  # retention deletes old ones
            self._cache[path] = exported
        return self._cache.get(path)

    async def _make_room(self, clip: Clip) -> None:
        try:
            for path in await asyncio.to_thread(self._evict, clip, list(self._cache)):
                self._cache.pop(path, None)
        except OSError as error:
            raise SightdError(f"cannot write to {self._folder}: {error.strerror}") from None

    def _evict(self, clip: Clip, cached: list[Path]) -> list[Path]:
        self._folder.mkdir(exist_ok=True)
        needed = sum(_size(segment.path) for segment in clip.segments)
        if needed > MAX_BYTES:
            raise SightdError(
                f"this is over {MAX_BYTES >> 30} GB of video: choose less, or use `sightd events clip`"
            )
        evicted = []
        while cached and (
            len(cached) >= MAX_FILES
            or needed + sum(map(_size, cached)) > MAX_BYTES
            or needed > shutil.disk_usage(self._folder).free / 2
        ):
            evicted.append(cached.pop(0))
            evicted[-1].unlink(missing_ok=True)
        if needed > shutil.disk_usage(self._folder).free / 2:
            raise SightdError("the disk is too full to prepare this clip")
        return evicted

    async def _convert(self, clip: Clip, path: Path) -> ExportedClip:
        arguments = map(str, (self._state_dir, clip.camera, clip.start, clip.end, path))
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, *arguments, stdout=pipe, stderr=pipe
        )
        try:
            output, errors = await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
        if process.returncode:
            reason = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise SightdError(f"the clip could not be converted: {reason or 'the converter was killed'}")
        return ExportedClip(path, *json.loads(output))


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _convert_in_this_process(state_dir: str, camera: str, start: str, end: str, path: str) -> None:
    os.nice(19)
    clip = ClipLibrary(Path(state_dir)).find(camera, float(start), float(end))
    if clip is None:
        sys.exit("its video has been deleted")
    try:
        print(json.dumps(export_clip(clip, Path(path), convert=True)[1:]))
    except SightdError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _convert_in_this_process(*sys.argv[1:])
