"""What the verifier sees of a candidate."""

from typing import Literal

from pydantic import Field

from sightd.models.checks import Settings

HOG_CELL = 8
HOG_PLANES = 22
"""For each of six directions: either sign, towards it and away from it. Then four of texture."""

MAX_COLUMNS = 14
MAX_ROWS = 30


class Descriptor(Settings):
    """A grid of 8x8 cells centred on a candidate, which is scaled to be `height` pixels tall.

    A HOG descriptor is (rows, HOG_PLANES, columns), flattened.
    """

    kind: Literal["hog"] = "hog"
    columns: int = Field(ge=1, le=MAX_COLUMNS)
    rows: int = Field(ge=1, le=MAX_ROWS)
    height: float = Field(ge=HOG_CELL, le=2 * HOG_CELL * MAX_ROWS)

    @property
    def length(self) -> int:
        return self.rows * HOG_PLANES * self.columns

    @property
    def reach(self) -> tuple[float, float]:
        """The width and height of all that it depends on, in candidate heights."""
        return HOG_CELL * (self.columns + 4) / self.height, HOG_CELL * (self.rows + 4) / self.height
