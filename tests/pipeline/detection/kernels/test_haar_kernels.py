import cv2
import numpy as np
import pytest

from sightd.models.haar.model import Feature, HaarCascade, Node, Rectangle, Stage
from sightd.pipeline.detection.haar.compile import pack_features, pack_haar
from sightd.pipeline.detection.haar.kernels.features import measure
from sightd.pipeline.detection.haar.kernels.integrals import integrate
from sightd.pipeline.detection.haar.kernels.scan import scan
from sightd.pipeline.detection.haar.search import group_windows
from tests.references import haar as reference
from tests.support.haar_samples import clouds, random_cascade


def image(width, height):
    grey = clouds(width, height)
    grey.flags.writeable = False
    return grey


def in_order(plane, step, width, height):
    runs = plane.reshape(len(plane), step, -1)
    return runs.transpose(0, 2, 1).reshape(plane.shape)[: height + 1, : width + 1]


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize(
    ("source", "size", "box"),
    [
        ((1, 1), (1, 1), (0, 0, 1, 1)),
        ((31, 5), (31, 5), (0, 0, 31, 5)),
        ((64, 66), (32, 33), (0, 0, 32, 33)),
        ((77, 101), (70, 92), (3, 5, 66, 92)),
        ((16, 193), (7, 90), (6, 0, 7, 90)),
        ((701, 403), (637, 366), (0, 0, 637, 366)),
        ((701, 403), (37, 21), (4, 1, 37, 20)),
    ],
)
def test_integrals(source, size, box, step):
    grey, (left, top, right, bottom) = image(*source), box
    level = reference.shrink(grey, size)
    assert np.array_equal(level, cv2.resize(grey, size, interpolation=cv2.INTER_LINEAR_EXACT))
    pixels = level[top:bottom, left:right]
    sums, squares, _ = integrate(grey, size, box, step, True)
    upright, tilted, squared = (in_order(plane, step, *pixels.shape[::-1]) for plane in (*sums, squares))
    assert np.array_equal(upright, reference.integral(pixels).astype(np.uint16))
    assert np.array_equal(squared, reference.integral(pixels**2).astype(np.uint32))

    side = min(pixels.shape)
    for width in range(1, side, 7):
        diamond = Rectangle(pixels.shape[1] - width, pixels.shape[0] - side, width, side - width, 1)
        a, b, c, d = (int(tilted[y, x]) for x, y in diamond.corners(tilted=True))
        assert (a - b - c + d - pixels[reference.covered(diamond, True, pixels.shape)].sum()) % 2**16 == 0


@pytest.mark.parametrize(("width", "height", "count"), [(3, 3, 1), (24, 24, 33), (47, 9, 64)])
def test_measure(width, height, count):
    features = [node.feature for node in random_cascade(width, height, [40], tilted=True).stages[0].trees]
    size = width, height * count
    grey = image(*size)
    integrals = integrate(grey, size, (0, 0, *size), 1, True)
    windows = grey.reshape(count, height, width).astype(int)
    expected = [reference.feature_values(feature, windows) for feature in features]
    measured = measure(pack_features(width, height, features), integrals, count)
    assert np.allclose(measured, expected, rtol=1e-5, atol=1e-4)


def scanned(cascade, grey, step):
    height, width = grey.shape
    integrals = integrate(grey, (width, height), (0, 0, width, height), step, True)
    columns, rows = (width - cascade.width) // step + 1, (height - cascade.height) // step + 1
    return sorted(scan(pack_haar(cascade), integrals, columns, rows, (0, 0), 1.0)[:, :2].tolist())


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize(
    ("cascade", "size"),
    [
        (random_cascade(4, 4), (77, 101)),
        (random_cascade(7, 15, stages=[4]), (16, 193)),
        (random_cascade(8, 8, stages=[2] * 8, depth=4, tilted=True), (135, 70)),
        (random_cascade(6, 5, stages=[3, 3, 300, 5]), (38, 41)),
        (random_cascade(31, 16, depth=2, tilted=True), (96, 40)),
        (random_cascade(64, 49, tilted=True), (97, 60)),
        (random_cascade(5, 6, stages=[3, 4], seed=1), (333, 290)),
    ],
    ids=["tiny", "one stage", "deep trees", "long stage", "wide", "large sums", "full queue"],
)
def test_scan(cascade, size, step):
    grey = image(*size)
    expected = sorted(reference.scan(cascade, grey, step).tolist())
    assert expected
    assert scanned(cascade, grey, step) == expected


@pytest.mark.parametrize(("split", "hits"), [(0.999, 1), (1.001, 0)])
def test_the_largest_window_is_summed_exactly_when_nearly_white(split, hits):
    grey = np.full((256, 256), 255, np.uint8)
    grey[::16, ::16] = 0
    grey.flags.writeable = False
    whole = Feature((Rectangle(0, 0, 256, 256, 1),))
    tree = Node(whole, split * reference.feature_values(whole, grey.astype(int)), -1.0, 1.0)
    assert len(scanned(HaarCascade("thing", 256, 256, (Stage((tree,), 0),)), grey, 1)) == hits


@pytest.mark.parametrize("tilted", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("length", [8, 9, 16, 17])
def test_whole_weights_are_exact_on_either_side_of_what_fits_16_bits(length, sign, tilted):
    outer = Rectangle(20, 0, 16, length, -sign)
    features = [
        Feature((outer, outer._replace(width=8, weight=2 * sign)), tilted),
        Feature((outer, *[outer._replace(width=8, weight=sign)] * 2), tilted),
    ]
    grey = np.where(reference.covered(outer._replace(width=8), tilted, (40, 40)), 255, 0).astype(np.uint8)
    grey.flags.writeable = False
    for feature in features:
        value = reference.feature_values(feature, grey.astype(int))
        for split, hits in ((value - 0.001, 1), (value + 0.001, 0)):
            cascade = HaarCascade("thing", 40, 40, (Stage((Node(feature, split, -1.0, 1.0),), 0),))
            assert len(scanned(cascade, grey, 1)) == hits


@pytest.mark.parametrize("min_neighbours", [1, 2, 3, 6])
@pytest.mark.parametrize("count", [1, 2, 33, 700])
def test_groups(count, min_neighbours):
    random = np.random.default_rng(count)
    objects = random.uniform((20, 20, 12, 12), (300, 300, 90, 70), (count // 6 + 1, 4))
    chosen = objects[random.integers(len(objects), size=count)]
    windows = np.rint(chosen + random.normal(0, 0.08, (count, 4)) * np.tile(chosen[:, 2:], 2)).astype(int)
    groups, neighbours = group_windows(windows)
    found = np.column_stack([groups, neighbours])[neighbours > min_neighbours]
    assert sorted(map(tuple, found.tolist())) == sorted(reference.group(windows, min_neighbours))
