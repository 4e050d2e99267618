"""Capture from real files and servers, without detection."""

import time
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from sightd.daemon.cameras import capture
from sightd.daemon.cameras.connection import Connection
from sightd.daemon.cameras.sources import Source
from tests.support.cameras.viewer import Viewer, first_change
from tests.support.clips import write_clip
from tests.support.servers import free_port


def images(count, width=64):
    noise = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (48, width, 3), np.uint8), (0, 0), 1)
    return [np.roll(noise, step, axis=1) for step in range(count)]


def test_a_file_plays_in_real_time(tmp_path):
    viewer = Viewer(write_clip(tmp_path / "a.mp4", images(8)))
    assert [frame.number for frame in viewer.frames] == list(range(8))
    assert viewer.frames[-1].time - viewer.frames[0].time > 0.4
    assert viewer.changes == ["h264 64x48"]


def test_numbers_and_times_go_on_through_a_loop(tmp_path):
    viewer = Viewer(
        write_clip(tmp_path / "a.mp4", images(3)), lambda each: len(each.captured) >= 8, repeat=True
    )
    assert all(np.diff([frame.number for frame in viewer.frames]) > 0)
    assert all(np.diff([frame.time for frame in viewer.frames]) > 0)


def test_aspect_serves_a_stream_that_states_none(tmp_path):
    frame = Viewer(write_clip(tmp_path / "a.mp4", images(1)), aspect=2).frames[0]
    assert (frame.luma.shape, frame.source_size) == ((48, 96), (64, 48))


@pytest.mark.parametrize(("codec", "max_decoded"), [("libx264", 20), ("mjpeg", 9)])
def test_fps_skips_frames_and_decodes_no_more_than_it_must(tmp_path, codec, max_decoded):
    viewer = Viewer(write_clip(tmp_path / "a.mkv", images(20), codec), fps=3)
    assert 5 <= len(viewer.frames) <= 8
    assert len(viewer.frames) + viewer.progress.skipped == 20
    assert len(viewer.progress.seconds["decode"]) <= max_decoded


@pytest.mark.parametrize(
    ("codec", "fault"), [("libx264", "lose"), ("libx264", "garble"), ("libx265", "lose")]
)
def test_frames_after_a_bad_packet_are_decoded_and_marked_until_the_next_keyframe(tmp_path, codec, fault):
    viewer = Viewer(write_clip(tmp_path / "a.mp4", images(16), codec, gop=13, **{fault: [9]}))
    damaged = {round(each.packet.pts * 10): each.is_damaged for each in viewer.captured}
    assert {number for number in damaged if damaged[number]} - {9} == damaged.keys() & {10, 11, 12} != set()
    assert max(damaged) == 15


def test_reading_pauses_while_packets_are_not_needed_but_not_past_the_time_given(tmp_path, monkeypatch):
    pauses, times = [], iter([None, 1000, 0.25, 0])
    monkeypatch.setattr(capture, "time", SimpleNamespace(sleep=pauses.append))
    with Connection(Source.parse(str(write_clip(tmp_path / "a.mp4", images(4))))) as connection:
        packets = ((each, n / 10, 0.1) for n, (each, _, _) in enumerate(connection.packets(real_time=False)))
        capture.Capture(lambda _: next(times)).consume(connection, packets)
    assert pauses == pytest.approx([capture.MAX_PAUSE_S, 0.05])


def test_retries_back_off():
    started = time.monotonic()
    viewer = Viewer(f"rtsp://127.0.0.1:{free_port()}/cam", lambda viewer: len(viewer.changes) == 4)
    assert viewer.changes == ["connection refused"] * 4
    assert time.monotonic() - started > 0.25 + 0.5 + 1


def test_a_webcam_that_is_not_plugged_in_is_offline():
    assert first_change("/dev/video987") == "no such file or directory"


def test_frames_past_the_limit_are_refused(tmp_path):
    viewer = Viewer(write_clip(tmp_path / "a.mkv", images(1, width=8200), "mjpeg"))
    assert viewer.changes == ["frames of 8200x48 are larger than the limit of 8192x4320"]
