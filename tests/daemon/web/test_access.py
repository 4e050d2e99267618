"""Who may call what, on one daemon with a short history."""

import asyncio
import json
import re
import time
import urllib.request
from contextlib import closing, suppress
from http.client import IncompleteRead

import aiohttp
import cv2
import pytest

from sightd.daemon.events.snapshots import ObjectImage, SceneImage, Snapshot
from sightd.daemon.events.store import EventStore, PendingEvent
from sightd.daemon.web.application import ROUTERS
from sightd.daemon.web.auth import Authenticator
from sightd.daemon.web.routing import VIEWER, GuardedRoute, new_router
from tests.support import clips
from tests.support.commands import invoke
from tests.support.event_bus import object_event
from tests.support.page_client import Api, fetch, link_of
from tests.support.servers import DaemonProcess, free_port

OBJECT_IDS = range(100, 105)
SHARED_ID, OTHER_ID = OBJECT_IDS[:2]
SECRET = "hunter2"
FOR_ADMINS_ONLY = ("rules", "tokens", "config", "settings", "models")


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    config = f"""
        cameras.door.source = "rtsp://user:{SECRET}@127.0.0.1:{free_port()}/"
        cameras.door.zones.door = [[0, 0], [1, 0], [1, 1]]
        alerts.door.webhook = "http://127.0.0.1:{free_port()}/{SECRET}"
    """
    options = "--web", "127.0.0.1:0", "--workers", 0
    with DaemonProcess(tmp_path_factory.mktemp("access"), *options, config=config) as daemon:
        daemon.state_dir.mkdir()
        image, box = clips.scene(160), (138, 62, 182, 178)
        scene = SceneImage(cv2.imencode(".jpg", image)[1].tobytes(), box, (320, 240))
        with closing(EventStore(daemon.state_dir)) as store:
            store.append(
                [PendingEvent(object_event("end", each, "door", time.time()), "door") for each in OBJECT_IDS],
                [ObjectImage(each, "best", scene, Snapshot.crop(image, box)) for each in OBJECT_IDS],
            )
        daemon.link = link_of(daemon.start())
        yield daemon
        assert "Traceback" not in daemon.output


@pytest.fixture
def admin(daemon):
    return Api(daemon.link)


def tokens(daemon, *arguments):
    return invoke("tokens", *arguments, "--state-dir", daemon.state_dir).stdout


def add_token(daemon, name, role):
    return Api(daemon.link, json.loads(tokens(daemon, "add", name, "--role", role, "--json"))["token"])


def share(daemon, **body):
    return Api(daemon.link, Api(daemon.link).post(f"objects/{SHARED_ID}/share", body).json()["path"][:-1])


def operations(admin, number):
    for template, methods in admin.get("openapi.json")["paths"].items():
        path = re.sub(r"\{\w+\}", "door", re.sub("{object_id}|{alert_seq}", str(number), template))
        for method, operation in methods.items():
            yield method.upper(), path.removeprefix("/api/v1/"), operation["x-role"]


def call(api, method, path):
    """A body that is not JSON shows that the role is checked first. A stream is not read."""
    if path == "events/stream" and api.token:
        with suppress(urllib.request.HTTPError), open_stream(api) as stream:
            return stream.status, b""
    reply = api.request(method, path, None if method == "GET" else b"{")
    return reply.status, reply.body


def open_stream(api, **headers):
    headers["Authorization"] = f"Bearer {api.token}"
    return urllib.request.urlopen(
        urllib.request.Request(f"{api.url}events/stream", None, headers), timeout=30
    )


def test_every_route_of_the_document_is_closed_to_those_who_should_not_call_it(daemon, admin):
    viewer, shared = add_token(daemon, "walker", "viewer"), share(daemon)
    strangers = Api(daemon.link, ""), Api(daemon.link, admin.token[:-1])
    walked = list(operations(admin, SHARED_ID))
    assert len(walked) > 25
    alert_token = Authenticator(daemon.state_dir).share_token("alert_seq", SHARED_ID, int(time.time()) + 600)
    links = {"objects": shared, "alerts": Api(daemon.link, alert_token)}
    for method, path, role in walked:
        for stranger in strangers:
            assert call(stranger, method, path)[0] == 401, path
        is_for_viewers = method == "GET" and role != "admin" and not path.startswith(FOR_ADMINS_ONLY)
        callers = [(viewer, is_for_viewers)]
        for kind, link in links.items():
            callers.append((link, role == "share" and path.startswith(("session", f"{kind}/{SHARED_ID}"))))
        for api, may in callers:
            status, body = call(api, method, path)
            assert status in ((200, 400, 404, 422) if may else (403,)), (method, path, body)
        if method == "GET":
            assert SECRET.encode() not in call(admin, method, path)[1], path
    for method, path, _ in operations(admin, OTHER_ID):
        for link in links.values():
            assert call(link, method, path)[0] == (200 if path == "session" else 403), path


def test_no_route_but_the_live_image_escapes_that_walk():
    routes = [route for router in ROUTERS for route in router.routes]
    unwalked = [
        each.path for each in routes if not (isinstance(each, GuardedRoute) and each.include_in_schema)
    ]
    assert unwalked == ["/cameras/{camera}/live"]


def test_a_route_that_changes_something_cannot_be_opened_to_viewers():
    with pytest.raises(ValueError, match="only admins"):
        new_router("test").post("/test", openapi_extra=VIEWER)(lambda: None)


def test_a_share_link_shows_its_object_until_it_expires_and_cannot_be_altered(daemon, admin):
    shared = share(daemon, hours=1)
    assert fetch(f"{admin.root}/{shared.token}/api/v1/objects/{SHARED_ID}/scene.jpg").body[:2] == b"\xff\xd8"
    session = shared.get("session")
    assert session["expires"] == pytest.approx(time.time() + 3600, abs=60)
    for token in (
        Authenticator(daemon.state_dir).share_token("object_id", SHARED_ID, int(time.time()) - 1),
        shared.token.replace(str(session["expires"]), str(session["expires"] + 1)),
        shared.token.replace(str(SHARED_ID), str(OTHER_ID), 1),
        f"a{shared.token}",
    ):
        assert Api(daemon.link, token).request("GET", "session").error(401)["code"] == "unauthorized"


def test_the_base_of_links_can_be_set_and_never_passes_on_a_token(daemon, admin):
    def link():
        return admin.post(f"objects/{SHARED_ID}/share", {}).json()["url"]

    assert admin.patch("settings", {"public_url": "home.example"}).error(422)["field"] == "public_url"
    assert admin.patch("settings", {"public_url": f"https://home.example/cams/{admin.token}/"}).status == 200
    daemon.ask("reload")
    assert re.fullmatch(rf"https://home\.example/cams/{SHARED_ID}\.[\w.-]+/", link())
    assert admin.patch("settings", {"public_url": None}).json()["public_url"] is None
    assert link().startswith(admin.root)


def test_a_token_is_stored_hashed_and_revoking_it_closes_its_streams(daemon, admin):
    viewer = add_token(daemon, "family", "viewer")
    stored = daemon.state_dir / "tokens.json"
    assert viewer.token not in stored.read_text()
    assert stored.stat().st_mode & 0o777 == 0o600
    assert re.search(r"family +viewer", tokens(daemon, "list"))
    assert b"<title>sightd" in fetch(f"{viewer.root}/{viewer.token}").body

    async def scenario():
        async with asyncio.timeout(30), aiohttp.ClientSession() as client:
            live = f"{admin.root}/{{}}/api/v1/cameras/door/live"
            with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                await client.ws_connect(live.format(share(daemon).token))
            revoked, kept = [await client.ws_connect(live.format(each.token)) for each in (viewer, admin)]
            tokens(daemon, "revoke", "family")
            await revoked.receive()
            assert revoked.closed
            await kept.send_json({"width": 100})
            assert await kept.receive_bytes() == b""

    with open_stream(viewer) as stream:
        asyncio.run(scenario())
        with suppress(IncompleteRead):
            stream.read()  # it times out, unless the stream has been closed
    assert viewer.request("GET", "status").status == 401


def test_tokens_are_managed_through_the_api_too(daemon, admin):
    made = Api(daemon.link, admin.post("tokens", {"name": "script", "role": "admin"}).json()["token"])
    assert admin.post("tokens", {"name": "script", "role": "viewer"}).error(409)["field"] == "name"
    assert "script" in [each["name"] for each in made.get("tokens")["items"]]
    assert made.delete("tokens/script").status == 204
    assert made.request("GET", "session").status == 401


@pytest.mark.parametrize(("path", "key"), [("objects", "id"), ("events", "seq")])
def test_pages_join_up(admin, path, key):
    whole = [each[key] for each in admin.get(path)["items"]]
    paged, url = [], f"{path}?limit=2"
    while url:
        page = admin.get(url)
        assert len(page["items"]) <= 2
        paged, url = paged + [each[key] for each in page["items"]], page["next"]
    assert paged[: len(whole)] == whole
    assert len(whole) >= len(OBJECT_IDS)


def test_the_event_stream_resumes_after_the_last_id(admin):
    with open_stream(admin, **{"Last-Event-ID": "2"}) as stream:
        events = (json.loads(line[6:]) for line in stream if line.startswith(b"data: "))
        assert [next(events)["id"] for _ in range(3)] == list(OBJECT_IDS[2:])


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "message"),
    [
        ("GET", "objects?limit=401", None, 422, "limit: should be at most 400"),
        ("GET", "objects?since=nan", None, 422, "since: expected a finite number"),
        ("GET", "objects?ids=1,x", None, 422, "ids.1: expected a whole number"),
        ("GET", "objects?camra=door", None, 422, "camra: unknown key"),
        ("GET", "timeline?since=0&until=1e9&bin_s=1", None, 400, "a timeline has from 1 to"),
        ("GET", "counts?by=year", None, 422, "by: expected 'hour'"),
        ("GET", "zones?time_zone=Europe/Pariss", None, 422, "time_zone: no time zone"),
        ("GET", "objects/7", None, 404, "has no object 7"),
        ("GET", "nothing", None, 404, "no such route"),
        ("DELETE", "status", None, 405, "not allowed"),
        ("PUT", "objects/100/mark", {"mark": True}, 422, "mark: expected 'right' or 'wrong'"),
        ("PUT", "objects/100/mark", b"{", 422, "not valid JSON"),
        ("PUT", "objects/100/mark", b"[" * 10_000, 400, "parsing the body"),
        ("PUT", "objects/100/mark", b" " * (2**20 + 1), 413, "limit of 1 MB"),
        ("POST", "cameras/nobody/learn", None, 404, "no camera is named nobody"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_its_cause_in_one_format(admin, method, path, body, status, message):
    assert message in admin.request(method, path, body).error(status)["message"]
