"""The daemon that these tests share: a live camera, and an offline one with a day of history."""

import dataclasses
import json
import time
from contextlib import closing
from datetime import datetime, timedelta
from urllib.parse import quote, urlencode

import cv2

from sightd.daemon.cameras.sources import Source
from sightd.daemon.events.coverage import Interval, save_intervals
from sightd.daemon.events.feedback import FeedbackStore
from sightd.daemon.events.protocol import alert_event, header
from sightd.daemon.events.snapshots import ObjectImage, SceneImage, Snapshot
from sightd.daemon.events.store import EventStore, PendingEvent
from sightd.daemon.transport.control import call
from sightd.models.catalog import load_model, save_model
from tests.daemon.web.page.browser import TIME_ZONE, TIME_ZONE_ENV
from tests.support import clips
from tests.support.event_bus import object_event
from tests.support.page_client import Api, link_of
from tests.support.servers import DaemonProcess, free_port

# Names that would be markup if the page ever treated them as HTML.
CAMERA = "Hof 1.ü"
LABEL = "<i>a&amp;b"
ZONE = '<img src=x onerror="alert(1)">'

CAMERA_PATH = f"cameras/{quote(CAMERA)}"
HEADER = f'[cameras."{CAMERA}"]\n'
ZONE_POINTS = [[0, 0.5], [1, 0.5], [1, 1], [0, 1]]
SHAPES = f"zones.{json.dumps(ZONE)} = {ZONE_POINTS}\n"

YESTERDAY = datetime.now(TIME_ZONE).date() - timedelta(days=1)
HISTORY_IDS = range(100, 160)
"""Of the offline camera `shop`: ten in each hour from 08:00 yesterday."""
CAR_IDS = [105, 125]
TILL_IDS = [110, 111, 140]
ALERT_IDS = [111, 150]
CLIP_IDS = {"libx264": 159, "libx265": 158, "mjpeg": 157}
CLIP_S = 8
EXPIRED_IDS = [50, 51]
"""Marked Wrong under the camera's earlier name, and too old for retention to keep."""
OUTAGE_MESSAGE = "Camera shop has been offline for 5 minutes."
CUT_SHORT_ID = 156
PERSON_BOX = (138, 62, 182, 178)


def start_time(object_id):
    opening = datetime(YESTERDAY.year, YESTERDAY.month, YESTERDAY.day, 8, tzinfo=TIME_ZONE)
    return opening.timestamp() + 360 * (object_id - HISTORY_IDS[0]) + 60


class Site(DaemonProcess):
    def __init__(self, folder, webhook):
        clips.write_clip(folder / "pacing.mp4", clips.pacing())
        save_model(dataclasses.replace(load_model("person"), label=LABEL), folder / "odd.sightd")
        offline_url = f"rtsp://user:hunter2@127.0.0.1:{free_port()}/"
        self.config_text = f"""{HEADER}{SHAPES}
            source = "pacing.mp4"
            models = "odd.sightd"
            loop = true
            min_size = 90

            [cameras.shop]
            source = "{offline_url}"
            lines.door = [[0, 0.5], [1, 0.5]]

            [alerts.night]
            cameras = ["shop"]
            hours = "22:00-06:00"
            webhook = "{webhook}"
        """
        options = ["--web", f"127.0.0.1:{free_port()}", "--workers", 1]
        super().__init__(folder, *options, config=self.config_text, env=TIME_ZONE_ENV)
        self.state_dir.mkdir()
        _store_history(self.state_dir, Source.parse(offline_url).id)
        _store_clips(self.state_dir, folder)
        self.marks = FeedbackStore(self.state_dir)

    def start(self):
        super().start()
        self.wait_until(
            lambda: self.output.count("Live page") >= self.output.count("page on") > 0, "the page"
        )
        self.link = link_of(self)
        return self

    @property
    def api(self):
        return Api(self.link)

    def get(self, path, **query):
        answer = self.api.get(f"{path}?{urlencode(query)}")
        return answer.get("items", answer)

    def call(self, command, **arguments):
        return call(self.state_dir, command, timeout=90, **arguments)

    def shapes(self):
        """Those in effect for the live camera."""
        return self.get("status")["cameras"][0]["shapes"]

    def reload(self, shapes):
        """With these lines in place of the live camera's shapes."""
        self.config.write_text(self.config_text.replace(SHAPES, shapes))
        self.call("reload")

    def undo_changes(self):
        """Back to the config file as it was at first."""
        while changes := self.get("config")["changes"]:
            replies = (self.api.delete(f"config/changes?key={quote(each['key'])}") for each in changes)
            assert any(reply.status == 204 for reply in replies), changes
        if self.config.read_text() != self.config_text:
            self.reload(SHAPES)

    def object_in_view(self):
        def find():
            objects = self.get("objects", camera=CAMERA, limit=1)
            return [each["id"] for each in objects if each["end_time"] is None and each["scene"]]

        return self.wait_until(find, "an object", 150)[0]

    def new_object(self):
        """Ends the object in view, and returns the id of the next."""
        old = self.object_in_view()
        self.call("pause", camera=CAMERA)
        self.call("resume", camera=CAMERA)
        return self.wait_until(lambda: (new := self.object_in_view()) > old and new, "a new object")


def _store_history(state_dir, source):
    image = clips.scene(160)
    scene = SceneImage(cv2.imencode(".jpg", image)[1].tobytes(), PERSON_BOX, (320, 240))
    snapshot = Snapshot.crop(image, PERSON_BOX)
    events = [object_event("end", each, "old shop", time.time() - 400 * 86400) for each in EXPIRED_IDS]
    for object_id in HISTORY_IDS:
        at = start_time(object_id)
        end = object_event(
            "end",
            object_id,
            "shop",
            at + 3,
            start_time=at,
            label="car" if object_id in CAR_IDS else "person",
            zones=["till"] if object_id in TILL_IDS else [],
            crossed=[("door", "in" if object_id % 3 else "out")],
        )
        if object_id == CUT_SHORT_ID:
            end["interrupted"] = True
        events.append(end)
        if object_id in ALERT_IDS:
            events.append(alert_event("night", "shop", at + 3, "A person", end))
    events.append(alert_event("outage", "shop", start_time(HISTORY_IDS[-1]) + 60, OUTAGE_MESSAGE, None))
    with closing(EventStore(state_dir)) as store:
        images = [ObjectImage(each, "best", scene, snapshot) for each in [*EXPIRED_IDS, *HISTORY_IDS]]
        store.append([PendingEvent(event, source) for event in events], images)
        since = start_time(CLIP_IDS["libx264"])
        tamper = {
            "type": "tamper",
            **header("shop", since + 45),
            "state": "covered",
            "since": since,
            "reason": "",
        }
        covered = alert_event("lens", "shop", since + 45, "Camera shop is covered.", None)
        store.append([PendingEvent(tamper), PendingEvent(covered, jpeg=scene.jpeg)])
        opening = start_time(HISTORY_IDS[0])
        midnight = datetime.combine(YESTERDAY + timedelta(days=1), datetime.min.time(), TIME_ZONE)
        save_intervals(store.db, "shop", [Interval(opening, midnight.timestamp(), "watched")])
        store.db.commit()
    for object_id in EXPIRED_IDS:
        FeedbackStore(state_dir).mark(object_id, False)


def _store_clips(state_dir, folder):
    for codec, object_id in CLIP_IDS.items():
        video = clips.write_clip(folder / f"{codec}.mkv", clips.pacing() * 2, codec)
        clips.store_clip(state_dir, "shop", video, start_time(object_id) - 4)
