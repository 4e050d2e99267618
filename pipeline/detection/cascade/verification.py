"""The second stage: from the windows that a cascade passed to scored boxes, one per object."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.models.cascade.model import Calibration, CascadeModel
from sightd.models.cascade.verifier import Verifier
from sightd.pipeline.boxes import centres, sizes
from sightd.pipeline.detection.cascade.descriptors import describe
from sightd.pipeline.detection.cascade.kernels import candidates
from sightd.pipeline.detection.cascade.kernels.hog import project
from sightd.pipeline.detection.cascade.kernels.nms import group
from sightd.pipeline.detection.cascade.pyramid import Pyramid
from sightd.pipeline.detection.cascade.scanner import Hits
from sightd.pipeline.detections import Boxes, SearchStats

_BATCH = 256  # Candidates described at once, which bounds memory.
_MAX_ACCEPTED = 5000  # Windows that a dense verifier passes, which bounds the time that grouping takes.


class Candidates(NamedTuple):
    boxes: Boxes
    evidence: NDArray[np.floating]
    """(n, 2): the cascade score and the window count, transformed as `Calibration` takes them."""


def group_windows(hits: Hits) -> Hits:
    """One row for the windows that show the same thing: their mean box, and their best score."""
    groups = group(hits, candidates.GROUPING_IOU, False)
    return np.column_stack([groups[:, :4], hits[groups[:, 4].astype(np.intp), 4]])


def propose(model: CascadeModel, pyramid: Pyramid, hits: Hits) -> Candidates:
    """The groups of windows that go on to the verifier."""
    if model.verifier and model.is_dense:
        hits = rescore(model.verifier, pyramid, hits)
        hits = hits[np.argsort(-hits[:, 4], kind="stable")[:_MAX_ACCEPTED]]
        hits = hits[hits[:, 4] > 0]
    return Candidates(*candidates.select_candidates(hits, float(model.height), model.min_windows))


def rescore(verifier: Verifier, pyramid: Pyramid, hits: Hits) -> Hits:
    """The windows with the verifier's score in place of the cascade's."""
    scored = hits.copy()
    for start in range(0, len(hits), _BATCH):
        batch = scored[start : start + _BATCH]
        batch[:, 4] = decision_function(verifier, describe(pyramid, batch, verifier.descriptor))
    return scored


def decision_function(verifier: Verifier, descriptors: NDArray[np.float32]) -> NDArray[np.float32]:
    """The verifier's score for each descriptor."""
    return _scores(verifier, descriptors, _apply(verifier.stacked_weights[:-4], descriptors))


def score_and_refine(verifier: Verifier, pyramid: Pyramid, boxes: Boxes) -> tuple[Boxes, NDArray[np.float32]]:
    """The refined boxes, and the verifier's scores."""
    boxes = np.ascontiguousarray(boxes, np.float64)
    refined = np.empty((len(boxes), 4), np.float32)
    scores = np.empty(len(boxes), np.float32)
    for start in range(0, len(boxes), _BATCH):
        batch = slice(start, start + _BATCH)
        descriptors = describe(pyramid, boxes[batch], verifier.descriptor)
        projections = _apply(verifier.stacked_weights, descriptors)
        scores[batch] = _scores(verifier, descriptors, projections)
        candidates.apply_corrections(boxes[batch], projections, refined[batch])
    return refined, scores


def corrections_between(detected: Boxes, true: Boxes) -> NDArray[np.float32]:
    """The regression targets that turn each box into its true one."""
    shifts = (centres(true) - centres(detected)) / sizes(detected)
    log_scales = np.log(sizes(true) / sizes(detected))
    return np.concatenate([shifts, log_scales], axis=1, dtype=np.float32)


def fuse(
    calibration: Calibration, evidence: NDArray[np.floating], verifier_scores: NDArray[np.floating]
) -> NDArray[np.float64]:
    """Log-odds from the cascade's evidence and the verifier's scores."""
    weights = calibration.score_weight, calibration.count_weight, calibration.verifier_weight
    return candidates.weighted_sums(
        evidence, verifier_scores, tuple(map(float, (*weights, calibration.bias)))
    )


def verify(
    model: CascadeModel, pyramid: Pyramid, hits: Hits, stats: SearchStats
) -> tuple[Boxes, NDArray[np.float32]]:
    """The boxes and scores of all that the cascade let through, best first."""
    boxes, evidence = propose(model, pyramid, hits)
    if model.verifier:
        stats.windows["verify"] += len(hits if model.is_dense else boxes)
        boxes, verifier_scores = score_and_refine(model.verifier, pyramid, boxes)
    else:
        verifier_scores = np.zeros(len(boxes), np.float32)
    logits = fuse(model.calibration, evidence, verifier_scores)
    return candidates.best_detections(np.asarray(boxes, np.float32), logits)


def _scores(
    verifier: Verifier, descriptors: NDArray[np.float32], projections: NDArray[np.float32]
) -> NDArray[np.float32]:
    scores = candidates.output_layer(projections, verifier.output_weights)
    if verifier.densities:
        scores += verifier.densities.score(descriptors)
    return scores


def _apply(weights: NDArray[np.float32], descriptors: NDArray[np.float32]) -> NDArray[np.float32]:
    values = np.empty((len(descriptors), len(weights)), np.float32)
    project(np.ascontiguousarray(descriptors), weights, values)
    return values
