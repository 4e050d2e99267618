"""A walk through the page in Firefox."""

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.daemon.web.page.browser import address
from tests.daemon.web.page.site import CAMERA, CLIP_IDS, YESTERDAY


def test_every_view_works_in_firefox(site, firefox, cleanup):
    wait = WebDriverWait(firefox, 60, 0.1, [StaleElementReferenceException])
    object_id = CLIP_IDS["libx264"]
    cleanup.callback(site.marks.mark, object_id, None)
    cleanup.callback(site.undo_changes)

    def find(selector):
        return wait.until(lambda _: firefox.find_element(By.CSS_SELECTOR, selector), selector)

    def shows(view, text):
        firefox.get(site.link + view)
        wait.until(lambda _: text in find("main").text, text)

    firefox.get(site.link + address("live", camera=CAMERA))
    find(".detections .tag")
    shows(address("counts", day=YESTERDAY), "40 in")
    shows("#alerts", "night")
    shows(address("rule", rule="night"), "22:00-06:00")
    shows(address("camera", camera="shop"), "person")
    shows(address("visits", day=YESTERDAY), "60 visits")
    find(".visit .stored-image img")

    shows(address("review", camera="shop", object=object_id), "Objects")
    find("dialog img")
    wait.until(lambda _: find("video").get_property("currentTime") > 2.1, "the clip to play")
    find("dialog .wrong").click()
    find("dialog .wrong[aria-pressed=true]")
    shows("#teach", "Your marks")
    find(f'.object[data-id="{object_id}"] img')

    shows(address("setup", camera=CAMERA), "in effect")
    find("[aria-label='Add line']").click()
    for offset in -100, 100:
        webdriver.ActionChains(firefox, 0).move_to_element_with_offset(
            find(".surface"), offset, -50
        ).click().perform()
    find(".toolbar > :last-child").click()
    site.wait_until(lambda: site.shapes()[-1]["name"] == "line1", "the line")
