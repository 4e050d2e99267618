"""Clips of a real RTSP camera, from the daemon to `sightd events clip`."""

import json
import time

import av
import numpy as np
import pytest

from sightd.daemon.clips.library import ClipLibrary
from sightd.pipeline.video import read_video
from tests.support.clips import B_FRAMES, assert_plays, pacing, scene, store_clip, write_clip
from tests.support.servers import sightd

CONFIG = "min_size = 80\nworkers.count = 1\nclips = {{ before = 2, after = 1 }}\n[cameras.door]\n{}"


def shows_someone(frame):
    return np.count_nonzero(frame.luma < 100) > 0.005 * frame.luma.size


def test_an_objects_clip_has_the_whole_visit_from_the_main_stream(
    tmp_path, rtsp_server, start_daemon, subscribe
):
    def visit(size):
        return [scene(size=size)] * 50 + pacing(size)[:30] + [scene(size=size)] * 30

    sound = ["-f", "lavfi", "-i", "sine=r=16000", "-af", "arealtime", "-c:v", "copy", "-c:a", "aac"]
    sub, main = write_clip(tmp_path / "a.mp4", visit((320, 240))), tmp_path / "b.mp4"
    write_clip(main, visit((640, 480)), options=B_FRAMES)
    sources = f'source = "{rtsp_server.url("sub")}"\nrecord_source = "{rtsp_server.url("main")}"'
    daemon = start_daemon(config=CONFIG.format(sources))
    subscriber = subscribe(daemon.events)
    daemon.wait_until(lambda: daemon.metric("sightd_workers"), timeout=150)
    rtsp_server.publish(main, "main", sound)
    rtsp_server.publish(sub, "sub")
    online = subscriber.wait_for(type="online")
    daemon.wait_until(lambda: daemon.metric("sightd_clips_buffered_bytes"))
    ready_at = max(online["time"], time.time())
    while (end := subscriber.wait_for(type="end"))["start_time"] < ready_at + 3:
        pass
    assert end["clip"]
    library = ClipLibrary(daemon.state_dir)
    daemon.wait_until(lambda: library.for_object(end).end >= end["end_time"] + 1)

    assert daemon.ask("events", "clip", end["id"], "--out", tmp_path / "out.mp4").returncode == 0
    video, audio = assert_plays(tmp_path / "out.mp4")
    assert (video["width"], audio["codec_name"]) == (640, "aac")
    frames = list(read_video(tmp_path / "out.mp4"))
    visible = [frame.time for frame in frames if shows_someone(frame)]
    assert len(visible) == 30
    assert visible[0] >= 2
    assert np.diff(visible) == pytest.approx(0.1, abs=0.01)


def test_after_kill_9_all_but_the_last_two_seconds_play(tmp_path, rtsp_server, start_daemon, subscribe):
    rtsp_server.publish(write_clip(tmp_path / "a.mp4", pacing(), "libx265"))
    daemon = start_daemon(config=CONFIG.format(f'source = "{rtsp_server.url()}"'))
    new = subscribe(daemon.events).wait_for(type="new", timeout=150)
    time.sleep(3)
    killed_at = time.time()
    daemon.kill()
    segment = ClipLibrary(daemon.state_dir).segments("door")[-1]
    assert segment.start + int(assert_plays(segment.path)[0]["nb_read_frames"]) / 10 > killed_at - 2
    assert daemon.ask("events", "clip", new["id"], "--out", tmp_path / "out.mp4", "--h264").returncode == 0
    assert assert_plays(tmp_path / "out.mp4")[0]["codec_name"] == "h264"
    daemon.start()
    daemon.wait_until(lambda: not segment.path.exists())
    assert ClipLibrary(daemon.state_dir).segments("door")[0].is_finished


def test_a_span_of_time_and_the_reasons_for_no_clip(tmp_path, start_daemon):
    video = write_clip(tmp_path / "a.mp4", pacing()[:20])
    daemon = start_daemon(video, "--min-size", 80)
    assert daemon.process.wait(150) == 0
    new = json.loads(daemon.ask("events", "--type", "new", "--json").stdout)
    assert new["clip"] is False
    assert "clips are off" in daemon.ask("events", "clip", new["id"]).stderr

    store_clip(daemon.state_dir, "cam1", video, 1_800_000_000)
    span = "events", "clip", "--camera", "cam1", "--out", tmp_path / "out.mp4", "--since"
    assert daemon.ask(*span, "1800000001.1", "--until", 1_800_000_060).returncode == 0
    assert assert_plays(tmp_path / "out.mp4")[0]["nb_read_frames"] == "10"
    assert "the nearest is from 2027-01-1" in daemon.ask(*span, 1_800_000_100).stderr
    assert "no object 99" in daemon.ask("events", "clip", 99).stderr


def test_a_camera_that_always_records_survives_a_kill_and_a_move_to_a_new_machine(
    tmp_path, rtsp_server, start_daemon, subscribe
):
    """It is mounted on its side, and sends intra refresh and G.711."""
    options = {"preset": "ultrafast", "x264-params": "intra-refresh=1:keyint=10:scenecut=0"}
    images = [np.ascontiguousarray(np.rot90(image)) for image in pacing()]
    sound = ["-f", "lavfi", "-i", "sine=r=8000", "-af", "arealtime", "-c:v", "copy", "-c:a", "pcm_alaw"]
    rtsp_server.publish(write_clip(tmp_path / "a.mp4", images, options=options), options=sound)
    camera = f'source = "{rtsp_server.url()}"\nrecord = "always"\nrotate = 90'
    config = CONFIG.format(camera).replace("after = 1", "after = 1, retention_gb = 0.0008")
    daemon = start_daemon(config=config)
    new = subscribe(daemon.events).wait_for(type="new", timeout=150)
    assert daemon.ask("events", "keep", new["id"]).stdout == f"object {new['id']} is kept\n"
    assert daemon.ask("events", "keep").stdout.startswith(f"{new['id']}  ")
    library = ClipLibrary(daemon.state_dir)
    daemon.wait_until(
        lambda: daemon.metric("sightd_clips_days_that_fit") and len(library.segments("door")) > 2
    )
    assert "days of continuous video fit" in daemon.ask("status").stdout
    assert daemon.ask("backup", tmp_path / "backup").returncode == 0
    assert "already running" in daemon.ask("restore", tmp_path / "backup").stderr
    assert daemon.metric("sightd_clips_lost_packets_total") == 0
    killed_at = time.time()
    daemon.kill()
    segments = library.segments("door")
    assert [each.end for each in segments[:-2]] == [each.start for each in segments[1:-1]]
    assert (
        daemon.ask(
            "events", "clip", "--camera", "door", "--since", "1h", "--out", tmp_path / "all.mp4"
        ).returncode
        == 0
    )
    with av.open(tmp_path / "all.mp4") as container:
        assert segments[0].start + container.streams.video[0].frames / 10 > killed_at - 2

    moved = "--state-dir", tmp_path / "moved"
    assert sightd("restore", tmp_path / "backup", *moved).returncode == 0
    assert sightd("events", "clip", new["id"], "--out", tmp_path / "out.mp4", *moved).returncode == 0
    with av.open(tmp_path / "out.mp4") as container:
        assert max(np.abs(frame.to_ndarray()).max() for frame in container.decode(audio=0)) > 0.1
    frames = list(read_video(tmp_path / "out.mp4"))
    assert (
        np.abs(
            frames[-1].luma[:40].astype(int)
            - next(read_video(write_clip(tmp_path / "b.mp4", [scene()]))).luma[:40]
        ).mean()
        < 3
    )
