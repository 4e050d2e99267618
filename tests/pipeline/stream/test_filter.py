"""The Kalman filter and the template."""

import numpy as np
import pytest

from sightd.pipeline.stream.geometry import size
from sightd.pipeline.stream.motion.background import BackgroundModel
from sightd.pipeline.stream.params import FILTER
from sightd.pipeline.stream.tracking.kalman import BoxFilter, edges_of, log_likelihoods
from sightd.pipeline.stream.tracking.template import Template
from tests.support.synthetic_scene import background

BOX = 100.0, 50.0, 140.0, 140.0


def _edges(box, pixels, is_cut=(False,) * 4):
    return edges_of(box, [pixels / size(box)] * 4, is_cut)


def test_a_step_agrees_with_the_matrix_equations():
    box_filter, seconds, side = BoxFilter.start(_edges(BOX, 3)), 0.2, size(BOX)
    box_filter.state[4:] = 20, -5, 0.1
    state, covariance = box_filter.state.copy(), box_filter.covariance.copy()
    transition = np.eye(7)
    transition[:4, 4:] = seconds * np.array([[1, 0, -20], [0, 1, -45], [1, 0, 20], [0, 1, 45]])
    rates = np.square([FILTER.acceleration * side, FILTER.acceleration * side / 2**0.5, FILTER.growth])
    covariance = transition @ (covariance + seconds * np.diag([0, 0, 0, 0, *rates])) @ transition.T
    covariance += seconds * np.diag([(FILTER.deformation * side) ** 2] * 4 + [0] * 3)
    state[6] += seconds * state[6] ** 2
    state = transition @ state
    measured = state[:4] + np.array([2, -1, 3, 1])
    gain = covariance[:, :4] @ np.linalg.inv(covariance[:4, :4] + 16 * np.eye(4))

    box_filter.predict(seconds)
    box_filter.update(_edges(measured, 4), 1.0)
    assert box_filter.state == pytest.approx(state + gain @ (measured - state[:4]))
    assert box_filter.covariance == pytest.approx(covariance - gain @ covariance[:4], abs=1e-9)


@pytest.mark.parametrize(("trust", "low", "high"), [(0, 140, 143), (1, 195, 200)])
def test_an_edge_that_is_far_off_is_followed_as_far_as_it_is_trusted(trust, low, high):
    box_filter = BoxFilter.start(_edges(BOX, 3))
    box_filter.update(_edges((*BOX[:3], 200), 3), float(trust))
    assert low < box_filter.box[3] < high


def test_one_match_with_something_else_does_not_become_a_velocity():
    box_filter = BoxFilter.start(_edges(BOX, 3))
    box_filter.update_rates((0.0, 0.0, 0.0), (0.1, 0.1))
    box_filter.update_rates((300.0, 0.0, 0.0), (0.1, 0.1))
    assert 0 < box_filter.velocity[0] < 30


@pytest.mark.parametrize(("bottom", "moves"), [(120, False), (160, True)])
def test_a_cut_edge_says_only_that_the_object_reaches_that_far(bottom, moves):
    box_filter = BoxFilter.start(_edges(BOX, 3))
    box_filter.update(_edges((*BOX[:3], bottom), 3, (False, False, False, True)), 1.0)
    assert box_filter.box[3] > 150 if moves else box_filter.box == BOX
    assert box_filter.deviations[1] > 3 * box_filter.deviations[0]


def test_the_gate_takes_another_pose_but_not_a_neighbour():
    box_filter = BoxFilter.start(_edges(BOX, 3))
    edges = np.array([_edges(box, 4) for box in (BOX, (95, 85, 150, 140), (150, 50, 190, 140))])
    same, crouching, neighbour = log_likelihoods(box_filter.state, box_filter.covariance, edges)
    assert same > crouching > -FILTER.gate > neighbour


@pytest.mark.parametrize("shift", [(0, 0), (5, -3), (-14, 9), (24, 0)])
def test_a_template_finds_a_shift(shift):
    image, box, template = background(), (200.0, 80.0, 260.0, 160.0), Template()
    model = BackgroundModel(image, 2, 0)
    template.learn(model, box)
    moved = background(seed=3)
    moved[80 + shift[1] : 160 + shift[1], 200 + shift[0] : 260 + shift[0]] = image[80:160, 200:260]
    model.update(moved, 0.1, np.empty((0, 4), np.float32))
    assert template.match(model, box, box, 30.0)[:3] == pytest.approx((*shift, 1), abs=0.7)
