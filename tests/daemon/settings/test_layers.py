"""The saved changes over a config file that is edited later."""

import os
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sightd.daemon.settings.changes import Change
from sightd.daemon.settings.saved import read_changes, write_changes
from sightd.models.catalog import SHIPPED
from sightd.models.errors import SightdError
from tests.support.commands import invoke

TRIANGLE = [[0, 0], [1, 0], [1, 1]]
DOOR = '[cameras.door]\nsource = "rtsp://192.0.2.1/live"\n'
GATE = f"zones.gate = {TRIANGLE}\n"
RULE = '[alerts.night]\nzones = ["gate"]\n'


def draw(name):
    return lambda cameras, _: cameras["door"].setdefault("zones", {}).update({name: TRIANGLE})


def test_a_zone_added_to_the_file_is_in_effect_beside_the_saved_ones(site):
    site.start(DOOR).edit(draw("drawn"))
    assert site.file.read_text() == DOOR
    assert set(site.start(DOOR + GATE).cameras["door"].zones) == {"drawn", "gate"}
    assert not site.current.warnings()


def test_a_rule_keeps_its_saved_zone_when_the_cameras_address_changes(site):
    site.start(DOOR).edit(draw("gate")).start(DOOR.replace("2.1", "2.2") + RULE)
    assert list(site.cameras["door"].zones) == ["gate"]
    assert not site.current.problems


def test_a_deletion_outlasts_a_restart_and_a_run_without_the_file(site):
    site.start(DOOR + GATE + RULE).edit(lambda cameras, _: cameras["door"]["zones"].clear(), force=True)
    site.start(sources=["rtsp://192.0.2.9/"]).start()
    assert (site.cameras["door"].zones, site.current.config.alerts) == ({}, {})
    assert not site.current.warnings()


def test_what_leaves_the_file_and_returns_is_no_longer_deleted(site):
    site.start(DOOR + GATE).edit(lambda cameras, _: cameras["door"]["zones"].clear())
    assert list(site.start(DOOR).start(DOOR + GATE).cameras["door"].zones) == ["gate"]


@pytest.mark.parametrize(
    ("edit", "later", "set_aside"),
    [
        (lambda cameras, _: cameras["door"]["zones"].clear(), DOOR + GATE + RULE, "cameras.door.zones.gate"),
        (lambda cameras, _: cameras.clear(), DOOR + '[alerts.one]\ncameras = "door"', "no camera is named"),
        (lambda cameras, _: cameras["door"].update(fps=2), "", "cameras.door.fps: the config file no longer"),
        (
            lambda cameras, _: cameras["door"].update(name="yard"),
            DOOR + '[cameras.yard]\nsource = "rtsp://192.0.2.7/"',
            "cameras.door.name: cameras.yard.name: another camera has this name",
        ),
        (
            lambda cameras, _: cameras.update(yard={"name": "yard", "source": "rtsp://192.0.2.8/"}),
            DOOR + '[cameras.yard]\nsource = "rtsp://192.0.2.7/"',
            "another camera has this name",
        ),
        (
            lambda cameras, _: cameras["door"].update(models=["motion"]),
            DOOR + '[alerts.people]\nlabels = "person"',
            "cameras.door.models",
        ),
        (
            lambda _, rules: rules.update(night={"cooldown": 5}),
            DOOR + GATE + RULE,
            "now has a rule of that name",
        ),
        (lambda _, rules: rules["all"].update(cooldown=5), DOOR, "alerts.all: the config file no longer"),
    ],
)
def test_a_change_that_conflicts_with_a_later_edit_is_set_aside_and_kept(site, edit, later, set_aside):
    first = DOOR + GATE + "[alerts.all]"
    saved = site.start(first).edit(edit).current.changes
    [warning] = site.start(later).current.warnings()
    assert warning.startswith("set aside the saved change of")
    assert set_aside in warning
    assert not site.current.changes
    assert site.start(first).current.changes == saved


def test_only_the_change_that_conflicts_is_set_aside(site):
    (site.file.parent / "own.sightd").symlink_to(SHIPPED["face"])
    camera = {"name": "yard", "source": "rtsp://192.0.2.8/", "models": ["own.sightd"], "fps": 2}
    site.start("").edit(lambda cameras, _: cameras.update(yard=camera))
    (site.file.parent / "own.sightd").unlink()
    yard = site.start().cameras["yard"]
    assert (yard.models, yard.fps) == (("person",), 2)


def test_a_saved_rule_whose_zone_has_left_the_file_stays_with_a_warning(site):
    site.start(DOOR + GATE).edit(lambda _, rules: rules.update(night={"zones": ["gate"]})).start(DOOR)
    site.current.refuse_unknown_names()
    assert [problem.rule for problem in site.current.problems] == ["night"]


def test_a_mistake_in_the_file_is_still_refused(site):
    site.start(DOOR).edit(lambda cameras, _: cameras["door"].update(name="porch"))
    with pytest.raises(SightdError, match=r"sightd.toml: cameras.door.fsp: unknown key; did you mean fps"):
        site.start(DOOR + "fsp = 1")


def test_no_password_reaches_a_host_that_it_was_not_stored_for(site):
    site.start(DOOR).edit(lambda cameras, _: cameras["door"].update(username="me", password="saved"))
    assert (
        site.start(DOOR.replace("live", "sub")).cameras["door"].video.url == "rtsp://me:saved@192.0.2.1/sub"
    )
    assert site.start(DOOR.replace("2.1", "2.2")).cameras["door"].video.url == "rtsp://192.0.2.2/live"

    site.start(DOOR).edit(lambda cameras, _: cameras["door"].update(source="rtsp://192.0.2.1/sub"))
    moved = DOOR.replace("2.1", "2.2") + 'username = "me"\npassword = "new"'
    assert site.start(moved).cameras["door"].video.url == "rtsp://me:new@192.0.2.2/live"


def test_a_save_that_fails_halfway_leaves_the_old_settings(site, monkeypatch):
    def crash(_):
        raise KeyboardInterrupt

    site.start(DOOR).edit(draw("first"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "fsync", crash)
        site.edit(draw("second"))
    assert list(site.start().cameras["door"].zones) == ["first"]
    assert (site.state_dir / "settings.toml").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "text", ["[cameras", "cameras = 1", "cameras.door.zones = 1", "saved.removed = [[]]", "web = 1"]
)
def test_damaged_settings_give_way_to_the_file_and_are_not_overwritten(site, text):
    (site.state_dir / "settings.toml").write_text(text)
    assert "are not used" in site.start(DOOR).current.warnings()[0]
    assert (site.state_dir / "settings.toml.damaged").read_text() == text


@given(
    st.text(min_size=1, max_size=64) | st.sampled_from(['a"b\\', "a.b", "x\n[mqtt]", "\x7f", "\x1b", "saved"])
)
def test_any_name_is_read_as_it_was_written(tmp_path_factory, name):
    changes = [
        Change(("cameras", "Haustür 2.0", "zones", name), {"labels": [name], "points": TRIANGLE}),
        Change(("cameras", "Haustür 2.0", "password"), name, "rtsp://host:554"),
        Change(("clips",), {}),
        Change(("cameras", "door", "lines", name), None),
    ]
    write_changes(folder := tmp_path_factory.getbasetemp(), changes)
    assert sorted(read_changes(folder)) == sorted(changes)


def test_the_command_prints_both_layers_without_secrets_while_the_daemon_is_stopped(site):
    text = DOOR.replace("//", "//me:hush1@") + '[mqtt]\nurl = "mqtt://me:hush2@broker"\n'
    text += '[alerts.all]\ncameras = "door"\nwebhook = "http://192.0.2.3/hush3"'
    site.start(text).edit(lambda cameras, _: cameras["door"].update(name="porch", password="hush4", fps=2))
    site.edit(lambda _, rules: rules["all"].update(notify=["ntfy://192.0.2.3/hush5"]))
    merged, changes = (
        invoke("config", *more, "--state-dir", site.state_dir).stdout for more in ([], ["--changes"])
    )
    assert "hush" not in merged + changes
    assert tomllib.loads(merged)["alerts"]["all"]["cameras"] == ["porch"]
    assert tomllib.loads(merged)["cameras"]["porch"]["source"] == "rtsp://***@192.0.2.1/live"
    assert tomllib.loads(changes)["cameras"] == {"door": {"name": "porch", "password": "***", "fps": 2}}
