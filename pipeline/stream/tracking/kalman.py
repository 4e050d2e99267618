"""A Kalman filter for a box.

The state is the four edges, the velocity, and the rate of growth. Edges are measured one by one, so that a
detection can be sure of some and not of others.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.simd.jit import inlined, kernel
from sightd.pipeline.stream.geometry import Box, size
from sightd.pipeline.stream.params import FILTER

Vector = NDArray[np.float64]

X1, Y1, X2, Y2, VX, VY, GROWTH = range(7)
STATES = 7
_DEGREES_OF_FREEDOM = 4
"""Of Student's t, whose heavy tails allow one edge to be far off."""
_MAX_DEVIATIONS = 3
OUTLIER_WIDENING = 4.0
"""On the error of a box of another pose, and of an edge that is cut."""
_SCALE_RATE_ERROR = 0.6
"""Per second. A template with little texture matches as well at any scale."""
_MAX_GROWTH = 0.4
"""Per second. More is likelier a change of pose than an approach."""
_MIN_SIDE = 2.0


class BoxFilter:
    __slots__ = "box", "covariance", "state"

    def __init__(self, box: Box, deviations: Vector | float = 0) -> None:
        self.box = box
        self.state = np.array([*box, 0, 0, 0], np.float64)
        initial = np.empty(STATES)
        initial[:VX], initial[VX:GROWTH] = deviations, FILTER.initial_speed * size(box)
        initial[GROWTH] = 2 * FILTER.growth
        self.covariance = np.diag(initial**2)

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

    def predict(self, seconds: float, mobility: float = 1, flexibility: float = 1) -> None:
        """`mobility` scales all of the process noise, and `flexibility` that of the shape."""
        noise = (
            FILTER.acceleration * mobility,
            FILTER.growth * mobility,
            FILTER.deformation * mobility * flexibility,
        )
        self.box = _predict(self.state, self.covariance, seconds, *noise)

    def update(self, box: Vector, deviations: Vector, is_cut: NDArray[np.bool_], trust: float) -> None:
        """`trust` is the share of a large error that is the filter's fault, and not the measurement's."""
        self.box = _update_edges(self.state, self.covariance, box, deviations, is_cut, trust)

    def update_velocity(
        self, rates: tuple[float, float, float], deviations: tuple[float, float], trust: float
    ) -> None:
        """Measure the velocity and the growth. `deviations` are in sizes per second, and `trust` as above."""
        self.box = _update_rates(self.state, self.covariance, rates, deviations, trust)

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
def _is_uninformative(edge: int, innovation: float, is_cut: bool) -> bool:
    """A cut edge says only that the object reaches at least that far."""
    return is_cut and (innovation > 0) == (edge < X2)


@kernel
def _update_edges(
    state: Vector,
    covariance: Vector,
    box: Vector,
    deviations: Vector,
    is_cut: NDArray[np.bool_],
    trust: float,
) -> Box:
    if is_cut.any():  # A box that grows as its object enters the frame says nothing about its distance.
        covariance[GROWTH, :GROWTH] = covariance[:GROWTH, GROWTH] = 0
    for edge in range(4):
        innovation, variance = box[edge] - state[edge], deviations[edge] ** 2
        if not _is_uninformative(edge, innovation, is_cut[edge]):
            # An edge that is far off is a change of pose or an outlier, and must not become a velocity.
            excess = max((innovation / _MAX_DEVIATIONS) ** 2 - covariance[edge, edge] - variance, 0)
            covariance[edge, edge] += trust * excess
            _update(state, covariance, edge, innovation, variance + (1 - trust) * excess)
        if is_cut[edge]:
            covariance[edge, edge] = max(covariance[edge, edge], OUTLIER_WIDENING**2 * variance)
    return _constrain(state)


@kernel
def _update_rates(
    state: Vector,
    covariance: Vector,
    rates: tuple[float, float, float],
    errors: tuple[float, float],
    trust: float,
) -> Box:
    scale = math.sqrt((state[X2] - state[X1]) * (state[Y2] - state[Y1]))
    deviations = errors[0] * scale, errors[1] * scale, 4 * max(errors) + _SCALE_RATE_ERROR
    for rate in range(3):
        index, variance = VX + rate, deviations[rate] ** 2
        innovation = rates[rate] - state[index]
        # A match that is far off is a sudden turn, or is of something else, such as a passing object.
        excess = max((innovation / _MAX_DEVIATIONS) ** 2 - covariance[index, index] - variance, 0)
        own = trust * excess if index != GROWTH else 0.0
        covariance[index, index] += own
        _update(state, covariance, index, innovation, variance + excess - own)
    return _constrain(state)


@inlined
def _log_likelihood(
    state: Vector,
    covariance: Vector,
    box: Vector,
    deviations: Vector,
    is_cut: NDArray[np.bool_],
    widening: float,
) -> float:
    state, covariance, total = state.copy(), covariance.copy(), 0.0
    for edge in range(4):
        innovation, variance = box[edge] - state[edge], (widening * deviations[edge]) ** 2
        if _is_uninformative(edge, innovation, is_cut[edge]):
            total -= 1  # What an edge costs on average.
            continue
        spread = covariance[edge, edge] + variance
        total -= (_DEGREES_OF_FREEDOM + 1) / 2 * math.log1p(innovation**2 / spread / _DEGREES_OF_FREEDOM)
        total -= math.log(spread / deviations[edge] ** 2) / 2
        _update(state, covariance, edge, innovation, variance)
    return total


@kernel
def log_likelihoods(
    state: Vector,
    covariance: Vector,
    boxes: Vector,
    deviations: Vector,
    is_cut: NDArray[np.bool_],
) -> Vector:
    """Of each of the boxes, (n, 4), relative to a box that a filter with no uncertainty predicted exactly.

    A box that overlaps the prediction may also be of another pose or another part, with far larger errors.
    """
    out = np.empty(len(boxes))
    for row, box in enumerate(boxes):
        out[row] = _log_likelihood(state, covariance, box, deviations[row], is_cut[row], 1.0)
        if state[X1] < (box[X1] + box[X2]) / 2 < state[X2] and state[Y1] < box[Y2] and box[Y1] < state[Y2]:
            outlier = _log_likelihood(state, covariance, box, deviations[row], is_cut[row], OUTLIER_WIDENING)
            out[row] = max(out[row], outlier)
    return out
