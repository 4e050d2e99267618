"""A Gaussian that varies mostly along a few directions: the eigen-model of verifiers and galleries."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sightd.models.errors import ModelError

Floats = NDArray[np.floating]


@dataclass(frozen=True, eq=False)
class Subspace:
    """A vector is `mean + coefficients @ basis + residual`, each part with independent Gaussian elements."""

    mean: Floats
    """(length,)"""
    basis: Floats
    """(components, length), orthonormal rows."""
    variances: Floats
    """(components,), of the coefficients."""
    noise: Floats
    """(), the variance of each element of the residual."""

    def __post_init__(self) -> None:
        ranks = (self.mean.ndim, self.variances.ndim, self.noise.ndim)
        if ranks != (1, 1, 0) or self.basis.shape != (len(self.variances), len(self.mean)):
            raise ModelError("damaged: the arrays of its subspace don't fit together")
        if self.noise <= 0 or (self.variances <= 0).any():
            raise ModelError("damaged: its subspace has a variance that isn't positive")

    def project(self, vectors: Floats) -> tuple[Floats, Floats]:
        """The coefficients, (n, components), and the residuals' squared lengths, (n,)."""
        centred = vectors - self.mean
        coefficients = centred @ self.basis.T
        return coefficients, np.maximum(np.square(centred).sum(1) - np.square(coefficients).sum(1), 0)

    def score(self, vectors: Floats) -> Floats:
        """The log-likelihood but for a constant: the in-subspace score plus the residual's."""
        coefficients, residuals = self.project(vectors)
        scores: Floats = -(np.square(coefficients) @ (1 / self.variances) + residuals / self.noise) / 2
        return scores

    def precision(self) -> Floats:
        """The inverse of the covariance, (length, length)."""
        inside = self.basis.T * (1 / self.variances - 1 / self.noise) @ self.basis
        precision: Floats = inside + np.eye(len(self.mean)) / self.noise
        return precision

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Random vectors from the model, without their residual, which is only noise."""
        coefficients = rng.normal(size=(count, len(self.basis))) * np.sqrt(self.variances)
        return self.mean + coefficients @ self.basis

    def arrays(self) -> dict[str, Floats]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> Self:
        return cls(*(np.asarray(arrays[prefix + part.name], np.float32, "C") for part in fields(cls)))
