from dataclasses import replace

import numpy as np
import pytest

from sightd.models.cascade.trees import MAX_CELLS, MAX_LEAF, MAX_SCORE, SCORE_UNIT, Window
from sightd.pipeline.detection.cascade.kernels.channels import TILE
from sightd.pipeline.detection.cascade.kernels.scan import measure
from sightd.pipeline.detection.cascade.kernels.trees import corners_of
from sightd.pipeline.detection.cascade.pyramid import Pyramid, scratch_tile
from sightd.pipeline.detection.cascade.scanner import Scanner
from sightd.pipeline.detections import SearchStats, whole_frame
from tests.references import cascade as reference
from tests.references import channels
from tests.support.haar_samples import clouds
from tests.support.model_samples import TALL, WIDE, random_rectangles, random_trees, stripes

SMALLEST = Window(columns=2, rows=2, width=4, height=4)
LARGEST = Window(columns=MAX_CELLS, rows=MAX_CELLS, width=256, height=256)


def in_order(hits):
    return hits[np.lexsort(hits.round(4).T)]


def check(cascades, grey, regions):
    """The scan passes the reference's windows with its scores, and tests each window once."""
    stats, size = SearchStats(), grey.shape[::-1]
    found = Scanner(cascades).scan(Pyramid(grey), regions, stats)
    wanted = 0
    for cascade, own, hits in zip(cascades, regions, found, strict=True):
        np.testing.assert_allclose(in_order(hits), in_order(reference.scan(cascade, grey, own)), atol=1e-6)
        wanted += len(reference.windows(own, cascade.window, *size))
    assert stats.windows["cascade"] == wanted
    return np.concatenate(found), wanted


@pytest.mark.parametrize(
    ("window", "size", "shortest"),
    [
        (TALL, (77, 101), 25),
        (TALL, (16, 193), 9),
        (WIDE, (193, 33), 16),
        (SMALLEST, (37, 21), 4),
        (LARGEST, (290, 270), 230),
        (TALL, (1301, 30), 24),
        (TALL, (14, 1301), 24),
    ],
    ids=["plain", "enlarged", "wide", "smallest", "largest", "tiles across", "tiles down"],
)
def test_whole_images(window, size, shortest):
    hits, tested = check([random_trees(window)], clouds(*size), [whole_frame(shortest, *size)])
    assert 0 < len(hits) < tested


@pytest.mark.parametrize("seed", range(4))
def test_models_and_regions_that_share_tiles(seed):
    random = np.random.default_rng(seed)
    corners, heights = random.uniform(-20, 120, (9, 2)), random.uniform(18, 30, (9, 1))
    regions = np.c_[corners, corners + random.uniform(0, 150, (9, 2)), heights, heights * 1.2]
    cascades = [random_trees(TALL, channels=2), random_trees(WIDE, 5, seed=1), random_trees(TALL, 20, seed=2)]
    hits, tested = check(cascades, clouds(211, 150), [regions[:5], regions[3:], regions[::3]])
    assert 0 < len(hits) < tested


@pytest.mark.parametrize("trees", [32, 33, 64, 150])
def test_windows_rejected_at_any_tree_of_a_long_cascade(trees):
    cascade = random_trees(trees=trees)
    cascade.rejection_thresholds[:-1], cascade.rejection_thresholds[-1] = -2000, 0
    regions = np.array([[0, 0, 170, 40, 25, 30], [60, 30, 75, 70, 25, 40]])
    hits, tested = check([random_trees(WIDE), cascade], clouds(170, 90), [regions[:1], regions])
    assert 20 < len(hits) < tested


@pytest.mark.parametrize("window", [SMALLEST, TALL, WIDE], ids=["smallest", "tall", "wide"])
def test_scattered_windows_that_last_for_hundreds_of_trees(window):
    """They go on in batches, and some are rejected there."""
    cascade = random_trees(window, 700)
    cascade.rejection_thresholds[:] = -MAX_SCORE
    cascade.rejection_thresholds[10] = 0
    grey, regions = clouds(170, 90), [[[0, 0, 170, 90, window.height, 1.1 * window.height]]] * 2
    early = Scanner([cascade.first(400)]).scan(Pyramid(grey), regions[:1], SearchStats())[0]
    cascade.rejection_thresholds[399] = np.median(early[:, 4]) * SCORE_UNIT
    hits, _ = check([random_trees(WIDE, 5), cascade], grey, np.array(regions))
    assert len(hits) > len(early) / 3 > 20


def test_small_tiles_at_the_border_share_clusters_and_batches():
    cascade = random_trees(trees=300)
    cascade.rejection_thresholds[:] = -MAX_SCORE
    cascade.rejection_thresholds[[10, -1]] = 0
    corners = (0, 0), (180, 0), (0, 60), (180, 60)
    regions = np.array([[x, y, x + 20, y + 20, 22, 32] for x, y in corners], float)
    hits, tested = check([cascade], clouds(200, 80), [regions])
    assert 40 < len(hits) < tested


def test_a_long_cascade_can_pass_every_window_of_a_tile():
    cascade = replace(random_trees(SMALLEST, 40), rejection_thresholds=np.full(40, -MAX_SCORE, np.int16))
    stats, region = SearchStats(), np.array([[0.0, 0, 1200, 1200, 4, 4]])
    [hits] = Scanner([cascade]).scan(Pyramid(clouds(1200, 1200)), [region], stats)
    assert len(np.unique(hits[:, :2], axis=0)) == stats.windows["cascade"] > TILE**2


def test_a_cascade_without_trees_passes_everything():
    hits, tested = check([random_trees().first(0)], clouds(45, 45), [whole_frame(25, 45, 45)])
    assert len(hits) == tested > 0


@pytest.mark.parametrize(("leaf", "scores"), [(MAX_LEAF, {MAX_SCORE / SCORE_UNIT}), (-MAX_LEAF, set())])
def test_scores_do_not_wrap(leaf, scores):
    leaves, floors = np.full((40, 4), leaf, np.int16), np.full(40, -MAX_SCORE, np.int16)
    cascade = replace(random_trees(trees=40), leaves=leaves, rejection_thresholds=floors)
    hits, _ = check([cascade], clouds(30, 30), [whole_frame(25, 30, 30)])
    assert set(hits[:, 4]) == scores


@pytest.mark.parametrize("window", [SMALLEST, TALL, LARGEST], ids=["smallest", "tall", "largest"])
@pytest.mark.parametrize(
    "grey",
    [clouds(77, 101), np.full((9, 9), 255, np.uint8), stripes(300, 300), stripes(300, 300, 90, period=8)],
    ids=["clouds", "white", "upright stripes", "level stripes"],
)
def test_measured_sums_are_exact(window, grey):
    rectangles = random_rectangles(window, 150, np.random.default_rng(0))
    places, pyramid = np.array([[1, 0, 0], [0.6, -7.3, 11.5], [2.9, 3, -2]]), Pyramid(grey)
    sums, size = np.empty((len(places), len(rectangles)), np.int16), (window.columns, window.rows)
    measure(pyramid.pixels, pyramid.octaves, places, *size, corners_of(rectangles), scratch_tile(), sums)
    for (step, left, top), measured in zip(places, sums, strict=True):
        planes = channels.normalised(channels.cells(grey, step, left - 4, top - 4, *np.add(size, 2)))
        expected = [planes[plane, y : y + h, x : x + w].sum() for plane, x, y, w, h in rectangles.tolist()]
        assert measured.tolist() == expected
