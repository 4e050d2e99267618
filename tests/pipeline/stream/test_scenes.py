"""Scenes that are known to fool camera software. test_footage.py repeats some with the real detector."""

import cv2
import numpy as np
import pytest

from tests.support.synthetic_scene import (
    FAINT,
    NUISANCES,
    STRONG,
    WEAK,
    SimObject,
    Simulation,
    is_full_frame,
    model,
    route,
    standing,
)


def _event_summary(sim):
    return [(kind, state["stationary"]) for _, kind, state in sim.changes]


@pytest.mark.parametrize("motion", [True, False])
def test_a_coat_that_weakly_looks_like_a_person_is_no_object(motion):
    sim = Simulation([SimObject(standing(200, 200), WEAK)], settings={"motion": motion}).until(30)
    assert not sim.changes
    assert not motion or all(plan.idle for plan in sim.plans[-30:])


def test_a_post_does_not_keep_the_track_of_someone_who_vanishes_beside_it():
    post, walker = (
        SimObject(standing(300, 200), WEAK),
        SimObject(route((2, 40, 200, 60), (6, 295, 200, 60)), shade=70),
    )
    assert [kind for kind, _ in _event_summary(Simulation([post, walker]).until(45))] == ["new", "end"]


def test_someone_who_arrives_where_there_was_a_faint_detection_starts_then():
    ground = SimObject(standing(300, 200, end=10), FAINT, None)
    visitor = SimObject(route((10, 300, 200, 60), (14, 460, 200, 60)))
    [state] = Simulation([ground, visitor]).until(13).states("new")
    assert state["start_time"] == pytest.approx(10, abs=0.6)


def test_a_faint_detection_on_empty_ground_does_not_keep_someone_who_has_gone():
    walker, ground = (
        SimObject(route((2, 40, 200, 60), (6, 295, 200, 60))),
        SimObject(standing(300, 200), FAINT, None),
    )
    assert Simulation([walker, ground]).until(15).times("end") == pytest.approx([9.3], abs=0.6)


def test_strong_evidence_that_never_moves_is_a_stationary_object():
    assert _event_summary(Simulation([SimObject(standing(200, 200))]).until(10)) == [("new", True)]


@pytest.mark.parametrize("put_down_at", [0, 5])
def test_a_parcel_is_an_object_on_weak_evidence_because_parcels_do_not_move(put_down_at):
    parcel = SimObject(standing(200, 200, start=put_down_at), WEAK, label="parcel")
    summary = _event_summary(Simulation([parcel], models=[model("parcel", is_mobile=False)]).until(20))
    assert summary in ([("new", True)], [("new", False), ("update", True)])


def test_someone_standing_still_is_found_again_after_a_restart():
    waiting = SimObject(route((1, 20, 200, 60), (4, 200, 200, 60), (99, 200, 200, 60)))
    assert _event_summary(Simulation([waiting]).until(10)) == [("new", False), ("update", True)]
    restarted = Simulation([SimObject(lambda time: waiting.position(time + 10))]).until(1)
    assert _event_summary(restarted) == [("new", True)]


@pytest.mark.parametrize("score_when_still", [STRONG, FAINT, 0])
def test_someone_who_stands_for_minutes_is_one_object(score_when_still):
    position = route((1, 20, 200, 60), (4, 200, 200, 60), (184, 200, 200, 60), (189, 490, 200, 60))
    sim = Simulation(
        [SimObject(position, lambda time: score_when_still if 6 < time < 184 else STRONG)], fps=5
    ).until(193)
    assert _event_summary(sim) == [("new", False), ("update", True), ("update", False), ("end", False)]


def test_someone_there_at_the_start_who_then_leaves_is_one_object_and_leaves_no_ghost():
    sim = Simulation([SimObject(route((0, 200, 200, 60), (10, 200, 200, 60), (15, 490, 200, 60)))]).until(40)
    assert _event_summary(sim) == [("new", True), ("update", False), ("end", False)]
    assert all(plan.idle for plan in sim.plans[-50:])


def test_someone_who_vanishes_while_standing_ends():
    assert Simulation([SimObject(standing(200, 200, end=10))]).until(15).times("end") == pytest.approx(
        [13.8], abs=1
    )


@pytest.mark.parametrize("fps", [5, 30])
def test_passing_behind_a_pillar_keeps_the_id(fps):
    def pillar(image, time):
        image[:, 200:270] = 220
        return image

    walker = SimObject(
        route((1, 0, 200, 60), (9, 480, 200, 60)), lambda time: STRONG * (not 4.1 < time < 5.7)
    )
    sim = Simulation([walker], fps, effect=pillar).until(13)
    assert _event_summary(sim) == [("new", False), ("end", False)]
    assert sim.states("end")[0]["box"][0] > 440


@pytest.mark.parametrize(
    "disturbance",
    [
        {"effect": lambda image, time: image // 3 if 5 < time < 10 else image},
        {"effect": lambda image, time: 255 - image if time > 5 else image},
        {"camera": lambda time: (40, -15) if time > 5 else (0, 0)},
    ],
    ids=["lights", "infrared", "bump"],
)
def test_a_change_of_light_or_viewpoint_resets_the_background_and_sends_no_events(disturbance):
    posts = [SimObject(standing(x, 120), WEAK) for x in (100, 240, 380)]
    sim = Simulation([SimObject(standing(200, 220)), *posts], **disturbance).until(16)
    assert _event_summary(sim) == [("new", True)]
    assert any(map(is_full_frame, sim.plans[51:55]))
    assert sim.cost(12) < 0.03


def test_a_slow_change_of_exposure_is_not_motion():
    def dimming(image, time):
        return cv2.convertScaleAbs(image, alpha=np.interp(time, (5, 8), (1, 0.6)))

    assert Simulation([], effect=dimming).until(10).cost(4) < 0.01


@pytest.mark.parametrize("nuisance", NUISANCES)
def test_nuisances_cause_no_events_and_little_work_and_hide_nobody(nuisance):
    lookalike = SimObject(standing(100, 120), lambda time: WEAK * (np.sin(7 * time) > 0), shade=None)
    sim = Simulation(
        [lookalike, SimObject(route((25, 20, 240, 60), (29, 400, 240, 60)))], effect=nuisance
    ).until(25)
    assert not sim.changes
    assert sim.cost(10) < 0.05
    assert sim.until(28).times("new") == pytest.approx([26.5], abs=1.4)
