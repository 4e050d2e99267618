"""Recording around the clock: what is deleted first, what survives, and why a time has no video."""

import math
import shutil
import time
from contextlib import closing
from itertools import pairwise
from types import SimpleNamespace

import pytest

from sightd.daemon.clips import buffer as buffer_module
from sightd.daemon.clips import history as history_module
from sightd.daemon.clips import segments
from sightd.daemon.clips.gaps import find_gaps, why_no_clip
from sightd.daemon.clips.history import Condition, HistoryWriter, Period, read_history
from sightd.daemon.clips.library import ClipLibrary, segment_name
from sightd.daemon.clips.packets import ClipPacket
from sightd.daemon.clips.recorder import ClipRecorder
from sightd.daemon.clips.settings import ClipSettings
from sightd.daemon.config import load_config
from sightd.models.errors import SightdError
from tests.support.clips import assert_plays, read_packets, scene, write_clip
from tests.support.servers import wait_until

HOUR_S = 3600
NOW = round(time.time())


def ago(hours):
    return NOW - hours * HOUR_S


@pytest.fixture
def library(tmp_path):
    (tmp_path / "clips").mkdir()
    return ClipLibrary(tmp_path)


def store(library, *hours_ago):
    """An hour of video, of 1000 bytes, from each of these times."""
    for hours in hours_ago:
        path = library.new_segment("door", ago(hours)).path
        path.with_name(segment_name(ago(hours), ago(hours - 1))).write_bytes(bytes(1000))


def note(library, *periods):
    with closing(HistoryWriter(library.folder)) as history:
        for state, since, until, *detail in periods:
            history.add("door", Period(state, next(iter(detail), None), ago(since), ago(until)))


def stored(library):
    return [round((NOW - each.start) / HOUR_S) for each in library.segments("door")]


def gaps(library, since, until):
    spans = library.spans("door", ago(since), ago(until))
    found = find_gaps(library, "door", spans, ago(since), ago(until))
    return [(round((NOW - gap.start) / HOUR_S), round((NOW - gap.end) / HOUR_S), gap.reason) for gap in found]


def settled(service):
    wait_until(lambda: service.status()["bytes"] is not None)
    return service


@pytest.mark.parametrize(
    ("settings", "left"),
    [
        ({}, [300, 100, 50, 40, 30, 20]),
        ({"continuous_days": 1}, [300, 100, 30, 20]),
        ({"continuous_days": 20}, [310, 300, 290, 100, 90, 50, 40, 30, 20]),
        ({"retention_days": 1}, [300, 20]),
        ({"retention_gb": 4500e-9}, [300, 100, 30, 20]),
        ({"retention_gb": 2500e-9}, [300, 30]),
        ({"retention_gb": 1e-9}, [300]),
    ],
)
def test_video_without_an_object_goes_first_and_kept_video_never(library, start_service, settings, left):
    store(library, 310, 300, 290, 100, 90, 50, 40, 30, 20)
    note(library, ("always", 400, 0), *(("object", at - 0.4, at - 0.5) for at in (310, 300, 100, 30)))
    service = settled(start_service(kept=lambda: {"door": [(ago(299.6), ago(299.5))]}, **settings))
    assert stored(library) == left
    status = service.status()
    assert (status["bytes"], status["kept_bytes"]) == (1000 * len(left), 1000)
    assert any("kept video fills clips.retention_gb" in each for each in status["warnings"]) == (
        left == [300]
    )


def test_a_full_disk_takes_video_without_an_object_first(library, start_service, monkeypatch):
    def disk_usage(_):
        return SimpleNamespace(total=10**12, free=500_000_000 + 2500 - 1000 * len(stored(library)))

    store(library, 50, 40, 30, 20)
    note(library, ("always", 400, 0), ("object", 49.6, 49.5))
    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    assert settled(start_service()).error is None
    assert stored(library) == [50, 20]


def test_nothing_is_deleted_while_it_is_unknown_what_is_kept(library, start_service):
    def unreadable():
        raise SightdError("events.db is damaged")

    store(library, 300)
    service = start_service(kept=unreadable)
    wait_until(
        lambda: service.status()["warnings"] == ["old video is not being deleted: events.db is damaged"]
    )
    assert stored(library) == [300]


def test_a_damaged_history_is_replaced_and_costs_no_video(library, start_service):
    store(library, 300, 100)
    (library.folder / "history.db").write_bytes(b"junk" * 1000)
    service = start_service()
    service.add_camera("door")
    settled(service)
    assert stored(library) == [100]


def test_every_gap_has_its_reason(library, start_service):
    store(library, 99, 98, 20, 19, 18, 12, 5)
    note(
        library,
        ("always", 99, 97),
        ("always", 20, 16.999),
        ("offline", 16.999, 14, "connection refused"),
        ("failed", 14, 13, "the disk is full"),
        ("events", 13, 9),
        ("never", 7, 6),
        ("clock", 6, 5),
        ("always", 5, 4),
    )
    service = settled(start_service())
    library.segments("door")[1].path.unlink()
    assert gaps(library, 101, 2) == [
        (101, 99, "unknown"),
        (99, 97, "expired"),
        (97, 20, "stopped"),
        (19, 18, "deleted"),
        (17, 14, "offline"),
        (14, 13, "failed"),
        (13, 12, "not_recorded"),
        (11, 9, "not_recorded"),
        (9, 7, "stopped"),
        (7, 6, "not_recorded"),
        (6, 5, "clock"),
        (4, 2, "stopped"),
    ]
    assert gaps(library, -1, -2) == []
    wait_until(lambda: service.status()["bytes"] == 4000)


def test_the_nearest_video_is_by_its_closest_edge(library):
    store(library, 900, 30, 29, 28, 27, 23)
    assert library.nearest("door", ago(25.5), ago(25.4)) == (ago(30), ago(26))
    assert library.nearest("door", ago(25), ago(23.5)) == (ago(23), ago(22))
    assert library.nearest("door", ago(700), ago(699)) == (ago(900), ago(899))
    assert library.nearest("shed", 0, math.inf) is None


@pytest.mark.parametrize(
    ("hours", "fields", "reason"),
    [
        (300, {}, "has expired"),
        (9, {"interrupted": True}, "sightd was killed"),
        (9, {}, "sightd did not delete them"),
        (4, {"clip": False}, "offline (wrong password)"),
        (9, {"clip": False}, "was not recording"),
    ],
)
def test_an_object_without_a_clip_gets_the_true_reason(library, start_service, hours, fields, reason):
    store(library, 300)
    note(library, ("events", 400, 5), ("offline", 5, 3, "wrong password"))
    settled(start_service())
    event = {"camera": "door", "start_time": ago(hours), "end_time": ago(hours) + 1, "clip": True}
    assert reason in why_no_clip(library, event | fields)


def test_the_history_follows_a_camera_its_objects_and_the_clock(library, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: running, time=lambda: 1000 + running + step)
    monkeypatch.setattr(history_module, "time", clock)
    running = step = 0
    with closing(HistoryWriter(library.folder)) as history:
        for running in range(61):
            step = 500 * (running >= 50)
            condition = Condition("always", None, 993 + running if 20 <= running < 30 else None)
            history.update({"door": Condition("offline", "refused") if running < 10 else condition})
        history.update({})
    assert read_history(library.folder, "door", 0, math.inf).periods == [
        ("offline", "refused", 1000, 1010),
        ("always", None, 1010, 1050),
        ("object", None, 1013, 1030),
        ("clock", None, 1050, 1550),
        ("always", None, 1550, 1560),
    ]


def test_what_happens_while_the_history_cannot_be_written_is_added_later(tmp_path):
    with closing(HistoryWriter(tmp_path / "clips")) as history:
        for condition in Condition("failed", "the disk is full"), Condition("always"):
            with pytest.raises(SightdError, match="cannot write"):
                history.update({"door": condition})
        (tmp_path / "clips").mkdir()
        history.update({})
    periods = read_history(tmp_path / "clips", "door", 0, math.inf).periods
    assert [each.state for each in periods] == ["failed", "always"]


@pytest.mark.parametrize(
    ("line", "is_on"), [('record = "always"', True), ('record = "never"', False), ("", False)]
)
def test_asking_a_camera_to_record_turns_clips_on(tmp_path, line, is_on):
    (tmp_path / "a.toml").write_text(f'[cameras.door]\nsource = "rtsp://192.0.2.10/a"\n{line}')
    assert (load_config(tmp_path / "a.toml").clips is not None) == is_on


def record_always(service):
    recorder = service.add_camera("door")
    recorder.set_mode("always")
    return recorder


def test_the_days_that_fit_follow_from_the_bit_rate(tmp_path, library, start_service, caplog):
    service = settled(start_service(retention_gb=0.1))
    assert service.status()["days_that_fit"] is None
    video = write_clip(tmp_path / "a.mp4", [scene()] * 100)
    read_packets(video, record_always(service))
    expected = 1e8 / (video.stat().st_size * 8640)
    wait_until(lambda: service.status()["days_that_fit"] == pytest.approx(expected, rel=0.1))
    assert not caplog.text


def test_recording_goes_on_when_the_whole_folder_is_deleted_by_hand(video, library, start_service):
    service = settled(start_service())
    recorder = record_always(service)
    read_packets(video, recorder)
    wait_until(lambda: library.segments("door"))
    library.folder.rename(library.folder.with_name("trash"))
    read_packets(video, recorder)
    wait_until(lambda: any("has been deleted" in each for each in service.status()["warnings"]))
    read_packets(video, recorder)
    wait_until(lambda: service.error is None)
    recorder.close()
    wait_until(lambda: any(each.is_finished for each in library.segments("door")))
    assert_plays(library.segments("door")[0].path)


def test_video_that_no_file_can_start_with_is_reported_as_lost(video, start_service, monkeypatch):
    service = start_service()
    recorder = record_always(service)
    read_packets(video, recorder)
    stream_format = recorder.buffer.format
    recorder.end_stream()
    wait_until(lambda: service.status()["bytes"])
    monkeypatch.setattr(buffer_module, "MAX_KEYFRAME_WAIT_S", 0)
    recorder.buffer.add(ClipPacket(b"no keyframe", 0, False), stream_format, time.monotonic())
    wait_until(
        lambda: (
            "video of door was lost: the camera sends keyframes too rarely" in service.status()["warnings"]
        )
    )
    damaged = type(stream_format)(stream_format.video, None, None, None, None)
    recorder.buffer.add(ClipPacket(b"damaged", 0, True), damaged, time.monotonic())
    wait_until(lambda: service.status()["lost_packets"] == 2)
    wait_until(lambda: not recorder.has_video())
    assert "could not be decoded" in service.error


@pytest.mark.parametrize(
    ("lateness", "step", "stretches"),
    [
        (lambda second: 5 * (second == 20), 0, 1),  # the link pauses
        (lambda second: 0.01 * second, 0, 1),  # the camera's clock is slow
        (lambda second: -0.01 * second, 0, 1),
        (lambda _: 0, 7200, 2),
        (lambda _: 0, -7200, 2),
    ],
)
def test_only_a_jump_of_the_clock_parts_two_segments(video, library, monkeypatch, lateness, step, stretches):
    recorder = ClipRecorder("door", ClipSettings())
    recorder.set_mode("always")
    read_packets(video, recorder)
    [run] = recorder.buffer.take()
    clock = SimpleNamespace(monotonic=lambda: second, time=lambda: NOW + second + step * (second >= 200))
    monkeypatch.setattr(segments, "time", clock)
    monkeypatch.setattr(segments, "SEGMENT_S", 0.5)
    writer = segments.SegmentWriter("door", library, set())
    for second in range(300):
        packets = [packet._replace(time=packet.time + second) for packet in run.packets]
        assert writer.write([run._replace(gop=second, packets=packets, clock_offset=lateness(second))]) == 0
    writer.close()
    found = library.segments("door")
    assert len(found) == 300
    assert sum(a.end != b.start for a, b in pairwise(found)) == stretches - 1
    assert any(each.start == pytest.approx(NOW + step + 299 + lateness(299), abs=0.5) for each in found)
    assert len(writer.clock_gaps) == (step > 0)
