"""The layout of the feature vector that the verifier computes for a candidate."""

import math
from typing import Literal

from pydantic import Field

from sightd.models.validation import FrozenModel

HOG_CELL = 8
HOG_PLANES = 22
"""Three for each of six orientations (unsigned, positive and negative), then four of gradient energy."""

PIXELS_PER_CELL = 4
"""Along each side of a cell, in a descriptor of pixels."""

MAX_COLUMNS = 14
MAX_ROWS = 30


class Descriptor(FrozenModel):
    """A grid of 8x8 cells centred on a candidate, which is scaled to be `height` pixels tall.

    A descriptor is an array of `shape`, flattened: histograms, or contrast-normalised grey levels.
    """

    kind: Literal["hog", "pixels"] = "hog"
    columns: int = Field(ge=1, le=MAX_COLUMNS)
    rows: int = Field(ge=1, le=MAX_ROWS)
    height: float = Field(ge=HOG_CELL, le=2 * HOG_CELL * MAX_ROWS)

    @property
    def shape(self) -> tuple[int, ...]:
        if self.kind == "pixels":
            return PIXELS_PER_CELL * self.rows, PIXELS_PER_CELL * self.columns
        return self.rows, HOG_PLANES, self.columns

    @property
    def length(self) -> int:
        return math.prod(self.shape)
