"""When a camera is recorded, and the limits on memory and disk."""

import asyncio
import math
import os
import shutil
import threading
import time
from types import SimpleNamespace

import pytest

from sightd.daemon.clips import recorder as recorder_module
from sightd.daemon.clips import service as service_module
from sightd.daemon.clips.buffer import PacketBuffer
from sightd.daemon.clips.exports import ClipExports
from sightd.daemon.clips.library import ClipLibrary
from sightd.daemon.clips.packets import ClipPacket
from sightd.daemon.clips.recorder import ClipRecorder
from sightd.daemon.clips.retention import DISK_FULL
from sightd.daemon.clips.segments import SegmentWriter
from sightd.daemon.clips.settings import ClipSettings
from tests.support.clips import assert_plays, read_packets, store_clip
from tests.support.servers import wait_until

DAY_S = 86_400


@pytest.fixture
def recorded(monkeypatch):
    """The spans that are recorded of a camera with a keyframe every second, given (time, id, type, ...)."""

    def play(seconds, *events, mode="events", delay=0):
        clock = SimpleNamespace(monotonic=lambda: now, time=lambda: now)
        monkeypatch.setattr(recorder_module, "time", clock)
        recorder, times = ClipRecorder("door", ClipSettings()), []
        now = 0
        recorder.set_mode(mode)
        for now in range(seconds):
            recorder.buffer.add(ClipPacket(b"x", now, True), None, now)
            for moment, object_id, kind, *more in events:
                if moment + delay == now:
                    fields = {"id": object_id, "type": kind, "time": moment, "start_time": moment - 2}
                    recorder.on_object(fields | {"stationary": "stationary" in more})
            times += [packet.time for run in recorder.buffer.take() for packet in run.packets]
        assert times == sorted(set(times)), "video is written once, and in order"
        starts = [each for each in times if each - 1 not in times]
        return list(zip(starts, [each for each in times if each + 1 not in times], strict=True))

    return play


def test_video_runs_from_before_the_first_detection_until_after_the_end(recorded):
    assert recorded(100, (30, 1, "new"), (40, 1, "end")) == [(21, 45)]


def test_an_event_that_comes_late_still_gets_the_start_of_its_video(recorded):
    assert recorded(100, (30, 1, "new"), (40, 1, "end"), delay=10) == [(21, 55)]


@pytest.mark.parametrize(("mode", "spans"), [("always", [(0, 99)]), ("never", [])])
def test_a_camera_may_record_always_or_never(recorded, mode, spans):
    assert recorded(100, (30, 1, "new"), (40, 1, "end"), mode=mode) == spans


def test_overlapping_objects_share_video(recorded):
    events = (30, 1, "new"), (35, 2, "new"), (40, 1, "end"), (50, 2, "end"), (60, 3, "new"), (61, 3, "end")
    assert recorded(100, *events) == [(21, 66)]


def test_a_stationary_object_stops_the_recording_after_a_minute_until_it_moves(recorded):
    parks = (30, 1, "new"), (40, 1, "update", "stationary"), (70, 1, "update", "stationary")
    assert recorded(300, *parks, (200, 1, "update"), (210, 1, "end")) == [(21, 100), (193, 215)]
    assert recorded(300, *parks, (200, 1, "end", "stationary")) == [(21, 100)]


@pytest.mark.parametrize("wanted", [False, True])
@pytest.mark.parametrize("keyframe_interval", [10, 10**6])
def test_the_buffer_is_capped_whatever_the_keyframe_interval(keyframe_interval, wanted):
    buffer = PacketBuffer(history=1000, max_bytes=100_000)
    buffer.want(0, math.inf if wanted else -1)
    for number in range(2000):
        buffer.add(ClipPacket(bytes(1000), number / 10, number % keyframe_interval == 0), None, number / 10)
        assert buffer.size <= 100_000
    assert (buffer.lost_packets > 0) == wanted
    assert all(run.packets[0].is_keyframe for run in buffer.take())


def ages_in_days(folder):
    return [round((time.time() - each.start) / DAY_S) for each in ClipLibrary(folder).segments("door")]


def record(service, video):
    recorder = service.add_camera("door")
    recorder.buffer.want(0, math.inf)
    read_packets(video, recorder)
    return recorder


@pytest.mark.parametrize(
    ("limit", "left"), [("age", [9, 2, 1]), ("size", [2, 1]), ("clock jump", [11, 9, 2, 1])]
)
def test_retention_deletes_the_oldest(tmp_path, video, start_service, limit, left):
    for days in 11, 9, 2, 1:
        store_clip(tmp_path, "door", video, time.time() - days * DAY_S)
    size = ClipLibrary(tmp_path).segments("door")[0].path.stat().st_size
    options = {
        "age": {},
        "size": {"retention_gb": 2.5 * size / 1e9},
        "clock jump": {"age_cutoff": lambda _: None},
    }
    service = start_service(**options[limit])
    wait_until((tmp_path / "clips/margins.json").exists)
    assert ages_in_days(tmp_path) == left
    assert service.status()["bytes"] == size * len(left)
    assert len(list((tmp_path / "clips/door").iterdir())) == len(left)


def test_a_full_disk_loses_old_clips_then_new_ones_and_says_so(
    tmp_path, video, start_service, monkeypatch, caplog
):
    store_clip(tmp_path, "door", video, time.time() - DAY_S)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**12, free=400 * 10**6))
        service = start_service()
        wait_until(lambda: service.error)
        recorder = record(service, video)
        wait_until(lambda: service.status()["lost_packets"] == 10)
        assert ages_in_days(tmp_path) == []
        assert "nearly full" in service.status()["error"]
        assert not recorder.has_video()
    wait_until(recorder.has_video)
    read_packets(video, recorder)
    recorder.close()
    wait_until(lambda: any(each.is_finished for each in ClipLibrary(tmp_path).segments("door")))
    assert_plays(ClipLibrary(tmp_path).segments("door")[0].path)
    assert caplog.text.count("clips: the disk is nearly full, and") == 1
    assert f"video of door was lost: {DISK_FULL}" in service.status()["warnings"]


def test_a_folder_that_cannot_be_written_is_reported(tmp_path, video, start_service, caplog):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips/door").touch()
    service = start_service()
    record(service, video)
    wait_until(lambda: service.status()["lost_packets"] == 10)
    assert "clips: cannot write to" in caplog.text


def test_a_disk_that_hangs_blocks_no_camera_and_is_reported(video, start_service, monkeypatch):
    entered, released = threading.Event(), threading.Event()
    monkeypatch.setattr(SegmentWriter, "write", lambda *_: entered.set() or not released.wait(60))
    monkeypatch.setattr(service_module, "SLOW_DISK_S", 0.2)
    service = start_service()
    recorder = record(service, video)
    assert entered.wait(60)
    read_packets(video, recorder)
    recorder.on_object({"id": 1, "type": "new", "time": 0, "start_time": 0, "stationary": False})
    wait_until(lambda: service.status()["error"] == "the disk is too slow")
    released.set()
    wait_until(lambda: service.status()["error"] is None)


def test_copies_that_were_made_for_the_page_expire(tmp_path, start_service):
    folder = ClipLibrary(tmp_path).exports_folder
    folder.mkdir(parents=True)
    for name, age in ("old.mp4", 7200), ("new.mp4", 60):
        (folder / name).touch()
        os.utime(folder / name, (0, time.time() - age))
    start_service()
    wait_until((tmp_path / "clips/margins.json").exists)
    assert [path.name for path in folder.iterdir()] == ["new.mp4"]


def test_a_clip_for_the_page_stays_when_the_disk_is_at_its_reserve(
    tmp_path, video, start_service, monkeypatch
):
    def disk_usage(_):
        return SimpleNamespace(total=10**12, free=500 * 10**6 - sum(1 for _ in tmp_path.rglob(".exports/*")))

    store_clip(tmp_path, "door", video, time.time() - 60)
    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    exported = asyncio.run(ClipExports(tmp_path).get(ClipLibrary(tmp_path).find("door", 0, math.inf)))
    service = start_service()
    wait_until(lambda: service.status()["bytes"])
    assert_plays(exported.path)
    assert service.error is None


def test_an_idle_writer_is_woken_by_an_object(tmp_path, video, start_service, monkeypatch):
    monkeypatch.setattr(service_module, "IDLE_INTERVAL_S", 600)
    recorder = start_service().add_camera("door")
    wait_until((tmp_path / "clips/margins.json").exists)
    time.sleep(0.1)
    recorder.on_object({"type": "new", "id": 1, "time": 0, "start_time": 0, "stationary": False})
    read_packets(video, recorder)
    wait_until(lambda: ClipLibrary(tmp_path).segments("door"))
    recorder.close()
    wait_until(lambda: ClipLibrary(tmp_path).segments("door")[0].is_finished)
