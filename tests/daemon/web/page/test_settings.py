"""Cameras, recording and the list of changes, under Settings."""

import pytest
from playwright.sync_api import expect

from tests.daemon.web.page.browser import PHONE, address, button, field, go_to, on_both_screens
from tests.support.servers import free_port

SHOP = address("camera", camera="shop")


pytestmark = pytest.mark.usefixtures("undo_changes")


@on_both_screens
def test_a_camera_is_renamed_turned_off_and_given_its_old_name_back(site, visit, screen):
    page = visit(SHOP, screen)
    field(page, "Name").fill("a/b")
    button(page, "Save").click()
    expect(field(page, "Name")).to_have_attribute("aria-invalid", "true")
    expect(page.locator(".form-field").first).to_contain_text("A name has up to 64 letters")
    field(page, "Name").fill("store")
    page.get_by_role("checkbox", name="motion").check()
    button(page, "Save").click()
    panel = page.get_by_role("region", name="store")
    expect(panel).to_contain_text("Looks for person and motion")
    assert site.get("rules/night")["settings"]["cameras"] == ["store"]

    panel.get_by_role("switch").uncheck()
    expect(page.locator("#health")).not_to_contain_text("offline")
    panel.get_by_role("link", name="Edit").click()
    expect(page.locator(".remark:not(:empty)")).to_have_count(2)
    button(page, "Use the file's").first.click()
    expect(page.locator("h1")).to_have_text("shop")

    go_to(page, "Settings")
    go_to(page, "Changes")
    page.locator("li", has_text="enabled").get_by_role("button").click()
    button(page.get_by_role("dialog"), "Undo").click()
    expect(page.locator("#health")).to_contain_text("shop offline")
    expect(page.locator("main li")).to_have_count(1)


def test_a_password_is_never_shown_or_sent_to_another_host(site, visit):
    page = visit(SHOP)
    expect(field(page, "Password")).to_have_attribute("placeholder", "Saved; type to replace it")
    values = page.locator("input").evaluate_all("(inputs) => inputs.map((each) => each.value).join()")
    assert "hunter2" not in values + page.content()
    button(page, "Show the picture").click()
    expect(page.locator(".probe")).to_contain_text("No picture: connection refused")
    field(page, "Address").fill(f"rtsp://127.0.0.1:{free_port()}/")
    for action in "Show the picture", "Save":
        with page.expect_response(lambda response: response.status == 422):
            button(page, action).click()
        expect(field(page, "Password")).to_be_focused()
        expect(page.locator("form")).to_contain_text("Enter it again")
    assert site.get("config")["changes"] == []


def test_removing_a_camera_names_its_rules_and_asks_first(site, visit):
    page = visit(SHOP, PHONE)
    button(page, "Remove camera").click()
    button(page, "Remove").click()
    expect(page.get_by_role("dialog")).to_contain_text("The alert rule night uses camera shop")
    button(page, "Cancel").click()
    assert len(site.get("cameras")) == 2
    for name in "Remove camera", "Remove", "Go ahead":
        button(page, name).click()
    expect(page.locator(".camera-settings")).to_have_count(1)
    assert site.get("rules") == []


def test_two_people_who_edit_one_camera_lose_nothing(site, visit):
    page = visit(SHOP)
    page.get_by_label("Frames a second").fill("4")
    site.api.patch("cameras/shop", {"fps": 7, "min_size": 80}).json()
    button(page, "Save").click()
    expect(page.locator("form")).to_contain_text("Someone else has set this to 7.")
    expect(page.get_by_label("Smallest object")).to_have_value("80")
    button(page, "Save").click()
    expect(page.locator("#toast")).to_contain_text("Saved")
    assert [site.get("cameras/shop")[key] for key in ("fps", "min_size")] == [4, 80]


def test_the_network_is_fetched_only_when_asked_and_its_classes_are_then_offered(site, visit):
    """The download itself is not made, as it would leave the machine."""
    models = site.get("models")
    network = models["network"] = {"name": None, "fetching": False, "error": None}
    page = visit("static/icon.svg")
    page.route("**/models", lambda route: route.fulfill(json=models))
    page.route("**/models/fetch", lambda route: network.update(fetching=True) or route.fulfill(json=network))
    page.goto(site.link + SHOP)
    expect(page.get_by_role("checkbox", name="motion")).to_be_visible()
    assert page.get_by_role("checkbox", name="car").count() == 0
    assert not network["fetching"]
    with page.expect_response("**/fetch"):
        button(page, "Fetch the network").click()
    network.update(fetching=False, error="no route to host")
    expect(page.locator("form")).to_contain_text("Not fetched: no route to host")
    network.update(name="yolox-nano", error=None)
    page.get_by_role("checkbox", name="car").check()
    field(page, "More").select_option("horse")
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(3)
