"""A state folder goes into one file and comes back whole. A bad file changes nothing."""

import json
import math
import tarfile
from contextlib import closing
from zipfile import ZipFile

import pytest

from sightd.daemon import state_dir
from sightd.daemon.backup import archive
from sightd.daemon.backup.create import create_backup
from sightd.daemon.backup.restore import restore_backup
from sightd.daemon.clips.library import ClipLibrary
from sightd.daemon.events.keep import set_kept
from sightd.daemon.events.layout import events_database
from sightd.daemon.events.objects import ObjectFilter, ObjectQueries
from sightd.models.errors import SightdError
from tests.support.clips import assert_plays, scene, store_clip, write_clip
from tests.support.servers import ROOT


def files(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def state(tmp_path):
    """A released folder, with a kept object that has video, and other video an hour later."""
    with tarfile.open(ROOT / "tests/fixtures/state/0.1.tar.xz") as released:
        released.extractall(tmp_path / "released", filter="data")
    folder = next((tmp_path / "released").rglob("events.db")).parent
    event = ObjectQueries(folder).page(ObjectFilter())[0]["event"]
    set_kept(folder, event["id"], True)
    video = write_clip(tmp_path / "a.mp4", [scene()] * 10)
    for delay in 0, 3600:
        store_clip(folder, event["camera"], video, event["start_time"] + delay)
    (folder / "alerts").mkdir(exist_ok=True)
    (folder / "alerts/a.json").write_text(json.dumps({"version": 1}))
    return folder


@pytest.fixture
def backup(state, tmp_path):
    create_backup(state, tmp_path / "backup")
    return tmp_path / "backup"


@pytest.mark.parametrize("all_video", [False, True])
def test_a_folder_that_is_being_written_comes_back_whole(state, tmp_path, all_video):
    with state_dir.lock(state), closing(events_database(state).open_to_write()) as db:
        with db:  # which stays in the write-ahead log
            db.execute("INSERT INTO names VALUES ('rule', 'latest')")
        db.execute("INSERT INTO names VALUES ('rule', 'uncommitted')")
        assert create_backup(state, tmp_path / "backup", all_video=all_video).segments == 1 + all_video
    assert (tmp_path / "backup").stat().st_mode & 0o777 == 0o600

    new = tmp_path / "new/state"
    assert restore_backup(tmp_path / "backup", new).set_aside is None
    before, after = ObjectQueries(state), ObjectQueries(new)
    assert after.page(ObjectFilter()) == before.page(ObjectFilter())
    assert after.marked() == before.marked() != []
    with events_database(new).reading() as db:
        assert db.execute("SELECT name FROM names WHERE kind = 'rule'").fetchall() == [("latest",)]
    plain = {
        path: data for path, data in files(state).items() if data and path.suffix in (".json", ".sightd")
    }
    assert plain.items() <= files(new).items()
    assert not any(path.stat().st_mode & 0o077 for path in new.rglob("*.*"))
    [kept] = after.page(ObjectFilter(kept=True))
    assert_plays(ClipLibrary(new).for_object(kept["event"]).segments[0].path)
    assert len(ClipLibrary(new).segments(kept["event"]["camera"], 0, math.inf)) == 1 + all_video


def test_what_the_folder_held_is_set_aside_and_no_link_in_it_is_followed(backup, tmp_path):
    new, outside = tmp_path / "new", tmp_path / "outside"
    new.mkdir()
    outside.mkdir()
    (new / "events.db-wal").write_text("old")
    (new / "clips").symlink_to(outside)
    set_aside = restore_backup(backup, new).set_aside
    assert (set_aside / "events.db-wal").read_text() == "old"
    assert files(outside) == {}
    assert ObjectQueries(new).page(ObjectFilter(kept=True))


def test_a_damaged_file_is_refused_before_anything_changes(backup, tmp_path):
    data = backup.read_bytes()
    places = [0, 11, len(data) // 2, len(data) - 150, len(data) - 1]
    flipped = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in places]
    for damaged in *flipped, data[:-1], data[: len(data) // 2], data + b"\n", b"":
        backup.write_bytes(damaged)
        with pytest.raises(SightdError, match="damaged"):
            restore_backup(backup, tmp_path / "new")
        assert not (tmp_path / "new").exists()


def test_a_folder_in_use_is_refused(backup, state):
    with state_dir.lock(state):
        before = files(state)
        with pytest.raises(SightdError, match="already running"):
            restore_backup(backup, state)
        assert files(state) == before


@pytest.mark.parametrize("name", ["../escaped", "clips/../../escaped", "{tmp}/escaped", "run/lock"])
def test_no_name_in_the_file_leads_out_of_the_folder(tmp_path, name):
    with (tmp_path / "backup").open("w+b") as file:
        with ZipFile(file, "w") as crafted:
            crafted.comment = archive.UNSEALED_COMMENT
            crafted.writestr(name.format(tmp=tmp_path), "text")
        archive.seal(file)
    with pytest.raises(SightdError, match="no path in a state folder"):
        restore_backup(tmp_path / "backup", tmp_path / "new")
    assert [path.name for path in tmp_path.iterdir()] == ["backup"]


def test_a_backup_that_fails_leaves_the_last_one(backup, state):
    good = backup.read_bytes()
    (state / "marks.db").write_bytes(b"junk" * 2000)
    with pytest.raises(SightdError, match=r"cannot copy .*marks\.db"):
        create_backup(state, backup)
    assert backup.read_bytes() == good
    assert not list(backup.parent.glob(".backup*"))
    with pytest.raises(SightdError, match=r"cannot write .*No such file"):
        create_backup(state, backup.parent / "missing/backup")
