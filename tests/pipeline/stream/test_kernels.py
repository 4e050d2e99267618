import cv2
import numpy as np
import pytest

from sightd.pipeline.stream.motion.kernels.boxes import (
    APPEARANCE_LENGTH,
    appearances,
    fill_boxes,
    integral_image,
)
from sightd.pipeline.stream.motion.kernels.edges import unchanged_edge_fraction
from sightd.pipeline.stream.motion.kernels.proposals import propose
from sightd.pipeline.stream.motion.kernels.subtraction import (
    downsample,
    exposure_gain,
    median_filter,
    subtract,
)
from sightd.pipeline.stream.motion.silhouette import (
    Silhouette,
    bounding_box,
    changed_fractions,
    describe,
    occlusion,
)
from tests.references import motion as reference


def _boxes(random, count):
    corners = random.uniform(-10, 40, (count, 2))
    return np.c_[corners, corners + random.uniform(1, 30, (count, 2))].astype(np.float32)


@pytest.mark.parametrize("cells", [1, 31, 33, 1001])
def test_subtract_agrees_with_numpy(cells):
    random = np.random.default_rng(cells)
    image, previous = random.integers(90, 120, (2, cells), np.uint8)
    modes, foreground = random.integers(0, 3, (2, cells), np.uint8)
    state = random.uniform((60, 0, 0), (150, 10, 1.2), (cells, 3)).T.astype(np.float32, order="C")
    wanted_foreground, wanted_state = reference.subtract(image, previous, modes, state, 1.02, 0.1)
    assert subtract(image, previous, modes, state, 1.02, 0.1, foreground) == wanted_foreground.sum()
    assert np.array_equal(foreground, wanted_foreground)
    assert state == pytest.approx(wanted_state, abs=1e-3)


@pytest.mark.parametrize(("gain", "found"), [(0.5, 0.8), (0.93, 0.93), (1, 1), (1.1, 1.1)])
def test_exposure_is_the_median_ratio_within_limits(gain, found):
    mean = np.random.default_rng(0).uniform(100, 200, 5000).astype(np.float32)
    image = (mean * gain).round().astype(np.uint8)
    image[:500], image[-500:] = 0, 255
    assert exposure_gain(image, mean) == pytest.approx(found)


def _propose(foreground, unexplained, room=16):
    bands = np.array([[h, 1.25 * h] for h in (6, 20, 80)], np.float32)
    out = np.empty((room, 6), np.float32)
    return out[: propose(cv2.integral(foreground), cv2.integral(unexplained), bands, 0.4, out)]


def test_a_blob_is_proposed_at_its_own_size_unless_it_is_explained():
    foreground = np.zeros((100, 100), np.uint8)
    foreground[40:62, 30:38] = 1
    regions = _propose(foreground, foreground)
    [(x1, y1, x2, y2, *_)] = regions[regions[:, 4] == 20]
    assert 24 < x1 < 34 < x2 < 44
    assert 41 < y1 < 51 < y2 < 61
    assert regions[:, 4].max() == 20
    assert not len(_propose(foreground, np.zeros_like(foreground)))


def test_proposals_that_find_no_room_widen_the_last_region():
    foreground = np.zeros((100, 100), np.uint8)
    foreground[10:32, 10:18] = foreground[60:82, 70:78] = 1
    [(x1, y1, x2, y2, shortest, tallest)] = _propose(foreground, foreground, room=1)
    assert (x1 < 14, y1 < 21, x2 > 74, y2 > 71, shortest, tallest) == (True, True, True, True, 6, 25)


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (17, 16), (23, 49)], ids=str)
def test_masks_are_filtered_and_summed_as_by_opencv(shape):
    mask = np.random.default_rng(0).integers(0, 2, shape, np.uint8)
    assert np.array_equal(median_filter(mask), cv2.medianBlur(mask, 3))
    assert np.array_equal(integral_image(mask), cv2.integral(mask))


@pytest.mark.parametrize("cell", [1, 2, 3, 4, 7, 60])
def test_the_thumbnail_is_opencvs_bilinear_one(cell):
    luma = np.random.default_rng(0).integers(0, 256, (45, 130), np.uint8)[:, 100:2:-1]
    rows, columns = (max(side // cell, 1) for side in luma.shape)
    thumbnail = np.empty((rows, columns), np.uint8)
    downsample(luma, cell, thumbnail)
    # In floats, since OpenCV rounds bytes differently on ARM.
    exact = cv2.resize(luma[: rows * cell, : columns * cell].astype(np.float32), (columns, rows))
    assert np.array_equal(thumbnail, np.floor(exact + 0.5))


def test_edges_count_as_unchanged_only_where_they_stay():
    board = (np.indices((40, 60)) // 5).sum(axis=0).astype(np.uint8) % 2 * np.uint8(200)
    assert unchanged_edge_fraction(board, board + np.uint8(3), 20, 4) == 1
    assert unchanged_edge_fraction(board, np.roll(board, 1, axis=1), 20, 4) == pytest.approx(0.5)
    assert unchanged_edge_fraction(board * 0, board * 0, 20, 4) == 0


def test_boxes_are_read_and_filled_also_past_the_border():
    mask, boxes = np.ones((23, 37), np.uint8), _boxes(np.random.default_rng(0), 5)
    assert np.array_equal(appearances(7 * mask, 2 * boxes, 2), np.full((5, APPEARANCE_LENGTH), 7))
    fill_boxes(mask, 2 * boxes, 2, np.uint8(0))
    assert np.array_equal(mask == 0, np.any([reference.cells(mask, box) for box in boxes], axis=0))


def test_an_object_hides_the_backgrounds_texture_and_a_shadow_does_not():
    ground, coat = np.random.default_rng(0).integers(80, 200, (2, 40, 40), np.uint8)
    mean, box = ground.astype(np.float32), (10.0, 10.0, 50.0, 70.0)
    assert occlusion(ground // 2, mean, 2, box) < 0.05
    assert occlusion(coat, mean, 2, box) > 0.85
    assert occlusion(coat, mean, 2, (100.0, 100.0, 120.0, 120.0)) == pytest.approx(0)


def test_change_is_measured_inside_a_box_and_around_it():
    earlier, box = np.full((40, 40), 100, np.uint8), (20.0, 20.0, 39.0, 59.0)
    image = earlier + np.uint8(5)
    image[10:20, 10:20] = 20
    assert changed_fractions(image, earlier, 2, box) == (0.5, 0)
    assert changed_fractions(earlier + np.uint8(30), earlier, 2, box) == (1, 1)


def test_an_object_has_its_outline_in_the_frame_and_a_ghost_in_the_background():
    mask = np.zeros((40, 40), np.uint8)
    mask[10:30, 15:25] = 1
    figure, empty, box = 200 - 150 * mask, np.full_like(mask, 200), (26.0, 20.0, 53.0, 59.0)
    present, ghost = (
        Silhouette(*describe(mask, mask, image, background.astype(np.float32), 2, box), occlusion=0)
        for image, background in ((figure, empty), (empty, figure))
    )
    assert (present.inside, present.around, present.moving) == pytest.approx((10 / 14, 0, 10 / 14))
    assert present.outline == -ghost.outline > 0.9
    assert bounding_box(mask, 2, (34.0, 24.0, 54.0, 56.0)) == (30, 20, 50, 60)
