"""The models that a worker holds."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, lru_cache

from sightd.daemon import memory
from sightd.daemon.workers.precompile import precompile
from sightd.daemon.workers.protocol import CameraSetup, digest_of
from sightd.models.catalog import parse_for_inference
from sightd.models.errors import SightdError
from sightd.models.gallery import parse_gallery
from sightd.models.model import Model
from sightd.models.network.model import NetworkModel
from sightd.pipeline.detection.detector import warm_up
from sightd.pipeline.recognition.recogniser import Recogniser
from sightd.pipeline.stream import scene

_warm_up_scene = cache(scene.warm_up)


class ModelLibrary:
    """Models load on another thread, so that cameras go on meanwhile."""

    def __init__(self) -> None:
        self.models: dict[str, Future[Model]] = {}
        """By digest. One that failed raises its error for each camera that needs it, and only for those."""
        self._loader = ThreadPoolExecutor(1, "loader")

    def loaded(self) -> frozenset[str]:
        return frozenset(digest for digest, model in self.models.items() if model.done())

    def keep_only(self, digests: frozenset[str]) -> None:
        self.models = {digest: model for digest, model in self.models.items() if digest in digests}

    def load(self, name: str, data: bytes) -> None:
        if (digest := digest_of(name, data)) not in self.models:
            self.models[digest] = self._loader.submit(_load, name, data)

    def models_of(self, setup: CameraSetup) -> list[Model]:
        models = []
        for digest, labels in setup.models:
            if digest not in self.loaded():
                raise SightdError("its worker has not loaded its models")
            model = self.models[digest].result()
            models.append(model.with_labels(labels) if isinstance(model, NetworkModel) else model)
        return models


@lru_cache(maxsize=4)
def load_recogniser(galleries: tuple[bytes, ...]) -> Recogniser:
    """Cameras with the same galleries share one."""
    return Recogniser(map(parse_gallery, galleries))


def _load(name: str, data: bytes) -> Model:
    model = parse_for_inference(data, name)
    precompile(model, name, data)
    warm_up([model])
    _warm_up_scene()
    memory.trim()
    return model
