"""`sightd detect --summary`, on a generated network that finds coloured rectangles."""

from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from sightd.daemon.cli import app
from sightd.daemon.cli.detect.summary import write_summary
from sightd.daemon.cli.detect.writers import VideoWriter
from sightd.models.errors import SightdError
from sightd.pipeline import contact_sheet
from sightd.pipeline.contact_sheet import ContactSheet
from sightd.pipeline.stream.types import BestShot, FrameResult, ObjectChange
from sightd.pipeline.video import Frame
from tests.support.toy_network import COLOURS, blank, paint, write_toy_network


@pytest.fixture
def written(monkeypatch):
    """The lines of text on the sheets."""
    lines, put_text = [], cv2.putText
    monkeypatch.setattr(
        cv2, "putText", lambda image, text, *rest: (lines.append(text), put_text(image, text, *rest))
    )
    return lines


def detect(*arguments):
    return CliRunner().invoke(app, ["detect", *map(str, arguments)], catch_exceptions=False)


def columns_showing(sheet, label):
    """Which of the first row's pictures have a patch of a label's colour."""
    matches = np.abs(sheet.astype(int) - COLOURS[label]).max(axis=2) < 50
    return [column for column in range(4) if matches[:, 198 * column : 198 * (column + 1)].sum() > 2000]


def test_each_object_has_one_picture_in_order_of_arrival(tmp_path, written):
    with VideoWriter(tmp_path / "drive.mp4") as writer:
        for number in range(90):
            image, x = blank(320, 240), 20 + 6 * (number % 55)
            if 5 <= number % 55 < 35:
                paint(image, "car" if number < 55 else "dog", (x, 100, x + 70, 150))
            writer.write(image, number / 10)
    options = "--network", write_toy_network(tmp_path / "toy.onnx"), "--model=car", "--model=dog"
    assert detect(tmp_path / "drive.mp4", *options, "--summary", tmp_path / "out/Sheet.JPG").exit_code == 0
    sheet = cv2.imread(str(tmp_path / "out/Sheet.JPG"))
    assert (columns_showing(sheet, "car"), columns_showing(sheet, "dog")) == ([0], [1])
    assert written[:2] == ["drive.mp4, 0:00:08 long", "car: 1, dog: 1"]
    assert [line[:10] for line in written[2::2]] == ["0:00:00 to", "0:00:06 to"]


def frame(number, time, label, box=(10, 10, 50, 50)):
    return Frame(number, time, av.VideoFrame.from_ndarray(paint(blank(96, 64), label, box), format="bgr24"))


def change(number, start, end=None, box=(10, 10, 50, 50)):
    state = {"id": number, "label": "car", "box": list(box), "start_time": start, "end_time": end}
    return ObjectChange("new" if end is None else "end", state)


def test_the_best_shot_replaces_the_first_and_videos_keep_their_own_objects(written):
    sheet, first, second = ContactSheet(), Path("a.mp4"), Path("caméra \udcff " + "long " * 30 + "02.mp4")
    sheet.add(first, frame(0, 0, "car"), FrameResult(changes=[change(1, 0)]))
    sheet.add(first, frame(1, 1, "dog"), FrameResult(best_shots=[BestShot(1, "car", (10, 10, 50, 50))]))
    sheet.add(first, frame(2, 3725, "car"), FrameResult(changes=[change(1, 0, 3725)]))
    sheet.add(
        second,
        frame(0, 0, "person", (0, 0, 96, 64)),
        FrameResult(changes=[change(1, 0, box=(-9, -9, 120, 70))]),
    )
    [image] = sheet.draw()
    assert [columns_showing(image, label) for label in ("dog", "person", "car")] == [[0], [1], []]
    assert written[2:5] == ["0:00:00 to 1:02:05", "car #1", "a.mp4"]
    assert written[-1].startswith("caméra ?")
    assert written[-1].endswith("02.mp4")


def test_many_objects_go_on_numbered_sheets(tmp_path, written, monkeypatch):
    monkeypatch.setattr(contact_sheet, "PICTURES_PER_SHEET", 4)
    sheet = ContactSheet()
    for number in range(9):
        sheet.add(Path("a.mp4"), frame(number, number, "car"), FrameResult(changes=[change(number, number)]))
    write_summary(tmp_path / "night.png", sheet, is_partial=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["night-2.png", "night-3.png", "night.png"]
    assert [line for line in written if "#" in line] == [f"car #{number}" for number in range(9)]


def test_a_damaged_video_gives_a_sheet_that_says_so(tmp_path, written):
    video = Path(__file__).parents[2] / "fixtures/video/truncated.mp4"
    assert detect(video, "--summary", tmp_path / "sheet.jpg").exit_code == 1
    assert (tmp_path / "sheet.jpg").exists()
    assert "could not be read" in written[2]


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("a.mp4", "a.mp4", "an image's name"),
        ("a.jpg", "b.jpg", "needs videos"),
        ("a.mp4", "a.mp4/b.jpg", "not a folder"),
    ],
)
def test_mistakes_are_refused_before_any_work(tmp_path, source, target, message):
    (tmp_path / source).write_bytes(b"kept")
    with pytest.raises(SightdError, match=message):
        detect(tmp_path / source, "--summary", tmp_path / target)
    assert (tmp_path / source).read_bytes() == b"kept"
