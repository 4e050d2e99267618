"""RTSP cameras that differ from the usual, and TLS for both RTSP and HTTP."""

from dataclasses import replace

import pytest
import trustme

from sightd.daemon.cameras.connection import Connection
from sightd.daemon.cameras.sources import Source
from tests.support.cameras.mock import MockCamera, jpeg, mjpeg, rtsp_reply
from tests.support.cameras.viewer import Viewer, first_change
from tests.support.clips import scene, write_clip
from tests.support.servers import Process, RtspServer, free_port, need

SESSION = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=c\r\nt=0 0\r\n"
VIDEO = "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:1\r\n"
SDP = "Content-Type: application/sdp\r\n"


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "a.mp4", [scene()] * 10, gop=2)


def test_a_camera_that_offers_only_udp(tmp_path, cleanup, clip):
    port = free_port() & ~1
    server = RtspServer(tmp_path, f"rtpAddress: 127.0.0.1:{port}\nrtcpAddress: 127.0.0.1:{port + 1}")
    config = tmp_path / f"mediamtx-{server.port}.yml"
    config.write_text(config.read_text().replace("[tcp]", "[udp]"))
    cleanup.enter_context(server).start()
    publisher = [need("ffmpeg"), "-nostdin", "-re", "-stream_loop", "-1", "-i", clip]
    publisher += ["-c", "copy", "-f", "rtsp"]
    cleanup.enter_context(Process([*publisher, server.url()], tmp_path / "ffmpeg.log")).start()
    server.wait_for_output("is publishing")
    assert Viewer(server.url(), lambda viewer: len(viewer.captured) >= 3).changes == ["h264 320x240"]


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        ("461 Unsupported Transport", ""),
        ("400 Bad Request", ""),
        ("455 Method Not Valid in This State", ""),
        ("200 OK", "Session: 1\r\nTransport: RTP/AVP;unicast;client_port=25030-25031;server_port=9-10\r\n"),
    ],
)
def test_udp_is_tried_when_tcp_is_refused_or_answered_with_udp(status, headers):
    def answer(request):
        if not request.startswith("SETUP"):
            yield rtsp_reply(request, headers=SDP, body=SESSION + VIDEO)
        elif "RTP/AVP/TCP" in request:
            yield rtsp_reply(request, status, headers)
        else:
            yield rtsp_reply(request, "461 Unsupported Transport")

    with MockCamera(answer) as camera:
        assert "neither over TCP nor over UDP" in first_change(camera.url("rtsp"))
    assert any("RTP/AVP/UDP" in request for request in camera.requests)


def test_a_stream_that_starts_and_sends_nothing_is_offline_with_that_reason():
    def answer(request):
        if request.startswith("SETUP"):
            yield rtsp_reply(request, headers="Session: 1\r\nTransport: RTP/AVP/TCP;interleaved=0-1\r\n")
        else:
            yield rtsp_reply(request, headers=SDP, body=SESSION + VIDEO if "DESCRIBE" in request else "")

    with MockCamera(answer) as camera:
        assert first_change(camera.url("rtsp")) == "it connects, but sends no video"


def test_opening_a_stream_decodes_nothing(rtsp_server, clip):
    rtsp_server.publish(clip)
    with Connection(Source.parse(rtsp_server.url())) as connection:
        assert connection.decoder.codec.pix_fmt is None  # only a decoder finds it out


def test_audio_without_video_is_named(rtsp_server, clip):
    rtsp_server.publish(
        clip, options=["-f", "lavfi", "-i", "sine", "-map", "1", "-af", "arealtime", "-c:a", "aac"]
    )
    assert first_change(rtsp_server.url()) == "it has no video track"


@pytest.mark.parametrize(("algorithm", "reason"), [("SHA-256", "SHA-256 digest"), ("MD5", "wrong username")])
def test_a_login_that_ffmpeg_cannot_make_is_not_called_a_wrong_password(algorithm, reason):
    challenge = f'WWW-Authenticate: Digest realm="x", nonce="1", algorithm="{algorithm}"\r\n'
    with MockCamera(lambda request: [rtsp_reply(request, "401 Unauthorized", challenge)]) as camera:
        assert reason in first_change(camera.url("rtsp", "me:hush"))


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    authority = trustme.CA()
    authority.file = tmp_path_factory.mktemp("tls") / "ca.pem"
    authority.cert_pem.write_to_path(authority.file)
    return authority


@pytest.mark.parametrize("scheme", ["rtsps", "https"])
@pytest.mark.parametrize(("name", "trusts_authority"), [("127.0.0.1", False), ("other.example", True)])
def test_an_untrusted_certificate_is_refused_before_anything_is_sent(
    authority, scheme, name, trusts_authority
):
    with MockCamera(lambda _: [None], authority.issue_cert(name)) as camera:
        source = Source.parse(camera.url(scheme, "me:hush"))
        reason = first_change(replace(source, ca_file=authority.file if trusts_authority else None))
    assert "ca_file" in reason
    assert "verify_tls = false" in reason
    assert camera.requests == []


@pytest.mark.parametrize("setting", ["ca_file", "verify_tls"])
def test_https_with_a_certificate_that_the_config_accepts(authority, setting):
    options = {setting: authority.file if setting == "ca_file" else False}
    with MockCamera(mjpeg([jpeg()] * 3), authority.issue_cert("127.0.0.1")) as camera:
        assert first_change(replace(Source.parse(camera.url("https")), **options)) == "mjpeg 64x48"


def test_rtsps_with_a_certificate_that_the_config_accepts(authority, tmp_path, cleanup, clip):
    pem, port = tmp_path / "server.pem", free_port()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    tls = f"rtspEncryption: optional\nrtspsAddress: 127.0.0.1:{port}\n"
    tls += f"rtspServerKey: {pem}\nrtspServerCert: {pem}"
    cleanup.enter_context(RtspServer(tmp_path, tls)).start().publish(clip)
    source = Source.parse(f"rtsps://127.0.0.1:{port}/cam")
    assert first_change(replace(source, ca_file=authority.file)) == "h264 320x240"
    assert first_change(replace(source, verify_tls=False)) == "h264 320x240"
    assert "not trusted" in first_change(source)
