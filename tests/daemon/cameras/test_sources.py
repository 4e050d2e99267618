from urllib.parse import quote

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sightd.daemon.cameras.settings import CameraConfig
from sightd.daemon.cameras.sources import Source
from sightd.daemon.cli.exit import hide_urls

PASSWORD = "p@ss w/o#rd?%41"
ENCODED = quote(PASSWORD, safe="")

# Z and 7 occur in nothing but secrets, so that any part of one can be looked for.
odd_secrets = st.text("@/#?:% &=_;.[Z7", min_size=1, max_size=12)
plain_secrets = st.text("Z7@!.-", min_size=1, max_size=8).map("Z{}".format)
hosts = st.sampled_from(["cam", "cam.local:554", "192.168.1.5", "10.0.0.2:8554", "[::1]:81"])
PASSWORD_PLACES = [
    "rtsp://admin:{password}@{host}/live/{stream}",
    "rtsp://{host}/user=admin_password={password}_channel={stream}_stream=0.sdp",
    "rtsp://{host}/user=admin&password={password}&channel={stream}&stream=0.sdp?real_stream",
    "rtsp://{host}/live;pwd={password};ch={stream}",
    "http://{host}/videostream.cgi?loginuse=admin&loginpas={password}&n={stream}",
    "rtsp://{stream}:{password}@{host}/live",
    "rtsp://{host}/live?user=admin_password={password}_chn={stream}",
    "http://{host}/cgi?pwd={password},cam1={stream}",
    "http://{host}/cgi?usr=admin&pwd={password}&streamkey={stream}",
    *(
        f"http://{{host}}/a?{name}={{stream}}&pass={{password}}"
        for name in ("key", "token", "signal", "passage")
    ),
]
streams = st.text("abc012", min_size=1, max_size=4)


def shown(url):
    try:
        return repr(source := Source.parse(url)).replace(source.id, "")
    except ValueError as error:
        return str(error).replace("127", "")


@pytest.mark.parametrize(
    "arguments",
    [
        [f"rtsp://a.b:{PASSWORD}@cam:554/live"],
        [f"rtsp://a.b:{ENCODED}@cam:554/live"],
        [" RTSP://cam:554/live ", "a.b", PASSWORD],
        ["rtsp://a.b@cam:554/live", None, PASSWORD],
    ],
)
def test_a_login_may_be_raw_encoded_or_given_apart(arguments):
    source = Source.parse(*arguments)
    assert source.url == f"rtsp://a.b:{ENCODED}@cam:554/live"
    assert str(source) == "rtsp://***@cam:554/live"


@settings(max_examples=1500)
@given(st.sampled_from(PASSWORD_PLACES), hosts, odd_secrets)
def test_no_part_of_a_password_is_shown(template, host, password):
    text = shown(template.format(host=host, password=password, stream=1))
    assert not {"Z", "7"} & set(text)


@settings(max_examples=500)
@given(hosts, odd_secrets)
def test_a_raw_password_goes_to_the_right_host_or_is_refused_as_ambiguous(host, password):
    try:
        source = Source.parse(f"rtsp://admin:{password}@{host}/live")
    except ValueError as error:
        assert "ambiguous" in str(error)
    else:
        assert source.url.endswith(f"@{host}/live")


@given(hosts, st.text(min_size=1, max_size=8))
def test_an_encoded_password_always_works(host, password):
    assert Source.parse(f"rtsp://admin:{quote(password, safe='')}@{host}/live").remote.password == password


@settings(max_examples=300)
@given(st.sampled_from(PASSWORD_PLACES), hosts, hosts, streams, streams, plain_secrets, plain_secrets)
def test_ids_are_equal_exactly_if_urls_differ_only_in_the_password(
    template, host, other_host, stream, other_stream, password, other_password
):
    def source_id(host, stream, password):
        return Source.parse(template.format(host=host, stream=stream, password=password)).id

    assume(host != other_host and stream != other_stream)
    original = source_id(host, stream, password)
    assert source_id(host, stream, other_password) == original
    assert original not in (source_id(other_host, stream, password), source_id(host, other_stream, password))


@pytest.mark.parametrize(
    ("url", "redacted"),
    [
        ("http://cam/video?token=hush&hush", "http://cam/video?***"),
        ("http://cam:81/video?user=me@hush.example", "http://cam:81/video?***"),
        ("http://me:hush@cam/video?user=me@hush.example", "http://***@cam/video?***"),
        ("rtsp://127.0.0.1:25020/user=admin_password=made@up99_channel=1.sdp", "rtsp://127.0.0.1:25020/***"),
        ("rtsps://10.0.0.1:7441/aBcD3fGh1JkLmNoP?enableSrtp", "rtsps://10.0.0.1:7441/***"),
        ("rtsp://cam/live/admin/1234/ch1", "rtsp://cam/live/***"),
        ("rtsp://cam/stream@2", "rtsp://cam/***"),
        ("rtsp://[::1]:8554/Streaming/Channels/101", "rtsp://[::1]:8554/Streaming/Channels/101"),
        ("rtsp://cam/cam/realmonitor?channel=1&subtype=0", "rtsp://cam/cam/realmonitor?channel=1&subtype=0"),
    ],
)
def test_what_might_be_a_secret_is_sent_but_not_shown(url, redacted):
    assert (Source.parse(url).url, str(Source.parse(url))) == (url, redacted)


def test_the_scheme_and_the_username_are_part_of_the_id():
    starts = ["rtsp://", "rtsps://", "http://", "https://", "rtsp://a:hush@", "rtsp://b:hush@"]
    assert len({Source.parse(f"{start}cam/live").id for start in starts}) == len(starts)
    assert Source.parse("rtsp://cam/live", "a", "other").id == Source.parse("rtsp://a:hush@cam/live").id


def test_a_number_is_a_webcam():
    assert Source.parse("0") == Source.parse("/dev/video0")
    assert Source.parse("0").kind == "webcam"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("rtps://me:hush@cam/", "should start with rtsp://"),
        ("rtsp:/me:hush@cam/", "should start like rtsp://"),
        ("me:hush@cam/live", "should start like rtsp://"),
        ("rtsp//cam/hush", "should start like rtsp://"),
        ("192.168.1.5/hush", "should start like rtsp://"),
        ("cam.local:7441/hush", "should start like rtsp://"),
        ("cam/video.cgi?user=me&pwd=hush", "should start like rtsp://"),
        ("rtsp://", "needs a host"),
        ("rtsp://me:hush/live", "port from 1 to 65535"),
        ("rtsp://u:12/hush?r=3t@host/x", "ambiguous"),
        ("rtsp://u:12/hush@host:99999/x", "ambiguous"),
        (f"rtsp://me:{'hush' * 40}@cam/", "over 127 bytes"),
        (f"rtsp://cam/{'hush' * 2000}", "longer than the limit"),
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        Source.parse(url)
    assert "hush" not in str(refusal.value)


def test_a_url_that_was_taken_for_a_file_is_hidden_from_the_error():
    arguments = ["run", "--config=rtsp://me:hu sh@cam/live", "clip.mp4"]
    assert hide_urls("cannot read rtsp:/me:hu sh@cam/live", arguments) == "cannot read rtsp://***@cam/live"


def test_a_file_in_a_folder_that_is_named_after_an_address_is_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "10.0.0.2").mkdir()
    (tmp_path / "10.0.0.2/a.mp4").touch()
    assert Source.parse("10.0.0.2/a.mp4").kind == "file"
    assert hide_urls("cannot read 10.0.0.2/a.mp4", ["10.0.0.2/a.mp4"]) == "cannot read 10.0.0.2/a.mp4"


def test_secrets_are_removed_from_a_traceback():
    source = Source.parse("http://cam/video?token=hush", "me", PASSWORD)
    text = source.hide_secrets(f"Error: {source.url}, {PASSWORD}, {ENCODED} and /video?token=hush")
    assert text == "Error: http://***@cam/video?***, ***, *** and /***"


@pytest.mark.parametrize(("host", "login"), [("cam:8554", "me:hush@"), ("recorder", "")])
def test_the_login_serves_record_source_only_on_the_same_host(host, login):
    config = CameraConfig(
        source="rtsp://cam/a", record_source=f"rtsp://{host}/b", username="me", password="hush"
    )
    assert config.record_video.url == f"rtsp://{login}{host}/b"


@pytest.mark.parametrize("aspect", ["16:9", " 16 / 9", "16x9", "1920X1080", 16 / 9])
def test_aspect_may_be_written_in_several_ways(aspect):
    assert CameraConfig(source="0", aspect=aspect).aspect == pytest.approx(16 / 9)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"aspect": "16:0"}, "width:height"),
        ({"aspect": "wide"}, "width:height"),
        ({"webcam_size": "large"}, "WIDTHxHEIGHT"),
        ({"webcam_format": "png"}, "one of mjpeg"),
        ({"source": "a.mp4", "webcam_size": "640x480"}, "only a webcam"),
        ({"ca_file": "/nonexistent.pem"}, "cannot read /nonexistent.pem"),
        ({"ca_file": __file__}, "holds no PEM certificate"),
    ],
)
def test_a_bad_setting_says_what_is_expected(setting, cause):
    with pytest.raises(ValueError, match=cause):
        CameraConfig(**{"source": "0"} | setting)
