"""Whether the edges of a thumbnail have stayed in place."""

import numpy as np

from sightd.pipeline.simd.jit import inlined, kernel
from sightd.pipeline.stream.motion.kernels.boxes import Bytes


@inlined
def _difference(a: np.uint8, b: np.uint8) -> np.uint8:
    return np.uint8(max(a, b) - min(a, b))


@kernel
def unchanged_edge_fraction(before: Bytes, now: Bytes, min_contrast: int, min_change: int) -> float:
    """Of the vertical edges or of the horizontal ones, whichever is less; 0 if there are none.

    A cell is on an edge if its two neighbours differ by more than `min_contrast`.
    """
    rows, columns = before.shape
    contrast, change = np.uint8(min_contrast), np.uint8(min_change)
    vertical = horizontal = kept_vertical = kept_horizontal = np.int32(0)
    for y in range(1, rows - 1):
        left, right, above, below = before[y, :-2], before[y, 2:], before[y - 1, 1:], before[y + 1, 1:]
        old, new = before[y, 1:], now[y, 1:]
        for x in range(np.uint64(columns - 2)):
            is_unchanged = _difference(old[x], new[x]) < change
            is_vertical = _difference(left[x], right[x]) > contrast
            is_horizontal = _difference(above[x], below[x]) > contrast
            vertical = np.int32(vertical + is_vertical)
            horizontal = np.int32(horizontal + is_horizontal)
            kept_vertical = np.int32(kept_vertical + (is_vertical & is_unchanged))
            kept_horizontal = np.int32(kept_horizontal + (is_horizontal & is_unchanged))
    return float(min(kept_vertical / max(int(vertical), 1), kept_horizontal / max(int(horizontal), 1)))
