"""One box per object on a photo, where several models have the same label.

For people, a cascade and the network are combined as evidence: the cascade's log-odds, weighted, add to the
network's. docs/models.md says how the weight was fitted. For other labels, the best box wins.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from sightd.models.model import Model
from sightd.pipeline.boxes import centres, from_centre_size, iou, sizes
from sightd.pipeline.detections import Boxes, Detections

SAME_OBJECT_IOU = 0.4
"""Two models draw different boxes around one object, so this is lower than within a model."""

FUSED_LABEL = "person"
CASCADE_WEIGHT = 0.25
CASCADE_MISS_LOGIT = -6.0
"""Stands for a cascade that found nothing. That adds no evidence: it sees only whole, upright people."""
NETWORK_MISS_LOGIT = -3.5
"""Stands for a network that found nothing: a little under the lowest score that it reports."""
CASCADE_BOX_WEIGHT = 0.3
MIN_RELIABLE_HEIGHT = 0.1
"""Of a photo's longer side. The network often misses smaller people, so it can't overrule a cascade there."""
_MAX_LOGIT = 9.2
_PERSON_ASPECT = 0.41


def merge_models(
    found: Detections,
    models: Sequence[Model],
    shape: tuple[int, ...],
    above_threshold: Callable[[Detections], Detections],
) -> Detections:
    """Fuse, apply each model's threshold, and keep one box per object: model by model, best first."""
    networks = [
        n for n, model in enumerate(models) if model.role == "network" and FUSED_LABEL in model.labels
    ]
    if not networks and len(set(found.models.tolist())) < 2:
        return above_threshold(found)
    if networks:
        is_person = found.labels == FUSED_LABEL
        by_network = np.isin(found.models, networks)
        cascade_rows = _suppress_across_models(found[is_person & ~by_network])
        people = _fuse(found[is_person & by_network], cascade_rows, MIN_RELIABLE_HEIGHT * max(shape[:2]))
        found = Detections.join([found[~is_person], people])
    found = above_threshold(found)
    labels = dict.fromkeys(found.labels.tolist())
    found = Detections.join(_suppress_across_models(found[found.labels == label]) for label in labels)
    return found[np.lexsort((-found.scores, found.models))]


def _fuse(network: Detections, cascade: Detections, min_reliable_height: float) -> Detections:
    """A pair becomes the network's row. A row that only a cascade found stays that cascade's."""
    if not len(cascade):
        return network
    cascade_logits = _logit(cascade.scores)
    evidence = CASCADE_WEIGHT * np.maximum(cascade_logits - CASCADE_MISS_LOGIT, 0)
    min_logits = np.where(sizes(cascade.boxes)[:, 1] < min_reliable_height, cascade_logits, -np.inf)

    rows, partners = _pair(network, cascade)
    boxes = network.boxes.copy()
    boxes[rows] += CASCADE_BOX_WEIGHT * (cascade.boxes[partners] - boxes[rows])
    scores = network.scores.copy()
    scores[rows] = _sigmoid(np.maximum(_logit(scores[rows]) + evidence[partners], min_logits[partners]))

    unconfirmed_scores = _sigmoid(np.maximum(NETWORK_MISS_LOGIT + evidence, min_logits))
    unconfirmed = Detections(
        cascade.boxes, np.minimum(unconfirmed_scores, cascade.scores), cascade.labels, cascade.models
    )
    is_unpaired = ~np.isin(np.arange(len(cascade)), partners)
    return Detections.join(
        [Detections(boxes, scores, network.labels, network.models), unconfirmed[is_unpaired]]
    )


def _pair(network: Detections, cascade: Detections) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Greedy matching, the network's best first. Widths are ignored: only the network boxes arms and legs."""
    overlaps = iou(_with_person_aspect(network.boxes), _with_person_aspect(cascade.boxes))
    rows, partners = [], []
    for row in np.argsort(-network.scores, kind="stable"):
        partner = overlaps[row].argmax()
        if overlaps[row, partner] > SAME_OBJECT_IOU:
            rows.append(row)
            partners.append(partner)
            overlaps[:, partner] = 0
    return np.array(rows, np.intp), np.array(partners, np.intp)


def _with_person_aspect(boxes: Boxes) -> Boxes:
    return from_centre_size(centres(boxes), sizes(boxes)[:, 1:] * (_PERSON_ASPECT, 1))


def _suppress_across_models(found: Detections) -> Detections:
    """Non-maximum suppression in which a box removes at most one of each other model, and none of its own."""
    if len(np.unique(found.models)) < 2:
        return found
    is_kept = np.zeros(len(found), np.bool_)
    is_pending = np.ones(len(found), np.bool_)
    for row in np.argsort(-found.scores, kind="stable"):
        if not is_pending[row]:
            continue
        is_pending[row] = False
        is_kept[row] = True
        overlaps = iou(found.boxes[row : row + 1], found.boxes)[0]
        is_rival = is_pending & (overlaps > SAME_OBJECT_IOU) & (found.models != found.models[row])
        for model in np.unique(found.models[is_rival]):
            is_pending[(overlaps * (is_rival & (found.models == model))).argmax()] = False
    return found[is_kept]


def _logit(scores: NDArray[np.floating]) -> NDArray[np.floating]:
    with np.errstate(divide="ignore"):
        return np.asarray((np.log(scores) - np.log1p(-scores)).clip(-_MAX_LOGIT, _MAX_LOGIT))


def _sigmoid(logits: NDArray[np.floating]) -> NDArray[np.float32]:
    return np.asarray(1 / (1 + np.exp(-logits)), np.float32)
