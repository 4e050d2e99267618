"""The neural network in the daemon, with a toy one that takes red rectangles for cars."""

import json
import shutil

import pytest

from sightd.daemon.transport.control import call
from tests.support.clips import write_clip
from tests.support.servers import SIGHTD, free_port, sightd
from tests.support.toy_network import blank, paint, write_toy_network

STREET = 'loop = true\n[cameras.street]\nsource = "drive.mp4"\n'


@pytest.fixture(autouse=True)
def files(tmp_path):
    lefts = [60 + 4 * abs(20 - step) for step in range(40)]
    write_clip(tmp_path / "drive.mp4", [paint(blank(320, 240), "car", (x, 100, x + 96, 156)) for x in lefts])
    write_toy_network(tmp_path / "toy.onnx")


def assert_is_the_car(event):
    x1, y1, x2, y2 = event["box"]
    assert event["label"] == "car"
    assert (x2 - x1, y1, y2) == pytest.approx((96, 100, 156), abs=12)


def test_a_remote_worker_gets_the_network_from_the_daemon(start_daemon, start_process, subscribe):
    address = f"tcp://127.0.0.1:{free_port()}"
    settings = f'models = "car"\nnetwork = "toy.onnx"\nworkers = {{count = 0, listen = "{address}"}}\n'
    daemon = start_daemon(config=settings + STREET)
    subscriber = subscribe(daemon.events, "object/")
    start_process(*SIGHTD, "worker", "--connect", address)
    assert_is_the_car(subscriber.wait_for(type="new", timeout=150))
    assert daemon.metric("sightd_stage_seconds_sum", stage="network") > 0
    assert daemon.metric("sightd_windows_total", stage="network") > 0
    assert "network: toy.onnx" in daemon.ask("status").stdout


def test_a_fetched_network_is_used_from_the_next_reload(tmp_path, start_daemon, subscribe):
    networks = tmp_path / "networks"
    networks.mkdir()
    config = STREET + '[cameras.other]\nsource = "drive.mp4"\n'
    daemon = start_daemon("--workers", 1, config=config, env={"SIGHTD_NETWORKS": str(networks)})
    subscriber = subscribe(daemon.events, "object/")
    daemon.wait_for_output("street: looking for person", timeout=150)
    assert daemon.output.count("`sightd models fetch`") == 1

    daemon.config.write_text(
        STREET + 'models = ["person", "car"]\n[cameras.other]\nsource = "drive.mp4"\nnetwork = "none"'
    )
    assert "download it with `sightd models fetch`" in daemon.ask("reload").stderr
    shutil.copy(tmp_path / "toy.onnx", networks / "yolox-nano.onnx")
    call(daemon.state_dir, "reload", timeout=120)
    assert_is_the_car(subscriber.wait_for(type="new", camera="street"))
    assert "network: yolox-nano for street; none for other" in daemon.ask("status").stdout
    assert daemon.metric("sightd_errors_total") == 0


def test_check_refuses_a_damaged_network_by_name(tmp_path):
    config = tmp_path / "sightd.toml"
    config.write_text('models = "car"\nnetwork = "toy.onnx"\n' + STREET)
    assert json.loads(sightd("check", config, "--json").stdout)["cameras"][0]["labels"] == ["car"]
    network = tmp_path / "toy.onnx"
    network.write_bytes(network.read_bytes().replace(b"Conv", b"Cone"))
    refusal = sightd("check", config)
    assert refusal.returncode == 1
    assert refusal.stderr.startswith(
        f"sightd: {config}: cameras.street: model toy.onnx: ONNX Runtime cannot load it"
    )
