import csv
import re

from playwright.sync_api import expect

from tests.daemon.web.page.browser import address, button, expect_cards, on_both_screens
from tests.daemon.web.page.site import ALERT_IDS, YESTERDAY


@on_both_screens
def test_counts_are_charted_by_hour_and_day_and_downloaded(visit, screen):
    page = visit(address("counts", camera="shop"), screen)
    totals = page.locator(".total")
    button(page, "Earlier").click()
    expect(totals).to_have_text(["40 in", "20 out"])
    expect(page.get_by_role("img", name=re.compile("^08:00, 7 in and 3 out; 09:00"))).to_be_visible()
    heights = page.locator(".bar.in").evaluate_all("(bars) => bars.map((bar) => bar.offsetHeight)")
    assert [hour for hour, height in enumerate(heights) if height] == list(range(8, 14))

    page.get_by_label("Period").select_option("day")
    expect(page.get_by_role("img", name=re.compile(rf"{YESTERDAY.day}, 40 in and 20 out$"))).to_be_visible()
    expect(page.locator(".range")).to_have_text(re.compile(rf"\d.*\u2013.*\b{YESTERDAY.day}, \d+, 28 days"))
    page.get_by_label("Label").select_option("person")
    expect(totals).to_have_text(["39 in", "19 out"])
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert list(csv.reader(download.value.path().read_text().splitlines())) == [
        ["period", "camera", "line", "label", "direction", "count"],
        [str(YESTERDAY), "shop", "door", "person", "in", "39"],
        [str(YESTERDAY), "shop", "door", "person", "out", "19"],
    ]


@on_both_screens
def test_a_rule_is_disarmed_armed_and_tested(site, webhook, visit, screen):
    def is_armed():
        return site.get("rules")[0]["armed"]

    page = visit("#alerts", screen)
    rule = page.get_by_role("region", name="night")
    expect(rule).to_contain_text(re.compile("22:00.*06:00"))
    rule.get_by_role("switch").uncheck()
    site.wait_until(lambda: not is_armed(), "the rule to be disarmed")
    page.reload()
    expect(rule.get_by_role("switch")).not_to_be_checked()
    expect(rule.locator(".switch")).to_have_text("Disarmed")
    rule.get_by_role("switch").check()
    site.wait_until(is_armed, "the rule to be armed")

    earlier = len(webhook.requests)
    button(rule, "Send a test").click()
    expect(rule).to_contain_text(re.compile(r"Test at \d\d:\d\d:\d\d: sent to webhook at 127.0.0.1"))
    assert len(webhook.requests) == earlier + 1
    rule.get_by_role("link", name="Past alerts").click()
    expect_cards(page, ALERT_IDS)
