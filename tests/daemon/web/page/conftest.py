import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from selenium import webdriver

from tests.daemon.web.page.browser import DESKTOP, TIME_ZONE_NAME, TIMEOUT_MS
from tests.daemon.web.page.site import Site
from tests.support.receivers import HttpReceiver
from tests.support.servers import need

OFFLINE_PREFERENCES = {
    # Firefox would otherwise look up and contact its maker's services.
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


@pytest.fixture(scope="package")
def webhook():
    with HttpReceiver() as receiver:
        yield receiver


@pytest.fixture(scope="package")
def site(tmp_path_factory, webhook):
    with Site(tmp_path_factory.mktemp("page"), webhook.url) as daemon:
        daemon.start().object_in_view()
        yield daemon
        assert "Traceback" not in daemon.output


@pytest.fixture
def undo_changes(site):
    yield
    site.undo_changes()


@pytest.fixture(scope="package")
def browser():
    """Not for the whole session, since Playwright occupies this thread's event loop."""
    expect.set_options(timeout=TIMEOUT_MS)
    # The whole browser takes twice the CPU.
    executable = shutil.which("chromium-headless-shell") or need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])


@pytest.fixture
def firefox():
    """Through Selenium, since Playwright cannot drive Debian's build."""
    options = webdriver.FirefoxOptions()
    options.binary_location = need("firefox-esr")
    options.add_argument("-headless")
    for name, value in OFFLINE_PREFERENCES.items():
        options.set_preference(name, value)
    service = webdriver.FirefoxService(need("geckodriver"), env=os.environ | {"TZ": TIME_ZONE_NAME})
    with webdriver.Firefox(options, service) as driver:
        yield driver


class Tab:
    """A page in a context of its own, which notes script errors and requests to other origins."""

    def __init__(self, browser, screen, **options):
        self.screen = screen
        self.problems = []
        self._origin = ""
        self.page = browser.new_context(timezone_id=TIME_ZONE_NAME, **screen, **options).new_page()
        self.page.set_default_timeout(TIMEOUT_MS)
        self.page.on("pageerror", lambda error: self.problems.append(error))
        self.page.on("request", lambda request: self._check_origin(request.url))

    def open(self, link):
        self._origin = "/".join(link.split("/")[:3])
        self.problems.clear()
        self.page.goto(link)
        return self.page

    def _check_origin(self, url):
        if not url.startswith((self._origin, "data:")):
            self.problems.append(url)


@pytest.fixture
def open_link(browser):
    """Opens any link in a new tab."""
    tabs = []

    def open_page(link, screen=DESKTOP, **options):
        tabs.append(Tab(browser, screen, **options))
        return tabs[-1].open(link)

    yield open_page
    for tab in tabs:
        tab.page.context.close()  # closing just the page can hang while it navigates
    assert not [problem for tab in tabs for problem in tab.problems]


@pytest.fixture(scope="package")
def idle_tabs():
    """A new tab costs as much as a test, so they are reused."""
    return []


@pytest.fixture
def visit(site, browser, idle_tabs):
    """Opens an address of the shared daemon's page."""
    tabs = []

    def open_page(address="", screen=DESKTOP):
        tab = next((each for each in idle_tabs if each.screen == screen), None)
        if tab:
            idle_tabs.remove(tab)
        tabs.append(tab or Tab(browser, screen, permissions=["clipboard-read", "clipboard-write"]))
        return tabs[-1].open(site.link + address)

    yield open_page
    for tab in tabs:
        tab.page.unroute_all(behavior="ignoreErrors")
        tab.page.goto(f"{site.link}static/icon.svg")
        tab.page.evaluate("localStorage.clear()")
    assert not [problem for tab in tabs for problem in tab.problems]
    idle_tabs += tabs
