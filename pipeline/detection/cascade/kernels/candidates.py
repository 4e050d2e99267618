"""The arithmetic between the windows that a cascade passes and the final boxes.

A frame has about ten candidates, so in NumPy nearly all of the time would go into calls.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.detection.cascade.kernels.nms import Rows, group, prefilter
from sightd.pipeline.simd.jit import kernel

Floats = NDArray[np.float32]

GROUPING_IOU = 0.6
"""Windows whose IoU is above this are one candidate."""

NMS_OVERLAP = 0.65
"""The NMS threshold, on intersection over the smaller box."""

_PREFILTER_MARGIN = 2.5  # A candidate this far behind one that would suppress it isn't worth verifying.
_MAX_CORRECTION = 0.5
_MAX_SIZE_BONUS = 3.0  # In heights of the model: a larger window counts no more than this.


@kernel
def select_candidates(hits: Rows, model_height: float, min_windows: int) -> tuple[Rows, Rows]:
    """Group the windows. Returns the boxes worth verifying, and each one's evidence for `fuse`."""
    groups = group(hits, GROUPING_IOU, np.bool_(False))  # type: ignore[arg-type]
    boxes, evidence, totals = np.empty((len(groups), 4)), np.empty((len(groups), 2)), np.empty(len(groups))
    for row in range(len(groups)):
        # Small windows are many, and so agree by chance more often. So the count is weighted by area.
        scale = min(max((groups[row, 3] - groups[row, 1]) / model_height, 1.0), _MAX_SIZE_BONUS)
        evidence[row, 0] = math.asinh(hits[int(groups[row, 4]), 4])
        evidence[row, 1] = math.log(groups[row, 5]) + 2 * math.log(scale)
        totals[row] = evidence[row, 0] + evidence[row, 1]
    is_kept = prefilter(groups, totals, NMS_OVERLAP, _PREFILTER_MARGIN)
    count = 0
    for row in range(len(groups)):
        if is_kept[row] and groups[row, 5] >= min_windows:
            for side in range(4):
                boxes[count, side] = groups[row, side]
            evidence[count, 0], evidence[count, 1] = evidence[row, 0], evidence[row, 1]
            count += 1
    return boxes[:count], evidence[:count]


@kernel
def crop_transforms(boxes: NDArray[np.floating], object_height: float, width: int, height: int) -> Rows:
    """Where windows of `width` x `height` lie that show each box at their centre, `object_height` tall.

    A row is the step by which the image is shrunk, then the window's left and top in the shrunken image.
    """
    transforms = np.empty((len(boxes), 3))
    for row in range(len(boxes)):
        transforms[row, 0] = step = (boxes[row, 3] - boxes[row, 1]) / object_height
        transforms[row, 1] = (boxes[row, 0] + boxes[row, 2]) / 2 / step - width / 2
        transforms[row, 2] = (boxes[row, 1] + boxes[row, 3]) / 2 / step - height / 2
    return transforms


@kernel
def output_layer(projections: Floats, output_weights: Floats) -> Floats:
    """The verifier's scores, given rows that start with its hidden units and then its linear term."""
    units = len(output_weights)
    scores = np.empty(len(projections), np.float32)
    for row in range(len(projections)):
        score = projections[row, units]
        for unit in range(units):
            score += max(projections[row, unit], np.float32(0)) * output_weights[unit]
        scores[row] = score
    return scores


@kernel
def apply_corrections(boxes: Rows, projections: Floats, out: Floats) -> None:
    """Bounding-box regression. The last four values of a row of `projections` are its box's corrections."""
    first = projections.shape[1] - 4
    for row in range(len(boxes)):
        for axis in range(2):
            shift = min(max(projections[row, first + axis], -_MAX_CORRECTION), _MAX_CORRECTION)
            log_scale = min(max(projections[row, first + 2 + axis], -_MAX_CORRECTION), _MAX_CORRECTION)
            extent = boxes[row, axis + 2] - boxes[row, axis]
            centre, half = boxes[row, axis] + (0.5 + shift) * extent, extent * math.exp(log_scale) / 2
            out[row, axis], out[row, axis + 2] = centre - half, centre + half


@kernel
def weighted_sums(
    evidence: NDArray[np.floating], verifier_scores: NDArray[np.floating], weights: tuple[float, ...]
) -> NDArray[np.float64]:
    """`weights` are for the two columns of `evidence` and for the verifier's score, and then the bias."""
    sums = np.empty(len(evidence))
    for row in range(len(evidence)):
        cascade = evidence[row, 0] * weights[0] + evidence[row, 1] * weights[1]
        sums[row] = cascade + verifier_scores[row] * weights[2] + weights[3]
    return sums


@kernel
def nms(boxes: NDArray[np.floating], scores: NDArray[np.floating]) -> NDArray[np.int64]:
    """The rows, best first, that non-maximum suppression keeps."""
    scored = np.empty((len(boxes), 5))
    for row in range(len(boxes)):
        for side in range(4):
            scored[row, side] = boxes[row, side]
        scored[row, 4] = scores[row]
    groups = group(scored, NMS_OVERLAP, np.bool_(True))  # type: ignore[arg-type]
    kept = np.empty(len(groups), np.int64)
    for number in range(len(groups)):
        kept[number] = groups[number, 4]
    return kept


@kernel
def best_detections(boxes: Floats, logits: NDArray[np.float64]) -> tuple[Floats, Floats]:
    """The boxes that `nms` keeps, and their probabilities."""
    rows = nms(boxes, logits)
    kept, scores = np.empty((len(rows), 4), np.float32), np.empty(len(rows), np.float32)
    for number, row in enumerate(rows):
        for side in range(4):
            kept[number, side] = boxes[row, side]
        scores[number] = (1 + math.tanh(logits[row] / 2)) / 2  # The logistic function, free of overflow.
    return kept, scores
