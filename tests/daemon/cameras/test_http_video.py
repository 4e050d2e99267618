import base64
import hashlib
import math
import re
import time
from itertools import chain, cycle, pairwise, repeat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sightd.daemon.cameras import http_video, reader
from sightd.daemon.cameras.http_video import split_jpegs
from sightd.models.errors import SightdError
from tests.support.cameras.mock import MockCamera, jpeg, mjpeg, part
from tests.support.cameras.viewer import Viewer, first_change
from tests.support.clips import scene, write_clip

IMAGE = jpeg()
SNAPSHOT = b"HTTP/1.1 200 OK\r\n" + part(IMAGE)


def response(status, *headers, body=b""):
    head = "\r\n".join([f"HTTP/1.1 {status} X", *headers, f"Content-Length: {len(body)}", "", ""])
    return head.encode() + body


def test_mjpeg_is_timed_by_our_clock_and_may_change_size():
    with MockCamera(mjpeg([IMAGE] * 5 + [jpeg(96)] * 9, interval=0.15)) as camera:
        viewer = Viewer(camera.url(), lambda viewer: len(viewer.changes) == 2)
    assert viewer.changes == ["mjpeg 64x48", "the camera closed the stream"]
    assert [frame.size for frame in viewer.frames] == [(64, 48)] * 5 + [(96, 48)] * 9
    assert viewer.frames[-1].time - viewer.frames[-9].time > 0.8  # FFmpeg claims 25 frames per second


@pytest.mark.parametrize("layout", [b"%b\r\n--frame\r\n", b"--other\n%b", b"\r\n\r\n--frame\r\n%b\r\n"])
def test_boundaries_may_be_wrong_or_come_only_after_each_frame(layout):
    with MockCamera(mjpeg([IMAGE] * 3, 0.01, layout)) as camera:
        viewer = Viewer(camera.url(), lambda viewer: len(viewer.changes) == 2)
    assert len(viewer.frames) == 3


@given(st.lists(st.integers(0, 6000), max_size=30))
def test_jpegs_are_split_wherever_the_chunks_end(cuts):
    thumbnail = jpeg(8, 8)
    with_thumbnail = IMAGE[:2] + b"\xff\xe1" + (len(thumbnail) + 2).to_bytes(2) + thumbnail + IMAGE[2:]
    images = [with_thumbnail, thumbnail[:-2], thumbnail]
    data = b"--x\r\n" + b"".join(images) + b"\r\n"
    edges = [0, *sorted(cuts), len(data)]
    assert list(split_jpegs(data[start:end] for start, end in pairwise(edges))) == images


def test_an_endless_jpeg_is_refused(monkeypatch):
    monkeypatch.setattr(http_video, "MAX_JPEG_BYTES", 1 << 20)
    with pytest.raises(SightdError, match="larger than the limit"):
        list(split_jpegs(iter([IMAGE[:-2], *[bytes(1 << 16)] * 20])))


@pytest.mark.parametrize(("fps", "interval", "closes"), [(None, 0.5, False), (5, 0.2, True)])
def test_a_single_jpeg_is_polled_and_stays_online(fps, interval, closes):
    with MockCamera(lambda _: [SNAPSHOT, None] if closes else [SNAPSHOT]) as camera:
        viewer = Viewer(camera.url(), lambda viewer: len(viewer.captured) >= 5, fps=fps)
    assert viewer.changes == ["mjpeg 64x48"]
    assert 0.7 * interval < np.median(np.diff([frame.time for frame in viewer.frames])) < 2 * interval
    assert closes or camera.connections == 1


def test_a_single_jpeg_may_follow_a_blank_line():
    with MockCamera(lambda _: [response(200, "Content-Type: image/jpeg", body=b"\r\n" + IMAGE)]) as camera:
        viewer = Viewer(camera.url(), lambda viewer: len(viewer.captured) == 3, fps=20)
    assert viewer.changes == ["mjpeg 64x48"]


def test_there_is_no_backoff_while_each_connection_delivers_video(monkeypatch):
    """Delays that grew would outlast the grace period of an unstable camera, and flood the log."""
    monkeypatch.setattr(reader, "FIRST_RETRY_S", 0.01)
    monkeypatch.setattr(reader, "MAX_RETRY_S", math.inf)
    answers = cycle([SNAPSHOT, SNAPSHOT, response(503)])
    with MockCamera(lambda _: [next(answers)]) as camera:
        viewer = Viewer(camera.url(), lambda viewer: len(viewer.changes) >= 40, fps=100)
    assert set(viewer.changes) == {"mjpeg 64x48", "the camera answers 503"}


def test_a_stream_without_any_jpeg_does_not_end_the_retries(monkeypatch):
    monkeypatch.setattr(reader, "MAX_OPEN_S", 0)
    monkeypatch.setattr(reader, "STALL_TIMEOUT_S", 0.5)
    monkeypatch.setattr(reader, "MAX_BLOCKED_THREADS", 1)
    streams = chain([repeat(b"no signal")], repeat([IMAGE] * 3))
    with MockCamera(lambda request: mjpeg(next(streams), 0.05)(request)) as camera:
        assert Viewer(camera.url(), lambda viewer: viewer.captured).changes[0] == "it does not answer"


def test_a_frame_every_four_seconds_is_online():
    with MockCamera(mjpeg([IMAGE] * 3, interval=4)) as camera:
        viewer = Viewer(camera.url(), lambda viewer: len(viewer.captured) == 2)
    assert viewer.changes == ["mjpeg 64x48"]


def test_a_camera_slower_than_the_stall_timeout_stalls_only_once(monkeypatch):
    monkeypatch.setattr(reader, "STALL_TIMEOUT_S", 0.6)
    with MockCamera(mjpeg([IMAGE] * 9, interval=1)) as camera:
        viewer = Viewer(camera.url(), lambda viewer: len(viewer.captured) == 5)
    assert viewer.changes == ["mjpeg 64x48", "the stream stalled", "mjpeg 64x48"]


def test_a_transport_stream_is_read(tmp_path):
    video = write_clip(tmp_path / "a.ts", [scene()] * 10).read_bytes()
    with MockCamera(lambda _: [response(200, "Content-Type: video/mp2t", body=video)]) as camera:
        assert first_change(camera.url()) == "h264 320x240"


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (response(200, body=b"#EXTM3U\n#EXTINF:1,\na.ts\n"), "HLS and DASH are not supported"),
        (response(200, "Content-Type: text/html", body=b"<html>"), "'text/html', which is not video"),
        (response(200, body=b"ffconcat version 1.0\nfile a.mp4\n"), "not a video|invalid"),
        (response(404), "no stream at this path"),
        (response(503), "the camera answers 503"),
        (response(401, "WWW-Authenticate: Basic"), "wrong username or password"),
        (response(401, "WWW-Authenticate: Negotiate"), "other than basic or digest"),
        (response(302, "Location: /video"), "redirects too often"),
        (b"RTSP/1.0 400 Bad Request\r\n\r\n", "check the port and scheme"),
        (b"SSH-2.0-dropbear\r\n", "does not answer in HTTP"),
    ],
)
def test_the_reason_is_the_true_one(answer, reason):
    with MockCamera(lambda _: [answer]) as camera:
        assert re.search(reason, first_change(camera.url(login="me:hush")))


def test_a_basic_login_is_sent_only_when_it_is_asked_for():
    expected = "Basic " + base64.b64encode("me:pä@ss".encode()).decode()

    def answer(request):
        yield SNAPSHOT if expected in request else response(401, 'WWW-Authenticate: Basic realm="x"')

    with MockCamera(answer) as camera:
        assert first_change(camera.url(login="me:pä@ss")) == "mjpeg 64x48"
    assert "Authorization" not in camera.requests[0]


@pytest.mark.parametrize(("algorithm", "function"), [("MD5", hashlib.md5), ("SHA-256", hashlib.sha256)])
def test_a_digest_login(algorithm, function):
    def hashed(text):
        return function(text.encode()).hexdigest()

    def answer(request):
        given = dict(re.findall(r'(\w+)="?([^",\r]*)', request.partition("Digest")[2]))
        middle = f"abc:{given.get('nc')}:{given.get('cnonce')}:auth"
        if given.get("response") == hashed(f"{hashed('me:a, b:hush')}:{middle}:{hashed('GET:/video?x=1')}"):
            yield SNAPSHOT
        else:
            challenge = f'Digest realm="a, b", qop="auth,auth-int", nonce="abc", algorithm={algorithm}'
            yield response(401, "WWW-Authenticate: Basic", f"WWW-Authenticate: {challenge}")

    with MockCamera(answer) as camera:
        viewer = Viewer(camera.url(login="me:hush", path="/video?x=1"), lambda each: len(each.captured) == 2)
    assert viewer.changes == ["mjpeg 64x48"]
    assert not any("Basic" in request for request in camera.requests)


def test_a_redirect_is_followed_only_on_the_same_host():
    with MockCamera(lambda _: [SNAPSHOT]) as target:
        elsewhere = f"http://localhost:{target.port}/video"
        with MockCamera(lambda _: [response(302, f"Location: {elsewhere}")]) as camera:
            assert "it redirects to http://localhost" in first_change(camera.url(login="me:hush"))
        time.sleep(0.1)
        assert target.connections == 0
        with MockCamera(lambda _: [response(302, f"Location: {target.url()}")]) as camera:
            assert len(Viewer(camera.url(), lambda viewer: len(viewer.captured) == 2, fps=10).changes) == 1
