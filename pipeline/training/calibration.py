"""Calibrating scores into probabilities, and choosing the default threshold, on held-out images."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue
from scipy.special import expit

from sightd.models.cascade.model import Calibration, CascadeModel, Examples
from sightd.pipeline.boxes import iou, sizes
from sightd.pipeline.datasets.dataset import Sample
from sightd.pipeline.detection.cascade.descriptors import describe
from sightd.pipeline.detection.cascade.kernels.candidates import nms
from sightd.pipeline.detection.cascade.pyramid import Pyramid
from sightd.pipeline.detection.cascade.scanner import Scanner
from sightd.pipeline.detection.cascade.verification import fuse, propose, score_and_refine
from sightd.pipeline.detections import Boxes, Detections, SearchStats, whole_frame
from sightd.pipeline.evaluation.curves import Curve
from sightd.pipeline.evaluation.matching import SIZE_MARGIN, Matches, MatchRule, default_shape, match
from sightd.pipeline.training.augmentation import degraded, mirrored
from sightd.pipeline.training.classifiers import fit_logistic
from sightd.pipeline.training.image_cache import LabelledImage, zoomed
from sightd.pipeline.training.sampling import Sampler

INITIAL_CALIBRATION = Calibration(score_weight=1, count_weight=1, verifier_weight=1, bias=0)
"""Good enough to say which candidates are suppressed, before anything is fitted."""

_VIEW_COUNT_RANGE = (300, 1000)
_DENSE_VIEW_COUNT_RANGE = (40, 120)
_MAX_SHRINK_OCTAVES = 1.5
_TERMS = np.vstack([np.ones(3), 0.2 * np.eye(3)])
"""The regression's terms: the sum of the three inputs, and each alone, scaled down.

The L2 penalty then favours equal weights, unless many examples say otherwise.
"""
_L2 = 0.1
_MAX_CANDIDATES = 60  # Per view.
_REHEARSAL_COUNTS = {True: 250, False: 400}  # Objects and false positives.
_UNLABELLED_QUANTILE = 0.2
_REHEARSAL_DESCRIPTOR_LENGTH = 2300
"""Of longer descriptors fewer are kept, so that the file stays under 2 MB."""
_THRESHOLDS = np.linspace(0.2, 0.9, 15)


class _AugmentedView(NamedTuple):
    """The best candidates in one augmented copy of an image."""

    truth: Sample
    rule: MatchRule
    boxes: Boxes
    refined: Boxes
    evidence: NDArray[np.floating]
    """(n, 3): the cascade's score, the window count and the verifier's score."""
    descriptors: NDArray[np.float16]


class _ViewMatches(NamedTuple):
    matches: Matches
    rows: NDArray[np.intp]
    """The view's candidates that the matches are of."""


def calibrate(sampler: Sampler, samples: Sequence[Sample], model: CascadeModel) -> CascadeModel:
    """The model with its calibrations, threshold and rehearsal set, and its scores on `samples`."""
    count = np.clip(2 * len(samples), *(_DENSE_VIEW_COUNT_RANGE if model.is_dense else _VIEW_COUNT_RANGE))
    order = np.resize(sampler.random.permutation(len(samples)), count)
    scanner = Scanner([model.cascade])

    def view_of(image: LabelledImage, random: np.random.Generator) -> _AugmentedView:
        image = mirrored(image) if sampler.mirror and random.random() < 0.5 else image
        # Objects are larger in photos than on cameras. Without small ones here, those would all score low.
        octaves = np.log2(sizes(image.boxes)[:, 1].min(initial=np.inf) / (0.7 * model.height))
        image = zoomed(image, 2 ** random.uniform(-octaves.clip(0.2, _MAX_SHRINK_OCTAVES), 0.2))
        return _detect(model, scanner, image._replace(grey=degraded(image.grey, random)))

    views = list(sampler.map_images("calibrating", [samples[number] for number in order], view_of))
    repeats = max(len(views) / len(samples), 1)
    cleaned = _ignore_unlabelled_objects(views, _fit(views, repeats, verified=True)[1])
    cascade_calibration, _ = _fit(cleaned, repeats, verified=False)
    calibration, results = _fit(cleaned, repeats, verified=True)
    threshold = _best_threshold(Curve.of([result.matches for result in results]))
    curve = Curve.of([_match_view(view, calibration, True).matches for view in views])
    scores = _scores(curve) | {name: round(value, 3) for name, value in curve.at(threshold)._asdict().items()}
    scores["without_verifier"] = _scores(
        Curve.of([_match_view(view, cascade_calibration, False).matches for view in views])
    )
    return replace(
        model,
        cascade_calibration=cascade_calibration,
        calibration=calibration,
        threshold=threshold,
        rehearsal_set=_rehearsal_set(views, results, sampler.random),
        metadata=model.metadata
        | {"held_out": {"objects": sum(len(sample.boxes) for sample in samples), **scores}},
    )


def _detect(model: CascadeModel, scanner: Scanner, image: LabelledImage) -> _AugmentedView:
    assert model.verifier
    pyramid = Pyramid(image.grey)
    shortest = SIZE_MARGIN * float(sizes(image.boxes)[:, 1].min(initial=np.inf))
    min_size = model.smallest_size(min(model.smallest_size(None, pyramid.height), shortest), pyramid.height)
    (hits,) = scanner.scan(pyramid, [whole_frame(min_size, pyramid.width, pyramid.height)], SearchStats())
    boxes, evidence = propose(model, pyramid, hits)
    refined, verifier_scores = score_and_refine(model.verifier, pyramid, boxes)
    best = np.argsort(-fuse(INITIAL_CALIBRATION, evidence, verifier_scores))[:_MAX_CANDIDATES]
    return _AugmentedView(
        Sample("", lambda: image.grey, image.boxes, image.ignored),
        MatchRule(default_shape(model.label), min_size),
        boxes[best],
        refined[best],
        np.c_[evidence, verifier_scores][best],
        describe(pyramid, boxes[best], model.verifier.descriptor).astype(np.float16),
    )


def _fit(
    views: Sequence[_AugmentedView], repeats: float, verified: bool
) -> tuple[Calibration, list[_ViewMatches]]:
    """Logistic regression. Which candidates survive suppression depends on it, so it is done twice."""
    calibration = (
        INITIAL_CALIBRATION if verified else INITIAL_CALIBRATION.model_copy(update={"verifier_weight": 0})
    )
    for _ in range(2):
        results = [_match_view(view, calibration, verified) for view in views]
        evidence = np.concatenate([view.evidence[o.rows] for view, o in zip(views, results, strict=True)])
        hits = np.concatenate([result.matches.hits for result in results])
        calibration = _regress(evidence * (1, 1, verified), hits, repeats)
    return calibration, [_match_view(view, calibration, verified) for view in views]


def _ignore_unlabelled_objects(
    views: Sequence[_AugmentedView], results: Sequence[_ViewMatches]
) -> list[_AugmentedView]:
    """Ignore detections that are probably unlabelled objects, which would lower every score.

    These overlap no labelled box, and outscore both the weakest objects and all detections in backgrounds.
    """
    pairs = [(view, result.matches) for view, result in zip(views, results, strict=True)]
    true_scores = np.concatenate([matches.found.scores[matches.hits] for _, matches in pairs])
    background_scores = [
        matches.found.scores.max(initial=0) for view, matches in pairs if not len(view.truth.boxes)
    ]
    min_score = max(
        [np.quantile(true_scores, _UNLABELLED_QUANTILE) if len(true_scores) else 1, *background_scores]
    )

    def ignore(view: _AugmentedView, matches: Matches) -> _AugmentedView:
        strong = matches.found.boxes[matches.found.scores > min_score]
        unlabelled = strong[~iou(strong, view.truth.boxes).any(axis=1)]
        return view._replace(truth=replace(view.truth, ignored=np.r_[view.truth.ignored, unlabelled]))

    return list(starmap(ignore, pairs))


def _regress(evidence: NDArray[np.floating], hits: NDArray[np.bool_], repeats: float) -> Calibration:
    # A weak negative and a strong positive are added, so that the fit exists however few the candidates.
    std = evidence.std(axis=0) + 0.1 if len(evidence) else np.ones(3)
    mean = evidence.mean(axis=0) if len(evidence) else np.zeros(3)
    inputs = np.r_[(evidence - mean) / std, [(-3, -3, -3), (3, 3, 3)]] * evidence.any(axis=0)
    fitted = fit_logistic(inputs @ _TERMS.T, np.r_[hits, False, True], _L2 * repeats)
    # More evidence must never lower a score.
    slopes = np.maximum(fitted.weights @ _TERMS, 0) * evidence.any(axis=0) / std
    score_weight, count_weight, verifier_weight = slopes.tolist()
    return Calibration(
        score_weight=score_weight,
        count_weight=count_weight,
        verifier_weight=verifier_weight,
        bias=fitted.bias - slopes @ mean,
    )


def _match_view(view: _AugmentedView, calibration: Calibration, verified: bool) -> _ViewMatches:
    boxes = view.refined if verified else view.boxes
    logits = fuse(calibration, view.evidence[:, :2], view.evidence[:, 2])
    rows = nms(boxes, logits)
    # Each detection is labelled with its row, by which it is found again among the matches.
    matches = match(view.truth, Detections(boxes[rows], expit(logits[rows]), rows.astype(str)), view.rule)
    return _ViewMatches(matches, matches.found.labels.astype(np.intp))


def _best_threshold(curve: Curve) -> float:
    """The middle of the thresholds that have about the best F-score."""
    f_scores = np.array([curve.at(threshold).f_score for threshold in _THRESHOLDS])
    return round(float(np.median(_THRESHOLDS[f_scores >= f_scores.max() - 0.005])), 2)


def _scores(curve: Curve) -> dict[str, JsonValue]:
    return {"ap": round(curve.average_precision, 3), "miss_rate": round(curve.miss_rate, 3)}


def _rehearsal_set(
    views: Sequence[_AugmentedView], results: Sequence[_ViewMatches], random: np.random.Generator
) -> Examples:
    """Random objects, and the strongest false positives."""
    pairs = list(zip(views, results, strict=True))
    hits = np.concatenate([result.matches.hits for result in results])
    scores = np.concatenate([result.matches.found.scores for result in results])
    order = np.argsort(np.where(hits, random.random(len(hits)), -scores))
    fraction = min(_REHEARSAL_DESCRIPTOR_LENGTH / views[0].descriptors.shape[1], 1)
    kept = np.concatenate(
        [order[hits[order] == is_hit][: int(fraction * count)] for is_hit, count in _REHEARSAL_COUNTS.items()]
    )
    return Examples(
        np.concatenate([view.descriptors[result.rows] for view, result in pairs])[kept].astype(np.float32),
        np.concatenate([view.evidence[result.rows, :2] for view, result in pairs])[kept].astype(np.float32),
        hits[kept],
    )
