import cv2
import numpy as np
import pytest

from sightd.pipeline.stream.motion.kernels.boxes import (
    APPEARANCE_LENGTH,
    box_features,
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
from sightd.pipeline.stream.tracking.affinity import affinities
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


def test_fill_boxes_and_box_features_agree_with_numpy_also_past_the_border():
    random = np.random.default_rng(0)
    foreground, boxes = random.integers(0, 2, (23, 37), np.uint8), _boxes(random, 50)
    appearances, fractions = box_features(np.full_like(foreground, 7), cv2.integral(foreground), 2 * boxes, 2)
    assert fractions[0] == pytest.approx([reference.fraction(foreground, box) for box in boxes])
    assert fractions[1] == pytest.approx([reference.fraction_around(foreground, box) for box in boxes])
    assert (appearances == 7).all()
    fill_boxes(foreground, 2 * boxes, 2, np.uint8(0))
    assert not any(reference.fraction(foreground, box) for box in boxes)


def _propose(foreground, unexplained, room=16):
    bands = np.array([[h, 1.25 * h, 0, len(foreground)] for h in (6, 20, 80)], np.float32)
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


def test_affinities_agree_with_scipy():
    random = np.random.default_rng(0)
    expected, boxes = random.uniform(2, 30, (5, 6)).astype(np.float32), _boxes(random, 7)
    track_appearances, appearances = (
        random.uniform(0, 99, (n, APPEARANCE_LENGTH)).astype(np.float32) for n in (5, 7)
    )
    in_foreground, is_clutter = np.arange(5) < 2, np.arange(7) < 3
    tracks = np.c_[expected, random.uniform(5, 15, 5), in_foreground].astype(np.float32)
    detections = np.c_[boxes, random.uniform(-2, 2, 7), is_clutter].astype(np.float32)
    likelihoods = reference.affinities(expected, track_appearances, boxes, appearances)
    wanted = (likelihoods + np.add.outer(tracks[:, 6], detections[:, 4])).clip(0)
    assert wanted[:2, :3].any()
    wanted[:2, :3] = 0
    assert affinities(tracks, track_appearances, detections, appearances) == pytest.approx(wanted, abs=1e-3)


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
