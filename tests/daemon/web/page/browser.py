"""Screen sizes, and steps that several tests take in the page."""

from datetime import UTC, datetime, timedelta, timezone
from urllib.parse import urlencode

import pytest

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
NARROW = PHONE | {"viewport": {"width": 320, "height": 568}}
LANDSCAPE = PHONE | {"viewport": {"width": 740, "height": 340}}
TIMEOUT_MS = 60_000

# The browsers and the daemon run where it is about noon, so that no test sees midnight pass.
_HOURS_EAST = 12 - datetime.now(UTC).hour
TIME_ZONE = timezone(timedelta(hours=_HOURS_EAST))
TIME_ZONE_NAME = f"Etc/GMT{-_HOURS_EAST:+d}"
TIME_ZONE_ENV = {"TZ": f"UTC{-_HOURS_EAST:+d}"}

on_both_screens = pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])


def address(view, **params):
    return f"#{view}?{urlencode(params)}" if params else f"#{view}"


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def field(page, label):
    return page.get_by_label(label, exact=True)


def tick(page, group, *names):
    for name in names:
        page.get_by_role("group", name=group, exact=True).get_by_role("checkbox", name=name).click()


def go_to(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view, exact=True).click()


def card(page, object_id):
    return page.locator(f'.object[data-id="{object_id}"]')


def expect_cards(page, object_ids):
    """Waits until the list holds these objects, newest first."""
    ids = "[...document.querySelectorAll('.object')].map((card) => card.dataset.id).join()"
    expected = ",".join(map(str, sorted(object_ids, reverse=True)))
    page.wait_for_function(f"(expected) => {ids} === expected", arg=expected)


def wait_for_live_image(page):
    page.locator(".detections svg").first.wait_for(state="attached")


def rewrite_status(page, change):
    """For states that the shared daemon can't be put in. `change` edits each status in place."""

    def answer(route):
        status = route.fetch().json()
        change(status)
        route.fulfill(json=status)

    page.route("**/status", answer)


def hold(page, pattern):
    """Requests wait in the returned list until they are let through, as on a slow link."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held
