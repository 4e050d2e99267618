"""The second stage of a model: a classifier for the few candidates that the cascade passes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sightd.models.cascade.densities import Densities
from sightd.models.cascade.descriptor import Descriptor
from sightd.models.validation import require, require_array

MAX_HIDDEN_UNITS = 256


@dataclass(frozen=True, eq=False)
class Verifier:
    """Functions of a candidate's descriptor `x`, which has a 1 appended for their biases.

    The score is `weights @ x + output_weights @ relu(hidden_weights @ x)`, plus that of the `densities`.
    With neither hidden units nor densities, it is a linear SVM.
    """

    descriptor: Descriptor
    weights: NDArray[np.float32]
    """(length + 1,)"""
    hidden_weights: NDArray[np.float32]
    """(hidden units, length + 1)"""
    output_weights: NDArray[np.float32]
    """(hidden units,)"""
    bbox_regressor: NDArray[np.float32]
    """(4, length + 1): the shift of the box's centre, in widths and heights, and the logs of its scaling."""
    densities: Densities | None = None

    def __post_init__(self) -> None:
        length = self.descriptor.length + 1
        require_array("weights", self.weights, np.float32, length)
        units, _ = require_array("hidden_weights", self.hidden_weights, np.float32, None, length)
        require(units <= MAX_HIDDEN_UNITS, f"its verifier has more than {MAX_HIDDEN_UNITS} hidden units")
        require_array("output_weights", self.output_weights, np.float32, units)
        require_array("bbox_regressor", self.bbox_regressor, np.float32, 4, length)
        if self.densities:
            require_array("mean", self.densities.objects.mean, np.float32, self.descriptor.length)
        for array in (self.weights, self.hidden_weights, self.output_weights, self.bbox_regressor):
            require(np.abs(array) < 1e12, "a weight is too large")

    @cached_property
    def stacked_weights(self) -> NDArray[np.float32]:
        """The rows of `hidden_weights`, `weights` and `bbox_regressor`, to apply in one pass."""
        return np.ascontiguousarray(np.vstack([self.hidden_weights, self.weights, self.bbox_regressor]))

    def describe(self) -> str:
        if self.densities:
            name = "quadratic" if self.densities.others else "subspace"
            classifier = f"{name} of {len(self.densities.objects.basis)} components"
        elif len(self.hidden_weights):
            classifier = f"linear with {len(self.hidden_weights)} hidden units"
        else:
            classifier = "linear"
        grid = self.descriptor
        return f"{classifier}, on {grid.columns}x{grid.rows} {grid.kind} cells"
