"""The shipped detector and a scene together, on the demo clip and on disturbances made from it."""

from collections import Counter
from importlib.resources import files
from itertools import islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from sightd.pipeline import Detector
from sightd.pipeline.boxes import iou
from sightd.pipeline.stream.scene import Scene
from sightd.pipeline.stream.settings import SceneSettings
from sightd.pipeline.video import read_video
from tests.support.synthetic_scene import NUISANCES

DETECTOR = Detector.load("person", min_size=55, threshold=0)


def run_scene(frames, **settings):
    scene = Scene(DETECTOR.models, SceneSettings(min_size=55, **settings))
    seen = SimpleNamespace(windows=[], boxes=[], changes=[], kinds=Counter())
    for number, luma in enumerate(frames):
        plan = scene.plan(luma, number / 10)
        found, cost = DETECTOR.search(luma, plan.regions)
        result = scene.update(plan, found)
        seen.windows.append(cost.windows["cascade"])
        seen.boxes.append(np.reshape([each["box"] for each in result.detections if "track" in each], (-1, 4)))
        seen.changes += result.changes
        seen.kinds.update(change.type for change in result.changes)
    return seen


def fraction_found(seen, reference):
    pairs = zip(reference.boxes, seen.boxes, strict=True)
    return np.concatenate([iou(wanted, found).max(1, initial=0) > 0.5 for wanted, found in pairs]).mean()


@pytest.fixture(scope="module")
def clip():
    return [frame.luma[80:420].copy() for frame in read_video(files("sightd.daemon") / "assets" / "demo.mp4")]


@pytest.fixture(scope="module")
def empty(clip):
    # People are darker than the ground, so a bright quantile leaves out even those who linger.
    return np.sort(clip[::4], axis=0)[19]


@pytest.fixture(scope="module")
def plain(clip):
    return run_scene(clip)


@pytest.fixture(scope="module")
def with_figure(clip, empty, plain):
    """Puts the tallest person of the clip's middle at a given column of the empty scene."""
    x1, y1, x2, y2 = max(plain.boxes[50], key=lambda box: box[3] - box[1]).astype(int)
    cut = np.s_[y1 - 6 : y2 + 6, x1 - 12 : x2 + 12]
    figure, silhouette = clip[50][cut], cv2.absdiff(clip[50][cut], empty[cut]) > 20

    def position(x):
        image = empty.copy()
        np.copyto(image[cut[0], x : x + figure.shape[1]], figure, where=silhouette)
        return image

    return position


def test_region_search_finds_what_whole_frames_do_in_a_few_of_their_windows(clip):
    gated, whole = run_scene(clip[:60]), run_scene(clip[:60], motion=False)
    assert fraction_found(gated, whole) > 0.85
    assert sum(gated.windows[30:]) < 0.08 * sum(whole.windows[30:])


def test_the_demo_clip_has_about_one_object_a_person(plain):
    assert 6 <= plain.kinds["new"] <= 10


def test_a_panning_camera_loses_little(clip):
    panning = [frame[:, 200 - 5 * n : 760 - 5 * n] for n, frame in enumerate(islice(clip, 40))]
    assert fraction_found(run_scene(panning), run_scene(panning, motion=False)) > 0.93


@pytest.mark.parametrize(
    "disturbance",
    [
        lambda frame: frame // 2,
        lambda frame: cv2.GaussianBlur((255 * (frame / 255) ** 0.45).astype(np.uint8), (3, 3), 0),
        lambda frame: np.roll(frame, (12, -30), (0, 1)),
    ],
    ids=["lights", "infrared", "bump"],
)
def test_a_change_of_light_or_viewpoint_causes_no_burst_of_objects(clip, plain, disturbance):
    seen = run_scene([*clip[:50], *map(disturbance, clip[50:])])
    assert seen.kinds["new"] <= plain.kinds["new"] + 3
    assert sum(seen.windows[70:]) < 0.1 * 30 * seen.windows[0]


def test_someone_there_at_the_start_stands_for_minutes_and_leaves_as_one_object(with_figure, empty):
    seen = run_scene([with_figure(560)] * 1500 + [with_figure(x) for x in range(560, 690, 5)] + [empty] * 50)
    summary = [(kind, state["stationary"]) for kind, state in seen.changes]
    assert summary == [("new", True), ("update", False), ("end", False)]


def test_someone_who_passes_behind_a_pillar_keeps_the_id(with_figure, empty):
    frames = [empty.copy() for _ in range(10)] + [with_figure(x) for x in range(440, 700, 5)]
    for frame in frames:
        frame[:, 570:615] = 170
    seen = run_scene(frames)
    assert seen.kinds["new"] == 1
    assert seen.boxes[-1][0, 0] > 660


@pytest.mark.parametrize("nuisance", NUISANCES)
def test_nuisances_in_an_empty_scene_cause_no_events_and_little_work(empty, nuisance):
    seen = run_scene(nuisance(empty.copy(), number / 10) for number in range(120))
    assert not seen.changes
    assert np.mean(seen.windows[70:]) < 0.04 * seen.windows[0]
