"""What a worker, and the event log, are told of a camera."""

from typing import cast

import cv2
import numpy as np

from sightd.daemon.cameras.spec import CameraSpec
from sightd.daemon.events.emitter import CameraInfo
from sightd.daemon.events.feedback import FeedbackStore
from sightd.daemon.workers.protocol import Box, CameraSetup, MarkedPatch
from sightd.models.catalog import SHIPPED
from sightd.models.network.model import COCO_CLASSES
from sightd.pipeline.stream.false_positives import MAX_FALSE_POSITIVES
from sightd.pipeline.video_settings import VideoSettings

DEFAULT_IDLE_INTERVAL_S = 1.25
_VEHICLES = frozenset({"bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat"})
_SLOW_LABELS = frozenset(COCO_CLASSES) - _VEHICLES


def emitter_info(spec: CameraSpec) -> CameraInfo:
    config, identity = spec.config, spec.config.identity
    return CameraInfo(
        identity.name, identity.id, spec.labels, tuple(config.zones), tuple(config.lines), identity
    )


def worker_setup(spec: CameraSpec, marks: tuple[MarkedPatch, ...] = ()) -> CameraSetup:
    """Only the fields of `VideoSettings` are taken from the config, so no address or login can leak."""
    models = tuple((each.digest, tuple(each.model.labels)) for each in spec.active_models)
    settings = spec.config.model_dump(mode="json", include=set(VideoSettings.model_fields), exclude_none=True)
    return CameraSetup(models, settings, idle_interval(spec), spec.galleries, marks)


def load_marks(feedback: FeedbackStore, camera_id: str) -> tuple[MarkedPatch, ...]:
    """A camera's latest Wrong marks, oldest first."""
    marks = []
    for sample in feedback.samples(camera_id, right=False)[-MAX_FALSE_POSITIVES:]:
        for best in sample.snapshots[-1:]:
            grey = cv2.imdecode(np.frombuffer(best.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
            x1, y1, x2, y2 = (max(round(value), 0) for value in best.box)
            if grey is not None and (patch := grey[y1:y2, x1:x2]).size:
                size = patch.shape[1], len(patch)
                marks.append(MarkedPatch(sample.label, cast(Box, sample.box), size, patch.tobytes()))
    return tuple(marks)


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
