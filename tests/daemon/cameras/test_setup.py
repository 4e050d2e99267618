"""Which cameras idle, and what their owners are told."""

import pytest

from sightd.daemon.camera_files import SpecLoader
from sightd.daemon.cameras.setup import idle_interval
from sightd.daemon.cli.check import check_config
from sightd.daemon.config import load_config
from sightd.models.catalog import read_model
from tests.support.clips import scene, write_clip
from tests.support.toy_network import toy_network


def write_config(folder, settings="", gop=10):
    write_clip(folder / "a.mp4", [scene()] * 60, gop=gop)
    (folder / "own.sightd").write_bytes(read_model("person"))
    (folder / "net.onnx").write_bytes(toy_network().SerializeToString())
    (folder / "a.toml").write_text(f'state_dir = "state"\n[cameras.door]\nsource = "a.mp4"\n{settings}')
    return folder / "a.toml"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", 1.25),
        ('models = ["person", "dog"]\nnetwork = "net.onnx"', 1.25),
        ('models = ["person", "car"]\nnetwork = "net.onnx"', 0),
        ('models = "motion"', 0),
        ('models = "own.sightd"', 0),
        ('models = "motion"\nidle_interval = 2', 2),
    ],
)
def test_by_default_only_what_stays_for_a_second_is_looked_for_in_keyframes(tmp_path, settings, expected):
    config = load_config(write_config(tmp_path, settings))
    assert idle_interval(SpecLoader(config.state_dir).load(config.cameras["door"])) == expected


@pytest.mark.parametrize(
    ("settings", "gop", "is_advised"),
    [("", 10, False), ("", 20, True), ("", 450, True), ("idle_interval = 0", 20, False)],
)
def test_the_probe_says_when_keyframes_are_too_far_apart(tmp_path, settings, gop, is_advised):
    (report,) = check_config(write_config(tmp_path, settings, gop), probe=True)
    assert any("keyframes are" in warning for warning in report["warnings"]) == is_advised
