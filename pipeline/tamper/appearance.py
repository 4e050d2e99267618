"""What a view looks like, in terms that survive a change of light, and how two views compare."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.detections import Image

SIZE = 256, 128
"""Of a thumbnail, whatever the picture's shape."""
GRID = 8, 4
"""Columns and rows of the cells that are compared."""

_CAPTION_BAND = 0.14
"""Of the height, at the top and the bottom. The time and name that a camera draws there outlast any cover."""
_BLACK_LEVEL = 4
_GLARE_LEVEL = 235
_SHADING_SIGMA = 2.0
"""In pixels at half size. Anything smoother is taken for the light's own pattern."""
_EDGE_CONTRAST = 0.02
"""The slope of log brightness, per pixel at half size, at which an edge has half of its full weight."""

Floats = NDArray[np.float32]


def thumbnail_of(grey: Image) -> Image:
    band = int(_CAPTION_BAND * len(grey))
    return cast(Image, cv2.resize(grey[band : len(grey) - band], SIZE, interpolation=cv2.INTER_AREA))


class SceneAppearance(NamedTuple):
    edges: Floats
    """(2, rows, columns) at a quarter of `SIZE`: the cosine and sine of twice each edge's angle, times its
    weight. Doubling the angle drops the edge's sign, which infrared often reverses."""
    fine: Floats
    """For each cell, the amplitude of detail a pixel or two wide."""
    coarse: Floats
    """The same for detail about four times as wide."""
    brightness: Floats
    """For each cell, in grey levels."""
    glare: float
    """The fraction of the pixels that are nearly white."""

    @classmethod
    def of(cls, thumbnail: Image) -> Self:
        grey = thumbnail.astype(np.float32)
        half = cv2.pyrDown(grey)
        # Homomorphic filtering: light multiplies, so in the logarithm it is a smooth term, which is removed.
        logarithm = cv2.log(cv2.GaussianBlur(half, (3, 3), 0) + _BLACK_LEVEL)
        logarithm = cv2.subtract(logarithm, cv2.GaussianBlur(logarithm, (0, 0), _SHADING_SIGMA))
        dx, dy = (cv2.Sobel(logarithm, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
        weight = 1 / (dx * dx + dy * dy + _EDGE_CONTRAST**2)
        edges = np.stack([cv2.pyrDown((dx * dx - dy * dy) * weight), cv2.pyrDown(2 * dx * dy * weight)])
        fine, coarse = (
            np.sqrt(_cell_means(cv2.Laplacian(level, -1) ** 2)) for level in (grey, cv2.pyrDown(half))
        )
        return cls(
            np.asarray(edges, np.float32),
            fine,
            coarse,
            _cell_means(half),
            float(np.mean(thumbnail >= _GLARE_LEVEL)),
        )

    def towards(self, other: "SceneAppearance", fraction: float) -> "SceneAppearance":
        """A step of a running mean, in which whatever moves fades out."""
        pairs: Iterable[tuple[Any, Any]] = zip(self, other, strict=True)
        return SceneAppearance(*(own + fraction * (new - own) for own, new in pairs))

    @property
    def structure(self) -> Floats:
        """For each cell, the standard deviation of its edges: near 0 if it is blank."""
        return np.sqrt(_covariance(self.edges, self.edges))

    @property
    def sharpness(self) -> Floats:
        return self.fine / (self.coarse + 1)

    def similarity(self, other: "SceneAppearance", shift: tuple[float, float] = (0, 0)) -> Floats:
        """For each cell, the correlation of its edges with the other's, which are moved back by `shift`."""
        edges = np.roll(other.edges, (-round(shift[1]), -round(shift[0])), (1, 2))
        variances = _covariance(self.edges, self.edges) * _covariance(edges, edges)
        return np.asarray(_covariance(self.edges, edges) / np.sqrt(variances + 1e-8), np.float32)

    def shift_to(self, other: "SceneAppearance") -> tuple[int, int]:
        """The x and y, in pixels of `edges`, by which the other is most likely displaced."""
        spectrum = (np.fft.rfft2(other.edges) * np.fft.rfft2(self.edges).conj()).sum(axis=0)
        peaks = np.fft.fftshift(np.fft.irfft2(spectrum / np.sqrt(np.abs(spectrum) + 1e-6)))
        y, x = np.unravel_index(peaks.argmax(), peaks.shape)
        return int(x) - peaks.shape[1] // 2, int(y) - peaks.shape[0] // 2


def _cell_means(values: Any) -> Floats:
    return np.asarray(cv2.resize(values, GRID, interpolation=cv2.INTER_AREA), np.float32)


def _covariance(first: Floats, second: Floats) -> Floats:
    products = _cell_means(first[0] * second[0] + first[1] * second[1])
    means = _cell_means(first[0]) * _cell_means(second[0]) + _cell_means(first[1]) * _cell_means(second[1])
    return np.asarray(products - means + np.float32(1e-6))
