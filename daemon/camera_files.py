"""Loads and checks every file that a camera's config refers to, before any of it is put to use."""

import os
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path
from weakref import WeakValueDictionary

from sightd.daemon.cameras.settings import CameraConfig
from sightd.daemon.cameras.sources import Source
from sightd.daemon.cameras.spec import CameraSpec, LoadedModel
from sightd.daemon.limits import MAX_MODEL_BYTES, check_frame_size
from sightd.daemon.workers.protocol import digest_of
from sightd.models.catalog import (
    NO_NETWORK,
    SHIPPED,
    check_labels,
    choose_models,
    parse_for_inference,
    read_model,
)
from sightd.models.errors import SightdError
from sightd.pipeline.video import read_video

_loaded: WeakValueDictionary[str, LoadedModel] = WeakValueDictionary()
"""By digest, so that cameras share one copy of a model, also across reloads."""


def learned_path(state_dir: Path, camera_id: str, base: LoadedModel) -> Path:
    """The file that, if it exists, replaces a model for one camera. It outlives new shipped weights."""
    name = base.name if base.name in SHIPPED else base.digest[:16]
    return state_dir / "learned" / camera_id / f"{name}.sightd"


def load_model_file(name: str) -> LoadedModel:
    data = read_model(name)
    if len(data) > MAX_MODEL_BYTES:
        raise SightdError(f"model {name}: larger than the daemon's limit of {MAX_MODEL_BYTES >> 20} MB")
    short = name.lower() if name.lower() in SHIPPED else Path(name).name.encode(errors="replace").decode()
    digest = digest_of(short, data)
    if not (loaded := _loaded.get(digest)):
        model = parse_for_inference(data, name)
        if model.role == "network":  # only running one shows whether it can; a copy's session is freed
            from sightd.pipeline.detection.detector import warm_up

            warm_up([copy(model)])
        _loaded[digest] = loaded = LoadedModel(digest, short, data, model)
    return loaded


class SpecLoader:
    """Reads each file once, however many cameras use it."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._load_model = cache(load_model_file)
        self._load_galleries = cache(_load_galleries)
        self._check_video_file = cache(_check_video_file)

    def load(self, config: CameraConfig, check_source: bool = True) -> CameraSpec:
        if check_source and config.video.kind == "file":
            self._check_video_file(config.video)
        warnings: list[str] = []
        base_models = self._base_models(config, warnings)
        active_models = tuple(
            self._learned_or_base(config.identity.id, base, warnings) for base in base_models
        )
        galleries = self._load_galleries(config.galleries, base_models)
        for shape_name, shape in [*config.zones.items(), *config.lines.items()]:
            try:
                check_labels(shape.labels, [each.model for each in base_models], f"labels of {shape_name}")
            except SightdError as error:
                warnings.append(str(error))
        return CameraSpec(config, base_models, active_models, galleries, tuple(warnings))

    def _base_models(self, config: CameraConfig, warnings: list[str]) -> tuple[LoadedModel, ...]:
        names = config.models if "models" in config.model_fields_set else ()
        try:
            return self._choose_models(names, config.network)
        except SightdError as error:
            if config.network is None:
                # A network that the config doesn't ask for must not stop a camera that can do without.
                with suppress(SightdError):
                    models = self._choose_models(names, NO_NETWORK)
                    warnings.append(
                        f"not using the fetched network ({error}); run `sightd models fetch` again"
                    )
                    return models
            raise

    def _choose_models(self, names: Sequence[str], network: str | None) -> tuple[LoadedModel, ...]:
        chosen = choose_models(names, network, lambda name: self._load_model(name).model)
        files = [(self._load_model(name), model) for name, model in chosen]
        loaded = (file if model is file.model else replace(file, model=model) for file, model in files)
        return tuple(dict.fromkeys(loaded))

    def _learned_or_base(self, camera_id: str, base: LoadedModel, warnings: list[str]) -> LoadedModel:
        path = learned_path(self._state_dir, camera_id, base)
        if not os.path.lexists(path):
            return base
        try:
            learned = self._load_model(str(path))
            if learned.model.labels != base.model.labels:
                raise SightdError(f"model {path}: it is not a model of {base.model.labels[0]}")
        except SightdError as error:
            warnings.append(
                f"using the base model {base.name}, since the learned one is unusable ({error}); "
                "learn again, or remove it with `sightd learn --undo`"
            )
            return base
        return learned


def _load_galleries(paths: tuple[Path, ...], models: tuple[LoadedModel, ...]) -> tuple[bytes, ...]:
    if not paths:
        return ()
    from sightd.pipeline.recognition.recogniser import Recogniser  # it loads Numba, which only workers need

    Recogniser.load(paths, [each.model for each in models])
    galleries = tuple(path.read_bytes() for path in paths)
    if sum(map(len, galleries)) > MAX_MODEL_BYTES:
        raise SightdError(f"its galleries are together larger than the limit of {MAX_MODEL_BYTES >> 20} MB")
    return galleries


def _check_video_file(source: Source) -> None:
    path = source.url.removeprefix("file:")
    if os.path.lexists(path) and not Path(path).is_file():
        raise SightdError(f"{path} is not a regular file")
    height, width = next(read_video(path)).luma.shape
    check_frame_size(width, height)
