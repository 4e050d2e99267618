"""Training the cascade: rounds of boosting, each on the hard negatives of the trees so far."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.models.cascade.trees import CELL, CHANNELS, MAX_SCORE, SCORE_UNIT, Cascade, Window
from sightd.pipeline.datasets.dataset import Sample
from sightd.pipeline.detection.cascade.kernels.candidates import crop_transforms
from sightd.pipeline.detection.cascade.kernels.scan import measure
from sightd.pipeline.detection.cascade.kernels.tiling import LEVELS_PER_OCTAVE
from sightd.pipeline.detection.cascade.kernels.trees import corners_of
from sightd.pipeline.detection.cascade.pyramid import Pyramid, scratch_tile
from sightd.pipeline.detections import Boxes
from sightd.pipeline.training.augmentation import jittered, with_aspect
from sightd.pipeline.training.boosting import Tree, boost
from sightd.pipeline.training.sampling import HardNegativeSearch, Sampler

_RECTANGLES = 8000
_MAX_SIDE_CELLS = 8
_HELD_OUT_COPIES = 4000
_MIN_NEGATIVES = 100
# Thresholds from fewer held-out objects than this can sink until every window passes, so they are clamped.
_MIN_HELD_OUT_OBJECTS = 8
_MIN_REJECTION_THRESHOLD = -2
_MINING_REJECTION_RATE = 0.02  # Lower than in use, so that mining finds more kinds of false positive.
_EARLY_REJECTION_RATES = {1: 0.07, 16: 0.05, 256: 0}  # By tree. Early rejections save the most time.

Table = NDArray[np.uint8]
"""(rectangles, examples)"""


class CascadeFit(NamedTuple):
    cascade: Cascade
    typical_score: float
    """The median for held-out objects."""
    stop_reason: str
    """Why it has no more trees."""
    lenient: Cascade
    """The same trees with lower rejection thresholds, for mining."""


def empty_cascade(window: Window) -> Cascade:
    """A cascade of no trees, which passes every window."""
    splits = np.empty((0, 3), np.int16)
    leaves = np.empty((0, 4), np.int16)
    thresholds = np.empty(0, np.int16)
    return Cascade(window, np.empty((0, 3, 5), np.uint8), splits, leaves, thresholds)


def no_cascade(window: Window) -> CascadeFit:
    return CascadeFit(empty_cascade(window), np.inf, "no cascade was wanted", empty_cascade(window))


def train_cascade(sampler: Sampler, samples: Sequence[Sample], held_out: Sequence[Sample]) -> CascadeFit:
    """The trees learn from `samples`; `held_out` sets the rejection thresholds."""
    params = sampler.params
    pool = _FeaturePool(sampler, samples)
    table = pool.positives(samples, params.positives, spare=params.negatives)
    count = table.shape[1] - params.negatives
    held_out_table = pool.positives(held_out, _HELD_OUT_COPIES)
    held_out_objects = sum(len(sample.boxes) for sample in held_out)
    positive = np.arange(table.shape[1]) < count
    scores = np.zeros(count)
    held_out_scores = np.zeros(held_out_table.shape[1])

    trees: list[Tree] = []
    thresholds: list[NDArray[np.float64]] = []
    cascade = empty_cascade(params.window)
    typical_score = np.inf
    stop_reason = f"it reached {params.rounds[-1]} trees"
    for end in params.rounds:
        image_visits = min(max(5 * len(trees), 200), params.image_visits)
        rows, log_weights = sampler.negatives(
            samples,
            HardNegativeSearch(cascade, params.negatives, image_visits, typical_score),
            pool.quantised,
        )
        if trees and len(rows) < _MIN_NEGATIVES:
            stop_reason = f"only {len(rows)} false alarms were left to learn from"
            break
        repeated = np.resize(np.arange(len(rows)), params.negatives)
        _transpose(rows[repeated], table[:, count:])
        # Weights are capped, so that a few wrong labels can't take the round over.
        log_weights = np.r_[
            np.minimum(-scores, np.quantile(-scores, 0.99)),
            np.minimum(log_weights, log_weights.min() + 2)[repeated],
        ]
        new_trees = boost(table, positive, params.boosting, sampler.random, log_weights)
        for tree in islice(new_trees, end - len(trees)):
            held_out_scores += tree.votes(held_out_table)
            trees.append(tree._replace(scores=np.empty(0)))
            thresholds.append(
                _rejection_thresholds(held_out_scores, held_out_objects, len(trees), params.rejection_rate)
            )
            sampler.progress("growing trees", len(trees), params.rounds[-1])
        scores += tree.scores[:count]
        cascade = pool.cascade_of(trees, np.array(thresholds)[:, 0])
        typical_score = float(np.median(held_out_scores))
    return CascadeFit(pool.cascade_of(trees, np.array(thresholds)[:, 1]), typical_score, stop_reason, cascade)


def _rejection_thresholds(
    scores: NDArray[np.float64], objects: int, trees: int, rejection_rate: float
) -> NDArray[np.float64]:
    """A tree's thresholds for mining and for use. The fewer the objects, the wider the safety margin."""
    early = np.interp(
        np.log(trees), np.log(list(_EARLY_REJECTION_RATES)), list(_EARLY_REJECTION_RATES.values())
    )
    lows = np.quantile(scores, [min(_MINING_REJECTION_RATE, rejection_rate), max(early, rejection_rate)])
    thresholds = lows - (np.median(scores) - lows) * 5 / objects - 0.02
    return np.asarray(
        thresholds if objects >= _MIN_HELD_OUT_OBJECTS else np.maximum(thresholds, _MIN_REJECTION_THRESHOLD)
    )


class _FeaturePool:
    """Random rectangles in the window, and how their sums are quantised to 8 bits."""

    def __init__(self, sampler: Sampler, samples: Sequence[Sample]) -> None:
        self._sampler = sampler
        self._window = sampler.params.window
        grid = np.array([self._window.columns, self._window.rows])
        extents = sampler.random.integers(1, np.minimum(grid, _MAX_SIDE_CELLS) + 1, (_RECTANGLES, 2))
        corners = sampler.random.integers(0, grid - extents + 1)
        channels = sampler.random.integers(0, CHANNELS, _RECTANGLES)
        self._rectangles = np.unique(np.c_[channels, corners, extents], axis=0).astype(np.uint8)
        self._corners = corners_of(self._rectangles)

        # A small sample of both classes fixes each sum's range.
        sums = sampler.copies(samples, 400, lambda context, box, _: self._sums(context, box))
        sums.append(
            sampler.negatives(samples, HardNegativeSearch(empty_cascade(self._window), 400, 100), self._sums)[
                0
            ]
        )
        self._lows, highs = np.percentile(np.concatenate(sums), (0.5, 99.5), axis=0).astype(np.int32)
        self._steps = (highs - self._lows) // 255 + 1

    def quantised(self, pyramid: Pyramid, boxes: Boxes) -> NDArray[np.uint8]:
        """(boxes, rectangles)"""
        quantised = (self._sums(pyramid, boxes) - self._lows).astype(np.float32) / self._steps.astype(
            np.float32
        )
        return np.asarray(quantised.clip(0, 255), np.uint8)

    def positives(self, samples: Sequence[Sample], wanted: int, spare: int = 0) -> Table:
        """About `wanted` copies of the objects, followed by `spare` empty columns."""
        window = self._window

        def extract(context: Pyramid, box: Boxes, random: np.random.Generator) -> NDArray[np.uint8]:
            # The nearest window is up to half a cell and half a level away.
            shift = CELL / 2 / window.height
            zoom = 0.5 / LEVELS_PER_OCTAVE
            return self.quantised(
                context, jittered(with_aspect(box, window.width / window.height), shift, zoom, random)
            )

        rows = np.concatenate(self._sampler.copies(samples, wanted, extract))
        table = np.empty((len(self._rectangles), len(rows) + spare), np.uint8)
        _transpose(rows, table[:, : len(rows)])
        return table

    def cascade_of(self, trees: Sequence[Tree], thresholds: NDArray[np.float64]) -> Cascade:
        features, splits, leaves, _ = map(np.array, zip(*trees, strict=True))
        return Cascade(
            self._window,
            self._rectangles[features],
            (self._lows[features] + self._steps[features] * splits)
            .clip(-(2**15), 2**15 - 1)
            .astype(np.int16),
            (SCORE_UNIT * leaves).round().astype(np.int16),
            # Scores saturate at MAX_SCORE, and a threshold must leave room to fall from there.
            (SCORE_UNIT * thresholds).round().clip(-MAX_SCORE, MAX_SCORE / 2).astype(np.int16),
        )

    def _sums(self, pyramid: Pyramid, boxes: Boxes) -> NDArray[np.int16]:
        columns, rows = self._window.columns, self._window.rows
        transforms = crop_transforms(boxes, self._window.height, CELL * columns, CELL * rows)
        sums = np.empty((len(boxes), len(self._corners)), np.int16)
        measure(
            pyramid.pixels, pyramid.octaves, transforms, columns, rows, self._corners, scratch_tile(), sums
        )
        return sums


def _transpose(rows: NDArray[np.uint8], table: Table) -> None:
    for start in range(0, len(rows), 128):  # In blocks, which stay in cache.
        table[:, start : start + 128] = rows[start : start + 128].T
