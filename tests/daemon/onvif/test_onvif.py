import asyncio
import json
import subprocess
import sys

import pytest

from sightd.daemon.onvif.client import read_streams
from sightd.daemon.onvif.streams import Profile, propose
from sightd.models.errors import SightdError
from tests.support import onvif_camera
from tests.support.namespaces import make_two_hosts
from tests.support.onvif_camera import PASSWORD, USERNAME, OnvifCamera
from tests.support.page_client import link_of
from tests.support.receivers import HttpReceiver
from tests.support.servers import SIGHTD, DaemonProcess, free_port, need


def streams(address, password=PASSWORD):
    return asyncio.run(read_streams(address, USERNAME, password))


@pytest.mark.parametrize("login", ["soap", "http"])
def test_streams_are_read_from_a_camera_whose_clock_and_own_address_are_wrong(login):
    with OnvifCamera(login=login) as camera:
        found = streams(camera.address)
        with pytest.raises(SightdError, match="refused the username or password"):
            streams(camera.address, "wrong")
    assert (found.source, found.record_source) == ("rtsp://127.0.0.1:554/sub", "rtsp://127.0.0.1:554/main")
    assert [(each.codec, each.height, each.fps) for each in found.profiles[1:]] == [
        ("h264", 360, 15),
        ("jpeg", 240, 15),
    ]


def test_the_login_does_not_follow_a_redirect_to_another_host():
    with OnvifCamera("127.0.0.2") as other, OnvifCamera(redirect=f"http://{other.address}/") as camera:
        with pytest.raises(SightdError, match="redirects to another host"):
            streams(camera.address)
        assert other.requests == 0


def test_what_is_no_onvif_camera_gets_the_reason():
    with pytest.raises(SightdError, match="cannot connect"):
        streams(f"127.0.0.1:{free_port()}")
    with pytest.raises(SightdError, match="address: expected the camera's host"):
        streams("rtsp://127.0.0.1/live")
    with HttpReceiver() as server, pytest.raises(SightdError, match="does not answer as an ONVIF camera"):
        streams(server.url)


@pytest.mark.parametrize(
    ("profiles", "proposal"),
    [
        ({"only": ("h264", 1080, "a")}, ("only", None)),
        (
            {"main": ("h265", 1080, "a"), "sub": ("h264", 360, "a"), "tiny": ("h264", 120, "a")},
            ("sub", "main"),
        ),
        ({"main": ("h264", 1080, "a"), "other channel": ("h264", 360, "b")}, ("main", None)),
        ({"large": ("jpeg", 720, "a"), "small": ("jpeg", 480, "a")}, ("small", "large")),
    ],
)
def test_the_small_stream_is_searched_and_the_large_one_recorded(profiles, proposal):
    found = propose(
        [
            Profile(
                name=name, source=name, codec=codec, width=2 * height, height=height, fps=5, video_input=view
            )
            for name, (codec, height, view) in profiles.items()
        ]
    )
    assert (found.source, found.record_source) == proposal


def test_a_camera_on_another_host_is_found_when_asked_and_only_then(tmp_path, cleanup, start_process):
    here, there = ([need("ip"), "netns", "exec", name] for name in make_two_hosts(cleanup))
    camera = start_process(*there, sys.executable, "-P", onvif_camera.__file__, "192.0.2.2")
    camera.wait_for_output("listening on")
    address = f"http://{camera.output.split()[2]}/onvif/device_service"
    daemon = cleanup.enter_context(DaemonProcess(tmp_path, "--web", "127.0.0.1:0", "--workers", 0))
    daemon.command = [*here, *daemon.command]
    link = link_of(daemon.start(wait=False))
    assert "probed" not in camera.output

    def run(*command):
        return json.loads(
            subprocess.run([*here, *command], capture_output=True, check=True, timeout=60).stdout
        )

    def post(path, **body):
        return run(need("curl"), "-sS", "--noproxy", "*", "-d", json.dumps(body), f"{link}api/v1/{path}")

    expected = [{"address": address, "host": "192.0.2.2", "name": "Front door", "hardware": "C100"}]
    assert run(*SIGHTD, "discover", "--json") == post("discovery")["items"] == expected
    found = post("discovery/profiles", address=address, username=USERNAME, password=PASSWORD)
    assert found["source"] == "rtsp://192.0.2.2:554/sub"
