import itertools
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from sightd.models.errors import SightdError
from sightd.pipeline.detections import Detections
from sightd.pipeline.stream.scene import Scene
from sightd.pipeline.stream.settings import SceneSettings
from tests.support.synthetic_scene import (
    FAINT,
    STRONG,
    WEAK,
    SimObject,
    Simulation,
    background,
    detections_of,
    model,
    route,
    standing,
)

ACROSS = route((1, -10, 200, 60), (9, 490, 200, 60))


@pytest.mark.parametrize("fps", [5, 10, 30])
def test_a_walk_is_one_object_with_the_same_timing_at_any_frame_rate(fps):
    sim = Simulation([SimObject(ACROSS)], fps).until(12)
    [new], [end] = sim.states("new"), sim.states("end")
    assert sim.times("new")[0] == pytest.approx(1.6, abs=0.4)
    assert sim.times("end")[0] == pytest.approx(10, abs=0.4)
    assert not sim.states("update")
    assert (new["id"], new["label"], new["end_time"]) == (end["id"], "person", None)
    assert new["start_time"] == end["start_time"] == pytest.approx(1.3, abs=0.25)
    assert end["end_time"] == pytest.approx(8.9, abs=0.25)
    assert end["velocity"] == pytest.approx([62.5, 0], abs=20)
    assert 0.5 < new["score"] <= end["top_score"] <= 1


def test_a_camera_at_one_frame_a_second_still_gives_an_object():
    sim = Simulation([SimObject(route((1, 20, 200, 90), (9, 460, 200, 90)))], fps=1).until(15)
    assert len(sim.states("new")) == len(sim.states("end")) == 1


def test_boxes_are_smoother_than_detections():
    walker = SimObject(ACROSS)
    sim = Simulation([walker], fps=25, jitter=0.04).until(8)
    errors = [sim.results[n].detections[0]["box"] - walker.box(n / 25) for n in range(75, 200)]
    assert np.std(errors) < 0.8 * 0.04 * 60


def test_faint_detections_continue_a_track_but_start_none():
    fading = Simulation([SimObject(ACROSS, lambda time: STRONG if time < 3 else FAINT)]).until(12)
    assert [state["end_time"] for state in fading.states("end")] == pytest.approx([8.8], abs=0.25)
    assert (
        not Simulation([SimObject(ACROSS, FAINT, shade=None)], settings={"motion": False}).until(10).changes
    )


def test_a_flash_is_printed_but_is_no_object():
    sim = Simulation([SimObject(standing(200, 200, start=1, end=1.15))]).until(3)
    [printed] = sim.results[10].detections
    assert "track" not in printed
    assert not sim.changes


def test_two_who_cross_keep_their_ids():
    hidden = SimObject(
        route((1, 440, 200, 60), (7, 40, 200, 60)), lambda t: STRONG * (abs(t - 4) > 0.3), shade=80
    )
    sim = Simulation([hidden, SimObject(route((1, 40, 202, 60), (7, 440, 202, 60)))]).until(11)
    starts, ends = ({r["id"]: r["box"][0] < 240 for r in sim.states(kind)} for kind in ("new", "end"))
    assert len(starts) == 2
    assert ends == {number: not left for number, left in starts.items()}


def test_a_second_box_on_the_legs_is_no_second_object():
    legs = SimObject(route((3, 115, 200, 40), (9, 490, 200, 40)), shade=None)
    sim = Simulation([SimObject(ACROSS), legs], settings={"motion": False}).until(10)
    assert len(sim.states("new")) == 1


@pytest.mark.parametrize("legs_first", [True, False])
def test_the_legs_and_the_whole_of_someone_are_one_object_whichever_is_seen(legs_first):
    whole = SimObject(ACROSS, lambda time: WEAK * ((time > 4) == legs_first))
    legs = SimObject(route((1, -10, 200, 37), (9, 490, 200, 37)), lambda time: WEAK - whole.score(time), None)
    sim = Simulation([whole, legs], settings={"motion": False}).until(8)
    [now] = sim.scene.objects()
    assert len(sim.states("new")) == now["id"] == 1
    assert now["box"][3] - now["box"][1] == pytest.approx(60 if legs_first else 37, abs=4)


def test_a_child_who_leaves_an_adult_is_an_object_of_its_own():
    child = SimObject(route((3, 115, 200, 37), (4, 177, 200, 37), (7, 20, 200, 37)), WEAK)
    assert len(Simulation([SimObject(ACROSS), child]).until(7).scene.objects()) == 2


def test_labels_are_tracked_apart_and_share_one_series_of_ids():
    objects = [SimObject(ACROSS), SimObject(ACROSS, label="coat")]
    sim = Simulation(objects, models=[model(), model("coat")]).until(5)
    assert sorted((state["id"], state["label"]) for state in sim.states("new")) in (
        [(1, "coat"), (2, "person")],
        [(1, "person"), (2, "coat")],
    )


def test_every_object_has_a_best_shot_when_new_and_a_few_better_ones_later():
    sim = Simulation([SimObject(route((1, 100, 100, 40), (9, 380, 260, 160)))]).until(9)
    viewed = [number for number, result in enumerate(sim.results) if result.best_shots]
    assert viewed[0] / 10 == sim.times("new")[0]
    assert 2 < len(viewed) < 10
    _, top, _, bottom = sim.results[viewed[-1]].best_shots[0].box
    assert bottom - top > 120


@pytest.mark.parametrize("fps", [5, 30])
def test_time_to_contact_and_distance_follow_from_the_growth_of_the_box(fps):
    def walking_up(time):  # 1.8 m tall, from 10 m at 1.5 m/s, before a lens of 90 degrees.
        height = 240 * 1.8 / (10 - 1.5 * (time - 1))
        return (240, 135 + height / 2, height) if time >= 1 else None

    settings = {"field_of_view": 90, "real_heights": {"person": 1.8}}
    sim = Simulation([SimObject(walking_up, is_textured=True)], fps, settings=settings).until(5.01)
    [now] = sim.scene.objects()
    assert sim.history("approaching") == [False, True]
    assert now["distance"] == pytest.approx(4, rel=0.05)
    assert now["time_to_contact"] == pytest.approx(4 / 1.5, rel=0.25)


@pytest.mark.parametrize("position", [ACROSS, route((1, 240, 250, 160), (9, 240, 150, 50))])
def test_passing_or_leaving_is_not_approaching(position):
    sim = Simulation([SimObject(position)], jitter=0.04).until(12)
    assert sim.history("approaching") == [False]
    assert sim.history("time_to_contact") == sim.history("distance") == [None]


def test_a_change_of_resolution_keeps_the_object_and_its_zone():
    def doubled(image, time):
        return cv2.resize(image, None, fx=2, fy=2) if time > 4 else image

    zones = {"right": [(0.6, 0), (1, 0), (1, 1), (0.6, 1)]}
    sim = Simulation([SimObject(ACROSS)], settings={"zones": zones}, effect=doubled).until(12)
    assert len(sim.states("new")) == 1
    assert sim.times("update") == pytest.approx([5.8], abs=0.25)
    assert sim.states("end")[0]["box"][3] == pytest.approx(400, abs=8)


def test_new_models_keep_objects_unless_their_label_is_gone():
    sim = Simulation([SimObject(ACROSS)]).until(4)
    sim.models = [model(), model("dog")]
    assert sim.scene.reconfigure(sim.models, SceneSettings(min_size=40)) == []
    sim.until(6)
    assert all(result.detections[0]["track"] == 1 for result in sim.results[30:])
    assert [change.type for change in sim.scene.reconfigure([model("dog")], SceneSettings())] == ["end"]


def test_new_galleries_rename_the_objects_that_are_in_view():
    def knowing(name):
        identity = SimpleNamespace(fields={"identity": name}, request=lambda *_: None)
        return SimpleNamespace(new_identity=lambda label: identity)

    sim, names = Simulation([SimObject(ACROSS)]).until(3), []
    for second, recogniser in enumerate([knowing("ann"), knowing("bo"), None], 4):
        sim.scene.reconfigure(sim.models, SceneSettings(min_size=36), recogniser)
        names += [(state["id"], state.get("identity")) for state in sim.until(second).scene.objects()]
    assert names == [(1, "ann"), (1, "bo"), (1, None)]


def test_finishing_ends_each_object_once_and_the_scene_goes_on():
    sim = Simulation([SimObject(ACROSS)]).until(4)
    assert [(change.type, change.state["id"]) for change in sim.scene.finish()] == [("end", 1)]
    assert sim.scene.finish() == []
    assert [state["id"] for state in sim.until(6).states("new")] == [1, 2]


def _track_a_statue(scene, times, **options):
    image, changes = background(), []
    statue = detections_of([([100, 100, 124, 160], STRONG, "person", 0)])
    for index, time in enumerate(times):
        changes += scene.update(scene.plan(image, time, 1000 + index, **options), statue).changes
    return changes


def test_a_clock_that_starts_again_does_no_harm():
    scene = Scene([model()], SceneSettings(), ids=itertools.count(50))
    [new] = _track_a_statue(scene, [*np.arange(500, 502, 0.1), *np.arange(0, 2, 0.1)])
    [end] = scene.finish()
    assert (new.state["id"], end.state["start_time"], end.state["end_time"]) == (50, 1000, 1039)


def test_the_artefacts_of_a_lost_packet_start_no_object():
    assert not _track_a_statue(Scene([model()], SceneSettings()), np.arange(0, 5, 0.1), damaged=True)


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (300, 2), (17, 19)])
def test_tiny_frames_are_accepted(shape):
    scene, random = Scene([model()], SceneSettings()), np.random.default_rng(0)
    for time in range(6):
        plan = scene.plan(random.integers(0, 256, shape, np.uint8), time / 2)
        assert not scene.update(plan, Detections()).detections


def test_a_weak_walker_is_an_object():
    assert len(Simulation([SimObject(ACROSS, WEAK)]).until(10).states("new")) == 1


def test_two_models_with_one_label_give_one_box_and_keep_their_own_thresholds():
    both = Simulation([SimObject(ACROSS)], models=[model(), model()]).until(8)
    assert {len(result.detections) for result in both.results[20:]} == {1}
    for thresholds, objects in ((0.999, 0.999), 0), ((0.999, 0.5), 1), ((0.5, 0.999), 1):
        models = [model(threshold=each) for each in thresholds]
        assert len(Simulation([SimObject(ACROSS, WEAK)], models=models).until(5).states("new")) == objects


def test_a_threshold_by_label_applies_to_that_label_only():
    objects = [SimObject(ACROSS, WEAK), SimObject(ACROSS, WEAK, label="coat")]
    sim = Simulation(objects, models=[model(), model("coat")], settings={"threshold": {"Coat": 0.999}}).until(
        5
    )
    assert [state["label"] for state in sim.states("new")] == ["person"]


def test_a_new_min_size_gives_the_same_search_as_a_restart():
    walker = SimObject(route((6, 20, 200, 34), (12, 300, 200, 34)))
    reloaded = Simulation([walker], settings={"min_size": 200}).until(2)
    reloaded.scene.reconfigure(reloaded.models, SceneSettings(min_size=24))
    restarted = Simulation([walker], settings={"min_size": 24})
    assert reloaded.until(10).times("new") == pytest.approx(restarted.until(10).times("new"), abs=0.25)
    assert len(reloaded.states("new")) == 1
    assert reloaded.scene._view.background.cell == restarted.scene._view.background.cell


def test_boxes_and_velocities_are_in_source_pixels():
    square, squeezed = (Simulation([SimObject(ACROSS)], source_scale=(x, 1)).until(4) for x in (1, 0.5))
    [wide], [narrow] = square.scene.objects(), squeezed.scene.objects()
    assert narrow["box"] == pytest.approx(np.multiply(wide["box"], (0.5, 1, 0.5, 1)), abs=0.1)
    assert narrow["velocity"][0] == pytest.approx(wide["velocity"][0] / 2, abs=0.1)


@pytest.mark.parametrize(
    ("score", "threshold", "objects"),
    [(WEAK, None, 1), (WEAK, 0.999, 0), (0.005, 0.95, 0), (0.005, 0.1, 1), (WEAK, 0, 1)],
)
def test_an_object_starts_at_its_threshold(score, threshold, objects):
    sim = Simulation([SimObject(ACROSS, score)], settings={"threshold": threshold}).until(5)
    assert len(sim.states("new")) == objects
    scores = [each["score"] for result in sim.results for each in result.detections]
    assert min(scores, default=1) >= (0.3 if threshold is None else threshold)
    assert threshold != 0 or scores


@pytest.mark.parametrize("handed_over_at", [3, 4.9, 5.3, 20])
def test_another_scene_goes_on_from_a_checkpoint_with_the_same_object_and_counts(handed_over_at):
    position = route((1, 20, 200, 60), (7, 380, 200, 60), (30, 380, 200, 60), (32, 500, 200, 60))
    settings = {
        "lines": {"gate": [(0.5, 0), (0.5, 1)]},
        "zones": {"right": [(0.6, 0), (1, 0), (1, 1), (0.6, 1)]},
    }
    plain, moved = (Simulation([SimObject(position, is_textured=True)], settings=settings) for _ in range(2))
    saved = moved.until(handed_over_at).scene.checkpoint()
    moved.scene = Scene(moved.models, SceneSettings(min_size=36, **settings), ids=itertools.count(2))
    moved.scene.restore(saved)
    assert len(saved) < 4000
    [end], [wanted] = moved.until(36).states("end"), plain.until(36).states("end")
    assert (end["id"], end["start_time"]) == (1, wanted["start_time"])
    assert end["dwell"] == pytest.approx(wanted["dwell"], abs=0.5)
    assert moved.scene.crossings == plain.scene.crossings == {("gate", "out"): 1}


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data.replace(b'"state":[', b'"state":[1,')]
)
def test_a_damaged_checkpoint_is_refused(damage):
    saved = Simulation([SimObject(ACROSS)]).until(3).scene.checkpoint()
    with pytest.raises(SightdError, match="damaged"):
        Scene([model()], SceneSettings()).restore(damage(saved))
