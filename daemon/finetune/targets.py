"""A camera as `sightd learn` sees it: in a running daemon, or in the state folder of a stopped one."""

import base64
import logging
import os
import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from sightd.daemon.camera_files import learned_path, load_model_file
from sightd.daemon.finetune import manifest, model_store
from sightd.daemon.state_dir import folders_to_try, lock
from sightd.daemon.transport.control import NoDaemonError, call
from sightd.models.cascade.file import pack_model
from sightd.models.cascade.model import CascadeModel
from sightd.models.catalog import NO_NETWORK, choose_models, load_model, parse_model
from sightd.models.errors import SightdError
from sightd.models.model import Model
from sightd.pipeline.training.image_cache import LabelledImage

log = logging.getLogger(__name__)

BACKGROUND_FRAMES = 7
BACKGROUND_INTERVAL_S = 0.7
INSTALL_TIMEOUT_S = 120


class LiveCamera:
    is_running = True

    def __init__(self, name: str, state_dir: Path | None) -> None:
        answer = call(state_dir, "get_models", camera=name)
        self.name = name
        self.min_size: float | None = answer["min_size"]
        self.state_dir = Path(answer["state_dir"])
        self.source_id: str = answer["source"]
        self._digests = {
            parse_model(base64.b64decode(data), name): digest for digest, data in answer["models"].items()
        }
        self.models = list(self._digests)

    def background(self) -> LabelledImage | None:
        """The median of a few seconds, which drops all that moves. Every box that a track had is ignored."""
        frames = []
        occupied = []
        for number in range(BACKGROUND_FRAMES):
            time.sleep(BACKGROUND_INTERVAL_S if number else 0)
            if not (answer := call(self.state_dir, "get_frame", camera=self.name)):
                return None
            jpeg = np.frombuffer(base64.b64decode(answer["jpeg"]), np.uint8)
            frames.append(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), np.uint8))
            occupied += answer["occupied"]
        if len({frame.shape for frame in frames}) > 1:
            return None
        ignored = np.array(occupied, np.float32).reshape(-1, 4)
        return LabelledImage(np.median(frames, axis=0).astype(np.uint8), ignored[:0], ignored)

    def install(self, replacements: Mapping[CascadeModel, CascadeModel]) -> None:
        models = {
            self._digests[old]: base64.b64encode(pack_model(new)).decode()
            for old, new in replacements.items()
        }
        call(self.state_dir, "install_models", timeout=INSTALL_TIMEOUT_S, camera=self.name, models=models)

    def undo(self) -> str:
        return str(call(self.state_dir, "undo", timeout=INSTALL_TIMEOUT_S, camera=self.name)["text"])


class StoppedCamera:
    is_running = False

    def __init__(self, name: str, state_dir: Path) -> None:
        if state_dir.stat().st_uid != os.geteuid():  # The daemon could not replace the files we would leave.
            raise SightdError(f"the daemon in {state_dir} runs as another user; start it first")
        entry = manifest.look_up(state_dir, name)
        self.name = name
        self.min_size = entry.min_size
        self.state_dir = state_dir
        self.source_id = entry.source
        chosen = choose_models(entry.models, NO_NETWORK) if entry.models else []
        self._base_models = {
            learned_path(state_dir, entry.source, load_model_file(file)): model for file, model in chosen
        }

    @cached_property
    def models(self) -> list[Model]:
        return [_learned_or_base(path, base) for path, base in self._base_models.items()]

    def background(self) -> None:
        return None

    def install(self, replacements: Mapping[CascadeModel, CascadeModel]) -> None:
        paths = dict(zip(self.models, self._base_models, strict=True))
        with lock(self.state_dir):
            model_store.save({paths[old]: pack_model(new) for old, new in replacements.items()})

    def undo(self) -> str:
        with lock(self.state_dir):
            return model_store.undo(self.name, self._base_models)


FinetuneTarget = LiveCamera | StoppedCamera


def find_camera(name: str, state_dir: Path | None) -> FinetuneTarget:
    try:
        return LiveCamera(name, state_dir)
    except NoDaemonError:
        for folder in folders_to_try(state_dir):
            if os.path.exists(folder / manifest.FILE):  # noqa: PTH110 - false where we may not look
                return StoppedCamera(name, folder)
        raise


def _learned_or_base(path: Path, base: Model) -> Model:
    try:
        return load_model(path) if path.exists() else base
    except SightdError as error:
        log.warning("starting from the base model, since the learned one is unusable (%s)", error)
        return base
