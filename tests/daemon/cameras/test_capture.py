"""Capture from real files and servers, without detection."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from sightd.pipeline.video import VideoDecoder
from tests.support.cameras.viewer import Viewer, first_change
from tests.support.clips import VIDEO_FIXTURES, write_clip
from tests.support.servers import free_port


def images(count, width=64):
    noise = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (48, width, 3), np.uint8), (0, 0), 1)
    return [np.roll(noise, step, axis=1) for step in range(count)]


def before_each_decode(monkeypatch, action):
    decode = VideoDecoder.decode

    def patched(decoder, packet):
        action(packet)
        return decode(decoder, packet)

    monkeypatch.setattr(VideoDecoder, "decode", patched)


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


def test_a_truncated_file_is_reported_once_however_often_it_loops(tmp_path, caplog):
    path = shutil.copy(VIDEO_FIXTURES / "truncated.mp4", tmp_path)
    Viewer(path, lambda viewer: len(viewer.changes) == 3, repeat=True)
    assert caplog.text.count("truncated.mp4 is damaged") == 1


@pytest.mark.parametrize(("codec", "max_decoded"), [("libx264", 20), ("mjpeg", 9)])
def test_fps_skips_frames_and_decodes_no_more_than_it_must(tmp_path, monkeypatch, codec, max_decoded):
    sizes = []
    before_each_decode(monkeypatch, lambda packet: sizes.append(packet.size))
    viewer = Viewer(write_clip(tmp_path / "a.mkv", images(20), codec), fps=3)
    assert 5 <= len(viewer.frames) <= 8
    assert len(viewer.frames) + sum(viewer.counts.values()) == 20
    assert np.count_nonzero(sizes) <= max_decoded


def test_slow_decoding_is_measured_and_skips_to_a_keyframe(tmp_path, monkeypatch, rtsp_server):
    before_each_decode(monkeypatch, lambda _: time.sleep(0.3))
    rtsp_server.publish(write_clip(tmp_path / "a.mp4", images(20), gop=5))
    viewer = Viewer(rtsp_server.url(), lambda viewer: len(viewer.captured) >= 22)
    steps = np.diff([frame.number for frame in viewer.frames])
    after_skips = [viewer.frames[index + 1] for index in np.flatnonzero(steps > 3)]
    assert after_skips
    assert all(frame.picture.key_frame for frame in after_skips)
    assert 0.5 < max(viewer.lags) < 5
    assert viewer.counts["dropped"]


@pytest.mark.parametrize(
    ("codec", "fault"), [("libx264", "lose"), ("libx264", "garble"), ("libx265", "lose")]
)
def test_frames_after_a_bad_packet_are_decoded_and_marked_until_the_next_keyframe(tmp_path, codec, fault):
    viewer = Viewer(write_clip(tmp_path / "a.mp4", images(16), codec, gop=13, **{fault: [9]}))
    damaged = {round(each.frame.picture.time * 10): each.damaged for each in viewer.captured}
    assert {number for number in damaged if damaged[number]} - {9} == damaged.keys() & {10, 11, 12} != set()
    assert max(damaged) == 15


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


def test_no_more_cameras_decode_at_once_than_there_are_cores(tmp_path, monkeypatch):
    clip, cores = write_clip(tmp_path / "a.mp4", images(2)), len(os.sched_getaffinity(0))
    decoding, counts = [], []

    def slowly(packet):
        decoding.append(packet)
        counts.append(len(decoding))
        time.sleep(0.1)
        decoding.pop()

    before_each_decode(monkeypatch, slowly)
    with ThreadPoolExecutor(cores + 2) as threads:
        assert all(viewer.frames for viewer in threads.map(Viewer, [clip] * (cores + 2)))
    assert max(counts) <= cores
