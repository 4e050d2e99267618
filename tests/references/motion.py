"""The motion and tracking kernels in plain NumPy."""

import numpy as np
from scipy.stats import multivariate_t

from sightd.pipeline.stream.motion.kernels.subtraction import FROZEN, MASKED


def subtract(image, previous, modes, state, gain, seconds):
    """The foreground and the new state."""
    value, mean, noise, unchanged_s = image.astype(float), state[0] * gain, state[1], state[2]
    difference, floor, learning = abs(value - mean), 5 + 0.04 * mean, modes != FROZEN
    foreground = (difference > floor + 1.5 * noise) & (modes != MASKED)
    unchanged_s = np.where(foreground & (abs(value - previous) < floor), unchanged_s + seconds, 0)
    rate = np.select([learning & (unchanged_s > 1), learning & ~foreground], [1, seconds / (seconds + 2)])
    rising = learning & (unchanged_s == 0) & (difference > floor / 2 + noise)
    noise = noise + seconds * np.where(rising, 12, -1.5)
    return foreground, np.array(
        [np.maximum(mean + rate * (value - mean), 1), np.maximum(noise, 0), unchanged_s]
    )


def _cells(foreground, box):
    x1, y1, x2, y2 = np.floor(np.add(box, 0.5)).clip(0).astype(int)
    inside = np.zeros(foreground.shape, bool)
    inside[y1:y2, x1:x2] = True
    return inside


def fraction(foreground, box):
    inside = foreground[_cells(foreground, box)]
    return inside.mean() if inside.size else 0


def fraction_around(foreground, box):
    outer, inner = (
        _cells(foreground, box + 0.2 * (box[3] - box[1]) * np.array([-1, -1, 1, 1])),
        _cells(foreground, box),
    )
    return foreground[outer & ~inner].sum() / max(outer.sum() - max(inner.sum(), 1), 1)


def affinities(expected, track_appearances, boxes, appearances):
    found = np.c_[(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 3] - boxes[:, 1]]
    density, rows = multivariate_t(np.zeros(3), df=6).logpdf, []
    for (x, y, height, *spread), appearance in zip(expected, track_appearances, strict=True):
        errors = np.c_[found[:, :2] - (x, y), height * np.log(found[:, 2] / height)] / spread
        appearance_cost = np.minimum(abs(appearances - appearance).mean(axis=1) / 10, 5)
        rows.append(
            density(errors) - density([0, 0, 0]) - np.log(spread[0] * spread[1] / height**2) - appearance_cost
        )
    return np.array(rows)
