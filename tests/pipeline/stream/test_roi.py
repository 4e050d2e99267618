import cv2
import numpy as np
import pytest

from sightd.pipeline.stream.motion.background import BackgroundModel
from sightd.pipeline.stream.scheduling.tile_scan import TileScan
from tests.support.synthetic_scene import (
    WEAK,
    SimObject,
    Simulation,
    background,
    is_full_frame,
    route,
    standing,
)


def _walker(start, y, height, seconds=4):
    return SimObject(route((start, 20, y, height), (start + seconds, 460, y, height)))


def test_a_walker_costs_a_small_fraction_of_whole_frames():
    sim = Simulation([_walker(4, 200, 60)]).until(8)
    assert all(result.detections for result in sim.results[44:])
    assert sim.cost(4) < 0.02


def test_an_empty_scene_idles_and_asks_for_nothing():
    sim = Simulation([]).until(4)
    wanted = 0
    for frame in range(40, 400):
        wanted += sim.scene.wants(frame / 10)
        sim.step(frame / 10)
    assert all(plan.idle for plan in sim.plans[40:])
    assert wanted == pytest.approx(120, abs=2)


def test_an_idle_scene_wakes_in_time():
    assert Simulation([_walker(20, 200, 60)]).until(22).times("new") == pytest.approx([20.5], abs=0.3)


def test_motion_that_yields_nothing_is_searched_less_often_and_hides_nobody():
    cat = SimObject(route(*((4 + 2 * lap, 100 + 60 * (lap % 2), 100, 60) for lap in range(14))), score=0)
    sim = Simulation([cat, _walker(25, 240, 60)]).until(27)
    assert sim.cost(19, 25) < 0.6 * sim.cost(4.5, 6.5)
    assert sim.times("new") == pytest.approx([25.4], abs=0.4)


def test_without_motion_every_frame_is_searched_whole():
    sim = Simulation([_walker(4, 200, 60)], settings={"motion": False}).until(6)
    assert all(is_full_frame(plan) for plan in sim.plans)
    assert len(sim.states("new")) == 1


def test_the_tile_scan_finds_someone_who_came_too_faintly_to_be_foreground():
    def dawning(image, time):
        image[140:200, 188:212] -= int(np.interp(time, (5, 25), (0, 30)))
        return image

    sim = Simulation([SimObject(standing(200, 200, start=10), shade=None)], effect=dawning).until(35)
    assert len(sim.states("new")) == 1


def test_a_panning_camera_searches_some_whole_frames_keeps_its_objects_and_comes_back():
    objects = [SimObject(standing(300, 200)), SimObject(standing(200, 120), WEAK)]
    sim = Simulation(objects, camera=lambda time: (np.interp(time, (3, 6), (0, 150)), 0)).until(12)
    assert 0.2 < sim.cost(3.3, 6) < 0.4
    assert sim.cost(7.5) < 0.05
    assert [(kind, state["stationary"]) for _, kind, state in sim.changes] == [("new", True)]


def test_a_slow_pan_is_noticed_too():
    sim = Simulation([], fps=25, camera=lambda time: (max(time - 2, 0) * 8, 0)).until(8)
    assert sim.cost(4) > 0.1


def test_something_large_passing_is_not_taken_for_a_pan():
    sim = Simulation([SimObject(route((2, -60, 270, 270), (6, 540, 270, 270)), score=0)]).until(7)
    assert all(not is_full_frame(plan) for plan in sim.plans[1:])


def test_a_walker_on_featureless_ground_is_not_taken_for_a_pan():
    walker = SimObject(route((1, 20, 220, 160), (6, 460, 220, 160)))
    sim = Simulation([walker], effect=lambda image, time: np.where(image > 30, np.uint8(128), image)).until(6)
    assert all(not is_full_frame(plan) for plan in sim.plans[1:])
    assert len(sim.states("new")) == 1


@pytest.mark.parametrize(("degrees", "growth"), [(0, 0.06), (3, 0)], ids=["forwards", "rolling"])
def test_a_carried_camera_searches_whole_frames(degrees, growth):
    def carried(image, time):
        turn = cv2.getRotationMatrix2D((240, 135), degrees * time, 1 + growth * time)
        return cv2.warpAffine(image, turn, (480, 270), borderMode=cv2.BORDER_REFLECT)

    assert Simulation([], effect=carried).until(5).cost(1.5) > 0.2


def test_the_tile_scan_covers_every_place_and_size_in_small_tiles():
    tiles = np.array(TileScan(BackgroundModel(background(), 3, 0), 36, 0.4, 0, 15).unmasked_regions)
    for x, y, height in np.random.default_rng(0).uniform((0, 0, 36), (480, 270, 270), (300, 3)):
        assert (
            ((tiles[:, [0, 1, 4]] <= (x, y, height)) & (tiles[:, [2, 3, 5]] >= (x, y, height))).all(1).any()
        )
    assert ((tiles[:, 2] - tiles[:, 0]) / tiles[:, 4]).max() < 6


def test_scattered_noise_leaves_a_scene_still():
    random = np.random.default_rng(0)

    def speckled(image, time):
        return np.where(random.random(image.shape) < 0.002, np.uint8(255), image)

    assert Simulation([], effect=speckled).until(5).scene.is_still


def test_a_scene_is_still_while_someone_stands_and_notices_a_change():
    sim = Simulation([SimObject(route((1, 20, 200, 60), (4, 200, 200, 60), (99, 200, 200, 60)))])
    assert not sim.until(3).scene.is_still
    assert sim.until(9).scene.is_still
    luma = sim.plans[-1].luma
    assert not sim.scene.has_changed(luma)
    assert sim.scene.has_changed(cv2.rectangle(luma.copy(), (300, 100), (315, 140), 20, cv2.FILLED))
    assert sim.scene.has_changed(background())
