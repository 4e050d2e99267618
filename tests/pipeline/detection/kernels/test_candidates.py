import numpy as np
import pytest
from scipy.special import expit

from sightd.pipeline.boxes import areas, centres, from_centre_size, intersections, sizes
from sightd.pipeline.detection.cascade.kernels import candidates
from tests.references import cascade as reference

COUNTS = pytest.mark.parametrize("count", [0, 1, 200])


def scored_boxes(count):
    random = np.random.default_rng(count)
    corners = random.uniform(-30, 150, (count, 2))
    return np.c_[corners, corners + random.uniform(20, 70, (count, 2)), random.uniform(-3, 9, count)]


@COUNTS
@pytest.mark.parametrize("min_windows", [1, 2])
def test_candidates_are_groups_of_enough_windows_that_no_far_better_one_overlaps(count, min_windows):
    hits = scored_boxes(count)
    groups = reference.group(hits, candidates.GROUPING_IOU, of_smaller=False)
    weighted_counts = groups[:, 5] * (sizes(groups)[:, 1] / 20).clip(1, 3) ** 2
    evidence = np.c_[np.arcsinh(hits[groups[:, 4].astype(int), 4]), np.log(weighted_counts)]
    smaller = np.minimum.outer(areas(groups), areas(groups))
    overlaps = intersections(groups, groups) > candidates.NMS_OVERLAP * smaller
    totals = evidence.sum(axis=1)
    kept = ~(overlaps & (totals > totals[:, None] + 2.5)).any(axis=1) & (groups[:, 5] >= min_windows)

    boxes, found = candidates.select_candidates(hits, 20.0, min_windows)
    np.testing.assert_allclose(boxes, groups[kept, :4])
    np.testing.assert_allclose(found, evidence[kept])


@COUNTS
def test_scores_and_corrections_are_read_from_the_projections(count):
    random = np.random.default_rng(0)
    projections = random.normal(0, 0.5, (count, 3 + 1 + 4)).astype(np.float32)
    weights, boxes = np.float32([1, -2, 3]), scored_boxes(count)[:, :4].copy()
    scores = projections[:, :3].clip(0) @ weights + projections[:, 3]
    np.testing.assert_allclose(candidates.output_layer(projections, weights), scores, atol=1e-5)

    refined, corrections = np.empty((count, 4), np.float32), projections[:, 4:].clip(-0.5, 0.5)
    candidates.apply_corrections(boxes, projections, refined)
    shifted = centres(boxes) + corrections[:, :2] * sizes(boxes)
    wanted = from_centre_size(shifted, sizes(boxes) * np.exp(corrections[:, 2:]))
    np.testing.assert_allclose(refined, wanted, atol=1e-4)


@COUNTS
def test_the_best_detections_come_first_with_their_probabilities(count):
    rows = scored_boxes(count).astype(np.float32).astype(float)
    leaders = reference.group(rows, candidates.NMS_OVERLAP, of_smaller=True)[:, 4].astype(int)
    boxes, scores = candidates.best_detections(rows[:, :4].astype(np.float32), rows[:, 4].copy())
    assert np.array_equal(boxes, rows[leaders, :4])
    np.testing.assert_allclose(scores, expit(rows[leaders, 4]), rtol=1e-6)
