"""Whatever a worker sends is refused, or becomes events that fit their schema."""

import itertools
import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sightd.daemon.cameras.publisher import ReportPublisher
from sightd.daemon.events.emitter import CameraEmitter, CameraInfo
from sightd.daemon.workers.protocol import Bye, ProtocolError, decode, encode
from tests.support.event_bus import SCHEMA, object_state

STATE = object_state(7, crossed=[("gate", "in")])
REPORT = {
    "type": "report",
    "stream": 1,
    "video": {"connection": 1, "source_size": [320, 240]},
    "frame": {
        "number": 1,
        "stamp": 1.8e9,
        "detections": [{"label": "person", "score": 1, "box": [1, 2, 3, 4], "track": 7}],
    },
    "changes": [["new", STATE]],
    "checkpoint": {"time": 1, "packet": 1, "scene": ""},
    "objects": [STATE],
}
ODD_NUMBERS = [0, -1, 1, 0.001, 63, 97, 8193, 1e6, -1e6, 1e300, 2**64, float("nan")]
ODD_VALUES = st.sampled_from([None, True, "", "x\n", "end", [], {}, [[]], *ODD_NUMBERS])


@st.composite
def mutated(draw, value):
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 9)) == 5:
        return draw(ODD_VALUES)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = draw(mutated(value[key]))
    return copy


def publish(header):
    """The events of a report, and of its camera going offline."""
    events = []
    writer = SimpleNamespace(add=lambda pending: events.append(pending.event))
    emitter = CameraEmitter(CameraInfo("door", "source", ("person",), (), ("gate",)), events.append, writer)
    publisher = ReportPublisher(emitter, itertools.count(5000))
    publisher.publish(decode([json.dumps(header).encode(), b""])[0])
    publisher.end_objects()
    return events


def test_objects_get_the_daemons_ids():
    frame, new, end = publish(REPORT)
    assert frame["detections"][0]["track"] == new["id"] == end["id"] == 5000


@given(header=mutated(REPORT))
def test_a_mutated_report_is_refused_or_published(header):
    try:
        events = publish(header)
    except ProtocolError as error:
        assert "\n" not in str(error)
        return
    for event in events:
        SCHEMA.validate(json.loads(json.dumps(event, allow_nan=False)))


@pytest.mark.parametrize(
    "changes",
    [
        [["update", STATE]],
        [["new", STATE], ["new", STATE]],
        [["new", STATE | {"label": "ghost"}]],
        [["new", object_state(7, crossed=[("unknown", "in")])]],
    ],
)
def test_a_change_that_the_camera_cannot_have_caused_is_refused(changes):
    with pytest.raises(ProtocolError):
        publish(REPORT | {"changes": changes})


@pytest.mark.parametrize(
    "frames", [[], [b"{}"], [b"\xff", b""], [b"[" * 100_000, b""], [encode(Bye()), b"", b""]], ids=range(5)
)
def test_what_is_not_a_message_is_refused(frames):
    with pytest.raises(ProtocolError):
        decode(frames)
