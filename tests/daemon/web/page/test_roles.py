"""What a viewer's link and a share link show."""

import re

from playwright.sync_api import expect

from sightd.daemon.web.access import Access
from tests.daemon.web.page.browser import PHONE, address, button, on_both_screens, wait_for_live_image
from tests.daemon.web.page.site import CAMERA, CLIP_IDS, OUTAGE_MESSAGE, YESTERDAY

CHANGING = re.compile("Right|Wrong|Seen|Mark all|Share|Keep|Zones|Learn|Add|Edit|Draw")


def test_a_viewer_is_given_a_link_is_offered_no_change_and_is_revoked(site, visit, open_link):
    admin = visit("#access")
    admin.get_by_label("For whom").fill("staff")
    button(admin, "Make a link").click()
    link = admin.get_by_label("Link", exact=True).input_value()

    page = open_link(link + "#cameras", PHONE)
    refused = []
    page.on("response", lambda response: response.status == 403 and refused.append(response.url))
    wait_for_live_image(page)
    assert page.url.endswith("#live")
    assert not {"Alerts", "Settings"} & set(page.locator("#tabs a").all_inner_texts())
    for view, loaded in {
        address("live", camera=CAMERA): ".object",
        address("counts", day=YESTERDAY): ".chart",
        address("visits", day=YESTERDAY): ".visit",
        address("visits", day=YESTERDAY, visit=CLIP_IDS["libx264"]): "video",
        address("review", camera="shop"): ".object",
        address("review", object=CLIP_IDS["libx264"]): ".details video",
    }.items():
        page.goto(link + view)
        expect(page.locator(loaded).first).to_be_visible()
        for role in "button", "link":
            assert page.locator("main, dialog").get_by_role(role, name=CHANGING).count() == 0, view
    assert not refused

    button(admin, "Revoke staff").click()
    button(admin.get_by_role("dialog"), "Revoke").click()
    expect(page.locator("h1")).to_have_text("This link is not valid")
    expect(admin.locator("main")).to_contain_text("Nobody else has a link.")


@on_both_screens
def test_a_share_link_shows_one_objects_picture_and_clip(visit, open_link, screen):
    admin = visit(address("review", object=CLIP_IDS["libx264"]), screen)
    button(admin, "Share").click()
    admin.get_by_label("The link works for").select_option(label="An hour")
    button(admin, "Make a link").click()
    button(admin, "Copy").click()
    expect(button(admin, "Copied")).to_be_visible()

    page = open_link(admin.evaluate("navigator.clipboard.readText()"), screen)
    expect(page.locator("h1")).to_have_text("person at shop")
    expect(page.get_by_role("img", name="person at shop")).to_have_js_property("naturalWidth", 320)
    page.wait_for_function("() => document.querySelector('video')?.currentTime > 2.1")
    expect(page.locator("main")).to_contain_text(re.compile(r"works until 1[34]:\d\d"))
    assert page.get_by_role("navigation").count() == 0


def test_the_link_of_an_alert_about_a_camera_shows_its_picture_and_how_it_began(site, open_link):
    access = Access(site.state_dir, site.api.root)
    (covered,) = site.get("camera-alerts", alert="lens")
    page = open_link(access.share_link(covered), PHONE)
    expect(page.locator("h1")).to_have_text("Camera shop is covered.")
    expect(page.get_by_role("img", name="The alert's picture")).to_be_visible()
    page.wait_for_function("() => document.querySelector('video')?.currentTime > 0")

    (outage,) = site.get("camera-alerts", alert="outage")
    page = open_link(access.share_link(outage), PHONE)
    expect(page.locator("h1")).to_have_text(OUTAGE_MESSAGE)
    expect(page.locator("main img")).to_be_hidden()
