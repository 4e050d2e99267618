"""Where the eyes of a face are."""

from dataclasses import replace

import numpy as np

from sightd.models.cascade import MAX_SCORE, SCORE_UNIT
from sightd.models.catalog import load_model
from sightd.models.model import Model
from sightd.models.subspace import Floats
from sightd.pipeline.boxes import centres
from sightd.pipeline.detections import Image
from sightd.pipeline.detector import Detector, warm_up

SIDE = 192
"""Faces are searched in a square of this many pixels, which is as tall as their box."""
USUAL = np.array([[-0.15, -0.03], [0.15, -0.03]])
"""The eyes' usual offsets from the centre of a face's box, in its heights."""

EYE_HEIGHT = 0.6  # In distances between the eyes.
_STRAY = 0.16  # How far from its usual place an eye is looked for.
_APART = (0.21, 0.48)
_STEEPEST = 0.6
_LENIENCE, _LEAST_SCORE = 4, 0.02  # A face is known to have eyes, so far less evidence will do.


class EyeFinder:
    def __init__(self) -> None:
        model = load_model("eye")
        assert isinstance(model, Model)
        floors = np.maximum(model.cascade.floors.astype(int) - _LENIENCE * SCORE_UNIT, -MAX_SCORE)
        model = replace(model, cascade=replace(model.cascade, floors=floors.astype(np.int16)))
        heights = EYE_HEIGHT * SIDE * np.array(_APART)
        self._detector = Detector([model], min_size=heights[0], threshold=_LEAST_SCORE)
        places = SIDE * (0.5 + np.c_[USUAL - _STRAY, USUAL + _STRAY])
        self._regions = {model.label: np.c_[places, [heights, heights]]}
        warm_up([model])

    def find(self, square: Image) -> Floats | None:
        """The likeliest pair, left first, measured as `USUAL` is; None unless both are seen."""
        found, _ = self._detector.search(square, self._regions)
        places = centres(found.boxes) / SIDE - 0.5
        across, down = (places[None] - places[:, None]).transpose(2, 0, 1)
        possible = (_APART[0] < across) & (across < _APART[1]) & (np.abs(down) < _STEEPEST * across)
        if not possible.any():
            return None
        merits = np.outer(found.scores, found.scores) * possible
        return places[list(np.unravel_index(merits.argmax(), merits.shape))]
