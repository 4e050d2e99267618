"""The timeline, the list and its filters, one object with its clip, and marks."""

import re

import av
import pytest
from playwright.sync_api import expect

from tests.daemon.web.page.browser import (
    DESKTOP,
    PHONE,
    address,
    button,
    card,
    expect_cards,
    go_to,
    on_both_screens,
)
from tests.daemon.web.page.site import (
    ALERT_IDS,
    CAMERA,
    CAR_IDS,
    CLIP_IDS,
    CLIP_S,
    EXPIRED_IDS,
    HISTORY_IDS,
    PERSON_BOX,
    TILL_IDS,
    YESTERDAY,
)

SHOP = address("review", camera="shop")
FIRST_PAGE = HISTORY_IDS[-48:]


def choose(page, menu, value):
    page.get_by_label(menu, exact=True).select_option(value)


@on_both_screens
def test_each_filter_narrows_the_list_and_survives_reload_and_back(site, visit, screen, cleanup):
    site.marks.mark(TILL_IDS[0], True)
    cleanup.callback(site.marks.mark, TILL_IDS[0], None)
    page = visit("#review", screen)
    choose(page, "Camera", "shop")
    expect_cards(page, FIRST_PAGE)
    choose(page, "Label", "car")
    expect_cards(page, CAR_IDS)
    page.go_back()
    choose(page, "Alert", "*")
    expect_cards(page, ALERT_IDS)
    choose(page, "Zone", "till")
    expect_cards(page, {*ALERT_IDS} & {*TILL_IDS})
    choose(page, "Alert", "")
    choose(page, "Mark", "right")
    expect_cards(page, TILL_IDS[:1])
    choose(page, "Mark", "none")
    page.reload()
    expect_cards(page, TILL_IDS[1:])
    expect(page.get_by_label("Zone", exact=True)).to_have_value("till")
    choose(page, "Camera", CAMERA)
    expect(page.locator(".object-list")).to_contain_text("No object matches")
    button(page, "Clear").click()
    assert page.url.endswith("#review")


@on_both_screens
def test_the_timeline_shows_a_day_and_a_click_lists_that_hour(visit, screen):
    page = visit("#review", screen)
    button(page, "Earlier").click()
    expect(page.get_by_label("Day", exact=True)).to_have_value(str(YESTERDAY))
    track = page.get_by_role("img", name=re.compile("shop: busiest"))
    extent = track.locator(".bars").first.evaluate("(bars) => [bars.getBBox().x, bars.getBBox().width]")
    assert extent == pytest.approx([8 / 24, 6 / 24], abs=0.035)  # a day may have 23 or 25 hours
    assert track.locator(".alerted").get_attribute("d").count("M") == len(ALERT_IDS)
    track.click(position={"x": track.bounding_box()["width"] * (extent[0] + 1.5 / 24), "y": 10})
    expect_cards(page, HISTORY_IDS[10:20])
    expect(page.get_by_label("Time", exact=True)).to_have_value("9")
    choose(page, "Time", "13")
    expect_cards(page, HISTORY_IDS[50:])


@on_both_screens
def test_the_position_in_the_list_survives_reload_and_back(visit, screen):
    page = visit(SHOP, screen)
    button(page, "Show older").click()
    expect_cards(page, HISTORY_IDS)
    card(page, 131).evaluate("(card) => card.scrollIntoView()")
    page.wait_for_url(re.compile(r"at=13\d"))
    page.reload()
    expect(card(page, 131)).to_be_in_viewport(ratio=1)
    go_to(page, "Alerts")
    page.go_back()
    expect(card(page, 131)).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="newer").click()
    expect_cards(page, FIRST_PAGE)


def test_new_objects_never_move_the_list(site, visit):
    first = site.object_in_view()
    pages = [visit(address("review", camera=CAMERA), screen) for screen in (DESKTOP, PHONE)]
    places = [card(page, first).bounding_box() for page in pages]
    latest = visit(address("live", camera=CAMERA))
    card(latest, first).hover()

    second = site.new_object()
    for page, place in zip(pages, places, strict=True):
        newer = page.get_by_role("button", name="Show 1 newer")
        expect(newer).to_be_visible()
        expect(card(page, first)).not_to_contain_text("now")
        assert card(page, first).bounding_box() == place
        newer.click()
        expect(card(page, second)).to_contain_text("now")
    expect(card(latest, first)).not_to_contain_text("now")
    assert card(latest, second).count() == 0
    latest.mouse.move(0, 0)
    expect(card(latest, second)).to_be_visible()


@on_both_screens
def test_marks_are_set_changed_and_taken_away(site, visit, screen, cleanup):
    object_id = HISTORY_IDS[-1]
    cleanup.callback(site.marks.mark, object_id, None)
    page = visit(SHOP, screen)
    pressed = card(page, object_id).get_by_role("button", pressed=True)
    for name, verdict in ("Right", True), ("Wrong", False), ("Wrong", None):
        button(card(page, object_id), name).click()
        expect(pressed).to_have_text([] if verdict is None else [name])
        site.wait_until(lambda v=verdict: site.marks.verdicts().get(object_id) is v, "the mark")
    expect(button(card(page, object_id), "Wrong")).to_be_focused()
    site.marks.mark(object_id, True)  # as `sightd events mark` does
    expect(pressed).to_have_text("Right")

    card(page, object_id).locator(".open").click()
    button(page.get_by_role("dialog"), "Wrong").click()
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(pressed).to_have_text("Wrong")
    expect(card(page, object_id).locator(".open")).to_be_focused()


@pytest.mark.parametrize(("screen", "object_id"), list(zip([DESKTOP, PHONE], EXPIRED_IDS, strict=True)))
def test_a_mark_outlives_retention_and_renaming_and_can_be_taken_back(site, visit, screen, object_id):
    site.wait_until(lambda: site.get(f"objects/{object_id}")["expired"], "retention")
    page = visit(address("teach", camera="shop"), screen)
    expect(card(page, object_id).locator("img")).to_be_visible()
    expect(card(page, object_id)).not_to_contain_text("old shop")
    card(page, object_id).get_by_role("button", pressed=True, name="Wrong").click()
    expect(card(page, object_id).get_by_role("button", pressed=True)).to_have_count(0)
    site.wait_until(lambda: object_id not in site.marks.verdicts(), "the mark to go")


def test_a_snapshot_that_fails_to_load_is_tried_again(visit):
    page = visit("#alerts", PHONE)
    page.route("**/snapshot.jpg*", lambda route: route.abort())
    page.goto(page.url.replace("#alerts", SHOP))
    expect(page.locator(".object").first).to_contain_text("Image not loaded")
    page.unroute_all()
    expect(page.locator(".object").first.locator("img")).to_be_visible()


@on_both_screens
def test_an_open_object_keeps_up_to_date(site, visit, screen):
    page = visit(address("review", object=site.object_in_view()), screen)
    zones = page.locator("dt:text('Zones') + dd")
    expect(page.get_by_role("dialog")).to_contain_text("still in view")
    if " s)" in (before := zones.inner_text()):  # later on it is in minutes
        expect(zones).not_to_have_text(before)
    site.new_object()
    expect(page.get_by_role("dialog")).not_to_contain_text("still in view")
    button(page, "Close").click()
    page.wait_for_url(re.compile("#review$"))


@on_both_screens
def test_an_object_opens_with_its_scene_and_a_clip_that_plays_seeks_and_downloads(visit, screen):
    page = visit(SHOP, screen)
    card(page, CLIP_IDS["libx264"]).locator(".open").click()
    page.reload()
    expect(page.locator("dialog img")).to_have_js_property("naturalWidth", 320)
    scene, outline = (page.locator(f"dialog {part}").bounding_box() for part in ("img", ".box"))
    assert 320 * (outline["x"] - scene["x"]) / scene["width"] == pytest.approx(PERSON_BOX[0], abs=1)

    if screen is DESKTOP:
        button(page, "Enlarge the scene").click()
        assert page.locator("dialog img").bounding_box()["width"] > 2 * scene["width"]

    video = "document.querySelector('video')"
    page.wait_for_function(f"() => {video}?.played.length && {video}.played.end(0) > 2.2")
    assert page.evaluate(f"{video}.played.start(0)") == pytest.approx(2, abs=0.2)  # just before it appears
    page.evaluate(f"{video}.pause(); {video}.currentTime = 0.5")
    page.wait_for_function(f"() => !{video}.seeking && {video}.currentTime === 0.5")

    with page.expect_download() as download:
        page.get_by_role("link", name="Download clip").click()
    assert download.value.suggested_filename.startswith(f"shop {YESTERDAY} 13.55")
    with av.open(download.value.path()) as container:
        assert len(list(container.decode(video=0))) == 10 * CLIP_S


@pytest.mark.parametrize(("screen", "codec"), [(DESKTOP, "libx265"), (PHONE, "mjpeg")])
def test_a_clip_that_the_browser_cannot_play_is_converted_on_request(visit, screen, codec):
    page = visit(address("review", object=CLIP_IDS[codec]), screen)
    expect(page.get_by_role("dialog")).to_contain_text("cannot play")
    button(page, "Convert").click()
    page.wait_for_function("() => document.querySelector('video')?.currentTime > 2.1")
    expect(page.locator("video")).to_have_js_property("videoWidth", 320)
