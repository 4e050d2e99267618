from sightd.daemon.workers.placement import choose_move, load_of


def settle(workers, avoided=(), even_out=False):
    """Make moves until there is none. `workers` has each one's cameras and their costs."""
    for _ in range(100):
        loads = {
            name: load_of(list(own.values()), is_avoided=name in avoided) for name, own in workers.items()
        }
        if not (move := choose_move(loads, workers, even_out=even_out)):
            return {name: sorted(own.values()) for name, own in workers.items()}
        camera, target = move
        workers[target][camera] = next(own for own in workers.values() if camera in own).pop(camera)
    raise AssertionError("cameras move for ever")


def test_a_worker_that_joins_takes_its_share_by_cost():
    workers = {"old": {"a": 0.3, "b": 0.1, "c": 0.1, "d": 0.1}, "new": {}}
    assert sorted(settle(workers, even_out=True).values()) == [[0.1, 0.1, 0.1], [0.3]]


def test_still_cameras_are_spread_too():
    workers = {"old": dict.fromkeys(range(16), 0.001), "new": {}}
    assert list(map(len, settle(workers, even_out=True).values())) == [8, 8]


def test_cameras_stay_while_their_worker_has_room_and_leave_when_it_has_not():
    assert settle({"a": {1: 0.3, 2: 0.3}, "b": {}}) == {"a": [0.3, 0.3], "b": []}
    assert settle({"a": {1: 0.5, 2: 0.5}, "b": {}}) == {"a": [0.5], "b": [0.5]}


def test_a_camera_that_is_too_much_for_any_worker_stays():
    assert settle({"a": {1: 3}, "b": {}}, avoided={"a"}) == {"a": [3], "b": []}


def test_cameras_leave_a_worker_that_falls_behind_though_it_has_little_to_do():
    assert settle({"far": {1: 0.1, 2: 0.1}, "near": {3: 0.1}}, avoided={"far"})["far"] == []
