"""From a frame to its thumbnail and its foreground mask."""

import numpy as np

from sightd.pipeline.simd.jit import inlined, kernel
from sightd.pipeline.stream.motion.kernels.boxes import Bytes, Floats, fill_boxes

LEARN, FROZEN, MASKED = 0, 1, 2
"""A cell's mode: the background is updated, it is kept because a track covers it, or it is ignored."""

_GAIN_STEPS = 41

# Float32 constants, in grey levels and seconds, so that the loop vectorises.
_ZERO, _ONE = np.float32(0), np.float32(1)
_MIN_DIFFERENCE, _MIN_RELATIVE_DIFFERENCE = np.float32(5), np.float32(0.04)
_NOISE_FACTOR = np.float32(1.5)
_NOISE_RISE_PER_S, _NOISE_FALL_PER_S = np.float32(12), np.float32(-1.5)
_TIME_CONSTANT_S = np.float32(2)
_ABSORB_AFTER_S = np.float32(1)


@kernel
def downsample(luma: Bytes, cell: int, out: Bytes) -> None:
    """The mean of the four pixels around each cell's centre, however large the frame is."""
    rows, columns = luma.shape
    near, far = (min(cell, columns) - 1) // 2, min(cell, columns) // 2
    for y in range(out.shape[0]):
        upper, lower = luma[y * cell + (min(cell, rows) - 1) // 2], luma[y * cell + min(cell, rows) // 2]
        for x in range(out.shape[1]):
            left, right = np.uint64(x * cell + near), np.uint64(x * cell + far)
            out[y, x] = (np.uint32(upper[left]) + upper[right] + lower[left] + lower[right] + 2) >> 2


@kernel
def exposure_gain(image: Bytes, mean: Floats) -> float:
    """The median ratio of a flat image to its background, in steps of 1% up to 20% either way."""
    histogram = np.zeros(_GAIN_STEPS, np.int32)
    middle, samples = len(histogram) // 2, 0
    for cell in range(0, len(image), len(image) // 400 | 1):
        ratio = (image[cell] + _ONE) / (mean[cell] + _ONE)
        histogram[min(max(int(100 * ratio - 99.5 + middle), 0), len(histogram) - 1)] += 1
        samples += 1
    below = 0
    for step in range(len(histogram)):
        below += histogram[step]
        if 2 * below > samples:
            return 1 + (step - middle) / 100
    return 1.0


@kernel
def subtract(
    image: Bytes, previous: Bytes, modes: Bytes, state: Floats, gain: float, seconds: float, out: Bytes
) -> int:
    """Write the foreground mask to `out`, update the background, and return the count of foreground cells.

    Images are flat. `state` has three rows: each cell's mean; its noise level, a running estimate of the
    90th percentile of its difference; and the seconds for which it has been foreground without changing.
    """
    means, noise_levels, unchanged_times = state[0], state[1], state[2]
    step, factor = np.float32(seconds), np.float32(gain)
    learning_rate = step / (step + _TIME_CONSTANT_S)
    rise, fall = step * _NOISE_RISE_PER_S, step * _NOISE_FALL_PER_S
    count = np.int32(0)
    for cell in range(np.uint64(len(image))):
        value, mean = np.float32(image[cell]), means[cell] * factor
        noise, unchanged_s, mode = noise_levels[cell], unchanged_times[cell], modes[cell]
        difference = abs(value - mean)
        min_difference = _MIN_DIFFERENCE + _MIN_RELATIVE_DIFFERENCE * mean
        is_foreground = (difference > min_difference + _NOISE_FACTOR * noise) & (mode != MASKED)
        is_learning = mode != FROZEN
        is_unchanged = abs(value - np.float32(previous[cell])) < min_difference
        unchanged_s = unchanged_s + step if is_foreground & is_unchanged else _ZERO
        rate = _ONE if unchanged_s > _ABSORB_AFTER_S else _ZERO if is_foreground else learning_rate
        rate = rate if is_learning else _ZERO
        noise_step = rise if difference > min_difference * np.float32(0.5) + noise else fall
        means[cell] = max(mean + rate * (value - mean), _ONE)  # Black would decay into slow denormals.
        noise_levels[cell] = max(
            noise + (noise_step if is_learning & (unchanged_s == _ZERO) else fall), _ZERO
        )
        unchanged_times[cell] = unchanged_s
        out[cell] = is_foreground
        count = np.int32(count + is_foreground)
    return int(count)


@inlined
def _sum_of_three(upper: Bytes, middle: Bytes, lower: Bytes, out: Bytes) -> None:
    for x in range(np.uint64(len(middle))):
        out[x] = upper[x] + middle[x] + lower[x]


@kernel
def median_filter(mask: Bytes) -> Bytes:
    """The majority of each 3x3 neighbourhood in a mask of 0 and 1. Its border is repeated."""
    rows, columns = mask.shape
    filtered, sums = np.empty((rows, columns), np.uint8), np.empty(columns + 2, np.uint8)
    left, middle, right = sums[:-2], sums[1:-1], sums[2:]
    for y in range(rows):
        _sum_of_three(mask[max(y - 1, 0)], mask[y], mask[min(y + 1, rows - 1)], middle)
        sums[0], sums[-1] = sums[1], sums[-2]
        out = filtered[y]
        for x in range(np.uint64(columns)):
            out[x] = np.uint8(left[x] + middle[x] + right[x]) > 4
    return filtered


@kernel
def update_background(
    image: Bytes, previous: Bytes, modes: Bytes, frozen: Floats, cell: int, state: Floats, seconds: float
) -> tuple[Bytes, int]:
    """`subtract` for thumbnails, with boxes in which nothing is learned. Returns the mask and its count."""
    if len(frozen):
        static_modes, modes = modes.ravel(), modes.copy()
        fill_boxes(modes, frozen, cell, np.uint8(FROZEN))
        merged = modes.ravel()
        for index in range(np.uint64(len(merged))):
            merged[index] = max(merged[index], static_modes[index])
    mask = np.empty(image.shape, np.uint8)
    gain = exposure_gain(image.ravel(), state[0])
    count = subtract(image.ravel(), previous.ravel(), modes.ravel(), state, gain, seconds, mask.ravel())
    # Leaves, rain and sensor noise give isolated cells.
    return median_filter(mask) if count else mask, count
