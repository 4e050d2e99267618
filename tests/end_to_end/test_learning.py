"""A running camera learns to drop a false alarm, and that is undone."""

import json
from statistics import mean

from tests.support import false_alarm_clip
from tests.support.clips import write_clip
from tests.support.servers import Subscriber


def is_alarm(event):
    return event["type"] == "new" and false_alarm_clip.is_on_lawn(event["box"])


def watch(daemon, until):
    """The ids of the false alarms that start, and how many people a frame shows."""
    with Subscriber(daemon.events, "frame/", "object/") as subscriber:
        events = subscriber.events
        daemon.wait_until(lambda: subscriber.drain() and until(events), "enough events")
    people = mean(
        sum("track" in each and not false_alarm_clip.is_on_lawn(each["box"]) for each in event["detections"])
        for event in events
        if event["type"] == "frame"
    )
    return [event["id"] for event in events if is_alarm(event)], people


def a_lap(events):
    frames = [event["frame"] for event in events if event["type"] == "frame"]
    return frames and frames[-1] - frames[0] >= false_alarm_clip.FRAMES


def ask(daemon, *arguments):
    done = daemon.ask(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_one_mark_stops_most_false_alarms_of_its_kind_and_leaves_the_people(start_daemon, tmp_path):
    clip = write_clip(tmp_path / "lawn.mp4", list(false_alarm_clip.pictures()))
    daemon = start_daemon(clip, "--loop", "--min-size", false_alarm_clip.MIN_SIZE, "--workers", 1)
    alarms, people = watch(daemon, lambda events: a_lap(events) and sum(map(is_alarm, events)) > 3)

    ask(daemon, "events", "mark", alarms[1], "wrong")
    report = json.loads(ask(daemon, "learn", "cam1", "--json"))
    assert report["adopted"], report["text"]
    assert "The new model no longer reports the object that you marked wrong." in report["text"]
    alarms, people_after = watch(daemon, a_lap)
    assert len(alarms) <= 1  # Of four visits. Timing decides which frames are learned from.
    assert people_after > 0.9 * people > 2

    assert "back to the model that it started with" in ask(daemon, "learn", "cam1", "--undo")
    watch(daemon, lambda events: len(events) > 1 and any(map(is_alarm, events)))
    assert "nothing that could be undone" in daemon.ask("learn", "cam1", "--undo").stderr
    assert "no camera is named cam2" in daemon.ask("learn", "cam2").stderr

    assert daemon.stop() == 0
    assert "cam1 will use the new model when the daemon starts" in ask(daemon, "learn", "cam1")
    daemon.start()
    assert "back to the model that it started with" in ask(daemon, "learn", "cam1", "--undo")
