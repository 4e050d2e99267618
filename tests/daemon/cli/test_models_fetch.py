"""`sightd models fetch`, against a server on loopback. The real host is never contacted."""

import hashlib
import json
import os
import stat
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sightd.models.catalog import load_models
from sightd.models.errors import SightdError
from sightd.models.network import fetch, store
from tests.support.commands import invoke
from tests.support.toy_network import toy_network

FILES = {
    name: toy_network(size=size).SerializeToString()
    for name, size in zip(store.DOWNLOADS, (416, 448, 640), strict=True)
}
NANO = FILES["yolox-nano"]


class DownloadHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        behaviour = "absent" if "Authorization" in self.headers else self.path[1:]
        if behaviour in ("redirect", "loop"):
            self.reply(302, Location="/yolox-nano" if behaviour == "redirect" else "/loop")
        elif behaviour in FILES:
            self.reply(200, FILES[behaviour], length=len(FILES[behaviour]))
        elif behaviour == "cut":
            self.reply(200, NANO[:1000], length=len(NANO))
        elif behaviour == "cut-chunks":
            self.reply(200, b"ffff\r\n" + NANO[:1000], **{"Transfer-Encoding": "chunked"})
        elif behaviour == "stall":
            self.reply(200, NANO[:1000], length=len(NANO))
            time.sleep(1)
        elif behaviour == "huge":
            self.reply(200, NANO, length=1 << 40)
        elif behaviour == "portal":
            self.reply(200, b"<html>Please log in</html>")
        else:
            self.reply(404)

    def reply(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        for name, value in (headers | ({"Content-Length": length} if length else {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), DownloadHandler) as server:

        def route(name, path):
            url = f"http://127.0.0.1:{server.server_port}/{path}"
            monkeypatch.setitem(
                store.DOWNLOADS, name, store.Download(url, hashlib.sha256(FILES[name]).hexdigest())
            )

        server.requests, server.route = [], route
        for name in FILES:
            route(name, name)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGHTD_NETWORKS", str(tmp_path / "share/networks"))
    return tmp_path / "share/networks"


def test_a_fetch_follows_redirects_and_is_used_from_then_on(server, folder):
    server.route("yolox-nano", "redirect")
    assert "yolox-nano is in" in invoke("models", "fetch").stdout
    assert server.requests == ["/redirect", "/yolox-nano"]
    assert (folder / "yolox-nano.onnx").read_bytes() == NANO
    assert load_models(["car"])[0].labels == ("car",)
    assert json.loads(invoke("models", "list", "--json").stdout)[-1]["name"] == "yolox-nano"
    assert "80 classes" in invoke("models", "list").stdout
    assert "bicycle, car" in invoke("models", "show", "yolox-nano").stdout


def test_no_login_from_netrc_is_sent(server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password hush")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server.route("yolox-nano", "redirect")
    assert fetch.fetch().read_bytes() == NANO


def test_progress_is_reported():
    reports = []
    fetch.fetch(on_progress=lambda *report: reports.append(report))
    assert reports[-1] == (len(NANO), len(NANO))


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        ("cut", "connection was cut"),
        ("cut-chunks", "connection was cut"),
        ("stall", "timed out"),
        ("loop", "redirects too often"),
        ("absent", "HTTP status 404.*--from"),
        ("huge", "larger than 64 MB"),
        ("portal", "pinned SHA-256"),
        ("yolox-s", "pinned SHA-256"),
    ],
)
def test_a_failed_download_names_its_cause_and_stores_nothing(server, folder, monkeypatch, behaviour, cause):
    if behaviour == "stall":
        monkeypatch.setattr(fetch, "TIMEOUT_S", 0.2)
    server.route("yolox-nano", behaviour)
    with pytest.raises(SightdError, match=cause):
        invoke("models", "fetch")
    assert list(folder.iterdir()) == []


def test_fetching_again_downloads_only_a_damaged_file_and_sets_the_default(server, folder):
    for name in ("yolox-nano", "yolox-s", "yolox-nano"):
        for path in folder.glob("*"):
            os.utime(path, (0, 0))
        invoke("models", "fetch", name)
        assert next(iter(store.fetched_networks())) == name
    assert server.requests == ["/yolox-nano", "/yolox-s"]
    (folder / "yolox-nano.onnx").write_bytes(NANO[:100])
    invoke("models", "fetch")
    assert (folder / "yolox-nano.onnx").read_bytes() == NANO


def test_a_file_is_known_by_its_hash_and_nothing_is_downloaded(server, folder, tmp_path):
    (source := tmp_path / "download (1)").write_bytes(FILES["yolox-tiny"])
    with pytest.raises(SightdError, match="is yolox-tiny, not yolox-s"):
        invoke("models", "fetch", "yolox-s", "--from", source)
    invoke("models", "fetch", "--from", source)
    source.write_bytes(NANO + b"\0")
    with pytest.raises(SightdError, match=r"not the pinned one.*--network"):
        invoke("models", "fetch", "--from", source)
    assert [path.name for path in folder.iterdir()] == ["yolox-tiny.onnx"]
    assert server.requests == []


def test_nothing_is_downloaded_unasked_or_for_a_wrong_name(server):
    with pytest.raises(SightdError, match="has not been fetched"):
        load_models(["person"], "yolox-nano")
    with pytest.raises(SightdError, match="did you mean 'yolox-tiny'"):
        invoke("models", "fetch", "yolo-tiny")
    assert server.requests == []


def test_the_service_can_read_what_root_fetched_under_any_umask(folder, monkeypatch):
    monkeypatch.delenv("SIGHTD_NETWORKS")
    monkeypatch.setattr(store, "SYSTEM_FOLDER", folder)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    umask = os.umask(0o077)
    try:
        path = fetch.fetch()
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, folder, folder.parent)] == [
        0o644,
        0o755,
        0o755,
    ]

    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setenv("XDG_DATA_HOME", str(folder.parent / "home"))
    assert store.fetched_networks() == {"yolox-nano": path}
    assert fetch.fetch("yolox-s") == folder.parent / "home/sightd/networks/yolox-s.onnx"
    assert list(store.fetched_networks()) == ["yolox-s", "yolox-nano"]
