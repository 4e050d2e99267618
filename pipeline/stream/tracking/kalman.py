"""A Kalman filter for a box.

The state is the four edges, the velocity, and the rate of growth. Edges are measured one by one, so that a
detection can be sure of some and not of others.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.simd.jit import inlined, kernel
from sightd.pipeline.stream.geometry import Box, size
from sightd.pipeline.stream.params import FILTER

Vector = NDArray[np.float64]
Edges = NDArray[np.float64]
"""A measured box: for each of its edges, a row of position, standard deviation, and whether it is cut."""

X1, Y1, X2, Y2, VX, VY, GROWTH = range(7)
STATES = 7
_POSITION, _DEVIATION, _IS_CUT = range(3)
_DEGREES_OF_FREEDOM = 4
"""Of Student's t, whose heavy tails allow one edge to be far off."""
_MAX_DEVIATIONS = 3
_OUTLIER_WIDENING = 4.0
"""On the error of a box of another pose, and of an edge that is cut."""
_SCALE_RATE_ERROR = 0.6
"""Per second. A template with little texture matches as well at any scale."""
_MAX_GROWTH = 0.4
"""Per second. More is likelier a change of pose than an approach."""
_MIN_SIDE = 2.0


def edges_of(box: Box, errors: Sequence[float], is_cut: Sequence[bool] = (False,) * 4) -> Edges:
    """`errors` are in sizes of the box."""
    scale = size(box)
    return np.array(list(zip(box, [scale * each for each in errors], is_cut, strict=True)), np.float64)


class BoxFilter:
    __slots__ = "box", "covariance", "state"

    def __init__(self, state: Vector, covariance: Vector) -> None:
        self.state, self.covariance = state, covariance
        self.box: Box = tuple(state[:VX].tolist())

    @classmethod
    def start(cls, edges: Edges) -> Self:
        box, deviations, is_cut = edges.T
        speed = FILTER.initial_speed * size(tuple(box))
        deviations = [*np.where(is_cut, _OUTLIER_WIDENING, 1) * deviations, speed, speed, 2 * FILTER.growth]
        return cls(np.array([*box, 0, 0, 0]), np.diag(np.square(deviations)))

    @property
    def velocity(self) -> tuple[float, float]:
        """Pixels per second."""
        return self.state.item(VX), self.state.item(VY)

    @property
    def growth(self) -> float:
        """The fraction by which it grows per second: one over the time to contact."""
        return self.state.item(GROWTH)

    @property
    def deviations(self) -> tuple[float, float]:
        """Of an edge's x and y, in pixels."""
        x1, y1, x2, y2, *_ = self.covariance.diagonal().tolist()
        return math.sqrt((x1 + x2) / 2), math.sqrt((y1 + y2) / 2)

    def predict(self, seconds: float, mobility: float = 1) -> None:
        """`mobility` scales the process noise."""
        noise = FILTER.acceleration * mobility, FILTER.growth * mobility, FILTER.deformation * mobility
        self.box = _predict(self.state, self.covariance, seconds, *noise)

    def update(self, edges: Edges, trust: float) -> None:
        """`trust` is the share of a large error that is the filter's fault, and not the measurement's."""
        self.box = _update_edges(self.state, self.covariance, edges, trust)

    def update_shape(self, edges: Edges) -> None:
        """The same for edges that say nothing about the rates, since they may be those of an occlusion."""
        self.covariance[VX:, :VX] = self.covariance[:VX, VX:] = 0
        self.update(edges, trust=0.5)

    def update_rates(self, rates: tuple[float, float, float], deviations: tuple[float, float]) -> None:
        """Measure the velocity and the growth. `deviations` are of the velocity, in sizes per second."""
        self.box = _update_rates(self.state, self.covariance, rates, deviations)

    def stop(self) -> None:
        self.state[VX:] = 0

    def move_to(self, box: Box) -> None:
        """Change the box in a way that is not a motion of the object."""
        self.state[:VX] = self.box = box


@inlined
def _constrain(state: Vector) -> Box:
    for low in range(2):
        state[low + 2] = max(state[low + 2], state[low] + _MIN_SIDE)
    return state[X1], state[Y1], state[X2], state[Y2]


@inlined
def _advance_rows(matrix: Vector, offsets: Box, seconds: float) -> None:
    """Multiply by the transition matrix, which is nearly the identity."""
    for edge in range(4):
        for column in range(STATES):
            matrix[edge, column] += seconds * (
                matrix[VX + edge % 2, column] + offsets[edge] * matrix[GROWTH, column]
            )


@kernel
def _predict(
    state: Vector, covariance: Vector, seconds: float, acceleration: float, growth: float, deformation: float
) -> Box:
    """The rates change first, so that optical flow, which measures the last step, corrects the edges too."""
    width, height = state[X2] - state[X1], state[Y2] - state[Y1]
    scale = math.sqrt(width * height)
    covariance[VX, VX] += (acceleration * scale) ** 2 * seconds
    covariance[VY, VY] += (acceleration * scale) ** 2 * seconds / 2  # Perspective shortens vertical motion.
    covariance[GROWTH, GROWTH] += growth**2 * seconds
    # At a steady speed the time to contact falls by a second each second, so its inverse rises.
    state[GROWTH] += min(state[GROWTH] ** 2, _MAX_GROWTH**2) * min(seconds, 1)
    offsets = -width / 2, -height / 2, width / 2, height / 2
    for edge in range(4):
        state[edge] += seconds * (state[VX + edge % 2] + offsets[edge] * state[GROWTH])
    _advance_rows(covariance, offsets, seconds)
    _advance_rows(covariance.T, offsets, seconds)
    for edge in range(4):
        covariance[edge, edge] += (deformation * scale) ** 2 * seconds
    return _constrain(state)


@inlined
def _update(state: Vector, covariance: Vector, index: int, innovation: float, variance: float) -> None:
    """The update for a measurement of one state."""
    total = covariance[index, index] + variance
    cross = covariance[index].copy()
    for row in range(STATES):
        gain = cross[row] / total
        state[row] += gain * innovation
        for column in range(STATES):
            covariance[row, column] -= gain * cross[column]


@inlined
def _update_robustly(
    state: Vector, covariance: Vector, index: int, value: float, variance: float, trust: float
) -> None:
    """An error that is too large widens the state's variance by the share `trust`, and its own by the rest.

    So a change of pose or a match with another object does not become a velocity.
    """
    innovation = value - state[index]
    excess = max((innovation / _MAX_DEVIATIONS) ** 2 - covariance[index, index] - variance, 0)
    covariance[index, index] += trust * excess
    _update(state, covariance, index, innovation, variance + (1 - trust) * excess)


@inlined
def _is_uninformative(state: Vector, edges: Edges, edge: int) -> bool:
    """A cut edge says only that the object reaches at least that far."""
    return bool(edges[edge, _IS_CUT]) and (edges[edge, _POSITION] > state[edge]) == (edge < X2)


@kernel
def _update_edges(state: Vector, covariance: Vector, edges: Edges, trust: float) -> Box:
    if edges[:, _IS_CUT].any():  # A box that grows as its object enters the frame is not approaching.
        covariance[GROWTH, :GROWTH] = covariance[:GROWTH, GROWTH] = 0
    for edge in range(4):
        variance = edges[edge, _DEVIATION] ** 2
        if not _is_uninformative(state, edges, edge):
            _update_robustly(state, covariance, edge, edges[edge, _POSITION], variance, trust)
        if edges[edge, _IS_CUT]:
            covariance[edge, edge] = max(covariance[edge, edge], _OUTLIER_WIDENING**2 * variance)
    return _constrain(state)


@kernel
def _update_rates(
    state: Vector, covariance: Vector, rates: tuple[float, float, float], errors: tuple[float, float]
) -> Box:
    scale = math.sqrt((state[X2] - state[X1]) * (state[Y2] - state[Y1]))
    deviations = errors[0] * scale, errors[1] * scale, 4 * max(errors) + _SCALE_RATE_ERROR
    for rate in range(3):
        _update_robustly(state, covariance, VX + rate, rates[rate], deviations[rate] ** 2, 0.0)
    return _constrain(state)


@inlined
def _log_likelihood(state: Vector, covariance: Vector, edges: Edges, widening: float) -> float:
    state, covariance, total = state.copy(), covariance.copy(), 0.0
    for edge in range(4):
        if _is_uninformative(state, edges, edge):
            total -= 1  # What an edge costs on average.
            continue
        innovation, deviation = edges[edge, _POSITION] - state[edge], edges[edge, _DEVIATION]
        spread = covariance[edge, edge] + (widening * deviation) ** 2
        total -= (_DEGREES_OF_FREEDOM + 1) / 2 * math.log1p(innovation**2 / spread / _DEGREES_OF_FREEDOM)
        total -= math.log(spread / deviation**2) / 2
        _update(state, covariance, edge, innovation, (widening * deviation) ** 2)
    return total


@kernel
def log_likelihoods(state: Vector, covariance: Vector, measured: Edges) -> Vector:
    """Of n boxes, (n, 4, 3), relative to a box that a filter with no uncertainty predicted exactly.

    A box that overlaps the prediction may also be of another pose or another part, with far larger errors.
    """
    out = np.empty(len(measured))
    for row, edges in enumerate(measured):
        out[row], box = _log_likelihood(state, covariance, edges, 1.0), edges[:, _POSITION]
        if state[X1] < (box[X1] + box[X2]) / 2 < state[X2] and state[Y1] < box[Y2] and box[Y1] < state[Y2]:
            out[row] = max(out[row], _log_likelihood(state, covariance, edges, _OUTLIER_WIDENING))
    return out
