from importlib.resources import files

import numpy as np
import pytest

from sightd.models.errors import SightdError
from sightd.pipeline import track
from tests.support.clips import pacing, scene, write_clip

DEMO = files("sightd.daemon") / "assets" / "demo.mp4"


def test_every_object_of_a_video_starts_and_ends_and_crossings_are_counted():
    events = list(track(DEMO, lines={"gate": [(0.5, 0), (0.5, 1)]}, aspect="4:3"))
    started, ended = ({each["id"] for each in events if each["type"] == kind} for kind in ("new", "end"))
    assert started == ended
    assert 6 <= len(started) <= 10
    assert [each["time"] for each in events] == sorted(each["time"] for each in events)
    assert any(each["crossed"] for each in events)


def test_a_camera_on_its_side_at_two_frames_a_second(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", [np.rot90(image).copy() for image in [scene()] * 10 + pacing()])
    new, *_, end = track(clip, min_size=80, rotate=90, fps=2)
    x1, y1, x2, y2 = new["box"]
    assert (new["type"], end["id"]) == ("new", new["id"])
    assert abs((y1 + y2) / 2 - 120) < 15
    assert y2 - y1 > 2 * (x2 - x1)
    assert new["frame"] % 5 == end["frame"] % 5 == 3  # after the first, at 0.3 s, 0.8 s and so on


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rotate": 45}, "rotate.*90, 180 or 270"),
        ({"fps": 0}, "fps"),
        ({"aspect": -1}, "width:height"),
        ({"lines": {"gate": [(0, 0), (640, 480)]}}, "fractions of the frame"),
        ({"threshold": {"persn": 0.9}}, "did you mean"),
        ({"zones": {"a": {"points": [(0, 0), (1, 0), (1, 1)], "labels": ["car"]}}}, "labels of a"),
        ({"galleries": "missing.gallery"}, "missing.gallery"),
    ],
)
def test_a_bad_argument_is_refused_before_the_first_event(arguments, message):
    with pytest.raises(SightdError, match=message):
        track(DEMO, **arguments)


def test_a_url_is_refused_without_showing_it():
    with pytest.raises(SightdError, match="reads files") as refusal:
        track("rtsp://user:secret@127.0.0.1/stream")
    assert "secret" not in str(refusal.value)
