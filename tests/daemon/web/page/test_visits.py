"""Review by visit."""

import re

import pytest
from playwright.sync_api import expect

from tests.daemon.web.page.browser import PHONE, address, button, hold, on_both_screens
from tests.daemon.web.page.site import ALERT_IDS, CAMERA, CLIP_IDS, HISTORY_IDS, YESTERDAY

NEW = address("visits", camera="shop")
IN_ORDER = sorted(HISTORY_IDS, key=lambda each: (each in ALERT_IDS, each), reverse=True)


@pytest.fixture(autouse=True)
def _nothing_is_seen(site):
    yield
    assert site.api.put("visits/seen", {"seen": False}).status == 204


def card(page, first_id):
    return page.locator(f'.visit[data-id="{first_id}"]')


def listed(page):
    return page.locator(".visit").evaluate_all("(cards) => cards.map((card) => Number(card.dataset.id))")


def new_ids(site):
    return [each["first"] for each in site.get("visits", camera="shop", new=True, limit=100)]


@on_both_screens
def test_alerts_come_first_and_visits_are_marked_singly_or_all_at_once(site, visit, screen):
    page = visit(NEW, screen)
    expect(page.locator("h1")).to_have_text("60 new visits")
    expect(page.locator(".visit .alert-tag:visible")).to_have_text(["night"] * 2)
    with page.expect_response("**/seen"):
        button(card(page, 150), "Seen").click()
    expect(page.locator("h1")).to_have_text("59 new visits")
    button(page, "Show more").click()  # marking has moved nothing from one page to another
    expect(page.locator(".visit")).to_have_count(60)
    assert listed(page) == IN_ORDER
    assert new_ids(site) == IN_ORDER[1:]

    with page.expect_response("**/seen"):
        button(page, "Mark all seen").click()
    page.reload()
    expect(page.locator(".visit-list")).to_contain_text("No visit of the last 7 days")
    assert site.get("visits", camera=CAMERA, new=True)
    button(page, "By day").click()
    button(page, "Earlier").click()
    expect(page.locator("h1")).to_have_text("60 visits")
    expect(button(card(page, 150), "Seen")).to_have_attribute("aria-pressed", "true")


def test_what_arrives_later_waits_and_is_not_marked_with_the_rest(site, visit):
    site.object_in_view()
    page = visit(address("visits", camera=CAMERA))
    expect(page.locator(".visit").first).to_be_visible()
    later = site.new_object()
    with page.expect_response("**/seen"):
        button(page, "Mark all seen").click()
    page.get_by_role("button", name=re.compile(r"Show \d newer")).click()
    expect(card(page, later)).to_be_visible()
    assert min(listed(page)) == later


def test_a_mark_that_cannot_be_stored_is_taken_back(visit):
    page = visit(NEW)
    held = hold(page, "**/seen")
    with page.expect_request("**/seen"):
        button(page, "Mark all seen").click()
    expect(page.locator("h1")).to_have_text("No new visits")
    held[0].abort()
    expect(page.locator("h1")).to_have_text("60 new visits")


def test_what_is_new_plays_in_a_row_and_is_seen_afterwards(site, visit):
    with_clip = CLIP_IDS["libx264"]
    site.api.put("visits/seen", {"seen": True})
    for each in 150, with_clip, 120:
        site.api.put("visits/seen", {"first": each, "last": each, "seen": False})
    page = visit(NEW, PHONE)
    expect(page.locator("h1")).to_have_text("3 new visits")
    button(page, "Play all").click()
    dialog = page.get_by_role("dialog", name="Visit")
    expect(dialog).to_contain_text(re.compile("alert: night.*1 of 3"))
    page.wait_for_function("() => document.querySelector('video')?.currentTime > 0")
    expect(dialog).to_contain_text("2 of 3")
    page.evaluate("document.querySelector('video').playbackRate = 16")
    expect(dialog).to_be_hidden()
    expect(page.locator("h1")).to_have_text("No new visits")
    site.wait_until(lambda: not new_ids(site), "the marks")


def test_a_visit_leads_to_its_objects_and_back(visit):
    page = visit(address("visits", day=YESTERDAY))
    card(page, 111).locator(".open").click()
    page.reload()
    page.locator('.members .object[data-id="111"] .open').click()
    expect(page.get_by_role("dialog", name="Object")).to_contain_text("till")
    page.keyboard.press("Escape")
    page.wait_for_url(re.compile("visit=111$"))
    button(page, "Previous").click()
    page.wait_for_url(re.compile("visit=150$"))
    page.go_back()
    expect(page.locator("dialog[open]")).to_have_count(0)
