import itertools

import numpy as np
import pytest

from sightd.models.cascade.trees import MAX_CELLS, Window
from sightd.pipeline.detection.cascade.kernels.channels import TILE
from sightd.pipeline.detection.cascade.scanner import Scanner
from sightd.pipeline.detections import whole_frame
from tests.references import cascade as reference
from tests.support.model_samples import TALL, WIDE, random_trees

LARGEST = Window(columns=MAX_CELLS, rows=MAX_CELLS, width=200, height=200)


def check(windows, regions, width, height):
    """The patches hold just the reference's windows, and each lies in its tile with a cell to spare."""
    patches, tiles = Scanner([random_trees(window) for window in windows]).lay_out(regions, width, height)
    found = [set() for _ in windows]
    for level, model, tile, x1, y1, x2, y2 in patches.tolist():
        found[model] |= set(itertools.product([level], range(x1, x2), range(y1, y2)))
        assert tiles[tile, 0] == level
        assert (tiles[tile, 1:3] < (x1, y1)).all()
        assert (tiles[tile, 3:5] >= (x2 + windows[model].columns, y2 + windows[model].rows)).all()
    assert found == [reference.windows(*pair, width, height) for pair in zip(regions, windows, strict=True)]
    ends = tiles[:, 5] + tiles[:, 3] - tiles[:, 1]
    assert (ends <= TILE).all()
    assert (tiles[:, 4] - tiles[:, 2] <= TILE).all()
    assert ((tiles[1:, 5] == 0) | (tiles[1:, 5] >= ends[:-1])).all()
    assert (np.diff(patches[:, 0]) >= 0).all()
    assert (np.diff(tiles[:, 0]) >= 0).all()
    return tiles


@pytest.mark.parametrize("size", [(1, 1), (9, 19), (77, 101), (16, 193), (1301, 30), (21, 1301)], ids=str)
def test_whole_images(size):
    check([TALL, WIDE], [whole_frame(21, *size), whole_frame(13, *size)], *size)


def test_the_largest_window_across_several_tiles():
    tiles = check([LARGEST], [np.array([[0, 0, 1400, 1300, 200, 200.0]])], 1400, 1300)
    assert len(tiles) == 4


@pytest.mark.parametrize("seed", range(6))
def test_regions_that_overlap_and_pass_the_border(seed):
    random = np.random.default_rng(seed)
    corners, heights = random.uniform(-40, 320, (12, 2)), random.uniform(10, 90, (12, 1))
    regions = np.c_[corners, corners + random.uniform(0, 60, (12, 2)), heights, heights * 1.4]
    assert len(check([TALL, WIDE], [regions[:8], regions[4:]], 301, 257))


def test_no_regions_and_endless_ones():
    endless = np.array([[-np.inf, -np.inf, np.inf, np.inf, 30, np.inf]])
    assert not len(check([TALL], [endless[:0]], 90, 70))
    assert len(check([TALL, WIDE], [endless[:0], endless], 90, 70))


def test_near_regions_share_a_tile_and_far_ones_do_not():
    regions = np.array([[x, 100, x, 100, 25, 25] for x in (50, 58, 400)], float)
    assert len(check([TALL], [regions], 500, 200)) == 2
