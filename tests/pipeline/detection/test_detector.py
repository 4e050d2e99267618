import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from sightd.models.cascade.descriptor import Descriptor
from sightd.models.catalog import load_model
from sightd.models.errors import SightdError
from sightd.pipeline import Detector
from sightd.pipeline.boxes import centres, iou, sizes
from sightd.pipeline.detection.backend import BACKENDS, Backend
from sightd.pipeline.detection.cascade.pyramid import scratch_tile
from sightd.pipeline.detection.detector import MAX_IMAGE_SIDE, MAX_MODELS
from sightd.pipeline.detections import Detections, whole_frame
from sightd.pipeline.video import read_video
from tests.support.haar_samples import clouds, random_cascade
from tests.support.model_samples import WIDE, random_model
from tests.support.servers import DEMO_CLIP, ROOT

MODELS = {
    "tall": random_model("tall"),
    "wide": random_model("wide", WIDE, seed=1),
    "unverified": random_model("unverified", seed=2).without_verifier(),
    "wide-descriptor": random_model(
        "wide-descriptor", descriptor=Descriptor(columns=6, rows=6, height=16), seed=3
    ),
    "haar": replace(random_cascade(9, 12, stages=[5] * 4, seed=2), label="haar"),
    "tilted": replace(random_cascade(9, 12, stages=[5] * 5, tilted=True), label="tilted"),
}
GREY = clouds(203, 157)

each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@pytest.fixture(scope="module")
def detector():
    return Detector(list(MODELS.values()), min_size=20, threshold=0)


@pytest.fixture(scope="module")
def frame():
    return np.array(next(itertools.islice(read_video(DEMO_CLIP), 40, None)).luma)


def rows(found):
    return list(zip(found.labels.tolist(), found.scores.tolist(), found.boxes.tolist(), strict=True))


def test_the_result_is_parallel_arrays_with_each_models_best_first(detector):
    found = detector.detect(GREY)
    assert (found.boxes.dtype, found.scores.dtype, found.labels.dtype.kind) == (np.float32, np.float32, "U")
    assert found.boxes.shape == (len(found), 4)
    assert (sizes(found.boxes) > 0).all()
    assert 0 <= found.scores.min() <= found.scores.max() <= 1
    assert [label for label, _ in itertools.groupby(found.labels)] == list(MODELS)
    assert all((np.diff(found.scores[found.labels == label]) <= 0).all() for label in MODELS)


@pytest.mark.parametrize("size", [(77, 101), (16, 193), (193, 16), (1, 1), (0, 0), (0, 300)], ids=str)
@pytest.mark.parametrize("colours", [(), (3,)], ids=["grey", "BGR"])
def test_an_image_smaller_than_the_window_gives_an_empty_result(size, colours):
    detector = Detector([MODELS["tall"], MODELS["haar"]], min_size=110, threshold=0)
    image = np.random.default_rng(0).integers(0, 256, (*size[::-1], *colours), np.uint8)
    for regions in (None, dict.fromkeys(range(len(MODELS)), np.array([[0, 0, 500, 500, 0, 500.0]]))):
        found, stats = detector.search(image, regions)
        assert (found.boxes.shape, found.scores.shape, found.labels.shape) == ((0, 4), (0,), (0,))
        assert (found.boxes.dtype, found.labels.dtype.kind) == (np.float32, "U")
        assert not stats.windows["cascade"]


def test_every_way_to_hold_an_image_gives_the_same(detector):
    colour = np.dstack([clouds(90, 70, seed) for seed in range(3)])
    grey = cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY)
    expected = rows(detector.detect(grey))
    assert expected
    for image in (grey, grey[..., None], colour, np.dstack([colour, grey])):
        inside = np.concatenate([image, image], axis=1)[:, :90]
        spaced, flipped = np.repeat(image, 2, axis=1)[:, ::2], image[::-1].copy()[::-1]
        read_only = np.frombuffer(image.tobytes(), np.uint8).reshape(image.shape)
        for view in (image, inside, spaced, flipped, read_only, np.asfortranarray(image)):
            assert rows(detector.detect(view)) == expected
        assert np.array_equal(image, read_only)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "not NoneType"),
        ("photo.jpg", "not str"),
        (GREY / 255, "not float64"),
        (GREY[0], r"shape \(203,\)"),
        (np.zeros((3, 50, 60), np.uint8), r"shape \(3, 50, 60\)"),
        (np.zeros((1, 50, 60, 3), np.uint8), r"shape \(1, 50, 60, 3\)"),
        (np.zeros((1, MAX_IMAGE_SIDE + 1), np.uint8), f"{MAX_IMAGE_SIDE} pixels a side"),
    ],
    ids=["none", "path", "floats", "row", "planes", "batch", "too wide"],
)
def test_what_is_not_an_image_is_refused(image, cause, detector):
    with pytest.raises(SightdError, match=cause):
        detector.detect(image)


@pytest.mark.parametrize(
    ("count", "options", "cause"),
    [
        (0, {}, "models, not 0"),
        (MAX_MODELS + 1, {}, f"models, not {MAX_MODELS + 1}"),
        *((1, {"min_size": size}, "minimum size") for size in (0, -1, np.inf, np.nan)),
        *((1, {"threshold": score}, "threshold") for score in (-0.1, 1.1, np.nan)),
    ],
)
def test_bad_options_are_refused(count, options, cause):
    with pytest.raises(SightdError, match=cause):
        Detector([MODELS["tall"]] * count, **options)


@each_model
def test_a_threshold_only_filters(model):
    everything = Detector([model], threshold=0).detect(GREY)
    middle = float(np.median(everything.scores))
    for threshold, least in ((None, model.threshold), (middle, middle)):
        found = Detector([model], threshold=threshold).detect(GREY)
        assert rows(found) == rows(everything[everything.scores >= least])


def test_a_threshold_can_be_set_by_label():
    models = [MODELS["tall"], MODELS["wide"]]
    everything = Detector(models, threshold=0).detect(GREY)
    found = Detector(models, threshold={"TALL": 0}).detect(GREY)
    assert rows(found) == rows(
        everything[(everything.labels == "tall") | (everything.scores >= MODELS["wide"].threshold)]
    )
    assert len(found) < len(everything)


def test_a_threshold_takes_any_spelling_of_a_label():
    light = replace(MODELS["tall"], label="traffic_light", threshold=1)
    assert len(Detector([light], threshold={"Traffic light": 0}).detect(GREY))


def test_mistakes_in_loading_are_named():
    with pytest.raises(SightdError, match=r"threshold: the models find face, not 'fase'.*face"):
        Detector.load("face", threshold={"fase": 0.5})
    with pytest.raises(SightdError, match="one name or path, not a list"):
        Detector.load(["face", "eye"])


def test_two_models_of_one_label_give_one_box_per_object_at_their_own_thresholds(frame):
    person = load_model("person")
    strict, lenient = replace(person, threshold=0.999), replace(person, threshold=0.01)
    few, many = (Detector([model], 50).detect(frame) for model in (strict, lenient))
    assert 0 < len(few) < len(many)
    assert rows(Detector([strict, strict], 50).detect(frame)) == rows(few)
    for models in ([strict, lenient], [lenient, strict]):
        assert sorted(rows(Detector(models, 50).detect(frame))) == sorted(rows(many))


def test_with_regions_each_model_of_a_label_gives_its_own_rows():
    region = whole_frame(20, *GREY.shape[::-1])
    found, _ = Detector([MODELS["tall"]] * 3, 20, 0).search(GREY, {0: region, 2: region})
    assert set(found.models) == {0, 2}
    assert rows(found[found.models == 0]) == rows(found[found.models == 2])


def test_on_a_photo_a_part_model_gives_way_to_the_whole_one():
    whole, part = MODELS["tall"], replace(MODELS["wide"], label="tall", role="part")
    detector = Detector([whole, part, load_model("motion")], 20, 0)
    assert set(detector.detect(GREY).models) == {0}
    assert len(Detector([part], 20, 0).detect(GREY)) > 0
    found, _ = detector.search(GREY, dict.fromkeys(range(3), whole_frame(20, *GREY.shape[::-1])))
    assert set(found.models) == {0, 1}


class BrightestPixelBackend(Backend):
    stages = ("argmax",)

    def __init__(self, models, min_size):
        self._models = models

    def search(self, grey, crops, regions, stats):
        y, x = np.unravel_index(grey.argmax(), grey.shape)
        stats.windows["argmax"] += 1
        box = np.array([[x, y, x + 1, y + 1]], np.float32)
        return [Detections.of_model(index, "spot", box, np.ones(1, np.float32)) for index in self._models]


def test_a_new_backend_needs_one_registration(monkeypatch):
    monkeypatch.setitem(BACKENDS, "brightest", f"{__name__}:BrightestPixelBackend")
    model = SimpleNamespace(kind="brightest", labels=("spot",), role="object", threshold=0.5)
    image = np.zeros((20, 30), np.uint8)
    image[5, 7] = 255
    detector = Detector([MODELS["haar"], model], min_size=100)
    found, stats = detector.search(image, None)
    assert (rows(found), found.models.tolist()) == ([("spot", 1, [7, 5, 8, 6])], [1])
    assert (detector.stages, stats.windows["argmax"]) == (("integral", "cascade", "argmax"), 1)


def test_min_size_sets_the_shortest_object():
    for min_size in (12, 25, 60):
        found = Detector([MODELS["unverified"]], min_size, threshold=0).detect(clouds(400, 300))
        assert 0.95 * min_size < sizes(found.boxes)[:, 1].min() < 1.5 * min_size


def test_threads_give_the_serial_result(detector):
    images = [clouds(60 + 17 * seed, 190 - 9 * seed, seed) for seed in range(8)]
    serial = [rows(detector.detect(image)) for image in images]
    with ThreadPoolExecutor(4) as pool:
        assert list(map(rows, pool.map(detector.detect, images * 3))) == serial * 3


def test_what_a_thread_did_before_does_not_matter(detector):
    expected = rows(detector.detect(GREY))
    scratch_tile()[:] = np.random.default_rng(0).integers(-32768, 32768, len(scratch_tile()))
    assert rows(detector.detect(GREY)) == expected


def scattered(seed):
    random = np.random.default_rng(seed)
    places, heights = random.uniform(0, GREY.shape[::-1], (3, 2)), random.uniform(20, 35, (3, 1))
    return np.hstack([places - 12, places + 12, heights, heights * 1.2])


@pytest.mark.parametrize(
    "regions", [None, {index: scattered(index) for index in range(len(MODELS))}], ids=["whole", "regions"]
)
def test_several_models_give_what_each_gives_alone(regions, detector):
    alone = [
        Detector([model], 20, 0).search(GREY, regions and {0: regions[index]})
        for index, model in enumerate(MODELS.values())
    ]
    found, stats = detector.search(GREY, regions)
    assert len(set(found.labels)) >= 4
    assert found.labels.tolist() == [list(MODELS)[index] for index in found.models]
    assert rows(found) == rows(Detections.join(each for each, _ in alone))
    for stage in ("cascade", "verify"):
        assert stats.windows[stage] == sum(each.windows[stage] for _, each in alone) > 0


@each_model
def test_regions_that_cover_the_image_give_the_whole_images_result(model):
    detector = Detector([model], min_size=20, threshold=0)
    cover = [[-50, -50, 120, np.inf, 0, np.inf], [90, 0, 9000, 600, 0, 40], [0, 0, 300, 200, 35, 1e9]]
    (whole, cost), (found, stats) = (detector.search(GREY, it) for it in (None, {0: np.array(cover)}))
    assert len(found) == len(whole) > 0
    assert np.allclose(np.c_[found.boxes, found.scores], np.c_[whole.boxes, whole.scores], atol=1e-3)
    assert stats.windows == cost.windows


def test_a_region_around_a_person_finds_them_at_a_fraction_of_the_cost(frame):
    detector = Detector([load_model("person")], min_size=50)
    whole, cost = detector.search(frame, None)
    assert len(whole)
    for box, score in zip(whole.boxes[:2, None], whole.scores, strict=False):
        (centre,), ((_, height),) = centres(box), sizes(box)
        region = [*(centre - height / 4), *(centre + height / 4), height / 1.5, height * 1.5]
        found, stats = detector.search(frame, {0: np.array([region])})
        assert iou(found.boxes[:1], box) > 0.85
        assert found.scores[0] == pytest.approx(score, abs=0.05)
        assert stats.windows["cascade"] < cost.windows["cascade"] / 20


def test_regions_that_hold_nothing_cost_nothing(detector):
    outside, too_small, too_large = [900, 0, 990, 90, 0, 500], [0, 0, 99, 99, 2, 9], [0, 0, 99, 99, 900, 999]
    useless = np.array([outside, too_small, too_large, [90, 90, 10, 10, 0, 99], [np.nan] * 6])
    for regions in (
        {},
        {len(MODELS): scattered(0)},
        *(dict.fromkeys(range(len(MODELS)), it) for it in (useless, useless[:0])),
    ):
        found, stats = detector.search(GREY, regions)
        assert (len(found), stats.windows["cascade"]) == (0, 0)


FIRST_IMAGE = """
from numba.core import event
from sightd.pipeline.detection.detector import warm_up
from tests.pipeline.detection.test_detector import GREY, MODELS, Detector

warm_up(list(MODELS.values()))
with event.install_recorder("numba:compiler_lock") as loading:
    for image in (GREY, GREY[::-1], GREY[..., None].repeat(3, axis=2)):
        Detector(list(MODELS.values()), min_size=20).detect(image)
assert not loading.buffer
"""


def test_after_warming_up_no_image_waits_for_a_kernel():
    subprocess.run([sys.executable, "-c", FIRST_IMAGE], cwd=ROOT, check=True)
