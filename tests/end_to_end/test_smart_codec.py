"""A camera as many are sold: G.711 sound, and 45 s between keyframes. Its link pauses, too."""

import base64
import signal
import time

from sightd.daemon.clips.library import ClipLibrary
from tests.support.clips import assert_plays, leaving, pacing, scene, write_clip
from tests.support.receivers import HttpReceiver

G711 = ["-f", "lavfi", "-i", "sine=r=8000", "-af", "arealtime", "-c:v", "copy", "-c:a", "pcm_alaw"]
FIRST_KEYFRAME_S = 8
"""A client that joins gets no picture until a keyframe, and the test can't wait 45 s for that."""


def test_each_visitor_gives_one_alert_with_a_picture_and_a_clip_with_sound(
    tmp_path, rtsp_server, start_daemon, subscribe, cleanup
):
    visit = pacing()[20:] + leaving()
    visitors = [scene()] * 20 + visit + [scene()] * 60 + visit + [scene()] * 310
    video = write_clip(
        tmp_path / "a.mp4",
        [scene()] * 10 * FIRST_KEYFRAME_S + visitors,
        gop=450,
        keyframes=[10 * FIRST_KEYFRAME_S],
    )
    webhook = cleanup.enter_context(HttpReceiver())
    daemon = start_daemon(
        config=f"""
        min_size = 80
        clips = {{ before = 1, after = 1 }}
        cameras.door.source = "{rtsp_server.url()}"
        alerts.door = {{ cooldown = 0, webhook = "{webhook.url}" }}
        """
    )
    subscriber = subscribe(daemon.events, "object/", "camera/")
    daemon.wait_until(lambda: daemon.metric("sightd_workers"), timeout=150)
    rtsp_server.publish(video, options=G711)
    first = subscriber.wait_for(type="end")
    rtsp_server.signal(signal.SIGSTOP)
    time.sleep(2)
    rtsp_server.signal(signal.SIGCONT)
    second = subscriber.wait_for(type="end")

    alerts = [request.json for request in webhook.wait_for(2)]
    assert [alert["object"]["id"] for alert in alerts] == [first["id"], second["id"]]
    assert all(base64.b64decode(alert["snapshot"]).startswith(b"\xff\xd8") for alert in alerts)
    types = [event["type"] for event in subscriber.events]
    assert "offline" not in types[types.index("online") :]  # before that, nothing was published
    assert daemon.metric("sightd_frames_total", outcome="dropped") == 0
    assert "keyframes are" in daemon.ask("status").stdout
    daemon.wait_until(lambda: ClipLibrary(daemon.state_dir).for_object(second).end >= second["end_time"])
    for visitor in first, second:
        out = tmp_path / f"{visitor['id']}.mp4"
        assert daemon.ask("events", "clip", visitor["id"], "--out", out).returncode == 0
        assert [track["codec_name"] for track in assert_plays(out)] == ["h264", "aac"]
