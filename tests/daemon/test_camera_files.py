"""What a camera runs with: its config, and what the state folder adds to it."""

import dataclasses
import weakref

import pytest

from sightd.daemon.camera_files import learned_path, load_model_file
from sightd.daemon.config import load_config, read_config
from sightd.daemon.settings.configuration import load_configuration
from sightd.models.catalog import load_model, read_model, save_model
from sightd.models.errors import SightdError
from tests.support.specs import load_specs

DOOR = {"source": "rtsp://127.0.0.1:9/door", "models": "face", "zones": {"mat": [[0, 0], [1, 0], [1, 1]]}}
YARD = {"source": "rtsp://127.0.0.1:9/yard", "models": "face"}


def configs(**cameras):
    return load_config(None, {"state_dir": "/unused", "cameras": cameras}).cameras


@pytest.mark.parametrize("contents", ["empty", "truncated", "another label", "a folder", "a dangling link"])
def test_an_unusable_learned_model_gives_way_to_the_base_model(tmp_path, contents):
    cameras = configs(door=DOOR, yard=YARD)
    base = load_model_file("face")
    path = learned_path(tmp_path, cameras["door"].identity.id, base)
    path.parent.mkdir(parents=True)
    if contents == "a folder":
        path.mkdir()
    elif contents == "a dangling link":
        path.symlink_to("nowhere")
    else:
        path.write_bytes({"empty": b"", "truncated": base.data[:-500]}.get(contents, read_model("eye")))

    door, yard = load_specs(cameras, tmp_path).values()
    assert door.active_models == yard.active_models == (base,)
    (warning,) = door.warnings
    assert "using the base model" in warning
    assert str(path) in warning
    assert not yard.warnings


def test_a_damaged_fetched_network_stops_only_cameras_that_need_it(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGHTD_NETWORKS", str(tmp_path))
    (tmp_path / "yolox-nano.onnx").write_bytes(b"")
    spec = load_specs(configs(yard=YARD | {"models": "person"}), tmp_path)["yard"]
    assert (spec.network, spec.labels) == (None, ("person",))
    assert "not using the fetched network" in spec.warnings[0]
    with pytest.raises(SightdError, match="model yolox-nano: "):
        load_specs(configs(yard=YARD | {"models": "car"}), tmp_path)


def test_a_disabled_camera_is_not_loaded(tmp_path):
    cameras = {"door": DOOR, "old": {"source": "/missing.mp4", "models": "/missing.xml", "enabled": False}}
    file = read_config(None, {"state_dir": tmp_path, "cameras": cameras})
    assert list(load_configuration(file).specs) == ["door"]


def test_the_examples_for_fine_tuning_are_not_held():
    assert load_model("face").rehearsal_set
    assert not load_model_file("face").model.rehearsal_set


def test_a_model_is_held_once_and_only_while_it_is_used(tmp_path):
    path = tmp_path / "mine.sightd"
    face = load_model("face")
    save_model(face, path)
    first = load_model_file(str(path))
    assert load_model_file(str(path)) is first
    save_model(dataclasses.replace(face, threshold=0.123), path)
    assert load_model_file(str(path)).model.threshold == 0.123
    reference = weakref.ref(first)
    del first
    assert reference() is None


def test_a_line_for_a_label_that_no_model_finds_gives_a_warning(tmp_path):
    lines = {"gate": {"points": [[0, 0.5], [1, 0.5]], "labels": ["fase"]}}
    [warning] = load_specs(configs(yard=YARD | {"lines": lines}), tmp_path)["yard"].warnings
    assert "labels of gate" in warning
    assert "did you mean 'face'" in warning
