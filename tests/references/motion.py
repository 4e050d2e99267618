"""The motion kernels in plain NumPy."""

import numpy as np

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


def cells(foreground, box):
    x1, y1, x2, y2 = np.floor(np.add(box, 0.5)).clip(0).astype(int)
    inside = np.zeros(foreground.shape, bool)
    inside[y1:y2, x1:x2] = True
    return inside
