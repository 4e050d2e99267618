"""Training the verifier, on copies of the objects and on the finished cascade's false positives."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier

from sightd.models.cascade.descriptor import Descriptor
from sightd.models.cascade.verifier import Verifier
from sightd.pipeline.datasets.dataset import Sample
from sightd.pipeline.detection.cascade.descriptors import describe
from sightd.pipeline.detection.cascade.pyramid import Pyramid
from sightd.pipeline.detection.cascade.scanner import Hits
from sightd.pipeline.detection.cascade.verification import (
    corrections_between,
    decision_function,
    group_windows,
    rescore,
)
from sightd.pipeline.detections import Boxes
from sightd.pipeline.training.augmentation import jittered, with_aspect
from sightd.pipeline.training.cascade import CascadeFit, empty_cascade
from sightd.pipeline.training.classifiers import fit_decision_function
from sightd.pipeline.training.hyperparams import Classifier, TrainOptions
from sightd.pipeline.training.sampling import HardNegativeSearch, Sampler

_SHIFT_PER_OCTAVE = 0.4
"""A candidate's shift for each octave of scale jitter, in square roots of its area."""
_MAX_VALUES = 100_000_000  # In the descriptors of one class, which bounds memory.
_MAX_WINDOWS = 5000  # Per image, to be grouped.
_TRIED_WINDOWS = 2000  # Per image, by a verifier that has no cascade before it.
_MINING_ROUNDS = 2
_SHARPNESS = 10
_PERCEPTRON_EPOCHS = 8
_PERCEPTRON_L2 = 0.01
_RIDGE_L2 = 100

Floats = NDArray[np.float32]


class VerifierSamples(NamedTuple):
    """What a verifier learns from. The positives come first."""

    descriptors: Floats
    positive: NDArray[np.bool_]
    corrections: Floats
    """(positives, 4): the targets of the box regression."""


def train_verifier(
    sampler: Sampler, samples: Sequence[Sample], fitted_cascade: CascadeFit, options: TrainOptions
) -> Verifier:
    params = sampler.params
    examples = collect_verifier_samples(sampler, samples, fitted_cascade)

    def fit() -> Verifier:
        sampler.progress("fitting the verifier", 0, 1)
        return fit_verifier(
            examples, params.descriptor, options.classifier, params.hidden_units, options.seed
        )

    if not len(fitted_cascade.cascade) and options.classifier.kind != "subspace":
        for _ in range(_MINING_ROUNDS):
            examples = add_hard_negatives(examples, sampler, samples, fit(), params.negatives)
    return fit()


def collect_verifier_samples(
    sampler: Sampler, samples: Sequence[Sample], fitted_cascade: CascadeFit
) -> VerifierSamples:
    params = sampler.params
    cascade = fitted_cascade.lenient
    aspect = params.window.width / params.window.height
    extract_descriptors = _extractor(params.descriptor)
    max_examples = _MAX_VALUES // params.descriptor.length

    def extract(
        context: Pyramid, box: Boxes, random: np.random.Generator
    ) -> tuple[NDArray[np.float16], Floats]:
        candidate = jittered(
            with_aspect(box, aspect),
            _SHIFT_PER_OCTAVE * params.scale_jitter_octaves * aspect**0.5,
            params.scale_jitter_octaves,
            random,
        )
        return extract_descriptors(context, candidate), corrections_between(candidate, box)

    copies = sampler.copies(samples, min(3 * params.positives // 2, max_examples), extract)
    positives, corrections = map(np.concatenate, zip(*copies, strict=True))
    search = HardNegativeSearch(cascade, params.negatives, params.image_visits)
    if len(cascade):
        search = HardNegativeSearch(
            cascade,
            min(4 * params.negatives, max_examples),
            2 * params.image_visits,
            fitted_cascade.typical_score,
            _grouped,
        )
    negatives, _ = sampler.negatives(samples, search, extract_descriptors)
    while len(negatives) < search.wanted / 20 and len(
        search.cascade
    ):  # A shorter cascade makes more mistakes.
        search = search._replace(
            cascade=cascade.first(len(search.cascade) // 4), image_visits=params.image_visits
        )
        negatives = np.concatenate([negatives, sampler.negatives(samples, search, extract_descriptors)[0]])
    descriptors = np.concatenate([positives, negatives], dtype=np.float32)
    return VerifierSamples(descriptors, np.arange(len(descriptors)) < len(positives), corrections)


def add_hard_negatives(
    examples: VerifierSamples, sampler: Sampler, samples: Sequence[Sample], verifier: Verifier, wanted: int
) -> VerifierSamples:
    """The examples, plus the worst false positives of a verifier that has no cascade before it."""

    def rescore_some(pyramid: Pyramid, hits: Hits) -> Hits:
        # Scores are scaled up, so that sampling by score draws few easy windows.
        return rescore(verifier, pyramid, hits[:: len(hits) // _TRIED_WINDOWS + 1]) * (1, 1, 1, 1, _SHARPNESS)

    typical_score = _SHARPNESS * float(
        np.median(decision_function(verifier, examples.descriptors[examples.positive]))
    )
    search = HardNegativeSearch(
        empty_cascade(sampler.params.window), wanted, sampler.params.image_visits, typical_score, rescore_some
    )
    negatives, _ = sampler.negatives(samples, search, _extractor(verifier.descriptor))
    descriptors = np.concatenate([examples.descriptors, negatives], dtype=np.float32)
    return VerifierSamples(descriptors, np.pad(examples.positive, (0, len(negatives))), examples.corrections)


def fit_verifier(
    examples: VerifierSamples, descriptor: Descriptor, classifier: Classifier, hidden_units: int, seed: int
) -> Verifier:
    """A classifier on the descriptor and on a hidden ReLU layer, and a ridge regression for the box."""
    mean = examples.descriptors.mean(axis=0)
    inputs = np.pad(examples.descriptors, [(0, 0), (0, hidden_units)])
    centred = inputs[:, : descriptor.length]
    centred -= mean

    def uncentred(weights: Floats, biases: Floats) -> Floats:
        return np.column_stack([weights, biases - weights @ mean]).astype(np.float32)

    hidden_weights, hidden_biases = _fit_hidden_layer(centred, examples.positive, hidden_units, seed)
    inputs[:, descriptor.length :] = np.maximum(centred @ hidden_weights.T + hidden_biases, 0)
    function = fit_decision_function(inputs, examples.positive, classifier, seed)
    weights, output_weights = np.split(function.weights[None], [descriptor.length], axis=1)
    ridge = Ridge(_RIDGE_L2, solver="cholesky").fit(
        centred[: len(examples.corrections)], examples.corrections
    )
    return Verifier(
        descriptor,
        uncentred(weights, np.array([function.bias]))[0],
        uncentred(hidden_weights, hidden_biases),
        output_weights[0].astype(np.float32),
        uncentred(ridge.coef_, ridge.intercept_),
        function.densities.moved(mean) if function.densities else None,
    )


def _fit_hidden_layer(
    inputs: Floats, positive: NDArray[np.bool_], count: int, seed: int
) -> tuple[Floats, Floats]:
    """The weights and biases of a perceptron's hidden layer. A linear classifier can't fit every pose."""
    if not count:
        return inputs[:0], inputs[:0, 0]
    perceptron = MLPClassifier(
        (count,), alpha=_PERCEPTRON_L2, batch_size=256, max_iter=_PERCEPTRON_EPOCHS, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        perceptron.fit(inputs, positive)
    # Half precision is as accurate, and halves the file.
    return perceptron.coefs_[0].T.astype(np.float16).astype(np.float32), perceptron.intercepts_[0]


def _extractor(descriptor: Descriptor) -> Callable[[Pyramid, Boxes], NDArray[np.float16]]:
    return lambda pyramid, boxes: describe(pyramid, boxes, descriptor).astype(np.float16)


def _grouped(_: Pyramid, hits: Hits) -> Hits:
    return group_windows(hits[np.argsort(-hits[:, 4])[:_MAX_WINDOWS]])
