"""The network stage, with a stand-in that reads the simulation's truth."""

import pytest

from tests.support.synthetic_scene import SimObject, Simulation, model, network, route, standing

ACROSS = route((1, -10, 200, 60), (9, 490, 200, 60))
PERSON_MODELS = [model(), network("person")]


def _walker(position=ACROSS, score=0, **network_scores):
    return SimObject(position, score, network_scores=network_scores, is_textured=True)


def _car(position, network_scores=None, shade=30):
    scores = network_scores or {"car": 0.8}
    return SimObject(position, 0, shade, "car", aspect=1.8, network_scores=scores, is_textured=True)


@pytest.mark.parametrize("fps", [5, 10, 25])
def test_someone_whom_only_the_network_knows_is_one_object_and_is_followed_between_looks(fps):
    walker = _walker(person=0.8)
    sim = Simulation([walker], fps, PERSON_MODELS).until(12)
    assert sim.times("new") == pytest.approx([1.7], abs=0.5)
    assert len(sim.states("end")) == 1
    frames = range(3 * fps, 8 * fps)
    assert sum(sim.plans[n].network is not None for n in frames) < 10
    for n in frames:
        [detection] = sim.results[n].detections
        assert detection["box"] == pytest.approx(walker.box(n / fps), abs=10)


@pytest.mark.parametrize(("network_scores", "objects"), [({}, 0), ({"dog": 0.8}, 0), ({"person": 0.5}, 1)])
def test_the_network_confirms_or_refuses_a_weak_track_of_the_cascade(network_scores, objects):
    sim = Simulation([_walker(score=0.2, **network_scores)], models=PERSON_MODELS).until(9)
    assert len(sim.states("new")) == objects


def test_what_the_network_has_just_taken_for_an_animal_needs_more_evidence_to_be_a_person():
    def start_time(earlier):
        def scores(time):
            return earlier if time < 6 else {"person": 0.3}

        walker = SimObject(
            route((1, 150, 200, 60), (9, 330, 200, 60)), 0, network_scores=scores, is_textured=True
        )
        return Simulation([walker], models=PERSON_MODELS).until(9).times("new")[0]

    assert start_time({"dog": 0.8}) > start_time({"chair": 0.8})


def test_a_van_is_one_object_whose_label_is_voted():
    def scores(time):
        return {"car": 0.7, "truck": 0.3} if time < 2.5 else {"car": 0.2, "truck": 0.8}

    van = _car(route((1, 20, 200, 50), (15, 460, 200, 50)), scores)
    sim = Simulation([van], models=[network("car", "truck")]).until(14)
    assert len(sim.states("new")) == 1
    assert sim.history("label") == ["car", "truck"]


def test_a_label_that_was_not_asked_for_is_not_reported():
    cat = SimObject(ACROSS, 0, network_scores={"cat": 0.8, "dog": 0.15}, is_textured=True)
    assert not Simulation([cat], models=[network("dog")]).until(9).changes
    assert Simulation([cat], models=[network("dog", "cat")]).until(9).history("label") == ["cat"]


@pytest.mark.parametrize(
    ("threshold", "objects"), [({"car": 0.9999}, 0), ({"car": 0.5}, 1), ({"dog": 0.9}, 1)]
)
def test_thresholds_are_by_label(threshold, objects):
    sim = Simulation([_car(ACROSS)], models=[network("car", "dog")], settings={"threshold": threshold})
    assert len(sim.until(9).states("new")) == objects


def test_a_parked_car_is_one_object_through_traffic_that_hides_it_until_it_leaves():
    def is_hidden(time):
        return 102 < time < 133

    position = route((0, 240, 200, 40), (700, 240, 200, 40), (702, 270, 200, 40), (706, 540, 200, 40))
    parked = _car(position, lambda time: {} if is_hidden(time) else {"car": 0.8})
    stops = (
        (100, -80, 215, 80),
        (103, 240, 215, 80),
        (130, 240, 215, 80),
        (132, 280, 215, 80),
        (136, 560, 215, 80),
    )
    bus = _car(route(*stops), {"bus": 0.9}, shade=70)
    sim = Simulation([parked, bus], fps=5, models=[network("car", "bus")]).until(712)
    assert sorted(state["label"] for state in sim.states("new")) == ["bus", "car"]
    summary = [(kind, state["stationary"]) for _, kind, state in sim.changes if state["label"] == "car"]
    assert summary == [("new", True), ("update", False), ("end", False)]
    assert sim.network_cost(200, 690) < 0.07


def test_a_parked_car_that_vanishes_ends():
    sim = Simulation([_car(standing(240, 200, 40, end=20))], models=[network("car")]).until(30)
    assert sim.times("end") == pytest.approx([23], abs=3)


def test_someone_in_front_of_a_parked_car_is_found():
    objects = [
        _car(standing(240, 220, 120), shade=90),
        _walker(route((9, 170, 200, 60), (12, 300, 200, 60)), person=0.8),
    ]
    sim = Simulation(objects, models=[network("person", "car")]).until(11)
    assert [state["label"] for state in sim.states("new")] == ["car", "person"]


def _traffic(**options):
    cars = [
        _car(route((n / 2, -40, 60 + 50 * (n % 5), 40), (n / 2 + 4, 520, 60 + 50 * (n % 5), 40)))
        for n in range(60)
    ]
    return Simulation(cars, **{"models": [network("car")]} | options)


@pytest.mark.parametrize("budget", [0.02, 0.1])
def test_looks_stay_within_the_budget(budget):
    sim = _traffic(settings={"network_budget": budget}).until(30)
    assert 0 < sim.network_cost(10, 30) < 13 * budget


def test_a_slow_network_is_asked_less_often():
    sim, seconds = _traffic(), 0
    for frame in range(300):
        sim.step(frame / 10)
        if sim.plans[-1].network is not None:
            sim.scene.spend(0.2)
            seconds += 0.2
    assert 2 < seconds < 0.1 * (30 + 10) + 0.2


def test_a_network_of_fixed_size_gets_one_crop_at_a_time():
    sim = _traffic(models=[network("car", is_fixed_size=True)]).until(10)
    assert {len(plan.regions[0]) for plan in sim.plans if plan.regions} == {1}
    assert len(sim.states("new")) > 10


def test_motion_that_yields_nothing_is_looked_at_less_often():
    laps = route(*((1 + 2 * lap, 150 + 100 * (lap % 2), 150, 60) for lap in range(30)))
    sim = Simulation([_walker(laps)], models=[network("person")]).until(50)
    assert sim.network_cost(20, 50) < 0.5 * sim.network_cost(1, 4)


@pytest.mark.parametrize("position", [ACROSS, standing(200, 200)], ids=["moving", "still"])
def test_the_network_overrules_a_sure_cascade(position):
    assert Simulation([_walker(position, 0.99)]).until(9).changes
    assert not Simulation([_walker(position, 0.99)], models=PERSON_MODELS).until(9).changes


def test_viewing_the_same_pixels_again_adds_no_evidence():
    post = _walker(standing(200, 200), person=0.2)
    assert not Simulation([post], fps=2, models=PERSON_MODELS).until(600).changes


def test_a_passing_car_does_not_move_a_parked_one():
    parked = _car(standing(240, 200, 40))
    passing = _car(route((8, -60, 212, 44), (14, 540, 212, 44)), shade=80)
    sim = Simulation([parked, passing], models=[network("car")]).until(20)
    assert [(kind, state["id"]) for _, kind, state in sim.changes] == [("new", 1), ("new", 2), ("end", 2)]
    boxes = [each["box"] for result in sim.results[10:] for each in result.detections if each["track"] == 1]
    assert abs(boxes - parked.box(0)).max() < 6
