"""The timeline, and clips that outlive a restart, on a daemon of their own. Each picture shows its second."""

import re
from contextlib import closing
from datetime import datetime

import av
import numpy as np
import pytest
from playwright.sync_api import expect
from selenium.webdriver.support.wait import WebDriverWait

from sightd.daemon.clips.history import HistoryWriter, Period
from sightd.daemon.events.protocol import alert_event
from sightd.daemon.events.store import EventStore, PendingEvent
from tests.daemon.web.page.browser import (
    DESKTOP,
    NARROW,
    TIME_ZONE,
    TIME_ZONE_ENV,
    address,
    button,
    on_both_screens,
)
from tests.daemon.web.page.site import YESTERDAY
from tests.support import clips
from tests.support.event_bus import object_event
from tests.support.page_client import Api, link_of
from tests.support.servers import DaemonProcess, free_port

NIGHT = datetime(YESTERDAY.year, YESTERDAY.month, YESTERDAY.day, 3, 10, tzinfo=TIME_ZONE).timestamp()
OBJECTS = {7: 30, 8: 150}
"""By id, seconds after 03:10. Both cameras have video for 200 s from then, and `door` again an hour later."""
SHOWN_SECOND = """() => {
    const video = document.querySelector("video");
    if (!video || video.readyState < 2 || video.seeking) return null;
    const context = new OffscreenCanvas(80, 1).getContext("2d");
    context.drawImage(video, 0, 0, 80, 1);
    const pixels = context.getImageData(0, 0, 80, 1).data;
    return [0, 1, 2, 3, 4, 5, 6, 7].reduce((number, bar) => 2 * number + (pixels[40 * bar + 20] > 128), 0);
}"""


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    folder, offline = tmp_path_factory.mktemp("timeline"), f"rtsp://127.0.0.1:{free_port()}"
    clips.write_clip(folder / "pacing.mp4", clips.pacing())
    config = f"""
        cameras.door.source = "{offline}/door"
        cameras.yard.source = "{offline}/yard"
        cameras.hall = {{ source = "pacing.mp4", loop = true, min_size = 90, record = "always" }}
    """
    options = "--web", f"127.0.0.1:{free_port()}", "--workers", 1
    with DaemonProcess(folder, *options, config=config, env=TIME_ZONE_ENV) as daemon:
        daemon.state_dir.mkdir()
        _store_night(daemon.state_dir, folder)
        daemon.link = link_of(daemon.start())
        yield daemon
        assert "Traceback" not in daemon.output


def _store_night(state_dir, folder):
    seconds = [image for image in clips.counting(200, size=(128, 96)) for _ in range(10)]
    sideways = [np.ascontiguousarray(np.rot90(image)) for image in seconds]
    door = clips.write_clip(folder / "door.ts", sideways, options=clips.B_FRAMES)
    for start in NIGHT, NIGHT + 3600:
        clips.store_clip(state_dir, "door", door, start, rotate=90)
    clips.store_clip(state_dir, "yard", clips.write_clip(folder / "yard.ts", seconds, "libx265"), NIGHT)
    with closing(HistoryWriter(state_dir / "clips")) as history:
        history.add("door", Period("offline", "connection refused", NIGHT + 200, NIGHT + 3600))
    ends = [
        object_event("end", key, "door", NIGHT + at + 5, start_time=NIGHT + at) for key, at in OBJECTS.items()
    ]
    with closing(EventStore(state_dir)) as store:
        alert = alert_event("night", "door", NIGHT + 151, "A person", ends[1])
        store.append([PendingEvent(event, "door") for event in [*ends, alert]], [])


@pytest.fixture
def open_at(recorder, open_link):
    def open_page(second, screen=DESKTOP, camera="door"):
        return open_link(recorder.link + address("timeline", camera=camera, time=NIGHT + second), screen)

    return open_page


def expect_second(page, least, most):
    """The picture and the clock both."""
    check = f"""([least, most]) => {{
        const shown = ({SHOWN_SECOND})();
        const clock = document.querySelector("[role=slider]")?.ariaValueNow - {NIGHT};
        return shown !== null && least <= shown && shown <= most && Math.abs((clock % 3600) - shown) <= 1;
    }}"""
    page.wait_for_function(check, arg=[least, most])


def test_the_api_has_video_gaps_objects_and_alerts(recorder):
    api = Api(recorder.link)
    timeline = api.get(f"cameras/door/timeline?since={NIGHT + 100}&until={NIGHT + 3700}")
    assert np.subtract(timeline["video"], NIGHT) == pytest.approx(
        np.array([[100, 200], [3600, 3700]]), abs=0.5
    )
    assert "the camera was offline (connection refused)" in [gap["text"] for gap in timeline["gaps"]]
    assert [each["id"] for each in timeline["objects"]] == [8]
    assert (timeline["alerts"], timeline["previous_object"]) == ([NIGHT + 151], NIGHT + 30)
    preview = api.request("GET", f"cameras/door/preview.webp?since={NIGHT + 30}&until={NIGHT + 45}")
    assert preview.body.count(b"ANMF") == 12
    for path, status in [
        ("shed/timeline?since=0&until=1", 404),
        ("%2E%2E/timeline?since=0&until=1", 404),
        ("door/timeline?since=0&until=1e9", 422),
        (f"door/clip.mp4?since={NIGHT + 300}&until={NIGHT + 400}", 404),
        (f"door/clip.mp4?since={NIGHT + 30}&until={NIGHT}", 422),
        ("door/playlist.m3u8?time=1", 404),
        ("door/fragment.mp4?segment=1&first=0&stop=1&origin=1", 404),
    ]:
        assert api.request("GET", f"cameras/{path}").error(status)["message"]


@on_both_screens
def test_it_plays_across_segments_and_gaps_and_follows_a_drag(open_at, screen):
    page = open_at(58, screen)
    expect_second(page, 61, 140)
    button(page, "Pause").click()
    button(page, "Next object").click()
    expect_second(page, 147, 148)
    button(page, "Previous object").click()
    expect_second(page, 27, 28)

    strip = page.get_by_role("slider", name="Time", exact=True).bounding_box()
    x, y, per_second = strip["x"] + strip["width"] / 2, strip["y"] + 30, strip["width"] / 600
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x - 72 * per_second, y, steps=5)
    expect_second(page, 98, 102)
    page.mouse.move(x - 250 * per_second, y, steps=5)
    page.mouse.up()
    expect(page.locator(".screen")).to_contain_text("the camera was offline (connection refused)")
    expect(page.locator(".track-legend")).to_contain_text("Camera offline")
    button(page, "Previous object").click()
    expect_second(page, 147, 148)

    page.get_by_role("combobox", name="Speed").select_option("16")
    button(page, "Play").click()
    expect(page.locator("#toast")).to_contain_text("Skipped 57 min: the camera was offline")
    expect(page.locator(".clock")).to_contain_text(re.compile("04:1[1-3]"))


def test_another_camera_shows_the_same_moment_even_if_it_must_be_converted(open_at):
    page = open_at(100)
    button(page, "Pause").click()
    expect_second(page, 100, 160)
    second = page.evaluate(SHOWN_SECOND)
    with page.expect_request(re.compile("yard/fragment.*convert")):
        page.get_by_role("combobox", name="Camera").select_option("yard")
    expect_second(page, second - 1, second + 1)
    page.reload()
    expect_second(page, second + 2, second + 40)


def test_a_range_is_exported_and_an_object_kept_on_a_narrow_phone(recorder, open_at, tmp_path):
    page = open_at(40, NARROW)
    button(page, "Pause").click()
    button(page, "Next object").click()
    expect_second(page, 147, 148)
    button(page, "Export").click()
    page.get_by_label("From").fill(f"{YESTERDAY}T03:10:50")
    page.get_by_label("To", exact=True).fill(f"{YESTERDAY}T03:11:10")
    with page.expect_download() as download:
        button(page, "Download").click()
    assert download.value.suggested_filename == f"door {YESTERDAY} 03.10.50.mp4"
    download.value.save_as(tmp_path / "out.mp4")
    assert set(range(50, 70)) <= set(clips.numbers(tmp_path / "out.mp4")) <= set(range(49, 71))
    assert page.evaluate("document.documentElement.scrollWidth") <= 320

    button(page, "person").click()
    button(page, "Keep").click()
    expect(button(page, "Kept")).to_be_visible()
    recorder.wait_until(lambda: recorder.metric("sightd_clips_kept_bytes"))
    assert [each["id"] for each in Api(recorder.link).get("objects?mark=kept")["items"]] == [8]
    expect(page.locator(".video-timeline")).to_contain_text("There is room for")


def test_it_plays_in_firefox(recorder, firefox):
    for camera, second in ("door", 58), ("yard", 118):
        firefox.get(recorder.link + address("timeline", camera=camera, time=NIGHT + second))
        WebDriverWait(firefox, 60, 0.1).until(
            lambda _, at=second: (
                firefox.execute_script(f"return ({SHOWN_SECOND})()") in range(at + 3, at + 60)
            )
        )


def test_the_clip_of_an_object_in_view_grows_and_works_across_a_restart(recorder, open_link):
    api = Api(recorder.link)
    [seen] = recorder.wait_until(lambda: api.get("objects?camera=hall&limit=1")["items"], timeout=150)
    page = open_link(recorder.link + address("review", object=seen["id"]))
    expect(page.get_by_role("dialog")).to_contain_text("Still recording")
    video = "document.querySelector('dialog video')"
    length = page.wait_for_function(f"() => {video}?.duration").json_value()
    page.evaluate(f"{video}.currentTime = {length} - 0.2")
    page.wait_for_function(f"() => {video}?.currentTime > {length} + 0.5")
    link = page.get_by_role("link", name="Download so far")
    assert link.get_attribute("download").endswith(" partial.mp4")
    old_path = link.get_attribute("href").removeprefix("api/v1/")

    recorder.stop()
    for path in (recorder.state_dir / "clips/.exports").iterdir():
        path.unlink()
    recorder.start()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download clip").click()
    with av.open(download.value.path()) as container:
        assert container.duration / av.time_base > length
    assert api.request("GET", old_path).status == 200
