import numpy as np
import pytest

from sightd.pipeline.boxes import areas, intersections
from sightd.pipeline.detection.cascade.kernels.nms import group, prefilter
from tests.references import cascade as reference


@pytest.mark.parametrize(("overlap", "of_smaller"), [(0.0, False), (0.5, False), (0.65, True)])
@pytest.mark.parametrize("count", [0, 1, 2, 33, 700])
def test_groups(count, overlap, of_smaller):
    random = np.random.default_rng(count)
    corners = random.uniform(-30, 150, (count, 2))
    scored = np.c_[corners, corners + random.uniform(5, 70, (count, 2)), random.uniform(-3, 9, count)]
    np.testing.assert_allclose(
        group(scored, overlap, of_smaller), reference.group(scored, overlap, of_smaller)
    )


def test_a_box_inside_another_joins_it_only_by_the_smaller_area():
    scored = np.array([[20, 20, 40, 40, 0], [0, 0, 100, 100, 4 / 3]])  # The weights are 1 and 3.
    np.testing.assert_allclose(group(scored, 0.5, True), [[5, 5, 85, 85, 1, 2]])
    assert len(group(scored, 0.5, False)) == 2


def test_boxes_that_touch_or_have_no_area_stay_apart():
    scored = np.array([[0, 0, 9, 9, 0], [9, 0, 18, 9, 0], [4, 4, 4, 4, 0], [4, 4, 4, 4, 0.0]])
    assert np.array_equal(group(scored, 0.0, True)[:, :4], scored[:, :4])


@pytest.mark.parametrize("count", [0, 1, 33, 300])
def test_the_prefilter_keeps_boxes_that_no_much_better_one_overlaps(count):
    random = np.random.default_rng(count)
    corners, scores = random.uniform(-30, 150, (count, 2)), random.normal(0, 2, count)
    boxes = np.c_[corners, corners + random.uniform(5, 70, (count, 2))]
    covered = intersections(boxes, boxes) > 0.65 * np.minimum.outer(areas(boxes), areas(boxes))
    outshone = (covered & (scores > scores[:, None] + 2)).any(axis=1)
    assert np.array_equal(prefilter(boxes, scores, 0.65, 2.0), ~outshone)
