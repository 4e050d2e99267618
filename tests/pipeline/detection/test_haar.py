import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sightd.models.haar.opencv_xml import format_cascade, parse_cascade
from sightd.pipeline.boxes import centres, iou, sizes
from sightd.pipeline.detection.haar.search import HaarSearch, search_together
from sightd.pipeline.detections import SearchStats
from sightd.pipeline.video import read_video
from tests.support.haar_samples import clouds, random_cascade
from tests.support.opencv4 import NAMES, as_rectangles, first_stages, raw_windows, running_opencv4
from tests.support.servers import DEMO_CLIP


@pytest.fixture(scope="module")
def opencv():
    with running_opencv4() as peer:
        yield peer


@pytest.fixture(scope="module")
def frame():
    return np.array(next(itertools.islice(read_video(DEMO_CLIP), 40, None)).luma)


@pytest.fixture(scope="module")
def bodies(opencv):
    return load(opencv.file("fullbody"))


def load(path):
    return parse_cascade(path.read_bytes(), str(path))


def search(cascade, grey, min_size=0, regions=None):
    return search_together([HaarSearch(cascade, min_size, regions)], grey, SearchStats())[0]


def same(first, second):
    return np.array_equal(first.boxes, second.boxes) and np.array_equal(first.scores, second.scores)


@pytest.mark.parametrize("name", NAMES)
def test_raw_windows_are_opencvs(name, opencv, frame, tmp_path):
    """The images show few of these objects, so stages are cut off until enough windows pass."""
    images = [frame[100:341, 250:651], clouds(203, 157)]
    path = opencv.file(name)
    stages = len(load(path).stages)
    while True:
        cascade, compared = load(path), 0
        for grey in images:
            theirs = opencv.detect(path, grey, min_neighbours=0).rectangles
            assert len(set(raw_windows(cascade, grey)) ^ set(theirs)) <= len(theirs) // 1000
            compared += len(theirs)
        if compared >= 200:
            break
        stages //= 2
        path = first_stages(opencv.file(name), stages, tmp_path)


@pytest.mark.parametrize(("min_neighbours", "threshold"), [(1, 0.2), (2, 0.4), (3, 0.5), (5, 0.7), (8, 0.85)])
def test_a_threshold_gives_opencvs_groups(min_neighbours, threshold, opencv, frame):
    grey, path = frame[100:400, 200:700], opencv.file("smile")
    theirs = opencv.detect(path, grey, min_neighbours)
    found = search(load(path), grey)
    found = found[found.scores >= threshold]
    scores = [pytest.approx(count**2 / (count**2 + 12.25)) for count in theirs.neighbours]
    assert len(found) > 3
    assert dict(zip(as_rectangles(found), found.scores, strict=True)) == dict(
        zip(theirs.rectangles, scores, strict=True)
    )
    assert (np.diff(found.scores) <= 0).all()


@pytest.mark.parametrize("min_size", [0, 31, 50, 80])
def test_the_default_threshold_and_min_size_are_opencvs(min_size, opencv, bodies, frame):
    found = search(bodies, frame, min_size)
    found = found[found.scores >= bodies.threshold]
    assert set(found.labels) == {"person"}
    assert sorted(as_rectangles(found)) == sorted(
        opencv.detect(opencv.file("fullbody"), frame, min_size=min_size).rectangles
    )


@pytest.mark.parametrize("size", [(9, 12), (10, 13), (77, 101), (16, 193), (193, 16), (41, 45), (72, 76)])
def test_opencv_runs_a_written_cascade_alike_at_awkward_sizes(size, opencv, tmp_path):
    cascade, path = random_cascade(9, 12, depth=3, tilted=True), tmp_path / "random.xml"
    path.write_bytes(format_cascade(cascade))
    grey = clouds(*size)
    assert sorted(raw_windows(cascade, grey)) == sorted(opencv.detect(path, grey, 0).rectangles)


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (500, 8), (11, 500)])
@pytest.mark.parametrize("regions", [None, np.array([[0, 0, 500, 500, 0, 500.0]])])
def test_an_image_smaller_than_the_window_gives_nothing(shape, regions):
    cascade = random_cascade(9, 12)
    assert search(cascade, np.zeros(shape, np.uint8), 0, regions).boxes.shape == (0, 4)


def test_a_tight_region_finds_its_object_with_nearly_its_score(bodies, frame):
    whole = search(bodies, frame)
    whole = whole[whole.scores >= bodies.threshold]
    assert len(whole) >= 2
    for box, score, centre, (_, height) in zip(
        whole.boxes, whole.scores, centres(whole.boxes), sizes(whole.boxes), strict=True
    ):
        found = search(bodies, frame, 0, np.array([[*centre, *centre, height, height]]))
        assert iou(found.boxes[:1], box[None]) > 0.85
        assert found.scores[0] == pytest.approx(score, abs=0.15)


def test_overlapping_regions_count_no_window_twice(bodies, frame):
    regions = np.array(
        [[-50, -50, 500, np.inf, 0, np.inf], [300, 0, 9000, 600, 0, 900], [9, 9, 99, 99, 30, 60]]
    )
    assert same(search(bodies, frame, 0, regions), search(bodies, frame))


def test_regions_outside_the_image_or_its_sizes_cost_nothing(bodies, frame):
    stats = SearchStats()
    regions = np.array([[900, 0, 990, 90, 0, 500], [0, 0, 700, 500, 5, 20], [np.nan] * 6])
    for rows in (regions, regions[:0]):
        assert not len(search_together([HaarSearch(bodies, 0, rows)], frame, stats)[0])
    assert not stats.windows["cascade"]


def test_cascades_together_and_in_threads_give_their_own_results(opencv, frame):
    grey = frame[100:400, 200:700]
    searches = [HaarSearch(load(opencv.file(name)), 30) for name in ("fullbody", "lowerbody", "smile")]
    alone = [search(cascade, grey, min_size) for cascade, min_size, _ in searches]
    assert all(map(len, alone))
    with ThreadPoolExecutor(4) as pool:
        for together in pool.map(lambda _: search_together(searches, grey, SearchStats()), range(8)):
            assert all(map(same, together, alone))
