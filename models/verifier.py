"""The second stage of a model: a closer look at the few candidates that the cascade passes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sightd.models.checks import require, require_array
from sightd.models.descriptor import Descriptor

MAX_TEMPLATES = 32


@dataclass(frozen=True, eq=False)
class Verifier:
    """Linear functions of a candidate's descriptor. The last weight in each row is its bias."""

    descriptor: Descriptor
    templates: NDArray[np.float32]
    """(templates, length + 1). The candidate's score is that of the template which fits it best."""
    refiner: NDArray[np.float32]
    """(4, length + 1): how far to move its centre, in widths and heights, and the logs of how much to grow."""

    def __post_init__(self) -> None:
        count, _ = require_array("templates", self.templates, np.float32, None, self.descriptor.length + 1)
        require(1 <= count <= MAX_TEMPLATES, f"a verifier has 1 to {MAX_TEMPLATES} templates")
        require_array("refiner", self.refiner, np.float32, 4, self.descriptor.length + 1)
        require(max(np.abs(self.templates).max(), np.abs(self.refiner).max()) < 1e12, "a weight is too large")
