"""The ONNX backend, on a generated network that finds coloured rectangles."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from sightd.models.catalog import parse_model
from sightd.pipeline import Detector
from sightd.pipeline.detection.detector import cut_colour
from sightd.pipeline.detections import ColourRequest
from tests.support.toy_network import LAYOUTS, blank, paint, toy_network, write_toy_network

OBJECTS = {"car": (80, 120, 280, 220), "person": (400, 40, 480, 260), "dog": (520, 380, 600, 440)}
IMAGE = blank(640, 480)
for label, box in OBJECTS.items():
    paint(IMAGE, label, box)


@cache
def network(layout="yolox", dynamic=False):
    return parse_model(toy_network(layout, dynamic=dynamic).SerializeToString(), "toy.onnx")


def region(box, shortest=32):
    return {0: np.array([[*box, shortest, 0]], float)}


def assert_finds(found, *labels):
    assert sorted(found.labels) == sorted(labels)
    for label, box in zip(found.labels, found.boxes, strict=True):
        np.testing.assert_allclose(box, OBJECTS[label], atol=3)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_every_layout_finds_the_same_boxes_on_a_photo_and_in_a_small_crop(layout, dynamic):
    detector = Detector([network(layout, dynamic).with_labels(["person", "dog"])])
    assert_finds(detector.detect(paint(IMAGE.copy(), "car", OBJECTS["car"], saturation=0.6)), "person", "dog")
    found, stats = detector.search(IMAGE, region((500, 360, 620, 460), shortest=64))
    assert_finds(found, "dog")
    assert found.scores == pytest.approx([0.95], abs=0.01)
    assert (stats.windows, list(stats.seconds)) == ({"network": 1}, ["network"])


def test_regions_return_every_class_and_weak_scores():
    image = paint(IMAGE.copy(), "car", OBJECTS["car"], saturation=0.3)
    found, _ = Detector([network().with_labels(["dog"])], threshold=0).search(image, region((0, 0, 640, 300)))
    assert_finds(found, "person", "car")
    assert found.scores == pytest.approx([0.95, 0.29], abs=0.01)


@pytest.mark.parametrize(
    ("box", "shortest", "requests"),
    [
        ((100, 50, 300, 150), 64, [((100, 50, 300, 150), (100, 50))]),
        ((-50, 400, 60, np.inf), 16, [((0, 400, 60, 480), (120, 160))]),
        ((0, 0, 640, 480), 32, [((0, 0, 640, 480), (416, 312))]),
        ((0, 0, 20, 20), 0, [((0, 0, 20, 20), (80, 80))]),
        ((700, 0, 800, 100), 32, []),
        ((90, 90, 10, 10), 32, []),
        ((np.nan, 0, 50, 50), 32, []),
    ],
)
def test_a_crop_is_clipped_and_scaled_for_its_shortest_object(box, shortest, requests):
    assert Detector([network()]).colour_requests(IMAGE.shape, region(box, shortest)) == requests


def test_given_crops_stand_in_for_the_images_colour():
    detector = Detector([network()])
    regions = {0: np.array([[60, 100, 300, 240, 64, 0], [500, 360, 620, 460, 32, 0]], float)}
    crops = [cut_colour(IMAGE, request) for request in detector.colour_requests(IMAGE.shape, regions)]
    grey = np.zeros((480, 640), np.uint8)
    assert_finds(detector.search(grey, regions, crops)[0], "car", "dog")
    assert_finds(detector.search(grey, regions)[0])


@pytest.mark.parametrize("shape", [(0, 0), (1, 1, 3), (5, 3000, 3), (3000, 5, 1), (50, 50, 4)])
def test_any_image_is_taken(shape):
    assert len(Detector([network()]).detect(np.zeros(shape, np.uint8))) == 0


def test_min_size_applies_to_photos():
    assert_finds(Detector([network()], min_size=90).detect(IMAGE), "car", "person")


def test_a_large_photo_is_tiled_for_a_small_min_size():
    image = paint(paint(blank(3000, 2000), "car", OBJECTS["car"]), "dog", (1490, 990, 1520, 1020))
    paint(image, "person", (2000, 100, 2900, 1900))
    found = Detector([network()], min_size=30).detect(image)
    assert sorted(found.labels) == ["car", "dog", "person"]
    np.testing.assert_allclose(found.boxes[found.labels == "dog"], [(1490, 990, 1520, 1020)], atol=2)


def test_threads_give_the_serial_result():
    detector = Detector([network()])
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(detector.detect, [IMAGE] * 8):
            assert_finds(found, *OBJECTS)


def test_a_grey_crop_becomes_bgr():
    crop = cut_colour(np.full((40, 40), 7, np.uint8), ColourRequest((0, 0, 40, 20), (10, 5)))
    assert (crop.shape, np.unique(crop).tolist()) == ((5, 10, 3), [7])


LAZY_IMPORTS = """
import os, sys
import numpy as np
from sightd.pipeline import Detector

class CheckTelemetry:
    def find_spec(self, name, *_):
        assert name != "onnxruntime" or os.environ.get("ORT_DISABLE_TELEMETRY") == "1"

sys.meta_path.insert(0, CheckTelemetry())
detector = Detector.load("car", network=sys.argv[1])
assert detector.colour_requests((100, 100), None)
assert "onnxruntime" not in sys.modules
detector.detect(np.zeros((100, 100), np.uint8))
assert "onnxruntime" in sys.modules
assert "onnx" not in sys.modules
"""


def test_onnx_runtime_is_imported_late_and_with_its_telemetry_off(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", LAZY_IMPORTS, write_toy_network(tmp_path / "toy.onnx")]
    subprocess.run(command, env=env, check=True)
