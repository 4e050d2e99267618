"""`sightd detect --config` and `--format`, on a person who walks to the right."""

import csv
import json
import shutil
from io import StringIO
from itertools import islice

import cv2
import numpy as np
import pytest

from sightd.daemon.cli.detect.writers import VideoWriter
from sightd.daemon.settings.changes import diff
from sightd.daemon.settings.saved import write_changes
from sightd.models.errors import SightdError
from sightd.pipeline import Detector
from sightd.pipeline.video import read_video
from tests.support.clips import pacing, shows_the_person, write_clip
from tests.support.commands import invoke
from tests.support.servers import DEMO_CLIP, sightd

CONFIG = """
[cameras."Shop door"]
source = "rtsp://camera.invalid/1"
min_size = 60
lines.door = [[0.5, 0], [0.5, 1]]
zones."=left" = [[0, 0], [0.4, 0], [0.4, 1], [0, 1]]

[cameras.masked]
source = "absent.mp4"
min_size = 60
masks = [[[0, 0], [1, 0], [1, 1], [0, 1]]]
"""
FRAMES = 40


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    frame = next(islice(read_video(DEMO_CLIP), 40, None)).colour()
    x1, y1, x2, y2 = Detector.load(min_size=50).detect(frame).boxes[0].round().astype(int)
    person = cv2.resize(frame[y1 - 8 : y2 + 8, x1 - 8 : x2 + 8], (56, 120))
    with VideoWriter(folder / "walk.mp4") as writer:
        for number in range(FRAMES):
            image = np.full((200, 400, 3), np.median(person[:, 0], axis=0), np.uint8)
            image[40:160, 20 + 8 * number : 76 + 8 * number] = person
            writer.write(image, number / 10)
    cv2.imwrite(str(folder / "still.png"), cv2.flip(image, 1))
    (folder / "sightd.toml").write_text(f'state_dir = "{folder}/state"\n{CONFIG}')
    return folder


def detect(folder, *options, camera="Shop door", name="walk.mp4"):
    chosen = ["--camera", camera] if camera else []
    result = invoke("detect", folder / name, "--config", folder / "sightd.toml", *chosen, *options)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_rotate_turns_images_and_videos_upright(tmp_path):
    sideways = [np.rot90(image).copy() for image in pacing()[:15]]
    cv2.imwrite(str(tmp_path / "a.png"), sideways[0])
    inputs = tmp_path / "a.png", write_clip(tmp_path / "b.mp4", sideways)
    result = sightd("detect", *inputs, "--rotate", 90, "--min-size", 80, "--draw", tmp_path / "out")
    image, *_, video = (json.loads(line) | {"height": 240} for line in result.stdout.splitlines())
    assert shows_the_person(image)
    assert shows_the_person(video)
    assert next(read_video(tmp_path / "out/b.mp4")).size == (320, 240)


def test_events_have_the_cameras_zones_and_lines(folder, caplog):
    events = list(map(json.loads, detect(folder, "--format", "events").splitlines()))
    assert [event["type"] for event in events if event["type"] != "update"] == ["new", "end"]
    assert events[0]["zones"] == ["=left"]
    [crossing] = [event for event in events if event["crossed"]]
    assert crossing["time"] == pytest.approx(crossing["frame"] / 10) == pytest.approx(2, abs=0.5)
    counts = {"in": "1 in, 0 out", "out": "0 in, 1 out"}[crossing["crossed"][0]["direction"]]
    assert f"door: {counts}" in caplog.text
    assert not (folder / "state").exists()


def test_csv_and_mot_have_the_boxes_of_the_json(folder):
    lines = list(map(json.loads, detect(folder).splitlines()))
    boxes = [(line["frame"], each) for line in lines for each in line["detections"]]
    assert len(lines) == FRAMES

    rows = list(csv.DictReader(StringIO(detect(folder, "--format", "csv"))))
    assert [(float(row["time"]), float(row["x2"]), row["track"]) for row in rows] == [
        (number / 10, each["box"][2], str(each.get("track", ""))) for number, each in boxes
    ]
    assert {row["zones"] for row in rows} == {"", "'=left"}
    assert [row["crossed"].split(":")[0] for row in rows if row["crossed"]] == ["door"]

    table = np.loadtxt(StringIO(detect(folder, "--format", "MOT")), delimiter=",")
    table[:, 4:6] += table[:, 2:4]
    tracked = [[number + 1, each["track"], *each["box"]] for number, each in boxes if "track" in each]
    np.testing.assert_allclose(table[:, :6], tracked, atol=1e-6)


@pytest.mark.parametrize("name", ["walk.mp4", "still.png"])
def test_masks_apply_and_the_cameras_source_is_not_opened(folder, name):
    assert len(detect(folder, "--format", "csv", name=name).splitlines()) > 1
    assert detect(folder, "--format", "csv", camera="masked", name=name).splitlines() == [
        "source,frame,time,track,label,score,x1,y1,x2,y2,identity,zones,crossed"
    ]


def test_options_override_the_config(folder):
    assert detect(folder, "--format", "mot", name="still.png").startswith("1,-1,")
    assert detect(folder, "--format", "mot", "--model", "face", name="still.png") == ""
    assert detect(folder, "--format", "mot", "--min-size", 190, name="still.png") == ""


@pytest.mark.parametrize(
    ("camera", "message"), [(None, "--camera: Shop door, masked"), ("shop", "mean 'Shop door'")]
)
def test_the_camera_must_be_named(folder, camera, message):
    with pytest.raises(SightdError, match=message):
        detect(folder, camera=camera)


def test_mot_takes_numeric_names_for_frame_numbers(folder, tmp_path):
    for name in ("9.png", "10.png", "100.png"):
        shutil.copy(folder / "still.png", tmp_path / name)
    rows = detect(folder, "--format", "mot", name=tmp_path).splitlines()
    assert {row.split(",")[0] for row in rows} == {"9", "10", "100"}


def test_csv_with_other_letters_than_ascii_is_marked_as_utf_8(folder, tmp_path):
    photo = shutil.copy(folder / "still.png", tmp_path / "entrée.png")
    assert detect(folder, "--format", "csv", name=photo).startswith("\ufeffsource,")


def test_motion_alone_is_refused_for_photos(folder):
    with pytest.raises(SightdError, match="motion finds nothing in single images"):
        invoke("detect", folder / "still.png", "--model", "motion")


def test_a_camera_that_was_added_on_the_page_needs_no_config(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path))
    camera = {
        "name": "hall",
        "source": "rtsp://camera.invalid/1",
        "zones": {"all": [[0, 0], [1, 0], [1, 1], [0, 1]]},
    }
    write_changes(tmp_path, list(diff({}, {"cameras": {"hall": camera}})))
    result = invoke("detect", folder / "walk.mp4", "--camera", "hall", "--format", "events")
    assert '"zones": ["all"]' in result.stdout
