"""Which camera or shape is which, after edits of the file, and after an upgrade."""

import json
import tarfile

import pytest

from sightd.daemon.cameras.sources import Source
from sightd.daemon.events.feedback import FeedbackStore
from sightd.daemon.identities import Identities
from sightd.models.errors import SightdError
from tests.support.servers import ROOT

TRIANGLE, OTHER_TRIANGLE = [[0, 0], [1, 0], [1, 1]], [[0, 0], [0, 1], [1, 1]]


def url(host):
    return f"rtsp://192.0.2.{host}/live"


def cameras(**hosts):
    return "".join(f'cameras.{name}.source = "{url(host)}"\n' for name, host in hosts.items())


@pytest.mark.parametrize(
    ("before", "after", "ids"),
    [
        ({"a": 1}, {"b": 1}, {"b": "a"}),
        ({"a": 1}, {"a": 2}, {"a": "a"}),
        ({"a": 1}, {"b": 2}, {"b": "b"}),
        ({"a": 1, "b": 1}, {"b": 1}, {"b": "b"}),
        ({"a": 1, "b": 1}, {"b": 1, "c": 1}, {"b": "b", "c": "c"}),
        ({"a": 1}, {"b": 1, "a": 1}, {"b": "b", "a": "a"}),
        ({"a": 1, "b": 2}, {"a": 2, "b": 1}, {"a": "b", "b": "a"}),
        ({"a": 1, "b": 2}, {"a": 3, "b": 1}, {"a": "a", "b": "b"}),
        ({"a": 1}, {"b": 1, "a": 2}, {"b": "a", "a": "a-2"}),
    ],
    ids=str,
)
def test_a_camera_stays_itself_while_its_name_or_its_address_does(site, before, after, ids):
    assert site.start(cameras(**before)).start(cameras(**after)).ids() == ids
    assert site.start().ids() == ids
    assert {name: Identities.read(site.state_dir).camera_id(name) for name in ids} == ids


def test_an_id_says_so_when_both_change(site):
    site.start(cameras(a=1)).start(cameras(b=2) + 'cameras.b.id = "a"')
    assert site.start(cameras(b=2)).ids() == {"b": "a"}
    with pytest.raises(SightdError, match="another camera has this id"):
        site.start(cameras(b=2, c=3) + 'cameras.b.id = "a"\ncameras.c.id = "a"')


def test_no_camera_takes_the_mask_of_a_removed_one_on_the_same_source(site):
    site.start(cameras(a=1, b=1)).edit(lambda each, _: each["a"].update(masks=[TRIANGLE]))
    assert not site.start(cameras(b=1)).cameras["b"].masks
    assert not site.start(cameras(b=1, c=1)).cameras["c"].masks
    assert site.start(cameras(a=1)).cameras["a"].masks


def test_on_the_command_line_a_camera_goes_by_its_address(site):
    site.start(sources=[url(1)]).edit(lambda each, _: each["cam1"].update(masks=[TRIANGLE]))
    assert not site.start(sources=[url(2)]).cameras["cam1"].masks
    assert Identities.read(site.state_dir).camera_name("cam1") == "cam1 (removed)"
    assert site.start(sources=[url(2), url(1)]).cameras["cam2"].masks


def test_saved_changes_and_rules_follow_a_rename_in_the_file(site):
    site.start(cameras(a=1)).edit(
        lambda each, rules: (each["a"].update(fps=2), rules.update(r={"cameras": ["a"]}))
    )
    site.start(cameras(b=1))
    assert (site.cameras["b"].fps, site.current.config.alerts["r"].cameras) == (2, ("b",))


def test_a_zone_stays_itself_while_its_name_or_its_points_do(site):
    def ids(**zones):
        text = "".join(f"cameras.a.zones.{name} = {points}\n" for name, points in zones.items())
        return site.start(cameras(a=1) + text).cameras["a"].identity.zones

    ids(gate=TRIANGLE)
    assert ids(gate=OTHER_TRIANGLE) == {"gate": "gate"}
    assert ids(entry=OTHER_TRIANGLE) == {"entry": "gate"}
    assert ids(entry=OTHER_TRIANGLE, gate=TRIANGLE) == {"entry": "gate", "gate": "gate-2"}
    assert ids() == {"entry": "gate", "gate": "gate-2"}


def store_as_released(state_dir, last_run, shapes):
    """`last_run` has each camera's host, and `shapes` those of the cameras on host 1."""
    entries = {name: {"source": Source.parse(url(host)).id} for name, host in last_run.items()}
    (state_dir / "cameras.json").write_text(json.dumps({"version": 1, "cameras": entries}))
    source_id = Source.parse(url(1)).id
    (state_dir / "shapes").mkdir()
    (state_dir / "shapes" / f"{source_id}.json").write_text(json.dumps({"version": 1, "cameras": shapes}))


@pytest.mark.parametrize(
    ("last_run", "now"),
    [({"a": 1}, {"a": 1}), ({"a": 1}, {"b": 1}), ({"a": 1}, {"a": 2}), ({"cam1": 9}, {"a": 1})],
    ids=str,
)
def test_shapes_that_the_last_release_saved_go_on_replacing_the_files(site, last_run, now):
    [name] = now
    store_as_released(
        site.state_dir, last_run, {"a": {"zones": {"drawn": {"points": TRIANGLE}}, "masks": []}}
    )
    text = cameras(**now) + f"cameras.{name}.zones.old = {TRIANGLE}\ncameras.{name}.masks = [{TRIANGLE}]\n"
    for _ in range(2):
        camera = site.start(text).cameras[name]
        assert (list(camera.zones), camera.masks) == (["drawn"], ())
    assert not site.start(text + cameras(late=1)).cameras["late"].zones


def test_an_upgrade_keeps_apart_two_cameras_on_one_source(site):
    store_as_released(site.state_dir, {"a": 1, "b": 1}, {"a": {"masks": [TRIANGLE]}})
    assert not site.start(cameras(b=1)).cameras["b"].masks
    assert site.start(cameras(a=1, b=1)).cameras["a"].masks


def test_the_first_releases_marks_and_model_stay_with_their_camera(site, tmp_path):
    with tarfile.open(ROOT / "tests/fixtures/state/0.1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    spec = site.start().start().current.specs["Front lawn"]
    assert spec.active_models != spec.base_models
    marks = FeedbackStore(site.state_dir).samples("Front lawn")
    assert sorted(each.right for each in marks) == [False] * 3 + [True]
