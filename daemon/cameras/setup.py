"""What a worker is told of a camera."""

from sightd.daemon.cameras.spec import CameraSpec
from sightd.daemon.workers.protocol import CameraSetup, MarkedPatch
from sightd.models.catalog import SHIPPED
from sightd.models.network.model import COCO_CLASSES
from sightd.pipeline.video_settings import VideoSettings

DEFAULT_IDLE_INTERVAL_S = 1.25
_VEHICLES = frozenset({"bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat"})
_SLOW_LABELS = frozenset(COCO_CLASSES) - _VEHICLES


def worker_setup(spec: CameraSpec) -> CameraSetup:
    """Only the fields of `VideoSettings` are taken from the config, so no address or login can leak."""
    return CameraSetup(
        models=tuple((each.digest, tuple(each.model.labels)) for each in spec.active_models),
        settings=spec.config.model_dump(
            mode="json", include=set(VideoSettings.model_fields), exclude_none=True
        ),
        idle_interval=idle_interval(spec),
        galleries=spec.galleries,
        false_positives=tuple(
            MarkedPatch(label, box, (patch.shape[1], len(patch)), patch.tobytes())
            for label, box, patch in spec.false_positives
            if patch.size
        ),
    )


def idle_interval(spec: CameraSpec) -> float:
    """By default 0 for what may come and go between keyframes: vehicles, `motion`, a user's classes."""
    if not spec.config.motion:
        return 0.0
    if spec.config.idle_interval is not None:
        return spec.config.idle_interval
    is_slow = (
        _SLOW_LABELS.issuperset(each.model.labels) if each.model.role == "network" else each.name in SHIPPED
        for each in spec.base_models
    )
    return DEFAULT_IDLE_INTERVAL_S if all(is_slow) else 0.0


def keyframe_advice(spec: CameraSpec, keyframe_interval: float | None) -> str | None:
    """If keyframes are too far apart for idle decoding."""
    limit = idle_interval(spec)
    if not limit or keyframe_interval is None or keyframe_interval <= limit:
        return None
    return (
        f"keyframes are {keyframe_interval:.1f} s apart or more, so every frame is decoded even while "
        f"nothing moves; to save that, set the camera's keyframe interval to {limit:g} s or less"
    )
