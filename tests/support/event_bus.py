"""A real event bus with its sinks on its own loop, driven from the test's thread with made-up objects."""

import asyncio
import json
import sqlite3
import threading
import time
from concurrent.futures import Future
from contextlib import closing, contextmanager
from unittest.mock import patch

import av
import cv2
import jsonschema
import numpy as np
import pytest
from prometheus_client import Counter

from sightd.daemon.events import bus, writer
from sightd.daemon.events.bus import EventBus
from sightd.daemon.events.emitter import CameraInfo
from sightd.daemon.events.object_images import ObjectImages
from sightd.daemon.events.protocol import header
from sightd.daemon.events.schema import SCHEMA_FILE
from sightd.daemon.events.settings import EventSettings
from sightd.daemon.events.snapshots import ObjectImage, SceneImage, Snapshot, encode_scene
from sightd.daemon.events.store import PendingEvent
from sightd.daemon.events.writer import WRITE_DEADLINE_S
from sightd.daemon.sinks.manager import SinkManager
from sightd.daemon.transport.context import SecureContext
from sightd.daemon.workers.protocol import View
from sightd.pipeline.stream.types import BestShot, FrameResult, ObjectChange
from sightd.pipeline.video import Frame
from tests.support.servers import free_port, wait_until

SCHEMA = jsonschema.Draft202012Validator(json.loads(SCHEMA_FILE.read_text()))
BOX = (140.0, 80.0, 180.0, 160.0)
RED, GREEN, BLUE = (0, 0, 255), (0, 255, 0), (255, 0, 0)


def painted_frame(colour):
    """A block of colour in `BOX`, on grey."""
    image = np.full((240, 320, 3), 128, np.uint8)
    image[80:160, 140:180] = colour
    return Frame(0, 0.0, av.VideoFrame.from_ndarray(image, "bgr24").reformat(format="yuv420p"))


def colour_in_box(jpeg):
    """The primary colour in the middle of a snapshot or scene of a `painted_frame`."""
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    return tuple(255 * int(value > 128) for value in image[image.shape[0] // 2, image.shape[1] // 2])


def object_state(object_id, label="person", zones=(), ended=False, crossed=(), **fields):
    """`crossed` has pairs of line and direction."""
    now = time.time()
    return {
        "id": object_id,
        "label": label,
        "score": 0.9,
        "top_score": 0.9,
        "box": list(BOX),
        "start_time": now,
        "end_time": now if ended else None,
        "velocity": [0, 0],
        "stationary": False,
        "zones": list(zones),
        "dwell": dict.fromkeys(zones, 1.0),
        "crossed": [{"line": line, "direction": direction, "count": 1} for line, direction in crossed],
        "approaching": False,
        "time_to_contact": None,
        "distance": None,
        **fields,
    }


def object_event(kind, object_id, camera="door", at=None, **fields):
    at = time.time() if at is None else at
    times = {"start_time": at, "end_time": at if kind == "end" else None}
    return {"type": kind, **header(camera, at), **object_state(object_id, **times | fields)}


def store_object(
    store, object_id, kinds=("new", "end"), source="source", jpeg=b"jpeg", scene_jpeg=b"scene", **fields
):
    """Write an object's events, a snapshot and a scene straight to an `EventStore`."""
    events = [PendingEvent(object_event(kind, object_id, **fields), source) for kind in kinds]
    scene = SceneImage(scene_jpeg, BOX, (320, 240))
    return store.append(events, [ObjectImage(object_id, "best", scene, Snapshot(jpeg, (1, 2, 3, 4)))])


def take(client, count):
    return [client.receive(20) or pytest.fail(f"only {got} of {count} events came") for got in range(count)]


@contextmanager
def write_deadline(seconds):
    with patch.object(bus, "WRITE_DEADLINE_S", seconds), patch.object(writer, "WRITE_DEADLINE_S", seconds):
        yield


@contextmanager
def stalled(folder):
    """The event log cannot be written, as if its disk hung."""
    with closing(sqlite3.connect(folder / "events.db", timeout=20)) as db, write_deadline(WRITE_DEADLINE_S):
        db.execute("BEGIN IMMEDIATE")
        yield


class FakeCamera:
    """What sinks can see of a camera, and do to it."""

    def __init__(self):
        self.state = "online"

    def view_from_thread(self, width=None):
        return View(1, 1, 0, time.time(), encode_scene(painted_frame(BLUE).colour()), (320, 240), (320, 240))

    def pause(self):
        self.state = "paused"

    def resume(self):
        self.state = "online"


class FakeRule:
    is_armed = True

    def set_armed(self, is_armed):
        self.is_armed = is_armed


class RunningBus:
    """`sinks` takes a `SinkContext` and returns the sinks to run. Ports and folder stay across restarts."""

    def __init__(self, state_dir, sinks=lambda context: (), key=None, **settings):
        ports = {name: f"tcp://127.0.0.1:{free_port()}" for name in ("address", "replay")}
        self.settings = EventSettings(**ports | settings)
        self.address = self.settings.address
        self.replay = self.settings.replay
        self.state_dir = state_dir
        self.create_sinks = sinks
        self.key = key
        self.cameras = [
            CameraInfo("door", "source-1", ("person", "face"), ("drive",), ("gate",)),
            CameraInfo("door2", "source-2", ("person",)),
        ]
        self.controls = {camera.name: FakeCamera() for camera in self.cameras}
        self._errors = Counter("errors", "Confined exceptions.", ["part"], registry=None)
        self._images = ObjectImages([])
        self._thread = None

    def start(self):
        started = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run(started)))
        self._thread.start()
        started.result(30)
        return self

    def stop(self):
        if self._thread and self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join(30)

    def call(self, function, *arguments):
        """Run a function, or a coroutine function, on the bus's loop."""

        async def on_loop():
            result = function(*arguments)
            return await result if asyncio.iscoroutine(result) else result

        return asyncio.run_coroutine_threadsafe(on_loop(), self._loop).result(30)

    def reload_sinks(self):
        self.call(lambda: self.sinks.apply(self.create_sinks(self.sinks.context)))

    def emit(self, kind, object_id=None, camera="door", colour=None, is_best=None, frame=None, **fields):
        """One frame with one object, whose id is returned. By default, a `colour` makes it the best shot."""
        object_id = object_id or next(self.bus.ids)
        emitter = self.bus.emitters[camera]
        if earlier := emitter.objects.get(object_id):
            fields.setdefault("start_time", earlier["start_time"])
        state = object_state(object_id, ended=kind == "end", **fields)
        detection = {"label": state["label"], "score": 0.9, "box": list(BOX), "track": object_id}
        is_best = (colour or kind == "new") if is_best is None else is_best
        best_shots = [BestShot(object_id, state["label"], BOX)] if is_best else []
        result = FrameResult([detection], [ObjectChange(kind, state)] if kind else [], best_shots)
        frame = frame or painted_frame(colour or RED)
        images = self._images.of_frame(frame, result) + self._images.best_shots()
        self.call(emitter.publish, 0, time.time(), frame.source_size, [detection], result.changes, images)
        return object_id

    def visit(self, **options):
        return self.emit("end", self.emit("new", **options), **options)

    def flood(self, objects, label="person"):
        """That many objects come and go, without images. Returns once they are stored."""
        for start in range(0, objects, 100):
            ids = [next(self.bus.ids) for _ in range(min(100, objects - start))]
            changes = [
                ObjectChange(kind, object_state(object_id, label, ended=kind == "end"))
                for object_id in ids
                for kind in ("new", "end")
            ]
            self.call(self.bus.emitters["door"].report, changes)
            self.settle()

    def status(self):
        return self.call(self.bus.status)

    def sink_status(self, name):
        return next(status for status in self.call(self.sinks.status) if status["name"] == name)

    def errors(self, part):
        """How many exceptions were confined to that part."""
        samples = self._errors.collect()[0].samples
        return sum(
            each.value for each in samples if each.name == "errors_total" and each.labels["part"] == part
        )

    def settle(self):
        """Wait until every event and image is stored."""

        def is_idle():
            writer = self.bus.writer
            return not (writer.backlog or writer.error or writer.unsaved_images())

        wait_until(lambda: self.call(is_idle), "the log")

    def stored(self):
        self.settle()
        return [json.loads(body) for _, body in self.bus.query.after(0).events]

    async def _run(self, started):
        self._loop = asyncio.get_running_loop()
        self._stopping = asyncio.Event()
        context = SecureContext(self.key)
        try:
            async with (
                EventBus(self.settings, self.state_dir, context, self._errors) as self.bus,
                SinkManager(self.bus, self.controls, self._errors) as self.sinks,
            ):
                for camera in self.cameras:
                    self.bus.add_camera(camera)
                await self.sinks.apply(self.create_sinks(self.sinks.context))
                started.set_result(None)
                await self._stopping.wait()
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)
        finally:
            context.close()


@pytest.fixture
def start_bus(cleanup, tmp_path, monkeypatch):
    """Import it, and `running`, into a conftest.py."""
    monkeypatch.setattr("sightd.daemon.events.bus.HEARTBEAT_INTERVAL_S", 0.1)

    def start(**options):
        bus = RunningBus(tmp_path, **options)
        cleanup.callback(bus.stop)
        return bus.start()

    return start


@pytest.fixture
def running(start_bus):
    return start_bus()
