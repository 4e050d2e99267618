"""Resampling, channels and HOG in plain NumPy. Integers are 64 bits wide, so nothing here wraps."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

DIRECTIONS = [
    (round(16 * np.cos(angle)), round(16 * np.sin(angle))) for angle in np.radians(range(0, 360, 30))
]


def in_blocks(values, side):
    *others, height, width = values.shape
    return values.reshape(*others, height // side, side, width // side, side).sum(axis=(-3, -1))


def filtered(values, taps):
    """Correlated with `taps` along the last two axes, wherever all of them fit."""
    patches = sliding_window_view(values, (len(taps), len(taps)), axis=(-2, -1))
    return np.einsum("...ij,ij", patches, np.outer(taps, taps))


def octaves(grey):
    found = [grey.astype(int)]
    while found[-1].size > 1:
        even = np.pad(found[-1], [(0, side % 2) for side in found[-1].shape], "edge")
        found.append((in_blocks(even, 2) + 2) // 4)
    return found


def resample(grey, step, left, top, width, height):
    """Bilinear, with positions in 128ths of a pixel: along the rows first, then down."""
    pixels, *coarser = octaves(grey)
    while step >= 2 and coarser:
        pixels, step = coarser.pop(0), step / 2
    for start, count in ((left, width), (top, height)):
        last = pixels.shape[1] - 1
        places = ((start + np.arange(count) + 0.5) * step - 0.5).clip(0, last)
        before, weight = np.divmod(np.floor(places * 128 + 0.5).astype(int), 128)
        mixed = pixels[:, before] * (128 - weight) + pixels[:, np.minimum(before + 1, last)] * weight
        pixels = (mixed.T + 64) // 128
    return pixels


def cells(grey, step, left, top, columns, rows):
    """(14, rows, columns): luma, magnitude, six directions, and those with their sign."""
    smooth = filtered(resample(grey, step, left - 2, top - 2, 4 * columns + 4, 4 * rows + 4), [1, 2, 1]) // 4
    dx, dy = smooth[1:-1, 2:] - smooth[1:-1, :-2], smooth[2:, 1:-1] - smooth[:-2, 1:-1]
    crosses = np.array([dy * x - dx * y for x, y in DIRECTIONS])
    # A direction has a part in the gradients that lie between its two neighbours.
    parts = np.minimum(np.roll(crosses, 1, axis=0), -np.roll(crosses, -1, axis=0)).clip(0)
    signed = (parts[:6] - parts[6:]) // 4
    unsigned, luma = in_blocks(abs(signed), 4), in_blocks(smooth[1:-1, 1:-1], 4) // 64
    return np.array([luma, unsigned.sum(axis=0), *unsigned, *in_blocks(signed, 4)])


def normalised(cells):
    """Without the outermost cells, and with the gradients divided by their local mean."""
    mean = filtered(cells[1], [1, 2, 1]) // 16
    gains = (np.float32(128 << 16) / (mean + 384).astype(np.float32)).astype(int)
    return np.concatenate([cells[:1, 1:-1, 1:-1], cells[1:, 1:-1, 1:-1] * gains >> 16])


def hog(grey, step, left, top, columns, rows):
    """(rows, 22, columns)"""
    small = cells(grey, step, left - 12, top - 12, 2 * columns + 6, 2 * rows + 6)
    either, signed = np.split(filtered(small[2:], [1, 3, 3, 1])[:, ::2, ::2] / 64, 2)
    blocks = 1 / np.sqrt(filtered((either**2).sum(axis=0), [1, 1]) + 256**2)
    gains = np.array([blocks[y : y + rows, x : x + columns] for y in (0, 1) for x in (0, 1)])
    votes = np.stack([either, (either + signed) / 2, (either - signed) / 2], axis=1)[..., 1:-1, 1:-1]
    clipped = np.minimum(votes[:, :, None] * gains, 0.2)  # direction, sign, block, row, column
    directions, texture = clipped.sum(axis=2) / 2, clipped[:, 0].sum(axis=0) / np.sqrt(6)
    return np.concatenate([directions.reshape(18, rows, columns), texture]).transpose(1, 0, 2)
