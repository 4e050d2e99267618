"""On the demo's street, looped, and on a simulated clock."""

from functools import cache
from importlib.resources import files
from itertools import islice

import av
import cv2
import numpy as np
import pytest

from sightd.pipeline.tamper.detector import ADOPT_AFTER_S, TamperDetector
from sightd.pipeline.video import read_video
from tests.support import tampering
from tests.support.tampering import HARMLESS, TAMPERING, with_caption, with_noise


@pytest.fixture(autouse=True)
def one_thread():
    """As in the daemon. On pictures this small, more only spin."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    yield
    cv2.setNumThreads(threads)


@cache
def street():
    frames = islice(read_video(files("sightd.daemon") / "assets" / "demo.mp4"), 0, 70, 10)
    return [cv2.cvtColor(frame.colour(2), cv2.COLOR_BGR2GRAY) for frame in frames]


def simulated(change):
    return change(np.random.default_rng(0), street()[0].shape)


class Camera:
    def __init__(self, lead_in=20):
        self.detector, self.time, self.count = TamperDetector(), 0, 0
        assert self.show(lead_in) == []

    def show(self, seconds, alter=lambda picture, _: picture, interval=1, keyframe_interval=1):
        """The states that are reported, each with the seconds until then."""
        changes = []
        for elapsed in range(0, seconds, interval):
            self.time, self.count = self.time + interval, self.count + 1
            picture = with_caption(alter(street()[self.count % len(street())], elapsed), self.time)
            if change := self.detector.update(picture, self.time, self.time // keyframe_interval):
                changes.append((change.state, elapsed))
        return changes


@pytest.mark.parametrize("change", TAMPERING)
def test_tampering_is_reported_once_after_30_seconds_and_once_when_it_ends(change):
    camera = Camera()
    [(state, seconds)] = camera.show(60, simulated(change))
    assert state == TAMPERING[change] or (change, state) == (tampering.cloth, "turned")
    assert 30 <= seconds <= 31
    assert camera.detector.is_good_picture == (state == "frozen")
    assert [state for state, _ in camera.show(10)] == ["clear"]


@pytest.mark.parametrize("change", HARMLESS)
def test_a_harmless_change_and_its_end_are_not_reported(change):
    camera = Camera()
    assert camera.show(400, simulated(change), interval=4) == []
    assert camera.show(60, interval=4) == []


def test_short_covers_do_not_add_up_and_a_glimpse_does_not_end_a_long_one():
    camera, cover = Camera(), simulated(tampering.hand_or_paper)
    assert [camera.show(25, cover) + camera.show(4) for _ in range(3)] == [[]] * 3
    assert camera.show(20, cover) + camera.show(1) + camera.show(20, cover) == [("covered", 9)]
    assert camera.show(3) + camera.show(40, cover) == []


def test_a_view_that_keeps_coming_back_is_not_lost():
    camera, turned = Camera(), simulated(tampering.twist)
    assert camera.show(60, lambda picture, seconds: turned(picture, 0) if seconds % 3 else picture) == []


def test_an_outage_does_not_count_as_time_covered():
    camera, cover = Camera(), simulated(tampering.black_cover)
    camera.show(5, cover)
    camera.time += 3600
    assert camera.show(10, cover) == []


def test_a_camera_that_stays_turned_is_guarded_from_there_but_a_cover_is_never_adopted():
    camera, turned = Camera(), simulated(tampering.pan_or_tilt)
    changes = camera.show(int(ADOPT_AFTER_S) + 120, turned, interval=10)
    assert [state for state, _ in changes] == ["turned", "adopted"]
    changes = camera.show(int(ADOPT_AFTER_S) + 120, simulated(tampering.hand_or_paper), interval=10)
    assert [state for state, _ in changes] == ["covered"]


def test_a_room_that_is_black_all_night_is_reported_only_on_the_first():
    camera, black = Camera(), simulated(tampering.black_cover)
    assert [state for state, _ in camera.show(3700, black, 10) + camera.show(60)] == ["covered", "clear"]
    assert camera.show(100, black, 10) + camera.show(60, interval=10) == []


def test_a_camera_that_starts_in_the_dark_is_guarded_once_it_sees():
    camera, black = Camera(lead_in=0), simulated(tampering.black_cover)
    assert camera.show(60, black, 5) + camera.show(200, interval=5) == []
    assert camera.show(40, simulated(tampering.twist)) == [("turned", 30)]


@pytest.mark.parametrize("keyframe_interval", [2, 45])
def test_a_still_scene_that_the_encoder_repeats_between_keyframes_is_not_frozen(keyframe_interval):
    def repeated(_, seconds):
        return with_noise(np.random.default_rng(seconds // keyframe_interval), street()[0], 0.5)

    assert Camera().show(200, repeated, keyframe_interval=keyframe_interval) == []


def test_a_still_recording_that_loops_is_not_frozen():
    assert (
        Camera().show(90, lambda _, seconds: with_noise(np.random.default_rng(seconds % 7), street()[0], 0.5))
        == []
    )


def test_a_source_that_has_only_ever_shown_one_picture_is_not_frozen():
    assert Camera(lead_in=0).show(60, simulated(tampering.freeze)) == []


def test_a_frozen_sensor_is_found_through_an_encoder():
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = street()[0].shape
    encoder.pix_fmt, encoder.gop_size, encoder.options = (
        "yuv420p",
        10,
        {"preset": "veryfast", "tune": "zerolatency"},
    )
    decoder = av.CodecContext.create("h264", "r")

    def encoded(picture, _):
        for _ in range(5):
            [packet] = encoder.encode(av.VideoFrame.from_ndarray(picture, "gray").reformat(format="yuv420p"))
            [frame] = decoder.decode(packet)
        return frame.to_ndarray(format="gray")

    camera = Camera(lead_in=0)
    assert camera.show(10, encoded, keyframe_interval=2) == []
    changes = camera.show(50, lambda _, seconds: encoded(street()[0], seconds), keyframe_interval=2)
    assert [state for state, _ in changes] == ["frozen"]


@pytest.mark.parametrize("change", [tampering.hand_or_paper, tampering.freeze])
def test_after_a_restart_it_stays_tampered_with_until_the_view_is_back(change):
    camera = Camera(lead_in=0)
    camera.detector = TamperDetector.resume(TAMPERING[change], street()[0])
    assert camera.show(60, simulated(change)) == []
    assert [state for state, _ in camera.show(10)] == ["clear"]


@pytest.mark.parametrize("shape", [(1, 1), (9, 2000), (2160, 3840)])
def test_any_size_is_taken(shape):
    detector = TamperDetector()
    assert [detector.update(np.zeros(shape, np.uint8), 10 * step, step) for step in range(5)] == [None] * 5
