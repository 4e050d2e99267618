import csv
import re

from playwright.sync_api import expect

from tests.daemon.web.page.browser import address, button, field, on_both_screens, tick
from tests.daemon.web.page.site import CAMERA, CAMERA_PATH, LABEL, TILL_IDS, YESTERDAY, ZONE


@on_both_screens
def test_modes_are_set_up_and_switched(site, visit, screen, cleanup):
    cleanup.callback(site.undo_changes)
    cleanup.callback(site.call, "mode", name="away")
    page = visit(address("camera", camera="shop"), screen)
    tick(page, "Only in mode", "Away")
    switch = page.get_by_role("group", name="Modes")
    expect(switch).to_be_hidden()
    button(page, "Save").click()
    button(switch, "Home").click()
    expect(button(switch, "Home")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#health")).to_have_text("1 camera online, 1 off")
    page.goto(site.link + address("live", camera="shop"))
    expect(page.get_by_text("Off in mode home")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]

    page.goto(site.link + address("rule", rule="night"))
    for label, value in ("Staying for", "30"), ("At least this many", "3"), ("Your own text", "{cont} wait"):
        page.get_by_role("button", name=label).click()
        page.get_by_label(label).fill(value)
    button(page, "Only in mode").click()
    page.get_by_label("Another mode").fill("Shut")
    button(page, "Add").click()
    button(page, "Save").click()
    expect(page.locator(".form-field .error", has_text="did you mean 'count'")).to_be_visible()
    field(page, "Your own text").fill("{count} wait")
    button(page, "Save").click()
    rule = page.get_by_role("region", name="night")
    expect(rule).to_contain_text(
        re.compile("3 or more objects for 30 seconds.*in mode shut.*Off in this mode")
    )
    assert site.get("rules/night")["settings"]["message"] == "{count} wait"
    expect(button(switch, "Shut")).to_be_visible()


@on_both_screens
def test_a_rule_and_a_camera_are_snoozed_and_woken(site, visit, screen):
    page = visit("#alerts", screen)
    rule = page.get_by_role("region", name="night")
    rule.get_by_label("Snooze").select_option("2 hours")
    expect(rule).to_contain_text(re.compile(r"Disarmed.*Snoozed until \d\d:\d\d"))
    rule.get_by_role("switch").check()
    expect(rule).not_to_contain_text("Snoozed")

    page.goto(site.link + address("live", camera="shop"))
    page.get_by_label("Snooze").select_option("30 minutes")
    expect(page.get_by_text(re.compile(r"Snoozed until \d\d:\d\d"))).to_be_visible()
    button(page, "Wake now").click()
    expect(page.get_by_label("Snooze")).to_be_visible()
    assert site.get("mode")["snoozed_cameras"] == {}


@on_both_screens
def test_zone_figures_are_charted_and_downloaded(visit, screen):
    page = visit(address("zones", camera="shop", day=YESTERDAY), screen)
    expect(page.locator(".total")).to_have_text(re.compile(f"{len(TILL_IDS)} visits"))
    expect(page.locator(".zone-table tbody tr").first.locator("*")).to_have_text(
        ["09:00", "2", "1 s", "1 s", "1"]
    )
    expect(page.locator(".week")).to_have_attribute(
        "aria-label", f"Busiest: {YESTERDAY:%a} 09:00, 2 on average"
    )
    page.get_by_label("Period").select_option("week")
    expect(page.locator(".range")).to_contain_text("24 weeks")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert sum(int(row["visits"]) for row in rows) == len(TILL_IDS)


def test_the_heat_map_lies_over_the_picture(site, visit):
    def has_heat():
        site.new_object()  # a change of state saves the samples
        return any(map(any, site.get(f"{CAMERA_PATH}/heat", label=LABEL)["seconds"]))

    site.wait_until(has_heat, "samples")
    page = visit(address("zones", camera=CAMERA))
    expect(page.get_by_role("heading", name=ZONE, exact=True)).to_be_visible()
    heat, picture = page.get_by_role("img", name="Heat map"), page.locator(".heat img")
    expect(heat).to_be_visible()
    expect(picture).to_have_js_property("naturalWidth", 320)
    assert heat.bounding_box() == picture.bounding_box()
    is_half_painted = """(canvas, half) => canvas.getContext("2d")
        .getImageData(0, half * canvas.height / 2, canvas.width, canvas.height / 2).data.some(Boolean)"""
    is_painted = [heat.evaluate(is_half_painted, half) for half in (0, 1)]
    assert is_painted == [False, True], "only where the feet are"
