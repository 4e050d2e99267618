"""From a daemon with no camera and no config to one with history, through the API alone."""

import base64
import hashlib
import os
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sightd.daemon.transport.control import call
from tests.support.clips import pacing, write_clip
from tests.support.commands import invoke
from tests.support.docs_blocks import code_blocks
from tests.support.page_client import Api, link_of
from tests.support.receivers import HttpReceiver
from tests.support.servers import ROOT, SIGHTD, DaemonProcess, free_port
from tests.support.toy_network import write_toy_network

WITH_OWN_DOWNLOAD = """
from sightd.daemon.__main__ import main
from sightd.models.network import store
store.DOWNLOADS["yolox-nano"] = store.Download({url!r}, {sha256!r})
main()
"""


@pytest.fixture
def daemon(tmp_path, cleanup):
    """As the container starts it. The network comes from a server of the test's own."""
    write_toy_network(network := tmp_path / "toy.onnx")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=server.serve_forever, args=[0.02]).start()
    cleanup.callback(server.shutdown)
    options = "--config", tmp_path / "absent.toml", "--setup-web", f"127.0.0.1:{free_port()}"
    daemon = cleanup.enter_context(
        DaemonProcess(tmp_path, *options, env={"SIGHTD_NETWORKS": tmp_path / "networks"})
    )
    url, sha256 = (
        f"http://127.0.0.1:{server.server_port}/toy.onnx",
        hashlib.sha256(network.read_bytes()).hexdigest(),
    )
    daemon.command[: len(SIGHTD)] = (
        sys.executable,
        "-P",
        "-c",
        WITH_OWN_DOWNLOAD.format(url=url, sha256=sha256),
    )
    return daemon.start()


def run_the_guide(daemon, api, camera_url, webhook_url, folder):
    script = "".join(block.text for block in code_blocks(ROOT / "docs/web.md") if "api " in block.text)
    for example, real in (
        ("http://127.0.0.1:8555", api.root),
        ("rtsp://192.0.2.10/sub", camera_url),
        ("http://192.0.2.30/hook", webhook_url),
    ):
        script = script.replace(example, real)
    assert "192.0.2." not in script
    token = invoke(
        "tokens", "add", "script", "--role", "admin", "--state-dir", daemon.state_dir
    ).stdout.strip()
    environment = os.environ | {"TOKEN": token, "no_proxy": "*"}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], capture_output=True, text=True, cwd=folder, env=environment
    )
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr
    return done.stdout


@pytest.mark.timeout(400)
def test_a_first_start_needs_no_terminal_and_renames_keep_one_history(daemon, rtsp_server, tmp_path, cleanup):
    api = Api(link_of(daemon))
    assert api.get("cameras")["items"] == []
    daemon.wait_until(lambda: call(daemon.state_dir, "health")["healthy"], "health without a camera", 150)
    source = {"source": rtsp_server.url()}
    assert "404" in api.post("probe", source).json()["error"]
    rtsp_server.publish(write_clip(tmp_path / "pacing.mp4", pacing()))
    assert base64.b64decode(api.post("probe", source).json()["picture"])[:2] == b"\xff\xd8"

    def crossings(camera):
        rows = api.get(f"counts?camera={camera}")["items"]
        return {
            line: sum(row["count"] for row in rows if row["line"] == line)
            for line in {row["line"] for row in rows}
        }

    def objects(query):
        return {each["id"] for each in api.get(f"objects?{query}")["items"]}

    api.post("cameras", {"name": "hall", "min_size": 90, **source}).json()
    api.patch("settings", {"clips": {"after": 0}}).json()
    api.put("cameras/hall/lines/middle", {"points": [[0.5, 0], [0.5, 1]]}).json()
    api.put("cameras/hall/zones/all", {"points": [[0, 0], [1, 0], [1, 1], [0, 1]]}).json()
    counted = daemon.wait_until(lambda: crossings("hall").get("middle"), "a crossing", 150)
    first = max(objects("camera=hall&zone=all"))

    api.patch("cameras/hall", {"name": "shop"}).json()
    api.patch("cameras/shop/lines/middle", {"name": "door"}).json()
    api.patch("cameras/shop/zones/all", {"name": "floor"}).json()
    api.put(f"objects/{first}/mark", {"mark": "right"}).json()
    daemon.wait_until(
        lambda: max(objects("camera=shop&zone=floor")) > first, "an object under the new name", 150
    )
    daemon.wait_until(lambda: crossings("shop")["door"] > counted, "another crossing", 150)
    daemon.wait_until(lambda: api.get(f"objects/{first}/clip")["exists"], "the clip")
    assert first in objects("camera=shop&zone=floor")
    assert list(crossings("shop")) == ["door"]
    assert [each["id"] for each in api.get("marks?camera=shop")["items"]] == [first]
    assert api.get("choices")["camera"] == ["shop"]

    assert api.patch("cameras/shop", {"models": ["car"]}).error(422)["field"] == "models"
    api.post("models/fetch").json()
    daemon.wait_until(lambda: not api.get("models")["network"]["fetching"], "the network", 150)
    assert api.get("models")["network"] == {"name": "yolox-nano", "fetching": False, "error": None}
    assert api.patch("cameras/shop", {"models": ["car"], "enabled": True}).json()["models"] == ["car"]
    api.patch("settings", {"clips": None}).json()
    assert api.get("status")["clips"] is None

    webhook = cleanup.enter_context(HttpReceiver())
    assert '"type":"new"' in run_the_guide(daemon, api, rtsp_server.url(), webhook.url, tmp_path)
    assert (tmp_path / "scene.jpg").read_bytes()[:2] == b"\xff\xd8"
    assert webhook.requests

    before = api.get("cameras")
    assert daemon.stop() == 0
    daemon.start().wait_until(lambda: daemon.output.count("Live page") == 2, "the page")
    assert api.get("cameras") == before
    assert "Traceback" not in daemon.output
