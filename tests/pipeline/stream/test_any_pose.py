"""What needs no network: head and shoulders, optical flow, clutter, `motion` and Wrong marks."""

import cv2
import pytest

from sightd.models.motion import MotionModel
from sightd.pipeline.stream.false_positives import FalsePositive
from tests.support.synthetic_scene import (
    FAINT,
    NUISANCES,
    STRONG,
    SimObject,
    Simulation,
    model,
    route,
    standing,
)

WITH_PART = [model(), model(role="part")]
TALL = route((1, 40, 250, 150), (9, 440, 250, 150))


def test_head_and_shoulders_give_a_box_around_what_is_visible():
    def counter(image, time):
        image[190:] = 220
        return image

    sim = Simulation([SimObject(TALL, 0, part_score=STRONG)], models=WITH_PART, effect=counter).until(5)
    [state] = sim.scene.objects()
    assert (state["box"][1], state["box"][3]) == pytest.approx((100, 190), abs=15)


@pytest.mark.parametrize("body_is_seen", [lambda time: True, lambda time: time < 4, lambda time: time > 4])
def test_one_person_is_one_object_whichever_model_sees_them(body_is_seen):
    person = SimObject(TALL, lambda time: STRONG * body_is_seen(time), part_score=STRONG, is_textured=True)
    sim = Simulation([person], models=WITH_PART).until(8)
    assert len(sim.states("new")) == 1
    assert {len(result.detections) for result in sim.results[20:] if "track" in result.detections[-1]} == {1}


@pytest.mark.parametrize("fps", [5, 10, 25])
def test_someone_who_is_no_longer_detected_is_followed_until_they_leave(fps):
    position = route((1, 20, 200, 80), (3, 150, 200, 80), (8, 150, 200, 80), (13, 510, 240, 80))
    person = SimObject(position, lambda time: STRONG * (time < 7), is_textured=True)
    sim = Simulation([person], fps, settings={"lines": {"door": [(0.8, 0), (0.8, 1)]}}).until(17)
    assert len(sim.states("new")) == 1
    assert sim.scene.crossings.total() == 1
    assert sim.times("end") == pytest.approx([13.3], abs=1)


def test_weak_evidence_counts_for_less_where_motion_has_yielded_nothing():
    laps = route(*((2 * lap, 150 + 100 * (lap % 2), 200, 60) for lap in range(30)))

    def first_score(first_seen_at):
        animal = SimObject(laps, lambda time: 0.05 * (time > first_seen_at))
        results = Simulation([animal], settings={"threshold": 0}).until(first_seen_at + 8).results
        return next(result.detections[0]["score"] for result in results if result.detections)

    assert first_score(20) < 0.7 * first_score(1)


def test_motion_reports_what_moves_unless_another_model_claims_it():
    deer = SimObject(route((1, 20, 100, 50), (9, 460, 100, 50)), 0, aspect=1.3, is_textured=True)
    person = SimObject(route((1, 20, 240, 60), (9, 460, 240, 60)), is_textured=True)
    sim = Simulation([deer, person], models=[MotionModel(), model()]).until(13)
    assert sorted((state["label"], state["box"][3] < 150) for state in sim.states("new")) == [
        ("motion", True),
        ("person", False),
    ]
    assert len(sim.states("end")) == 2


def _floodlight(image, time):
    image[:, :200] = cv2.add(image[:, :200], 50 * (time > 5))
    return image


@pytest.mark.parametrize("nuisance", [*NUISANCES, _floodlight])
def test_motion_ignores_leaves_rain_noise_and_light(nuisance):
    assert not Simulation([], models=[MotionModel()], effect=nuisance).until(30).changes


def _marked(label="person"):
    """A simulation's first object, as the daemon passes it on once it is marked wrong."""
    sim = Simulation([SimObject(standing(200, 200), is_textured=True)]).until(1)
    [state] = sim.states("new")
    x1, y1, x2, y2 = map(round, state["box"])
    return FalsePositive(label, state["box"], sim.plans[-1].luma[y1:y2, x1:x2])


@pytest.mark.parametrize("models", [[model()], WITH_PART])
def test_one_wrong_mark_stops_the_same_thing_in_the_same_place(models):
    sim = Simulation([SimObject(standing(201, 200), is_textured=True)], models=models)
    sim.scene.set_false_positives([_marked()])
    assert not sim.until(30).changes
    sim.scene.set_false_positives([])
    assert len(Simulation(sim.objects, models=models).until(2).states("new")) == 1


@pytest.mark.parametrize(
    ("thing", "label"),
    [
        (SimObject(standing(200, 200), shade=240), "person"),
        (SimObject(standing(300, 200), is_textured=True), "person"),
        (SimObject(route((1, 200, 200, 60), (5, 400, 200, 60)), FAINT, is_textured=True), "person"),
        (SimObject(standing(200, 200), is_textured=True), "car"),
    ],
    ids=["looks different", "elsewhere", "walks off", "another label"],
)
def test_a_wrong_mark_stops_nothing_else(thing, label):
    sim = Simulation([thing])
    sim.scene.set_false_positives([_marked(label)])
    assert len(sim.until(4).states("new")) == 1
