"""A camera on a worker, from packets to reports, with the real detector and tracker."""

import cv2
import numpy as np
import pytest

from sightd.daemon.workers.protocol import GetView, View
from sightd.pipeline import track
from tests.support.clips import leaving, pacing, scene, write_clip
from tests.support.worker_rig import Rig, packets_of

SETTINGS = {"min_size": 80, "lines": {"gate": [[0.5, 0], [0.5, 1]]}}


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    """Six still seconds, eight of pacing across the line, one of leaving, and more still ones."""
    return write_clip(
        tmp_path_factory.mktemp("clip") / "a.mp4", [scene()] * 63 + pacing() * 2 + leaving() + [scene()] * 86
    )


def story(changes):
    """Starts, ends and crossings."""
    return [
        (kind, state["id"], *(tuple(each.values()) for each in state["crossed"]))
        for kind, state in changes
        if kind != "update" or state["crossed"]
    ]


def test_a_worker_reports_what_track_does(visit):
    expected = [(event["type"], event) for event in track(visit, network="none", **SETTINGS)]
    changes = Rig(**SETTINGS).play(packets_of(visit)).changes
    assert story(changes) == story(expected)
    assert len(story(changes)) == 6


def test_idle_decoding_gives_the_same_events_at_most_a_keyframe_later(visit):
    every, idle = (Rig(idle_interval=each, **SETTINGS).play(packets_of(visit)) for each in (0, 1.25))
    assert story(idle.changes) == story(every.changes)
    assert idle.decoded_packets < 0.85 * every.decoded_packets
    first, later = (
        next(at for at, report in zip(rig.sent_at, rig.messages, strict=True) if report.changes)
        for rig in (every, idle)
    )
    assert later - first <= 1
    assert idle.changes[0].state["start_time"] == pytest.approx(
        every.changes[0].state["start_time"], abs=0.35
    )


@pytest.mark.parametrize("lost_at", [66, 72, 73, 74, 75, 91, 95, 130, 146])
def test_another_worker_goes_on_with_the_same_ids_and_counts(visit, lost_at):
    packets = packets_of(visit)
    first = Rig(idle_interval=1.25, **SETTINGS).play(packets[:lost_at])
    checkpoint = [report.checkpoint for report in first.reports if report.checkpoint][-1]
    second = Rig(idle_interval=1.25, opening={"checkpoint": checkpoint}, stream=1, **SETTINGS).play(
        packets[(checkpoint.packet - 1) // 10 * 10 :]
    )
    told = [each for each in story(first.changes + second.changes) if each[0] != "end"]
    object_id = told[0][1]
    crossings = [
        ("update", object_id, ("gate", direction, count)) for count in (1, 2) for direction in ("in", "out")
    ]
    assert told == [("new", object_id), *crossings]


def test_the_end_of_a_connection_is_acknowledged_only_after_the_frames_that_were_held(visit):
    *packets, end = packets_of(visit)
    header = packets[58].header._replace(size=0)
    rig = Rig(idle_interval=1.25, **SETTINGS).play([*packets[:58], end._replace(header=header)])
    progress = [each.progress for each in rig.reports if each.progress]
    assert any(each.is_idle for each in progress)
    assert [each.packet for each in progress].index(header.number) == len(progress) - 1


def test_a_new_object_comes_with_its_picture(visit):
    report = next(each for each in Rig(**SETTINGS).play(packets_of(visit)[:90]).reports if each.changes)
    assert [image.object_id for image in report.images] == [report.changes[0].state["id"]]


def test_a_view_is_upright_and_only_live_video_wakes_the_decoder(visit):
    packets = packets_of(visit)
    rig = Rig(idle_interval=1.25, rotate=90, **SETTINGS).play(packets[:55])
    rig.runner.receive(GetView(1, 1, width=120))
    still = rig.messages[-1]
    assert (still.number, still.size, rig.has_work) == (50, (240, 320), False)
    assert cv2.imdecode(np.frombuffer(still.image, np.uint8), cv2.IMREAD_COLOR).shape == (160, 120, 3)
    rig.runner.receive(GetView(1, 2, after=50))
    rig.play(packets[55:59])
    assert [each.request for each in rig.messages if isinstance(each, View) and 50 < each.number < 59] == [2]
