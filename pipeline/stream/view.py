"""What all of a scene's trackers share, for one frame size and one set of settings."""

import math
from collections import Counter
from collections.abc import Sequence

from sightd.models.model import Model
from sightd.pipeline.detections import Image
from sightd.pipeline.stream.false_positives import FalsePositiveFilter
from sightd.pipeline.stream.geometry import Box, inside_fraction
from sightd.pipeline.stream.motion.background import BackgroundModel
from sightd.pipeline.stream.motion.clutter import ClutterMap
from sightd.pipeline.stream.settings import SceneSettings
from sightd.pipeline.stream.zones import ZoneGeometry


class CameraView:
    def __init__(
        self,
        settings: SceneSettings,
        background: BackgroundModel,
        source_scale: tuple[float, float],
        crossings: Counter[tuple[str, str]],
        false_positives: FalsePositiveFilter,
    ) -> None:
        self.settings = settings
        self.background = background
        self.height: int = background.shape[0]
        self.width: int = background.shape[1]
        self.source_scale = source_scale
        """From the square pixels in which the scene works to the source's."""
        self.zones = ZoneGeometry(settings, background.shape, crossings)
        self.clutter = ClutterMap(self.width, self.height)
        self._false_positives = false_positives

    def min_height(self, model: Model) -> float:
        return min_height(model, self.settings, self.height, self.source_scale[1])

    def inside_fraction(self, box: Box) -> float:
        return inside_fraction(box, self.width, self.height)

    def is_marked(self, luma: Image, box: Box, labels: Sequence[str]) -> bool:
        return self._false_positives.matches(luma, box, labels, self.source_scale)

    def source_box(self, box: Box) -> list[float]:
        x_scale, y_scale = self.source_scale
        x1, y1, x2, y2 = box
        return [
            round(x1 * x_scale, 1),
            round(y1 * y_scale, 1),
            round(x2 * x_scale, 1),
            round(y2 * y_scale, 1),
        ]

    def distance(self, label: str, box_height: float) -> float | None:
        """Metres to an object by the pinhole model, if the settings allow it."""
        angle, real_height = self.settings.field_of_view, self.settings.real_heights.get(label)
        if not angle or not real_height:
            return None
        focal_length = self.width / 2 / math.tan(math.radians(angle / 2))
        return round(real_height * focal_length / box_height, 2)


def min_height(model: Model, settings: SceneSettings, frame_height: int, y_scale: float) -> float:
    """The height of the shortest object that a model looks for. `y_scale` converts to source pixels."""
    return model.smallest_size(settings.min_size and settings.min_size / y_scale, frame_height)
