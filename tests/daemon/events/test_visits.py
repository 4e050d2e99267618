import random
import time
from contextlib import closing

import pytest

from sightd.daemon.events import visits
from sightd.daemon.events.protocol import alert_event
from sightd.daemon.events.store import EventStore, PendingEvent
from sightd.daemon.events.visits import MAX_STAY_S, MAX_VISIT_S, VisitFilter, read_visits, set_seen
from tests.support.event_bus import object_event

START = time.time() - 86400


class Log:
    def __init__(self, store, state_dir):
        self.store = store
        self.state_dir = state_dir
        self.ends = {}

    def add(self, *spans, camera="door"):
        """Ids count from 1."""
        events = []
        for start, end in spans:
            object_id = len(self.ends) + 1
            events.append(object_event("end", object_id, camera, START + end, start_time=START + start))
            self.ends[object_id] = events[-1]
        self.store.append([PendingEvent(event, "source") for event in events])

    def alert(self, object_id, rule="night"):
        end = self.ends[object_id]
        self.store.append([PendingEvent(alert_event(rule, end["camera"], end["time"], "", end), "source")])

    def ids(self, **wanted):
        found = read_visits(self.state_dir, VisitFilter(**wanted)).visits
        return [[member.id for member in visit.members] for visit in found]


@pytest.fixture
def log(tmp_path):
    with closing(EventStore(tmp_path)) as store:
        yield Log(store, tmp_path)


def test_objects_that_overlap_on_one_camera_are_one_visit_and_alerts_come_first(log):
    log.add((0, 10), (5, 20), (19, 25), (40, 50))
    log.add((6, 45), camera="yard")
    assert log.ids() == [[5], [4], [1, 2, 3]]
    log.alert(2)
    assert log.ids() == [[1, 2, 3], [5], [4]]
    assert log.ids(camera="door", since=START + 30) == [[4]]


def test_visits_are_the_connected_groups_of_overlapping_objects(log):
    """Ids follow the time of confirmation, which is somewhere in each object's stay."""
    generator = random.Random(1)
    confirmed = sorted(generator.uniform(0, 1500) for _ in range(150))
    spans = [(at - generator.expovariate(1 / 4), at + generator.expovariate(1 / 4)) for at in confirmed]
    log.add(*spans)
    groups = []
    for object_id, (start, end) in enumerate(spans, 1):
        touching = [g for g in groups if any(spans[i - 1][0] <= end and start <= spans[i - 1][1] for i in g)]
        groups = [g for g in groups if g not in touching] + [{object_id}.union(*touching)]
    assert sorted(log.ids()) == sorted(map(sorted, groups))


def test_a_parked_car_and_a_busy_day_do_not_make_one_endless_visit(log):
    log.add((0, 30_000), (60, 70), (MAX_STAY_S + 60, MAX_STAY_S + 70))
    assert log.ids() == [[3], [1, 2]]
    log.add(*[(start, start + 150) for start in range(0, 2 * MAX_VISIT_S, 100)], camera="shop")
    assert [len(ids) for ids in log.ids(camera="shop")] == [MAX_VISIT_S // 100] * 2


def test_what_was_seen_is_not_new_until_something_is_added_to_it(log):
    log.add((0, 10), (5, 20), (40, 50))
    set_seen(log.state_dir, VisitFilter(last=3), True)
    assert log.ids(only_new=True) == []
    log.add((45, 60))
    log.alert(1)
    assert log.ids(only_new=True) == [[1], [4]]
    set_seen(log.state_dir, VisitFilter("door", first=2, last=2), False)
    assert log.ids(only_new=True) == [[1, 2], [4]]


def test_a_seen_mark_goes_with_its_object(log):
    log.add((0, 10))
    set_seen(log.state_dir, VisitFilter(), True)
    assert log.store.db.execute("SELECT count(*) FROM seen").fetchone() == (1,)
    log.store.db.execute("DELETE FROM objects")
    assert log.store.db.execute("SELECT count(*) FROM seen").fetchone() == (0,)


def test_a_list_that_leaves_objects_out_says_so(log, monkeypatch):
    monkeypatch.setattr(visits, "MAX_OBJECTS", 2)
    log.add((0, 1), (2, 3))
    assert read_visits(log.state_dir, VisitFilter()).is_complete
    log.add((4, 5))
    assert not read_visits(log.state_dir, VisitFilter()).is_complete
    assert log.ids() == [[3], [2]]
