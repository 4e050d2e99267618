import numpy as np
import pytest

from sightd.models.cascade.trees import CHANNELS
from sightd.pipeline.detection.cascade.kernels.channels import (
    LUMA,
    MAGNITUDE,
    PLANE,
    SIGNED,
    TILE,
    TILE_LENGTH,
    UNSIGNED,
    integrate,
    sum_cells,
)
from sightd.pipeline.detection.cascade.pyramid import Pyramid
from tests.references import channels as reference
from tests.support.haar_samples import clouds
from tests.support.model_samples import stripes

CASES = {
    "one pixel": (clouds(1, 1), (1.0, 0.0, 0.0, 3, 3)),
    "past the border": (clouds(77, 101), (1.19, -12.0, -8.0, 23, 27)),
    "far past each border": (clouds(41, 37), (1.7, -45.5, -38.25, 29, 26)),
    "wholly above and right": (clouds(41, 37), (0.8, 90.0, -70.0, 6, 7)),
    "enlarged": (clouds(16, 193), (0.35, 2.5, 100.25, 7, 16)),
    "shrunk": (clouds(515, 300), (3.7, 0.0, 0.0, 33, 17)),
    "the widest tile": (clouds(1200, 80), (1.0, 0.0, 0.0, TILE, 17)),
    "the tallest tile": (clouds(40, 1200), (1.0, 0.0, 0.0, 8, TILE)),
    "white": (np.full((40, 40), 255, np.uint8), (1.0, 0.0, 0.0, 9, 9)),
    **{
        f"stripes at {turn}": (stripes(140, 40, turn), (1.0, 0.0, 0.0, 32, 9))
        for turn in (0, 15, 45, 90, 150)
    },
}


def tile_of(grey, step, left, top, columns, rows):
    """A tile that held random values before, and a view of its cells. Nothing may be written past its end."""
    memory, pyramid = (
        np.random.default_rng(0).integers(-32768, 32768, TILE_LENGTH + 64, np.int16),
        Pyramid(grey),
    )
    tile, fence = memory[:TILE_LENGTH], memory[TILE_LENGTH:].copy()
    sum_cells(pyramid.pixels, pyramid.octaves, step, left, top, columns, rows, tile)
    assert np.array_equal(memory[TILE_LENGTH:], fence)
    return tile, tile[: CHANNELS * PLANE].reshape(CHANNELS, -1, TILE)[:, :rows, :columns]


@pytest.mark.parametrize("case", CASES)
def test_cells(case):
    grey, part = CASES[case]
    assert np.array_equal(tile_of(grey, *part)[1], reference.cells(grey, *part))


@pytest.mark.parametrize("case", CASES)
def test_integrals_give_back_the_normalised_cells(case):
    grey, part = CASES[case]
    tile, planes = tile_of(grey, *part)
    integrate(tile, *part[3:], CHANNELS)
    singles = np.diff(np.diff(planes[:, :-1, :-1], axis=1), axis=2)
    assert np.array_equal(singles, reference.normalised(reference.cells(grey, *part)))


@pytest.mark.parametrize("degrees", range(0, 360, 15))
def test_a_slope_goes_to_the_nearest_orientations_with_its_sign(degrees):
    y, x = np.mgrid[-10:10, -10:10] + 0.5
    slope = 128 + 9 * (x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees)))
    cell = tile_of(slope.round().astype(np.uint8), 1.0, 8.0, 8.0, 1, 1)[1].ravel()
    nearness = (1 - abs((np.arange(0, 360, 30) - degrees + 180) % 360 - 180) / 30).clip(0)
    towards, away = nearness.reshape(2, 6)
    assert cell[LUMA] == pytest.approx(128, abs=1)
    assert cell[MAGNITUDE] == pytest.approx(9 * 256, rel=0.08)
    assert cell[UNSIGNED:SIGNED] / cell[MAGNITUDE] == pytest.approx(towards + away, abs=0.04)
    assert cell[SIGNED:] / cell[MAGNITUDE] == pytest.approx(towards - away, abs=0.04)
