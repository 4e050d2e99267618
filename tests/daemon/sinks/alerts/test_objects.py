"""Which objects fire a rule, on a simulated clock."""

from datetime import datetime

import pytest

from sightd.daemon.modes import Modes
from sightd.daemon.sinks.alerts.memory import CameraMemory
from sightd.daemon.sinks.alerts.objects import ObjectAlerts
from sightd.daemon.sinks.alerts.rules import DisarmedRules, Rule
from sightd.daemon.sinks.alerts.settings import RuleSettings
from tests.support.event_bus import object_event

ELSEWHERE = [10, 80, 50, 160]
HOUR_S = 3600


class RuleSimulation:
    """One camera and one rule, from 21:00. `alerts` has all that has fired."""

    def __init__(self, folder, table):
        self.rule = Rule("porch", RuleSettings(**table), DisarmedRules(folder), Modes(folder))
        self.now = datetime(2026, 1, 9, 21).timestamp()
        self.alerts = []
        self._memory = CameraMemory()
        self._open = {}
        self.restart()
        self.wait(100)

    @property
    def fired_for(self):
        return [alert["object"]["id"] for alert in self.alerts]

    def emit(self, kind, object_id, **changes):
        fields = self._open.pop(object_id, {"start_time": self.now}) | changes
        event = object_event(kind, object_id, at=self.now, **fields)
        if kind != "end":
            self._open[object_id] = fields | {"crossed": []}
        self.alerts += self._objects.on_event(event, [self.rule])

    def wait(self, seconds):
        self.now += seconds
        self.alerts += self._objects.on_tick(self.now, [self.rule], self._open)

    def restart(self, down_s=5):
        """As after a crash: only what is saved is kept, and the next run ends the open objects."""
        self._memory = CameraMemory.model_validate_json(self._memory.model_dump_json())
        self._objects = ObjectAlerts(self._memory)
        for object_id in list(self._open):
            self.emit("end", object_id, interrupted=True)
        self.now += down_s
        self._objects.online_since = self.now

    def park(self, object_id):
        self.emit("new", object_id, label="car", box=ELSEWHERE)
        self.wait(5)
        self.emit("update", object_id, stationary=True, box=[140, 80, 180, 160])
        self.wait(60)


@pytest.fixture
def simulate(tmp_path):
    return lambda **table: RuleSimulation(tmp_path, table)


def test_a_rule_fires_once_for_each_object(simulate):
    door = simulate(cooldown=0)
    for object_id in 1, 2:
        door.emit("new", object_id)
    for zones in ["porch"], [], ["porch"]:
        door.emit("update", 1, zones=zones)
        door.wait(100)
    door.emit("end", 1)
    assert door.fired_for == [1, 2]


@pytest.mark.parametrize(
    ("table", "fields", "message"),
    [
        ({"cameras": ["DOOR"]}, {}, "A person was seen on camera door."),
        ({"cameras": ["door2"]}, {}, None),
        ({"labels": ["dog", "Elephant"]}, {"label": "elephant"}, "An elephant was seen on camera door."),
        ({"labels": ["car"]}, {}, None),
        ({}, {"label": "motion"}, "Motion was seen on camera door."),
        ({"zones": "Porch"}, {"zones": ["path", "porch"]}, "A person was seen in zone porch on camera door."),
        ({"zones": "porch"}, {"zones": ["path"]}, None),
        (
            {"lines": "gate"},
            {"crossed": [("gate", "out")]},
            "A person crossed line gate going out on camera door.",
        ),
        ({"lines": "gate"}, {"crossed": [("fence", "in")]}, None),
        ({"lines": "gate", "direction": "In"}, {"crossed": [("gate", "out")]}, None),
        ({"names": ["alice"]}, {"identity": "Alice"}, "Alice was seen on camera door."),
        ({"names": ["alice"]}, {"identity": None}, None),
        ({"names": ["alice"]}, {}, None),
        ({"hours": "22:00-06:00"}, {}, None),
        ({"days": "sat"}, {}, None),
        ({"offline_minutes": 5}, {}, None),
        ({"offline_minutes": 5, "labels": "person"}, {}, "A person was seen on camera door."),
    ],
)
def test_what_matches_and_how_it_is_told(simulate, table, fields, message):
    door = simulate(**table)
    door.emit("new", 1, **fields)
    door.emit("end", 1)
    assert [alert["message"] for alert in door.alerts] == ([message] if message else [])


@pytest.mark.parametrize(
    ("table", "before", "after"),
    [
        ({"zones": "porch"}, {}, {"zones": ["porch"]}),
        ({"labels": "truck"}, {"label": "car"}, {"label": "truck"}),
        ({"names": "Alice"}, {"identity": None}, {"identity": "Alice", "stationary": True}),
        ({"lines": "gate", "zones": "porch"}, {"crossed": [("gate", "in")]}, {"zones": ["porch"]}),
        ({"lines": "gate", "zones": "porch"}, {"dwell": {"porch": 2}}, {"crossed": [("gate", "in")]}),
    ],
)
def test_an_object_fires_when_it_comes_to_match(simulate, table, before, after):
    door = simulate(**table)
    door.emit("new", 1, **before)
    door.wait(3)
    assert not door.alerts
    door.emit("update", 1, **after)
    assert door.fired_for == [1]


def test_a_car_that_becomes_a_truck_is_one_alert(simulate):
    door = simulate(labels=["car", "truck"], cooldown=0)
    door.emit("new", 1, label="car")
    door.emit("update", 1, label="truck")
    assert door.fired_for == [1]


def test_a_cooldown_drops_who_passes_but_not_who_stays(simulate):
    door = simulate(cooldown=60)
    door.emit("new", 1)
    door.wait(10)
    door.emit("new", 2)
    door.emit("end", 2)
    door.emit("new", 3)
    door.emit("update", 3, stationary=True)
    door.wait(49)
    assert door.fired_for == [1]
    door.wait(2)
    assert door.fired_for == [1, 3]


def test_a_crowd_that_stays_is_not_reported_one_by_one(simulate):
    door = simulate(cooldown=60)
    for object_id in range(1, 10):
        door.emit("new", object_id)
    for _ in range(10):
        door.wait(61)
    assert door.fired_for == [1, 9]


def test_a_cooldown_outlasts_a_restart_but_not_a_clock_that_is_set_back(simulate):
    door = simulate(cooldown=60)
    door.emit("new", 1)
    door.restart()
    door.emit("new", 2)
    door.emit("end", 2)
    door.wait(-24 * HOUR_S)
    door.emit("new", 3)
    assert door.fired_for == [1, 3]


def test_when_the_hours_begin_a_loiterer_fires_and_a_parked_car_does_not(simulate):
    door = simulate(hours="22:00-06:00", cooldown=0)
    door.park(1)
    door.emit("new", 2)
    door.wait(HOUR_S)
    assert door.fired_for == [2]


def test_what_happened_while_disarmed_does_not_fire_later(simulate):
    door = simulate(lines="gate")
    door.rule.set_armed(False)
    door.emit("new", 1, crossed=[("gate", "in")])
    door.rule.set_armed(True)
    door.wait(1)
    assert not door.alerts
    door.emit("update", 1, crossed=[("gate", "out")])
    assert door.fired_for == [1]


@pytest.mark.parametrize("down_s", [5, 48 * HOUR_S])
@pytest.mark.parametrize("is_stationary_at_once", [True, False])
def test_a_parked_car_that_restarts_find_again_fires_nothing(simulate, down_s, is_stationary_at_once):
    door = simulate(cooldown=0)
    door.park(1)
    for object_id in 2, 3:
        door.restart(down_s)
        door.wait(5)
        door.emit("new", object_id, label="truck", box=[142, 78, 183, 161], stationary=is_stationary_at_once)
        door.wait(2.5)
        door.emit("update", object_id, stationary=True)
        door.wait(HOUR_S)
    assert door.fired_for == [1]


def test_a_parked_car_fires_when_it_drives_off_but_not_when_its_box_jitters(simulate):
    door = simulate(cooldown=0)
    door.park(1)
    door.restart()
    door.emit("new", 2, label="car", stationary=True)
    door.emit("update", 2, stationary=False)
    door.wait(2.5)
    door.emit("update", 2, stationary=True)
    door.wait(60)
    assert door.fired_for == [1]
    door.emit("update", 2, stationary=False)
    door.wait(5)
    assert door.fired_for == [1, 2]


def test_a_car_that_was_parked_while_the_daemon_was_off_fires(simulate):
    door = simulate(cooldown=0)
    door.park(1)
    door.restart()
    door.emit("new", 2, label="car", box=ELSEWHERE, stationary=True)
    assert door.fired_for == [1, 2]


def test_a_car_that_is_lost_in_the_dark_is_no_news_at_dawn(simulate):
    door = simulate(cooldown=0)
    door.park(1)
    door.wait(10 * HOUR_S)
    door.emit("end", 1)
    door.wait(8 * HOUR_S)
    door.emit("new", 2, label="car", stationary=True)
    assert door.fired_for == [1]


@pytest.mark.parametrize(("later_s", "is_stationary"), [(1, False), (HOUR_S, True)])
def test_a_visitor_where_an_earlier_one_stood_fires_at_once(simulate, later_s, is_stationary):
    door = simulate(cooldown=0)
    door.emit("new", 1)
    door.emit("end", 1, stationary=True)
    door.wait(later_s)
    door.emit("new", 2, stationary=is_stationary)
    assert door.fired_for == [1, 2]


def test_min_dwell_fires_for_one_who_stays_and_not_for_one_who_passes(simulate):
    door = simulate(zones="porch", min_dwell=30)
    for object_id in 1, 2:
        door.emit("new", object_id, zones=["porch"], dwell={"porch": 0})
    door.wait(20)
    door.emit("update", 1, zones=[], dwell={"porch": 20})
    door.emit("update", 2, stationary=True, dwell={"porch": 20})
    door.wait(9)
    assert not door.alerts
    for seconds in 1, 100:
        door.wait(seconds)
    assert door.fired_for == [2]
    assert door.alerts[0]["message"] == "A person has been in zone porch for 30 seconds on camera door."


def test_without_zones_min_dwell_is_the_time_in_view(simulate):
    door = simulate(min_dwell=30)
    door.emit("new", 1)
    door.wait(29)
    door.emit("new", 2)
    door.wait(1)
    assert door.fired_for == [1]


def test_min_count_fires_once_for_each_queue(simulate):
    shop = simulate(zones="till", min_count=3, cooldown=0)
    shop.emit("new", 9)
    for object_id in 1, 2:
        shop.emit("new", object_id, zones=["till"])
        shop.wait(20)
    assert not shop.alerts
    for object_id in 3, 4:
        shop.emit("new", object_id, zones=["till"])
        shop.wait(20)
    shop.emit("end", 1)
    for zones in [], ["till"]:  # the same people, at the zone's edge
        shop.emit("update", 2, zones=zones)
        shop.wait(20)
    assert [alert["message"] for alert in shop.alerts] == ["3 people were seen in zone till on camera door."]
    shop.emit("end", 2)
    shop.emit("new", 5, zones=["till"])
    assert shop.fired_for == [3, 5]


ON_DRIVE = {"box": [140, 80, 180, 160], "zones": ["drive"]}
ON_ROAD = {"box": ELSEWHERE, "zones": []}
PARKED, MOVING = {"stationary": True}, {"stationary": False}
ARRIVES = [("new", ON_ROAD), ("update", ON_DRIVE), ("update", PARKED)]
DRIVES_OFF = [("update", MOVING), ("update", ON_ROAD), ("end", {})]


@pytest.mark.parametrize("zones", [["drive"], []])
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (ARRIVES, ["arrives"]),
        (ARRIVES + DRIVES_OFF, ["arrives", "leaves"]),
        ([("new", ON_DRIVE | PARKED), *DRIVES_OFF], ["leaves"]),
        ([("new", ON_DRIVE), ("update", PARKED), ("update", MOVING), ("update", PARKED)], []),
        ([("new", ON_ROAD), ("update", ON_DRIVE), *DRIVES_OFF], []),
        ([*ARRIVES, ("end", {})], ["arrives"]),
        ([*ARRIVES, ("end", MOVING | {"box": ELSEWHERE, "cut_short": True})], ["arrives"]),
        ([*ARRIVES, ("end", MOVING | {"box": ELSEWHERE})], ["arrives", "leaves"]),
        ([("new", ON_DRIVE | PARKED), ("end", {}), ("new", ON_DRIVE), *DRIVES_OFF], ["leaves"]),
    ],
    ids=[
        *("parks", "parks and goes", "was there and goes", "was there and jitters", "passes", "is lost"),
        *("the camera stops", "goes out of the frame within the zone", "is lost and found as it goes"),
    ],
)
def test_a_car_arrives_or_leaves(simulate, steps, expected, zones):
    for when in "arrives", "leaves":
        drive = simulate(zones=zones, when=when, cooldown=0)
        for kind, fields in steps:
            drive.emit(kind, 1, label="car", **fields)
            drive.wait(5)
        verb = {"arrives": "arrived in", "leaves": "left"}[when]
        assert len(drive.alerts) == expected.count(when)
        assert all(alert["message"].startswith(f"A car {verb}") for alert in drive.alerts)


def test_a_rule_fires_only_in_its_modes(simulate):
    door = simulate(modes="Home", cooldown=0)
    door.emit("new", 1)
    door.emit("end", 1)
    door.rule.modes.switch("home")
    door.emit("new", 2)
    assert door.fired_for == [2]


def test_a_message_is_filled_in_and_names_stay_text(simulate):
    door = simulate(
        message="{{{name}}} at the {zone}{line}, {time}, {count} {label} on {camera} while {mode}"
    )
    door.emit("new", 1, identity="{rule.__class__}", zones=["porch"])
    assert door.alerts[0]["message"] == "{{rule.__class__}} at the porch, 21:01, 1 person on door while away"
