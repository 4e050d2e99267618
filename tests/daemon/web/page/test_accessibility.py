import pytest
from playwright.sync_api import expect

from tests.daemon.web.page.browser import address, button, on_both_screens
from tests.daemon.web.page.site import CAMERA, CLIP_IDS, YESTERDAY, ZONE
from tests.support.servers import ROOT

AXE = ROOT / "node_modules/axe-core/axe.min.js"
VIEWS = {
    "#live": ".object img",
    address("live", camera=CAMERA): ".detections .tag",
    address("review", day=YESTERDAY, hour=9): ".object img",
    address("review", day=YESTERDAY, hour=9, object=CLIP_IDS["libx264"]): "video",
    address("counts", day=YESTERDAY): ".chart",
    address("zones", camera="shop", day=YESTERDAY): ".week",
    "#alerts": ".rule",
    "#rule": ".sentence p:not(:empty)",
    address("rule", rule="night"): ".sentence p:not(:empty)",
    address("visits", day=YESTERDAY): ".visit img",
    "#cameras": ".camera-settings",
    "#add-camera": "form",
    address("camera", camera="shop"): ".chip",
    "#recording": "form",
    "#access": "li",
    "#changes": "li",
    "#teach": ".object img",
    address("setup", camera=CAMERA): ".shape-list button",
}
"""Each with an element that shows that it has loaded."""


def assert_accessible(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    violations = page.evaluate("axe.run({ resultTypes: ['violations'] }).then((run) => run.violations)")
    found = {each["id"]: [node["html"] for node in each["nodes"]] for each in violations}
    assert not found, page.url
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], page.url


@on_both_screens
def test_every_view_passes_axe_and_fits_the_screen(site, visit, screen, cleanup):
    if not AXE.exists():
        pytest.skip("axe-core is not installed; run `npm ci`")
    site.marks.mark(CLIP_IDS["mjpeg"], True)
    cleanup.callback(site.marks.mark, CLIP_IDS["mjpeg"], None)
    page = visit("", screen)
    for view, loaded in VIEWS.items():
        page.goto(site.link + view)
        expect(page.locator(loaded).first).to_be_attached()
        assert_accessible(page)
    button(page, ZONE).click()
    assert_accessible(page)
    page.goto(site.link.rsplit("/", 2)[0])
    assert_accessible(page)
