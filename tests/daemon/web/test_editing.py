"""Setting a daemon up through the API. It has no worker, and its cameras refuse connections."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from sightd.daemon.transport.control import call
from tests.support.page_client import Api, link_of
from tests.support.receivers import HttpReceiver
from tests.support.servers import DEMO_CLIP, DaemonProcess, free_port

HOST = f"127.0.0.1:{free_port()}"
TRIANGLE, OTHER_TRIANGLE = [[0, 0], [1, 0], [1, 1]], [[0, 0], [0, 1], [1, 1]]
CONFIG = f"""
    [cameras.door]
    source = "rtsp://me:hush@{HOST}/live"
    zones.gate = {TRIANGLE}

    [cameras.yard]
    source = "rtsp://{HOST}/stream2"

    [alerts.night]
    cameras = "door"
    zones = ["gate"]
    labels = "person"
    hours = "22:00-06:00"
    notify = ["json://{HOST}/hush"]
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    options = "--web", "127.0.0.1:0", "--workers", 0
    with DaemonProcess(tmp_path_factory.mktemp("editing"), *options, config=CONFIG) as daemon:
        yield daemon.start()
        assert "Traceback" not in daemon.output
        assert "hush" not in daemon.output


@pytest.fixture
def api(daemon):
    yield Api(link_of(daemon))
    (daemon.state_dir / "settings.toml").unlink(missing_ok=True)
    call(daemon.state_dir, "reload")


def saved(daemon):
    path = daemon.state_dir / "settings.toml"
    return path.read_text() if path.exists() else ""


def running(api):
    return [camera["name"] for camera in api.get("status")["cameras"]]


def test_a_camera_is_added_changed_disabled_and_removed_with_no_restart(daemon, api):
    new = {"name": "Hof 1.ü", "source": f"rtsp://{HOST}/ch1", "username": "me", "password": "hush"}
    added = api.post("cameras", new).json()
    assert (added["source"], added["has_password"], added["models"]) == (
        f"rtsp://***@{HOST}/ch1",
        True,
        ["person"],
    )
    assert api.post("cameras", new).error(409)["field"] == "name"
    path = "cameras/Hof%201.%C3%BC"
    api.patch(path, {"models": ["motion"], "rotate": 90}).json()
    assert api.get("status")["cameras"][-1]["labels"] == ["motion"]
    assert api.patch(path, {"enabled": False}).json()["enabled"] is False
    assert running(api) == ["door", "yard"]
    assert api.delete(path).status == 204
    assert api.get("config")["changes"] == []
    assert daemon.config.read_text() == CONFIG


def test_sending_back_what_was_read_changes_nothing(api):
    camera = api.get("cameras/door")
    for key in "id", "version", "has_password", "in_file", "overrides":
        del camera[key]
    api.patch("cameras/door", camera).json()
    api.put("rules/night", api.get("rules/night")["settings"]).json()
    api.put("cameras/door/shapes", {"shapes": api.get("cameras/door/shapes")["shapes"]}).json()
    assert api.get("config")["changes"] == []


def test_an_override_is_shown_and_can_be_taken_back(api):
    [key] = api.patch("cameras/door", {"fps": 2}).json()["overrides"]
    assert api.get("config")["changes"] == [{"key": key, "text": "cameras.door.fps: 2", "set_aside": None}]
    assert api.delete(f"config/changes?key={key}").status == 204
    assert api.get("cameras/door")["fps"] is None


def test_renames_carry_rules_along(api):
    api.patch("cameras/door/zones/gate", {"name": "a/b"}).json()
    assert api.patch("cameras/door", {"name": "porch"}).json()["id"] == "door"
    rule = api.get("rules/night")
    assert (rule["settings"]["cameras"], rule["settings"]["zones"], rule["warnings"]) == (
        ["porch"],
        ["a/b"],
        [],
    )
    moved = {"kind": "zone", "name": "path", "renamed_from": "a/b", "points": OTHER_TRIANGLE}
    api.put("cameras/porch/shapes", {"shapes": [moved]}).json()
    assert api.get("rules/night")["settings"]["zones"] == ["path"]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("DELETE", "cameras/door", None),
        ("DELETE", "cameras/door/zones/gate", None),
        ("PUT", "cameras/door/shapes", {"shapes": []}),
        ("PATCH", "cameras/door", {"models": ["motion"]}),
    ],
)
def test_a_deletion_names_the_rule_and_asks_first(daemon, api, method, path, body):
    assert api.request(method, path, body).error(409)["rules"] == ["night"]
    assert not saved(daemon)
    assert api.request(method, f"{path}?force=true", body).status in (200, 204)
    call(daemon.state_dir, "reload")
    assert api.get("rules")["items"] == api.get("status")["config_warnings"] == []


def test_of_two_editors_one_is_told_of_the_clash(api):
    def at_once(request):
        with ThreadPoolExecutor(2) as threads:
            return sorted(reply.status for reply in threads.map(request, [TRIANGLE, OTHER_TRIANGLE]))

    path = "cameras/yard/zones/zone1"
    assert at_once(lambda points: api.put(path, {"points": points}, If_None_Match="*")) == [200, 412]
    tag = api.request("GET", path).headers["ETag"]
    assert at_once(lambda points: api.put(path, {"points": points, "dwell": 1}, If_Match=tag)) == [200, 412]
    for method, path, body in [
        ("PATCH", "cameras/door", {"fps": 1}),
        ("PUT", "cameras/yard/shapes", {"shapes": []}),
        ("PUT", "rules/night", {}),
        ("PATCH", "settings", {"clips": {}}),
    ]:
        tag = api.request("GET", path).headers["ETag"]
        assert [api.request(method, path, body, If_Match=tag).status for _ in range(2)] == [200, 412]


def test_a_password_in_the_address_can_be_taken_away(api):
    changed = api.patch("cameras/door", {"password": None}).json()
    assert (changed["username"], changed["has_password"]) == ("me", False)


def test_a_password_stays_with_its_host(daemon, api):
    api.patch("cameras/door", {"source": f"rtsp://{HOST}/sub"}).json()
    assert 'password = "hush"' in saved(daemon)
    for elsewhere in f"rtsp://127.0.0.1:{free_port()}/live", f"http://{HOST}/live":
        assert api.patch("cameras/door", {"source": elsewhere}).error(422)["field"] == "password"
        assert api.post("probe", {"camera": "door", "source": elsewhere}).error(422)["field"] == "password"
    assert not api.patch("cameras/door", {"source": elsewhere, "password": None}).json()["has_password"]
    assert "hush" not in saved(daemon)


def test_a_rule_is_read_as_a_sentence_and_tested_before_it_is_saved(daemon, api):
    with HttpReceiver() as webhook:
        [kept] = api.get("rules/night")["settings"]["targets"]
        new = {"kind": "webhook", "url": f"{webhook.url}?hush"}
        settings = {"cameras": ["yard"], "labels": ["person"], "targets": [{"id": kept["id"]}, new]}
        tried = api.post("rule-drafts", {"name": "night", "settings": settings, "send": True}).json()
        assert "yard" in tried["description"]
        assert [bool(result["error"]) for result in tried["results"]] == [True, False]
        assert not saved(daemon)
        rule = api.put("rules/night", settings).json()
        assert [target["kind"] for target in rule["settings"]["targets"]] == ["notify", "webhook"]
        assert rule["description"] == tried["description"]
        assert "hush" not in json.dumps([rule, api.get("config")]) + daemon.ask("config").stdout
    assert api.delete("rules/night").status == 204
    assert api.request("GET", "rules/night").status == 404


@pytest.mark.parametrize(
    ("method", "path", "body", "field", "message"),
    [
        ("PATCH", "cameras/door", {"fps": -1}, "fps", "should be at least 0.1"),
        ("PATCH", "cameras/door", {"name": "a/b"}, "name", "a name has"),
        ("PATCH", "cameras/door", {"source": None}, "source", "missing"),
        ("PATCH", "cameras/door", {"source": "rtps://me:hush@host"}, "source", "not a valid URL"),
        ("PATCH", "cameras/door", {"source": f"rtsp://***@{HOST}/other"}, "source", "the whole address"),
        ("PATCH", "cameras/door", {"source": str(DEMO_CLIP)}, "source", "expected an address"),
        ("PATCH", "cameras/door", {"source": f"file://{DEMO_CLIP}"}, "source", "not a valid URL"),
        ("PATCH", "cameras/door", {"source": "/dev/v4l/../null"}, "source", "expected an address"),
        ("PATCH", "cameras/door", {"record_source": "clip.mp4"}, "record_source", "expected an address"),
        ("PATCH", "cameras/door", {"models": ["own.sightd"]}, "models", "only the config file"),
        ("PATCH", "cameras/door", {"network": "own.onnx"}, "network", "only the config file"),
        ("PATCH", "cameras/door", {"models": ["persn"]}, "models", "did you mean"),
        *(
            ("PATCH", "cameras/door", {key: "sightd.toml"}, key, "unknown key")
            for key in ("password_file", "ca_file", "galleries")
        ),
        ("POST", "cameras", {"name": "new"}, "source", "missing"),
        ("POST", "probe", {"source": str(DEMO_CLIP)}, "source", "expected an address"),
        (
            "PUT",
            "cameras/door/zones/new",
            {"points": [[0, 0], [1, 0], [2, 2]]},
            "points.2",
            "expected fractions",
        ),
        ("PUT", "cameras/door/lines/new", {"points": [[0, 0], [0, 0]]}, "points", "the same point"),
        ("PUT", "cameras/door/shapes", {"shapes": [{"kind": "mask", "points": []}]}, "masks.0", "mask 1: "),
        ("PUT", "rules/new", {"zones": ["gaet"]}, "zones", "did you mean 'gate'"),
        ("PUT", "rules/new", {"cameras": ["nobody"]}, "cameras", "no camera is named"),
        ("PUT", "rules/new", {"hours": ["25:00-26:00"]}, "hours.0", ""),
        ("PUT", "rules/new", {"direction": "in"}, "direction", "applies to lines"),
        ("PUT", "rules/new", {"notify_file": "sightd.toml"}, "notify_file", "unknown key"),
        ("PUT", "rules/new", {"targets": [{"url": "hush"}]}, "targets.0.url", ""),
        (
            "PUT",
            "rules/new",
            {"targets": [{"url": f"json://{HOST}?%74emplate=a"}]},
            "targets.0.url",
            "names a file",
        ),
        ("PUT", "rules/new", {"targets": [{"id": "0"}]}, "targets.0.id", "no such target"),
        ("PATCH", "settings", {"clips": {"before": 1e6}}, "clips.before", "should be at most"),
        ("PATCH", "settings", {"state_dir": "elsewhere"}, "state_dir", "unknown key"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_its_field_and_changes_nothing(daemon, method, path, body, field, message):
    error = Api(link_of(daemon)).request(method, path, body).error(422)
    assert error["field"] == field
    assert message in error["message"]
    assert "hush" not in error["message"]
    assert not saved(daemon)
