"""The daemon's side of fine-tuning: it gives `sightd learn` a camera's models, and installs the new ones."""

import asyncio
import base64
import json
import logging
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from pathlib import Path
from typing import Any

from sightd.daemon.camera_files import SpecLoader, learned_path
from sightd.daemon.cameras.registry import CameraRegistry
from sightd.daemon.finetune import manifest, model_store
from sightd.daemon.transport.control import Command
from sightd.models.cascade.model import CascadeModel
from sightd.models.catalog import parse_model
from sightd.models.errors import SightdError

log = logging.getLogger(__name__)

LEARN_TIMEOUT_S = 600
"""For a run that was started from the page."""
_SIGHTD = sys.executable, "-P", "-m", "sightd.daemon"


class FinetuneService:
    def __init__(self, cameras: CameraRegistry) -> None:
        self.commands: dict[str, Command] = {
            "get_models": self._get_models,
            "get_frame": self._get_frame,
            "install_models": self._install_models,
            "undo": self.undo,
        }
        self._cameras = cameras
        self._learning = asyncio.Lock()
        self._installing = asyncio.Lock()

    async def write_manifest(self) -> None:
        try:
            await asyncio.to_thread(manifest.write, self._cameras.state_dir, self._cameras.configs)
        except SightdError as error:
            log.warning("%s", error)

    async def learn(self, camera: str) -> dict[str, Any]:
        """Run `sightd learn`, and return what it prints as JSON: `adopted`, `text` and `models`."""
        self._cameras.named(camera)
        if self._learning.locked():
            raise SightdError("a camera is learning already; try again when it is done")
        command = *_SIGHTD, "learn", "--json", "--state-dir", self._cameras.state_dir, "--", camera
        async with self._learning:
            process = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
            try:
                output, messages = await asyncio.wait_for(process.communicate(), LEARN_TIMEOUT_S)
            except TimeoutError:
                raise SightdError(f"learning did not finish in {LEARN_TIMEOUT_S} s") from None
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
        if process.returncode:
            last_line = messages.decode(errors="replace").strip().rpartition("\n")[2]
            raise SightdError(
                last_line.removeprefix("sightd: ") or f"learning ended with status {process.returncode}"
            )
        result: dict[str, Any] = json.loads(output)
        return result

    async def undo(self, camera: str) -> dict[str, Any]:
        """Take back what the camera learned last."""
        async with self._installing:
            text = await asyncio.to_thread(model_store.undo, camera, self._learned_paths(camera))
            await self._reload(camera)
        log.info("%s", text)
        return {"text": text}

    async def _get_models(self, camera: str) -> dict[str, Any]:
        """What `sightd learn` needs of a camera. Its cascades come in base 64, by digest."""
        spec = self._cameras.named(camera).spec
        cascades = [each for each in spec.active_models if isinstance(each.model, CascadeModel)]
        return {
            "state_dir": str(self._cameras.state_dir.absolute()),
            "source": spec.config.identity.id,
            "min_size": spec.config.min_size,
            "models": {each.digest: base64.b64encode(each.data).decode() for each in cascades},
        }

    async def _get_frame(self, camera: str) -> dict[str, Any] | None:
        """The last processed frame, as a grey JPEG in base 64, and the boxes of all tracks in it."""
        view = await self._cameras.named(camera).view(image_format="luma")
        return {"jpeg": base64.b64encode(view.image).decode(), "occupied": view.occupied} if view else None

    async def _install_models(self, camera: str, models: dict[str, str]) -> None:
        """`models` has each new model in base 64, by the digest of the one that it replaces."""
        async with self._installing:
            digests = self._cameras.named(camera).spec.digests
            paths = dict(zip(digests, self._learned_paths(camera), strict=True))
            if not paths.keys() >= set(models):
                raise SightdError(f"{camera} changed its models while it was learning; learn again")
            await asyncio.to_thread(_check_and_save, {paths[digest]: models[digest] for digest in models})
            try:
                await self._reload(camera)
            except SightdError:
                await asyncio.to_thread(model_store.rollback, [paths[digest] for digest in models])
                raise
        log.info("%s: now uses a learned model", camera)

    async def _reload(self, camera: str) -> None:
        await self._cameras.reload(camera, SpecLoader(self._cameras.state_dir).load)

    def _learned_paths(self, camera: str) -> list[Path]:
        """Where the learned version of each of its models goes."""
        spec = self._cameras.named(camera).spec
        return [
            learned_path(self._cameras.state_dir, spec.config.identity.id, each) for each in spec.base_models
        ]


def _check_and_save(encoded: dict[Path, str]) -> None:
    try:
        models = {path: base64.b64decode(text) for path, text in encoded.items()}
    except (ValueError, TypeError):
        raise SightdError("the learned model is not in base 64") from None
    for data in models.values():
        parse_model(data, "from `sightd learn`")
    model_store.save(models)
