"""Which object heights occur at which rows of a fixed camera's frame."""

import math

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.stream.geometry import Box

BAND_RATIO = 2 ** (1 / 3)
MAX_SAMPLES = 300
SAMPLES_PER_FIT = 10
MIN_OBJECTS = 3
HEIGHT_MARGIN = 1.08


class ScalePrior:
    """On a ground plane, height is linear in the row. The spread of the samples covers other scenes.

    A band is a row of minimum height, maximum height, and the first and last row of such objects' centres.
    """

    def __init__(self, min_height: float, frame_height: int) -> None:
        count = max(math.ceil(math.log(frame_height / min_height, BAND_RATIO)), 1)
        heights = min_height * BAND_RATIO ** np.arange(count)
        columns = heights, heights * BAND_RATIO, np.zeros(count), np.full(count, frame_height)
        self.all_bands: NDArray[np.float32] = np.stack(columns, axis=1, dtype=np.float32)
        self.likely_bands = self.all_bands
        self._samples = np.empty((3, MAX_SAMPLES))
        """A ring buffer of object ids, rows and heights."""
        self._count = 0

    def add(self, object_id: int, box: Box) -> None:
        self._samples[:, self._count % MAX_SAMPLES] = object_id, (box[1] + box[3]) / 2, box[3] - box[1]
        self._count += 1
        if self._count % SAMPLES_PER_FIT == 0:
            self._fit()

    def reset(self) -> None:
        self._count = 0
        self.likely_bands = self.all_bands

    def _fit(self) -> None:
        ids, rows, heights = self._samples[:, : self._count]
        if len(set(ids.tolist())) < MIN_OBJECTS:
            return
        offsets, mean_height = rows - rows.mean(), heights.mean()
        # The ridge term keeps the slope near zero until objects have been seen on different rows.
        slope = max(offsets @ heights / (offsets @ offsets + mean_height**2), 1e-3)
        ratios = np.sort(heights / np.maximum(mean_height + slope * offsets, 1))
        outliers = len(ratios) // 50
        low, high = ratios[outliers] / HEIGHT_MARGIN, ratios[-1 - outliers] * HEIGHT_MARGIN
        self.likely_bands = self.all_bands.copy()
        self.likely_bands[:, 2:] = (self.all_bands[:, :2] / (high, low) - mean_height) / slope + rows.mean()
