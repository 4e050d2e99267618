"""Live images, and what the page shows when a camera or the daemon is gone."""

import json
import re
from itertools import combinations

from playwright.sync_api import expect

from tests.daemon.web.page.browser import (
    DESKTOP,
    PHONE,
    address,
    button,
    card,
    go_to,
    on_both_screens,
    wait_for_live_image,
)
from tests.daemon.web.page.site import CAMERA, CAMERA_PATH, LABEL, ZONE
from tests.support.page_client import fetch

IS_BLANK = """() => {
    const copy = new OffscreenCanvas(1, 1).getContext("2d");
    copy.drawImage(document.querySelector("canvas"), 0, 0);
    return copy.getImageData(0, 0, 1, 1).data.slice(0, 3).every((level) => level === 0);
}"""


@on_both_screens
def test_the_first_screen_says_which_camera_is_down_and_names_stay_text(site, visit, screen):
    page = visit("", screen)
    expect(page.locator("#health")).to_have_text(re.compile(r"shop offline since .*\d\d:\d\d"))
    expect(page.locator("#health")).to_be_in_viewport(ratio=1)
    expect(page.locator(".camera").nth(1)).to_contain_text(re.compile("Offline since.*connection refused"))

    page.get_by_role("link", name=CAMERA).click()
    expect(page.locator(".camera")).to_contain_text(re.compile(r"latency[\d.]+ ms"))
    expect(page.locator(".detections .tag").first).to_have_text(re.compile(rf"{LABEL} #\d+ \d+%"))
    expect(page.locator(".caption")).to_have_text(ZONE)
    page.locator(".object").first.click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile(f"{LABEL}.*{re.escape(ZONE)}"))
    assert page.locator("i, img[onerror]").count() == 0


def test_boxes_follow_the_person_and_a_paused_camera_shows_no_old_image(site, visit, cleanup):
    page = visit(address("live", camera=CAMERA))
    box = "document.querySelector('.detections .box:not(.unconfirmed)')?.style"
    left = page.wait_for_function(f"() => {box}?.left").json_value()
    top = page.wait_for_function(f"() => {box}?.left != '{left}' && {box}?.top").json_value()
    assert 20 < float(top.removesuffix("%")) < 40  # where the clip has the head
    expect(page.locator(".regions")).to_have_attribute("d", "")
    page.get_by_label("Searched regions").check()
    expect(page.locator(".regions")).to_have_attribute("d", re.compile("^M"))
    assert not page.evaluate(IS_BLANK)

    site.call("pause", camera=CAMERA)
    cleanup.callback(site.call, "resume", camera=CAMERA)
    expect(page.locator(".frame .notice")).to_contain_text("Paused since")
    assert page.evaluate(IS_BLANK)


def test_only_images_on_the_screen_are_streamed(visit):
    page = visit("", {"viewport": {"width": 360, "height": 240}})
    with page.expect_websocket() as opened:
        page.reload()
    expect(page.locator(".object").first).to_be_visible()
    with opened.value.expect_event("close"):
        page.evaluate("scrollTo(0, 1e6)")
    with page.expect_websocket():
        page.evaluate("scrollTo(0, 0)")


@on_both_screens
def test_the_tags_of_neighbours_do_not_cover_each_other(visit, screen):
    page = visit(address("live", camera=CAMERA), screen)
    wait_for_live_image(page)
    draw_crowds = """async () => {
        const { drawDetections } = await import("./static/live/overlay.js");
        const layer = document.querySelector(".detections");
        const crowd = ([x, y]) => [0, 1, 2, 3].map((n) => [x + n / 100, y, x + n / 100 + 0.05, y + 0.3]);
        const boxes = [[0, 0], [0.4, 0.5], [0.92, 0.6]].flatMap(crowd);
        const detections = boxes.map((box, track) => ({ box, track, label: "person", score: 0.9 }));
        drawDetections(layer, { detections, regions: [] }, []);
        const elements = [layer, ...layer.querySelectorAll(".tag")];
        return elements.map((each) => each.getBoundingClientRect().toJSON());
    }"""
    image, *tags = page.evaluate(draw_crowds)
    assert len(tags) == 12
    for tag in tags:
        assert image["left"] - 1 <= tag["left"] < tag["right"] <= image["right"] + 1
        assert image["top"] - 1 <= tag["top"] < tag["bottom"] <= image["bottom"] + 1
    for a, b in combinations(tags, 2):
        assert min(a["right"], b["right"]) <= max(a["left"], b["left"]) or (
            min(a["bottom"], b["bottom"]) <= max(a["top"], b["top"])
        )


def test_a_stopped_daemon_is_obvious_and_nothing_stays_stale(site, visit, cleanup):
    in_view = site.object_in_view()
    phone = visit(address("review", camera=CAMERA), PHONE | {"viewport": {"width": 360, "height": 420}})
    card(phone, in_view).scroll_into_view_if_needed()
    expect(card(phone, in_view)).to_contain_text("now")
    assert phone.evaluate("scrollY") > 0
    editor = visit(address("setup", camera=CAMERA))
    editor.locator(".shape-list button").click()
    button(editor, "Delete").click()
    teach = visit(address("teach", camera=CAMERA))
    button(teach, "Learn").click()
    expect(teach.locator(".report")).to_contain_text("Learning")

    assert site.stop() == 0
    try:
        expect(phone.locator("#health")).to_contain_text("No connection to sightd since")
        expect(phone.locator("#health")).to_be_in_viewport(ratio=1)
        expect(card(phone, in_view)).not_to_contain_text("now")
        phone.get_by_label("Camera", exact=True).select_option("shop")
        expect(phone.locator(".object-list")).to_contain_text("sightd does not answer.")
        expect(phone.locator(".object")).to_have_count(0)
        expect(teach.locator(".report")).to_have_text("No connection to sightd.")
        button(editor, "Save").click()
        expect(editor.locator(".save-state")).to_have_text("Not saved: sightd does not answer.")
    finally:
        site.start()
    expect(phone.locator(".object").first).to_contain_text("shop")
    expect(teach.locator(".report")).to_have_text(
        re.compile("^sightd stopped before .*Uses the base model.$")
    )
    expect(editor.locator(".save-state")).to_contain_text("Not saved yet")
    wait_for_live_image(editor)


def test_a_new_token_clears_every_open_tab(site, visit):
    pages = [visit("#review", screen) for screen in (DESKTOP, PHONE)]
    pages[0].locator(".object .open").first.click()
    expect(pages[0].locator("dialog img")).to_be_visible()
    go_to(pages[1], "Live")
    wait_for_live_image(pages[1])
    # A client that doesn't close its stream when it is refused, as the page does.
    stubborn = visit("static/icon.svg")
    stubborn.evaluate(
        "(url) => new Promise((onopen) => Object.assign(window.stream = new WebSocket(url), { onopen }))",
        f"{site.link.replace('http', 'ws', 1)}api/v1/{CAMERA_PATH}/live",
    )
    assert site.call("page") == [site.link]

    [site.link] = json.loads(site.ask("page", "--new-token", "--json").stdout)["links"]
    stubborn.wait_for_function("() => stream.readyState === WebSocket.CLOSED")
    for page in pages:
        expect(page.locator("h1")).to_have_text("This link is not valid")
        expect(page.locator("pre")).to_have_text("sightd page")
        expect(page.locator("pre")).to_have_css("border-radius", "8px")
        assert page.locator("img, canvas").count() == 0
        assert "`" not in page.content()
    assert fetch(site.link).status == 200
