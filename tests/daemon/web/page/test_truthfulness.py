"""The page says only what is so: nothing unknown as zero or healthy, and nothing old as current."""

import re
import time
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from tests.daemon.web.page.browser import (
    NARROW,
    PHONE,
    address,
    button,
    card,
    expect_cards,
    hold,
    on_both_screens,
    rewrite_status,
)
from tests.daemon.web.page.site import CAMERA, CUT_SHORT_ID, HISTORY_IDS, OUTAGE_MESSAGE, YESTERDAY
from tests.support.receivers import HttpReceiver

CLAIMS_OF_NOTHING = re.compile(
    r"\b0 in|No crossings|Nothing|No object|No alert|No marks|No new|No visit|No cameras|Nobody|nothing seen"
)
CUT_OFF = """() => {
    const ruler = new OffscreenCanvas(1, 1).getContext("2d");
    const isCutOff = (element) => {
        if (element.getBoundingClientRect().right > innerWidth) return true;
        if (!element.matches("select")) {
            const { scrollWidth, clientWidth, scrollHeight, clientHeight } = element;
            return scrollWidth > clientWidth || scrollHeight > clientHeight + 2;
        }
        const { fontSize, fontFamily } = getComputedStyle(element);
        ruler.font = `${fontSize} ${fontFamily}`;
        return ruler.measureText(element.selectedOptions[0].text).width + 24 > element.clientWidth;
    };
    const texts = document.querySelectorAll("h1, h2, select, nav a, #health span, .name");
    return [...texts].filter((each) => each.clientWidth > 1 && isCutOff(each)).map((each) => each.outerHTML);
}"""


@pytest.mark.parametrize(
    ("view", "requests"),
    [
        ("#counts", "counts"),
        ("#review?label=car", "timeline|objects"),
        ("#live", "objects"),
        ("#teach", "marks"),
        ("#alerts", "rules"),
        ("#visits", "visits"),
        ("#cameras", "cameras"),
        ("#access", "tokens"),
        ("#changes", "config"),
    ],
)
def test_what_has_not_loaded_is_not_shown_as_nothing(site, visit, view, requests):
    page = visit("static/icon.svg")
    held = hold(page, re.compile(rf"/v1/({requests})(\?.*)?$"))
    page.goto(site.link + view)
    main = page.locator("main")
    expect(main).to_contain_text("Loading…")
    assert not CLAIMS_OF_NOTHING.search(main.aria_snapshot())
    for route in held:
        route.abort()
    expect(main).to_contain_text("Not loaded: sightd does not answer.")
    assert not CLAIMS_OF_NOTHING.search(main.aria_snapshot())


def test_the_future_is_empty_and_cannot_be_chosen(site, visit):
    site.object_in_view()
    today = YESTERDAY + timedelta(days=1)
    for future in {"day": today, "hour": 20}, {"day": today + timedelta(days=1)}:
        page = visit(address("review", **future))
        expect(page.locator(".object-list")).to_contain_text("This time is still to come.")
    page.goto(site.link + "#review")
    expect(page.get_by_label("Day", exact=True)).to_have_attribute("max", str(today))
    expect(page.get_by_label("Time", exact=True).locator("option").last).to_have_text(re.compile("^1[23]:00"))
    track = page.get_by_role("img", name=re.compile(f"{CAMERA}: busiest"))
    track.click(position={"x": 0.9 * track.bounding_box()["width"], "y": 10})
    assert page.url.endswith("#review")


def test_past_alerts_of_an_offline_rule_are_listed(visit):
    page = visit(address("review", alert="outage"))
    expect(page.locator(".camera-alerts li")).to_have_text([re.compile(f"13:56{OUTAGE_MESSAGE}")])
    expect(page.locator(".camera-alerts img")).to_be_hidden()
    page.get_by_label("Alert", exact=True).select_option("lens")
    expect(page.get_by_role("img", name="The alert's picture")).to_have_js_property("naturalWidth", 320)
    page.get_by_label("Alert", exact=True).select_option("night")
    expect(page.locator(".object")).to_have_count(2)
    expect(page.locator(".camera-alerts")).to_be_hidden()


def test_a_visit_that_was_cut_short_has_only_a_lower_bound(visit):
    page = visit(address("review", camera="shop", object=CUT_SHORT_ID))
    expect(page.get_by_role("dialog")).to_contain_text("at least 3 s")
    expect(card(page, CUT_SHORT_ID)).to_contain_text("≥ 3 s")
    expect(card(page, CUT_SHORT_ID + 1)).not_to_contain_text("≥")


def test_a_malformed_address_gets_plain_words(visit):
    page = visit(address("review", camera="shop", mark="maybe", at="-1e99", day="99999-01-01", object="x"))
    expect(page.get_by_role("dialog")).to_contain_text("This address names no object.")
    expect(page.locator(".object-list")).to_contain_text("No object matches")


def test_back_and_reload_keep_the_place(site, visit):
    site.object_in_view()
    page = visit("#live", NARROW)

    def scroll_to(y):
        page.evaluate("(y) => scrollTo(0, y)", y)
        page.wait_for_function("(y) => history.state?.scroll === y", arg=y)

    def expect_place(y):
        page.wait_for_function("(y) => scrollY === y", arg=y)

    expect(page.locator(".object")).to_have_count(12)
    scroll_to(260)
    page.get_by_role("link", name="shop", exact=True).click()
    expect(page.locator("h1")).to_have_text("shop")
    expect_place(0)
    page.go_back()
    expect_place(260)
    page.reload()
    expect_place(260)

    page.goto(site.link + address("review", camera="shop"))
    card(page, 131).evaluate("(card) => card.scrollIntoView()")
    page.wait_for_url(re.compile("at="))
    scroll_to(40)
    page.reload()
    expect_cards(page, HISTORY_IDS[-48:])
    expect_place(40)


@on_both_screens
def test_a_double_click_on_close_only_closes(visit, screen):
    page = visit(address("review", camera="shop"), screen)
    card(page, 150).locator(".open").click()
    expect(page.locator("dialog img")).to_be_visible()
    page.evaluate(
        "addEventListener('click', ({ target }) => { window.reached = !target.closest('.details') })"
    )
    button(page, "Close").dblclick(delay=50)
    page.wait_for_url(re.compile(r"camera=shop(&at=\d+)?$"))
    assert page.evaluate("reached") is False


def test_a_mark_shows_at_once_on_a_slow_link_and_goes_if_it_fails(visit):
    page = visit(address("review", camera="shop"), PHONE)
    held = hold(page, "**/mark")
    wrong = button(card(page, 159), "Wrong")
    with page.expect_request("**/mark"):
        wrong.click()
    with page.expect_response(re.compile("ids=")):  # a refresh, which has no mark yet
        pass
    expect(wrong).to_have_attribute("aria-pressed", "true")
    held[0].abort()
    expect(page.locator("#toast")).to_contain_text("Not marked")
    expect(wrong).to_have_attribute("aria-pressed", "false")


def test_everything_is_readable_on_a_narrow_phone_with_much_wrong(site, visit):
    def break_things(status):
        working, offline = status["cameras"]
        working.update(record_error="the disk is full", overload="detection is too slow", unstable=True)
        status["cameras"] += [offline | {"name": name} for name in ("garage side entrance north", "yard")]

    page = visit("#alerts", NARROW)
    rewrite_status(page, break_things)
    expect(page.locator("#health")).to_have_text(re.compile(r"^3 cameras offline.*\+\d$"))
    page.locator("#health button").click()
    for problem in "yard offline since", "losing video the disk is full", "dropping frames detection is":
        expect(page.locator("#problems")).to_contain_text(problem, use_inner_text=True)
    page.get_by_role("link", name="garage side entrance north").click()
    expect(page.locator("h1")).to_have_text("garage side entrance north")
    assert not page.evaluate(CUT_OFF)
    for view in "live", "visits", "review", "cameras", "counts", "teach", "setup":
        page.goto(site.link + address(view, camera=CAMERA, day=YESTERDAY, hour=9, mark="none", alert="*"))
        assert not page.evaluate(CUT_OFF), view


def test_the_result_of_a_test_expires(site, open_link):
    page = open_link(site.link + "static/icon.svg")
    page.clock.install(time=time.time())
    page.goto(site.link + "#alerts")
    button(page, "Send a test").click()
    expect(page.locator(".rule")).to_contain_text("sent to")
    page.clock.fast_forward("01:01")
    expect(page.locator(".rule")).not_to_contain_text("sent to", timeout=2000)


def test_the_top_bar_says_since_when_alerts_are_not_arriving(site, visit, cleanup):
    receiver = cleanup.enter_context(HttpReceiver())
    receiver.status = 503
    cleanup.callback(site.undo_changes)
    rule = {"cameras": [CAMERA], "targets": [{"kind": "webhook", "url": receiver.url}], "cooldown": 3600}
    site.api.put("rules/hook", rule).json()
    site.new_object()
    page = visit("#alerts", PHONE)
    expect(page.locator("#health")).to_have_text(
        re.compile(r"^Alerts not arriving since \d\d:\d\d, 1 waiting")
    )
    panel = page.get_by_role("region", name="hook")
    expect(panel).to_contain_text(re.compile(r"Not arriving at webhook.* since .*1 alert waiting"))
    receiver.status = 200
    expect(page.locator("#health")).to_have_text(re.compile("^shop offline"))


def test_counts_mark_the_time_in_which_a_camera_was_offline(visit):
    page = visit(address("counts", camera="shop"))
    expect(page.locator(".gap-key")).to_contain_text("Some crossings may be missing: not watched for")
    expect(page.locator(".total")).to_have_text(["\u2013 in", "\u2013 out"])
    page.locator(".column.gap").first.hover()
    expect(page.locator(".chart")).to_contain_text("00:00, unknown (not watched for 60 min)")
    page.get_by_label("Period").select_option("day")
    expect(page.locator(".total")).to_have_text(["at least 40 in", "at least 20 out"])
    button(page, "Earlier").click()
    expect(page.locator(".chart")).to_contain_text("No figures: not watched yet.")
    expect(page.locator(".total")).to_have_text(["\u2013 in", "\u2013 out"])
