"""Daemons of their own: an RTSP camera behind HTTPS, and a camera with a recurring false alarm."""

import re
import ssl

import pytest
import trustme
from playwright.sync_api import expect

from sightd.daemon.transport.control import call
from tests.daemon.web.page.browser import PHONE, button, card, go_to, wait_for_live_image
from tests.support import false_alarm_clip
from tests.support.clips import pacing, write_clip
from tests.support.onvif_camera import PASSWORD, USERNAME, OnvifCamera
from tests.support.page_client import Api, fetch, link_of
from tests.support.servers import Subscriber, free_port


def write_certificate(path):
    """Returns a client context that trusts only it."""
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(path)
    return ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())


def test_a_phone_sets_up_an_rtsp_camera_over_https_and_sees_it_drop_and_return(
    start_daemon, rtsp_server, open_link, tmp_path
):
    clip = write_clip(tmp_path / "pacing.mp4", pacing())
    publisher = rtsp_server.publish(clip)
    trust = write_certificate(tmp_path / "page.pem")
    options = ["--web", f"127.0.0.1:{free_port()}", "--min-size", 90, "--workers", 1]
    daemon = start_daemon(rtsp_server.url(), *options, config='[web]\ncert_file = "page.pem"')
    link = link_of(daemon)
    assert fetch(link, tls=trust).status == 200
    with pytest.raises(OSError):
        fetch(link.replace("https:", "http:"))

    page = open_link(link, PHONE, ignore_https_errors=True)
    health = page.locator("#health")
    expect(page.locator(".detections .tag")).to_have_text(re.compile("person"))
    expect(health).to_have_text("1 camera online")
    publisher.kill()
    expect(health).to_have_text(re.compile(r"cam1 offline since \d\d:\d\d"))
    expect(page.locator(".frame .notice")).to_contain_text("Offline since")
    expect(page.locator(".detections .box, .present")).to_have_count(0)
    rtsp_server.publish(clip)
    expect(health).to_have_text("1 camera online")
    expect(page.locator(".detections .tag")).to_have_text(re.compile("person"))

    go_to(page, "Settings")
    page.get_by_role("link", name="Zones").click()
    wait_for_live_image(page)
    button(page, "Add line").click()
    frame = page.locator(".frame").bounding_box()
    for y in 0.05, 0.95:
        page.touchscreen.tap(frame["x"] + frame["width"] / 2, frame["y"] + y * frame["height"])
    button(page, "Save").click()
    expect(page.locator(".save-state")).to_have_text("These shapes are in effect.")
    go_to(page, "Counts")
    expect(page.locator(".total.in")).to_have_text(re.compile("[1-9]"))

    trust = write_certificate(tmp_path / "page.pem")
    call(daemon.state_dir, "reload", timeout=90)
    assert fetch(link, tls=trust).status == 200

    assert daemon.stop() == 0
    daemon.start()
    go_to(page, "Live")
    expect(page.locator(".caption")).to_have_text("line1")


def test_three_wrong_marks_and_learn_remove_a_false_alarm(start_daemon, open_link, tmp_path):
    clip = write_clip(tmp_path / "lawn.mp4", list(false_alarm_clip.pictures()))
    options = ["--loop", "--min-size", false_alarm_clip.MIN_SIZE, "--workers", 1, "--web", "127.0.0.1:0"]
    daemon = start_daemon(clip, *options)
    with Subscriber(daemon.events, "object/") as subscriber:

        def false_alarms():
            ended = (event for event in subscriber.drain() if event["type"] == "end")
            return [event["id"] for event in ended if false_alarm_clip.is_on_lawn(event["box"])]

        daemon.wait_until(lambda: len(false_alarms()) >= 3, "three false alarms", 120)
        marked = false_alarms()[:3]

    desktop = open_link(link_of(daemon) + "#review")
    for object_id in marked:
        button(card(desktop, object_id), "Wrong").click()
        expect(card(desktop, object_id).get_by_role("button", pressed=True)).to_have_text("Wrong")
    go_to(desktop, "Teach")
    expect(desktop.locator(".object")).to_have_count(3)
    button(desktop, "Learn").click()
    expect(desktop.get_by_role("progressbar")).to_be_visible()
    desktop.close()  # learning goes on without its browser

    phone = open_link(link_of(daemon) + "#teach", PHONE)
    report = phone.locator(".report")
    expect(button(phone, "Learn")).to_be_enabled(timeout=150_000)
    expect(report).to_contain_text("The new model now ignores all 3 objects that you marked wrong.")
    expect(report).not_to_contain_text(re.compile("views|reference"))
    assert call(daemon.state_dir, "status")["cameras"][0]["learned"], report.inner_text()
    expect(report).to_contain_text(re.compile(r"^Learned, \d\d:\d\d"))
    button(card(phone, marked[0]), "Right").click()
    expect(report).to_contain_text("The marks have changed since")
    button(phone, "Undo").click()
    expect(report).to_contain_text("cam1 is back to the")
    assert not call(daemon.state_dir, "status")["cameras"][0]["learned"]


def test_a_new_owner_adds_cameras_and_turns_clips_on_with_no_terminal(
    start_daemon, rtsp_server, open_link, tmp_path, cleanup
):
    clip = write_clip(tmp_path / "pacing.mp4", pacing())
    for path in "sub", "main":
        rtsp_server.publish(clip, path)
    camera = cleanup.enter_context(OnvifCamera(rtsp_port=rtsp_server.port))
    daemon = start_daemon("--web", "127.0.0.1:0", "--workers", 1)
    page = open_link(link_of(daemon), PHONE)
    # A real search would leave the machine, so it is tested in a network namespace, without a browser.
    found = {"address": camera.address, "host": "127.0.0.1", "name": "Porch (north)", "hardware": "C100"}
    page.route("**/discovery", lambda route: route.fulfill(json={"items": [found]}))

    def fill(label, text):
        page.get_by_role("textbox", name=label, exact=True).fill(text)

    page.get_by_role("link", name="Add your first camera").click()
    button(page, "Search the network").click()
    page.get_by_role("button", name="C100").click()
    fill("User name", USERNAME)
    fill("Password", "wrong")
    button(page, "Read its streams").click()
    expect(page.locator("main")).to_contain_text(re.compile("Not read: .*password"))
    fill("Password", PASSWORD)
    button(page, "Read its streams").click()
    expect(page.locator("main")).to_contain_text(
        re.compile("watch its 640 . 360 stream, and record its 2560")
    )
    expect(page.get_by_role("img", name="The camera's picture")).to_have_js_property("naturalWidth", 320)
    assert Api(link_of(daemon)).get("cameras")["items"] == []
    button(page, "Add the camera").click()
    expect(page.locator("h1")).to_have_text("Porch north")
    wait_for_live_image(page)

    go_to(page, "Settings")
    page.get_by_role("link", name="Add a camera").click()
    button(page, "Type its address").click()
    fill("Address", str(clip))
    button(page, "Show the picture").click()
    expect(page.locator("main")).to_contain_text("Expected an address such as rtsp://")
    fill("Address", rtsp_server.url("unplugged"))
    button(page, "Show the picture").click()
    expect(page.locator(".probe")).to_contain_text(re.compile("No picture: .*404"))
    button(page, "Go on without a picture").click()
    fill("Name", "Yard")
    button(page, "Add the camera").click()
    expect(page.locator("#health")).to_contain_text("Yard offline since")

    go_to(page, "Settings")
    go_to(page, "Recording")
    page.get_by_label("Record video").select_option(label="On")
    button(page, "Save").click()
    expect(page.get_by_label("Days to keep video", exact=True)).to_have_value("10")
    daemon.wait_until(lambda: list(daemon.state_dir.glob("clips/Porch north/**/*.mp4")), "a clip", 120)
