"""What `sightd detect` runs: the models and settings of its options, or those of a camera in a config."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

from sightd.models.catalog import missing_network_hint
from sightd.models.errors import SightdError, suggest
from sightd.pipeline.detection.detector import Detector, check_limits
from sightd.pipeline.recognition.recogniser import Recogniser
from sightd.pipeline.video_settings import VideoSettings

log = logging.getLogger(__name__)


class DetectOptions(NamedTuple):
    """Named as in a camera's config, which they override. None is an option that was not given."""

    models: list[str] | None
    network: str | None
    galleries: list[Path] | None
    min_size: float | None
    threshold: float | None
    motion: bool | None
    rotate: int | None

    def given(self) -> dict[str, Any]:
        return {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in self._asdict().items()
            if value is not None
        }


class Pipeline(NamedTuple):
    detector: Detector
    settings: VideoSettings
    recogniser: Recogniser

    def names(self) -> list[str]:
        """The labels, zones, lines and identities that its results may mention."""
        labels = [label for model in self.detector.models for label in model.labels]
        return [*labels, *self.settings.zones, *self.settings.lines, *self.recogniser.names]


def load_pipeline(options: DetectOptions, config: Path | None, camera: str | None) -> Pipeline:
    check_limits(options.min_size, options.threshold)
    if config or camera:
        return _from_config(options, config, camera)
    detector = Detector.load(
        *options.models or (), network=options.network, min_size=options.min_size, threshold=options.threshold
    )
    if hint := missing_network_hint(detector.models, options.network):
        log.info("%s", hint)
    settings = VideoSettings.model_validate(
        {key: value for key, value in options.given().items() if key in VideoSettings.model_fields}
    )
    return Pipeline(detector, settings, Recogniser.load(options.galleries or (), detector.models))


def _from_config(options: DetectOptions, path: Path | None, name: str | None) -> Pipeline:
    """As the daemon would run the camera: with its fine-tuned models, and the changes saved on the page."""
    from sightd.daemon.camera_files import SpecLoader
    from sightd.daemon.config import read_config
    from sightd.daemon.settings.configuration import load_configuration

    configuration = load_configuration(read_config(path), load_files=False)
    config = configuration.config
    name = _choose_camera(list(config.cameras), name, str(path or "without --config FILE, the state folder"))
    camera = config.cameras[name].model_copy(update=options.given())
    spec = SpecLoader(config.state_dir).load(camera, check_source=False)
    for warning in spec.warnings:
        log.warning("%s: %s", name, warning)
    if any(change.key[:2] == ("cameras", camera.identity.id) for change in configuration.changes):
        log.info("%s: using the settings that were saved on the page", name)
    if hint := missing_network_hint(spec.models, camera.network):
        log.info("%s", hint)
    detector = Detector(spec.models, camera.min_size, camera.threshold)
    return Pipeline(detector, spec.config, Recogniser.load(camera.galleries, spec.models))


def _choose_camera(cameras: list[str], name: str | None, origin: str) -> str:
    if not cameras:
        raise SightdError(f"{origin} has no camera")
    if name is None and len(cameras) == 1:
        return cameras[0]
    if name is None:
        raise SightdError(f"{origin} has several cameras; choose one with --camera: {', '.join(cameras)}")
    if name not in cameras:
        raise SightdError(
            f"{origin} has no camera {name!r}, only {', '.join(cameras)}{suggest(name, cameras)}"
        )
    return name
