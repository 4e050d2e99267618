"""A detection as evidence: its score, and what the foreground says about it."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.stream.geometry import Box
from sightd.pipeline.stream.motion.background import BackgroundModel
from sightd.pipeline.stream.tracking.params import EVIDENCE


class Observation(NamedTuple):
    box: Box
    logit: float
    """The logit of its score, minus that of its model's threshold."""
    appearance: NDArray[np.float32]
    foreground: float
    """The fraction of the box that is foreground."""
    surrounding_foreground: float
    """The same for a ring around the box."""

    @property
    def foreground_bonus(self) -> float:
        """A logit, positive if the foreground fills the box and ends at its edges."""
        contrast = self.foreground - self.surrounding_foreground - EVIDENCE.silhouette_contrast
        low, high = EVIDENCE.bonus_range
        return min(max(EVIDENCE.bonus_slope * contrast, low), high)

    @property
    def evidence(self) -> float:
        """The logit with a positive foreground bonus. A negative one may only mean a crowd."""
        return self.logit + max(self.foreground_bonus, 0)

    @property
    def has_silhouette(self) -> bool:
        return self.foreground_bonus > 1

    @property
    def has_isolated_silhouette(self) -> bool:
        return self.has_silhouette and self.surrounding_foreground < self.foreground / 4

    def difference(self, other: "Observation") -> float:
        """The mean difference of their appearances, in grey levels."""
        return cv2.norm(self.appearance, other.appearance, cv2.NORM_L1) / len(self.appearance)

    @property
    def is_static_clutter(self) -> bool:
        return self.foreground < EVIDENCE.min_foreground and self.logit < EVIDENCE.strong


def observe(background: BackgroundModel, boxes: Sequence[Box], logits: Sequence[float]) -> list[Observation]:
    if not boxes:
        return []
    appearances, fractions = background.box_features(np.array(boxes, np.float32))
    return list(map(Observation, boxes, logits, appearances, *fractions.tolist()))
