"""Refitting a verifier to one camera, and deciding whether that helped.

What is fitted is a small correction to the model's log-odds. It folds into the weights that are already
there, so a taught model costs the same to run, and where the examples say nothing it stays as it was.
"""

from dataclasses import replace
from typing import NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve
from scipy.optimize import minimize
from scipy.special import expit, logit

from sightd.models.catalog import AnyModel
from sightd.models.model import Examples, Fusion, Model
from sightd.pipeline.training.lessons import Lesson
from sightd.pipeline.verification import fuse, judge

MAY_FORGET = 0.1
"""The share of the reference objects that the general model finds and a taught one may not."""

_FOLDS = 3
_STIFFNESS, _REFINER_STIFFNESS = 1.5, 300.0  # Penalties on the square of a correction.
_RIGHT_WEIGHT = 0.3  # Raising one camera's objects raises false alarms that the lesson doesn't show.
_UNTAUGHT = "references_missed_before"

Floats = NDArray[np.floating]


class Tally(NamedTuple):
    """A count of mistakes by the old and the new model, among `examples` of so many `objects`."""

    old: int
    new: int
    examples: int
    objects: int


class Comparison(NamedTuple):
    """Every example is judged by a fit that saw no view of its object."""

    missed: Tally
    false_alarms: Tally
    references_missed: Tally
    """Here `old` is the general model, so that many lessons can't each forget a little."""

    @property
    def objection(self) -> str | None:
        """Why the new model should not be used."""
        old, new = self.missed.old + self.false_alarms.old, self.missed.new + self.false_alarms.new
        references = self.references_missed
        if not old:
            return "the model makes no mistake on these examples"
        if new >= old:
            return "the new model is no better on objects that it has not seen; mark more of them"
        if references.new - references.old > MAY_FORGET * (references.examples - references.old):
            return "the new model forgets too many of the reference objects; check the marks and labels"
        return None


def can_learn(model: AnyModel) -> TypeGuard[Model]:
    return isinstance(model, Model) and model.verifier is not None and model.references is not None


def teach(model: Model, lesson: Lesson) -> tuple[Model, Comparison]:
    """The model refitted to the whole lesson, and how such a refit does on objects held out from it."""
    references = model.references
    assert references
    examples = Examples(
        np.concatenate([lesson.descriptors, references.descriptors]),
        np.concatenate([lesson.evidence, references.evidence], dtype=np.float32),
        np.concatenate([lesson.positive, references.positive]),
    )
    old = _log_odds(model, examples)
    features = np.c_[examples.descriptors, examples.evidence]
    features -= (mean := features.mean(axis=0))
    weights = np.r_[np.where(lesson.positive, _RIGHT_WEIGHT, 1), np.ones(len(references.positive))]

    folds, new = np.r_[_deal(lesson), np.arange(len(references.positive)) % _FOLDS], old.copy()
    for fold in range(_FOLDS):
        held = folds == fold
        slopes, bias = _fit_correction(features, old, examples.positive, weights * ~held)
        new[held] += features[held] @ slopes + bias
    comparison = _compare(
        model, lesson, (np.array([old, new]) >= logit(model.threshold)) != examples.positive
    )

    slopes, bias = _fit_correction(features, old, examples.positive, weights)
    taught = _corrected(model, slopes, bias - float(mean @ slopes), _fit_refiner(model, lesson, references))
    history = {"lessons": _recall(model, "lessons", 0) + 1, _UNTAUGHT: comparison.references_missed.old}
    return replace(taught, about=model.about | {"teaching": dict(history)}), comparison


def _compare(model: Model, lesson: Lesson, wrong: NDArray[np.bool_]) -> Comparison:
    """`wrong` has a row for the old and the new model: the lesson's examples, then the references."""
    assert model.references
    own, general = np.split(wrong, [len(lesson.positive)], axis=1)

    def tally(rows: NDArray[np.bool_]) -> Tally:
        old, new = own[:, rows].sum(axis=1).tolist()
        return Tally(old, new, int(rows.sum()), len(np.unique(lesson.objects[rows])))

    count = int(model.references.positive.sum())
    old, new = general[:, model.references.positive].sum(axis=1).tolist()
    return Comparison(
        tally(lesson.positive),
        tally(~lesson.positive),
        Tally(_recall(model, _UNTAUGHT, old), new, count, count),
    )


def _recall(model: Model, key: str, default: int) -> int:
    """A count that earlier lessons left in the model."""
    history = model.about.get("teaching")
    count = history.get(key) if isinstance(history, dict) else None
    return count if isinstance(count, int) else default


def _log_odds(model: Model, examples: Examples) -> Floats:
    assert model.verifier
    return fuse(model.fusion, examples.evidence, judge(model.verifier, examples.descriptors))


def _deal(lesson: Lesson) -> NDArray[np.intp]:
    """A fold for each example. Objects are dealt out in turn, largest first, so that the folds are alike."""
    _, first, owners, counts = np.unique(
        lesson.objects, return_index=True, return_inverse=True, return_counts=True
    )
    turns = np.argsort(np.lexsort((-counts, lesson.positive[first])))
    return turns[owners] % _FOLDS


def _fit_correction(
    features: NDArray[np.float32], odds: Floats, positive: NDArray[np.bool_], weights: Floats
) -> tuple[Floats, float]:
    """Logistic regression that starts from `odds`. Returns the slopes and the bias to add to them."""
    signs = np.where(positive, 1.0, -1.0)

    def loss(terms: Floats) -> tuple[float, Floats]:
        margins = signs * (odds + features @ terms[:-1].astype(np.float32) + terms[-1])
        pull = -weights * signs * expit(-margins)
        gradient = np.r_[pull.astype(np.float32) @ features, pull.sum()] + _STIFFNESS * terms
        return float(weights @ np.logaddexp(0, -margins) + _STIFFNESS / 2 * terms @ terms), gradient

    start = np.zeros(features.shape[1] + 1)
    terms = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 100, "ftol": 1e-5}).x
    return terms[:-1], float(terms[-1])


def _fit_refiner(model: Model, lesson: Lesson, references: Examples) -> NDArray[np.float32]:
    """Ridge regression towards the true boxes, while the references' boxes stay where they are."""
    assert model.verifier
    refiner, known = model.verifier.refiner, ~np.isnan(lesson.corrections[:, 0])
    if not known.any():
        return refiner
    descriptors = np.concatenate([lesson.descriptors[known], references.descriptors[references.positive]])
    inputs = np.c_[descriptors, np.ones(len(descriptors), np.float32)]
    shown = inputs[: known.sum()]
    errors = lesson.corrections[known] - shown @ refiner.T
    change = solve(
        inputs.T @ inputs + _REFINER_STIFFNESS * np.eye(inputs.shape[1]), shown.T @ errors, assume_a="pos"
    )
    return np.asarray(refiner + change.T, np.float32)


def _corrected(model: Model, slopes: Floats, bias: float, refiner: NDArray[np.float32]) -> Model:
    assert model.verifier
    old = model.fusion
    weight = old.verifier or 1
    weights = (old.verifier * model.verifier.weights + np.r_[slopes[:-2], 0]) / weight
    bends = model.verifier.slopes * np.float32(old.verifier / weight)
    fusion = Fusion(
        strength=old.strength + slopes[-2],
        support=old.support + slopes[-1],
        verifier=weight,
        bias=old.bias + bias,
    )
    verifier = replace(model.verifier, weights=weights.astype(np.float32), slopes=bends, refiner=refiner)
    return replace(model, verifier=verifier, fusion=fusion)
