"""The editor of alert rules."""

import re

import pytest
from apprise import Apprise
from playwright.sync_api import expect

from sightd.daemon.sinks.alerts.targets import AppriseTarget
from tests.daemon.web.page.browser import PHONE, address, button, field, hold, on_both_screens, tick
from tests.daemon.web.page.site import CAMERA, ZONE
from tests.support.receivers import HttpReceiver

pytestmark = pytest.mark.usefixtures("undo_changes")


@on_both_screens
def test_a_rule_is_written_read_as_a_sentence_tested_and_then_saved(site, visit, screen, cleanup):
    ntfy = cleanup.enter_context(HttpReceiver())
    page = visit("#alerts", screen)
    page.get_by_role("link", name="New rule").click()
    field(page, "Name").fill("Step at night")
    tick(page, "On camera", CAMERA)
    button(page, "In a zone").click()
    tick(page, "In a zone", ZONE)
    button(page, "Add a period").click()
    field(page, "From").fill("23:30")
    tick(page, "Days", "Fri", "Sat")
    sentence = f"Anything in zone {ZONE} on camera {CAMERA}, 23:30-06:00, starting on Fri and Sat"
    expect(page.locator(".sentence")).to_have_text(sentence)

    button(page, "Add ntfy").click()
    field(page, "Server").fill(f"http://127.0.0.1:{ntfy.port}/")
    field(page, "Topic").fill("step")
    page.get_by_label("Access token").fill("tk_secret")
    button(page, "Send a test").click()
    expect(page.locator(".form-footer")).to_contain_text(re.compile(r"Test at [\d:]+: sent to ntfy"))
    assert [request.headers["Authorization"] for request in ntfy.requests] == ["Bearer tk_secret"]
    assert len(site.get("rules")) == 1

    button(page, "Save").click()
    rule = page.get_by_role("region", name="Step at night")
    expect(rule).to_contain_text(sentence)
    rule.get_by_role("link", name="Edit").click()
    expect(field(page, "From")).to_have_value("23:30")
    assert "tk_secret" not in page.content() + str(site.get("rules"))
    tick(page, "Days", "Sat")
    button(page, "Save").click()
    expect(rule).to_contain_text(re.compile("starting on Fri(?! and)"))
    button(rule, "Send a test").click()
    expect(rule).to_contain_text("sent to ntfy")
    assert ntfy.requests[1].headers["Authorization"] == "Bearer tk_secret"

    rule.get_by_role("link", name="Edit").click()
    button(page, "Delete").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(page.locator(".rule")).to_have_count(1)


def test_a_mistake_is_shown_at_its_field_and_nothing_is_saved(site, visit):
    page = visit("#rule", PHONE)
    field(page, "Name").fill("night")
    button(page, "Save").click()
    expect(field(page, "Name")).to_have_accessible_description("Another rule has this name.")
    field(page, "Name").fill("outages")
    tick(page, "Alert when", "A camera is offline")
    page.get_by_label("Offline for").fill("5")
    expect(page.locator(".sentence")).to_contain_text("Tick which objects")
    tick(page, "Alert when", "Something is seen")
    expect(page.locator(".sentence")).to_have_text("Any camera offline for 5 minutes")
    tick(page, "Alert when", "A camera is offline", "A camera is covered or turned")
    expect(page.locator(".sentence")).to_have_text("Any camera tampered with")
    button(page, "Add Webhook").click()
    field(page, "URL").fill("nonsense")
    button(page, "Save").click()
    expect(page.locator(".form-footer")).to_contain_text("Not saved: check “Send to”")
    assert site.get("config")["changes"] == []


def test_a_rule_of_the_config_file_is_overridden_and_a_clash_loses_nothing(site, visit):
    page = visit(address("rule", rule="night"))
    field(page, "Until").fill("07:00")
    theirs = site.get("rules/night")["settings"] | {"cooldown": 99}
    site.api.put("rules/night", theirs).json()
    button(page, "Save").click()
    expect(page.locator(".form-footer")).to_contain_text("someone else has changed “Pause after an alert")
    button(page, "Save").click()
    expect(page.locator("#toast")).to_contain_text("Saved")
    saved = site.get("rules/night")["settings"]
    assert (saved["hours"], saved["cooldown"], len(saved["targets"])) == (["22:00-07:00"], 99, 1)

    page.get_by_role("link", name="Edit").click()
    button(page, "Use the file's").click()
    expect(field(page, "Until")).to_have_value("06:00")
    assert site.get("config")["changes"] == []


def test_each_services_fields_make_a_url_that_means_what_was_typed(visit):
    """The URLs are only parsed: the request that would save them is held."""
    password = "p@ss/w+rd &#?%41"
    typed = {
        "ntfy": ["nas.example:8443", "door", "tk_abc"],
        "Telegram": ["123456789:AAbb-cc_dd", "-100123"],
        "E-mail": [
            "mail.example:2525",
            "me@home.example",
            password,
            "me@home.example",
            "you+cam@work.example",
        ],
        "Pushover": ["u" * 30, "a" * 30],
    }
    page = visit("#rule")
    held = hold(page, "**/rules/all")
    field(page, "Name").fill("all")
    for service, values in typed.items():
        button(page, f"Add {service}").click()
        for each, value in zip(
            page.locator(".rows-list li").last.locator("input").all(), values, strict=True
        ):
            each.fill(value)
    with page.expect_request("**/rules/all") as request:
        button(page, "Save").click()
    urls = [target["url"] for target in request.value.post_data_json["targets"]]
    expect(page.locator(".form-footer")).to_contain_text("Waiting")
    held[0].abort()
    ntfy, telegram, mail, pushover = (Apprise.instantiate(AppriseTarget.parse(url).url) for url in urls)
    assert (ntfy.mode, ntfy.secure, ntfy.host, ntfy.port) == ("private", True, "nas.example", 8443)
    assert (ntfy.topics, ntfy.token) == (["door"], "tk_abc")
    assert (telegram.bot_token, telegram.targets) == ("123456789:AAbb-cc_dd", [(-100123, None)])
    assert (mail.smtp_host, mail.port, mail.secure_mode) == ("mail.example", 2525, "starttls")
    assert (mail.user, mail.password) == ("me@home.example", password)
    assert (mail.from_addr[1], mail.targets[0][1]) == ("me@home.example", "you+cam@work.example")
    assert (pushover.user_key, pushover.token) == ("u" * 30, "a" * 30)


def test_a_trigger_that_a_camera_is_given_can_be_ticked_in_a_rule(site, visit):
    page = visit(address("camera", camera="shop"))
    field(page, "Triggers from outside").fill("doorbell, back_door")
    button(page, "Save").click()
    expect(page.locator("#toast")).to_contain_text("Saved")
    page.goto(site.link + address("rule", rule="night"))
    tick(page, "Object", "doorbell")
    expect(page.locator(".sentence")).to_have_text("A doorbell on camera shop, 22:00-06:00")
