"""Idle decoding on real streams, with a scene whose motion is a matter of brightness."""

import numpy as np
import pytest

from sightd.daemon.workers.decoding import StreamDecoder
from sightd.pipeline.video import read_video
from sightd.pipeline.video_damage import CorruptionDetector
from sightd.pipeline.video_settings import VideoSettings
from tests.support.cameras.viewer import BusyScene, decode
from tests.support.clips import ENCODER_OPTIONS, write_clip
from tests.support.worker_rig import START, packets_of

X264, X265 = ENCODER_OPTIONS["libx264"], ENCODER_OPTIONS["libx265"]
ENCODINGS = {
    "h264": ("libx264", X264),
    "h264 with B-frames": ("libx264", {"x264-params": "scenecut=0:bframes=3:b-adapt=0"}),
    "h265": ("libx265", X265 | {"x265-params": X265["x265-params"] + ":open-gop=0"}),
    "h265 with open GOPs": (
        "libx265",
        X265 | {"x265-params": "log-level=none:scenecut=0:bframes=2:pools=none"},
    ),
}


class DarkScene(BusyScene):
    """It is still while it is dark."""

    is_still = True

    def has_changed(self, luma):
        return luma.max() > 150


def clip(path, codec="libx264", options=None, gop=10, arrives=34, leaves=52):
    images = [np.full((48, 64, 3), 40, np.uint8) for _ in range(80)]
    for number in range(arrives, leaves):
        images[number][10:30, number - 30 : number - 20] = 255
    return write_clip(path / "a.mp4", images, codec, gop, options=options)


def play(packets, idle_interval=1.25):
    scene, frames = DarkScene(), []
    decoder = StreamDecoder(scene)
    decoder.configure(VideoSettings(), idle_interval)
    for packet in packets:
        for each in decode(decoder, packet):
            scene.is_still = not scene.has_changed(each.frame.luma)
            frames.append(each)
    return frames, decoder


def numbers(frames):
    return [round((each.frame.time - START) * 10) for each in frames]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_frame_since_the_last_still_keyframe_is_decoded_exactly(tmp_path, encoding):
    video = clip(tmp_path, *ENCODINGS[encoding])
    frames, decoder = play(packets_of(video))
    seen = numbers(frames)
    assert seen == sorted(set(seen))
    assert set(range(30, 53)) <= set(seen)
    assert not set(range(21, 28)) & set(seen)
    assert not any(each.is_damaged for each in frames)
    originals = list(read_video(video))
    assert all(
        np.array_equal(each.frame.luma, originals[n].luma) for n, each in zip(seen, frames, strict=True)
    )
    assert len(decoder.progress.seconds["decode"]) < 70


def test_every_frame_is_counted_once_and_keeps_its_number(tmp_path):
    frames, decoder = play(packets_of(clip(tmp_path)))
    assert [each.frame.number for each in frames] == numbers(frames)
    assert len(frames) + decoder.progress.skipped == 80


def test_what_comes_just_before_the_stream_ends_is_seen(tmp_path):
    frames, _ = play(packets_of(clip(tmp_path, arrives=73, leaves=80)))
    assert numbers(frames)[-11:] == [60, *range(70, 80)]


@pytest.mark.parametrize(
    ("arguments", "idle_interval"),
    [
        pytest.param({}, 0, id="turned off"),
        pytest.param({"gop": 20}, 1.25, id="keyframes too far apart"),
        pytest.param(
            {"options": {"x264-params": "intra-refresh=1:bframes=0:scenecut=0"}}, 1.25, id="intra refresh"
        ),
    ],
)
def test_all_frames_are_decoded_where_keyframes_will_not_do(tmp_path, arguments, idle_interval):
    frames, _ = play(packets_of(clip(tmp_path, **arguments)), idle_interval)
    assert numbers(frames) == list(range(80))


def test_a_keyframe_that_is_overdue_ends_idling(tmp_path):
    packets = packets_of(clip(tmp_path, arrives=43, leaves=46))
    unmarked = [each._replace(header=each.header._replace(is_keyframe=False)) for each in packets[31:60]]
    frames, decoder = play(packets[:31] + unmarked)
    assert numbers(frames)[-30:] == list(range(30, 60))
    assert decoder.keyframe_interval == pytest.approx(2.9)


def test_a_skip_of_minutes_is_not_taken_for_video_that_cannot_be_decoded(tmp_path):
    packets = packets_of(clip(tmp_path, *ENCODINGS["h264 with B-frames"]))
    later = [
        each._replace(header=header._replace(time=header.time + 100, arrived_at=header.arrived_at + 100))
        for each in packets[50:]
        for header in [each.header]
    ]
    frames, _ = play(packets[:15] + later, idle_interval=0)
    assert numbers(frames)[-30:] == list(range(1050, 1080))


@pytest.mark.parametrize("encoding", ["h264", "h265"])
def test_a_stream_joined_between_keyframes_starts_at_the_next(tmp_path, encoding):
    frames, _ = play(packets_of(clip(tmp_path, *ENCODINGS[encoding]))[5:], idle_interval=0)
    assert numbers(frames) == list(range(10, 80))


def damaged(times, corrupt=()):
    detector = CorruptionDetector()
    return [n for n in times if detector.check(n / 10, keyframe=n % 20 == 0, corrupt=n in corrupt)]


def test_damage_lasts_until_the_next_keyframe():
    assert damaged(range(40), corrupt=[17]) == [17, 18, 19]
    assert damaged([n for n in range(40) if n != 16]) == [17, 18, 19]


def test_a_variable_frame_rate_is_not_damage():
    assert damaged([0, 1, 2, 5, 6, 9, 13, 14, 15, 19]) == []
