"""What other sites, and requests that name a file, can get."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
from playwright.sync_api import expect

from tests.daemon.web.page.site import CAMERA_PATH, CLIP_IDS, HISTORY_IDS
from tests.support.page_client import fetch

OBJECT = f"objects/{CLIP_IDS['libx264']}"


def handshake_status(url, **options):
    async def connect():
        async with aiohttp.ClientSession() as session:
            try:
                async with session.ws_connect(url, **options):
                    return 101
            except aiohttp.WSServerHandshakeError as error:
                return error.status

    with ThreadPoolExecutor(1) as thread:  # Playwright's event loop may occupy this one
        return thread.submit(asyncio.run, connect()).result()


def test_no_request_can_name_a_file(site):
    segment = next((site.state_dir / "clips" / "shop").rglob("*.mp4"))
    for name in "..%2Fserver.py", "..%2F..%2Fpage.token", "%2Fetc%2Fpasswd", str(segment).replace("/", "%2F"):
        assert fetch(f"{site.link}static/{name}").status == 404
        assert fetch(f"{site.link}api/v1/cameras/{name}/clip.mp4?since=0").status == 404


def test_another_origin_is_refused_even_with_the_token(site):
    own_origin = site.link.rsplit("/", 2)[0]
    for origin, allowed in (own_origin, True), ("http://127.0.0.1:1", False), ("null", False):
        reply = fetch(f"{site.link}api/v1/{OBJECT}/mark", {"mark": None}, method="PUT", Origin=origin)
        assert reply.status == (200 if allowed else 403)
        assert handshake_status(f"{site.link}api/v1/{CAMERA_PATH}/live", origin=origin) == (
            101 if allowed else 403
        )


def test_another_site_can_link_to_the_page_and_nothing_more(site, browser, tmp_path, cleanup):
    object_id = HISTORY_IDS[1]
    cleanup.callback(site.marks.mark, object_id, None)
    (tmp_path / "index.html").write_text(f'<a href="{site.link}">link</a><iframe src="{site.link}"></iframe>')
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    other_site = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=other_site.serve_forever, args=[0.02]).start()
    cleanup.callback(other_site.shutdown)
    page = cleanup.enter_context(browser.new_page())
    page.goto(f"http://127.0.0.1:{other_site.server_port}/")
    attempts = """async ([link, camera, id]) => {
        const mark = { method: "PUT", body: '{"mark": "right"}' };
        await fetch(`${link}objects/${id}/mark`, mark).catch(() => {});
        const socket = new WebSocket(`${link.replace("http", "ws")}${camera}/live`);
        const results = await Promise.allSettled([
            fetch(`${link}status`).then((reply) => reply.json()),
            Object.assign(new Image(), { src: `${link}objects/${id}/snapshot.jpg` }).decode(),
            new Promise((onopen, onerror) => Object.assign(socket, { onopen, onerror })),
        ]);
        return results.map((result) => result.status);
    }"""
    arguments = [f"{site.link}api/v1/", CAMERA_PATH, object_id]
    assert page.evaluate(attempts, arguments) == ["rejected"] * 3
    assert object_id not in site.marks.verdicts()
    assert "sightd" not in page.frames[1].title()
    page.get_by_role("link").click()
    expect(page.locator(".camera")).to_have_count(2)
    assert page.evaluate(attempts, arguments) == ["fulfilled"] * 3
    assert site.marks.verdicts()[object_id]
