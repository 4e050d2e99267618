import cv2
import numpy as np
import pytest

from sightd.daemon.events.snapshots import (
    MAX_BOX_PX,
    MAX_SCENE_PX,
    OUTLINE_BGR,
    SceneImage,
    Snapshot,
    encode_scene,
)
from tests.support.event_bus import BLUE, BOX, GREEN, RED, colour_in_box, painted_frame
from tests.support.servers import wait_until


def test_the_snapshot_is_the_best_shot_in_colour_with_its_box(running):
    def snapshots():
        running.bus.feedback.mark(object_id, True)
        return running.bus.feedback.samples("source-1")[0].snapshots

    object_id = running.emit("new")
    running.emit(None, object_id, colour=GREEN)
    running.settle()
    wait_until(lambda: len(snapshots()) == 2, "the better shot")
    first, best = snapshots()
    assert running.bus.objects.snapshot(object_id) == best.jpeg
    assert best.box == (40, 40, 80, 120)
    assert best.decode().shape == (160, 120, 3)
    assert np.abs(best.decode()[44:116, 44:76].astype(int) - GREEN).mean() < 5
    assert first.decode()[80, 60].argmax() == 2
    assert colour_in_box(running.bus.objects.scene(object_id).jpeg) == GREEN


def test_review_gets_the_best_scene_and_sinks_the_one_at_the_zone_or_line(running):
    context = running.sinks.context
    object_id = running.emit("new", colour=RED)
    running.settle()
    assert colour_in_box(context.scene(object_id).jpeg) == RED
    for colour, change in (
        (GREEN, {"zones": ["drive"]}),
        (BLUE, {"zones": ["drive"], "crossed": [("gate", "in")]}),
    ):
        running.emit("update", object_id, colour=colour, is_best=False, **change)
        running.emit("update", object_id, colour=RED, is_best=False, zones=["drive"], approaching=True)
        running.settle()
        assert colour_in_box(context.scene(object_id).jpeg) == colour
    best = running.bus.objects.scene(object_id)
    assert (colour_in_box(best.jpeg), best.box, best.source_size) == (RED, BOX, (320, 240))


def test_an_exception_in_a_snapshot_costs_only_that_snapshot(running, caplog):
    frame = painted_frame(RED)
    frame.colour = lambda: 1 / 0
    broken = [running.emit("new", frame=frame) for _ in range(3)]
    healthy = [running.emit("new", camera=camera) for camera in ("door", "door2")]
    assert sorted(event["id"] for event in running.stored()) == broken + healthy
    assert [bool(running.bus.objects.snapshot(each)) for each in broken + healthy] == [False] * 3 + [True] * 2
    assert caplog.text.count("cannot make a snapshot") == 1


@pytest.mark.parametrize(
    "box", [(-50, -20, 30, 100), (900, 100, 1300, 1100), (2000, 2000, 2010, 2030), (5, 5, 5, 5)]
)
def test_any_box_can_be_cropped(box):
    snapshot = Snapshot.crop(np.zeros((1080, 1920, 3), np.uint8), box)
    assert 0 < max(snapshot.decode().shape[:2]) <= 2 * MAX_BOX_PX + 1
    assert snapshot.box[3] - snapshot.box[1] == pytest.approx(min(box[3] - box[1], MAX_BOX_PX), abs=1)


def test_the_outline_follows_a_scene_that_was_scaled_and_stretched():
    scene = SceneImage(encode_scene(np.zeros((1080, 1920, 3), np.uint8)), (240, 270, 480, 540), (960, 1080))
    image = cv2.imdecode(np.frombuffer(scene.outlined(), np.uint8), cv2.IMREAD_COLOR)
    assert image.shape[1] == MAX_SCENE_PX
    rows, columns = np.nonzero(np.abs(image.astype(int) - OUTLINE_BGR).max(axis=2) < 90)
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == pytest.approx(
        [320, 180, 640, 360], abs=4
    )
