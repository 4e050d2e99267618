"""What is encoded, and when: real sockets, and a camera whose frames the test supplies."""

import asyncio
import itertools
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from aiohttp import ClientSession, WSCloseCode
from fastapi import FastAPI, WebSocket

from sightd.daemon.config_fields import Address
from sightd.daemon.http import listen
from sightd.daemon.web.preview import MAX_CORE_FRACTION, PreviewEncoder
from sightd.daemon.web.server import serve_asgi
from sightd.daemon.workers.protocol import GetView
from sightd.daemon.workers.views import ViewServer
from sightd.pipeline.video import Frame
from tests.support.page_client import read_live_image

NOISE = av.VideoFrame.from_ndarray(
    np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8), "bgr24"
)


class FakeCamera:
    """A worker's `ViewServer`, without the worker."""

    def __init__(self, pixel_aspect=1.0):
        self.encodings = []
        self.pixel_aspect = pixel_aspect
        self._views, self._numbers = ViewServer(lambda: np.empty((0, 4))), itertools.count()
        self.advance()

    def advance(self, at=0):
        self.frame = frame = Frame(next(self._numbers), at, NOISE, self.pixel_aspect)

        def colour(shrink):
            started_at, image = time.monotonic(), Frame.colour(frame, shrink)
            self.encodings.append((started_at, time.monotonic()))
            return image

        frame.colour = colour
        return self

    def process(self, detections, regions):
        result, plan = SimpleNamespace(detections=detections), SimpleNamespace(regions=regions)
        self._views.processed = self.frame, SimpleNamespace(result=result, plan=plan)

    async def view(self, width, after):
        self._views.requests = [GetView(1, 1, width=width, after=after)]
        return next(self._views.answer(self.frame, 0), None)


@asynccontextmanager
async def serving(*cameras):
    """Yields a function that opens a camera's stream. Each camera is a function that returns it."""
    encoder = PreviewEncoder()

    application = FastAPI()

    @application.websocket("/")
    async def live(socket: WebSocket, camera: int):
        await socket.accept()
        await encoder.serve(socket, cameras[camera])

    with listen(Address("127.0.0.1", 0), "a test") as listener:
        url = f"ws://127.0.0.1:{listener.getsockname()[1]}/"
        async with asyncio.timeout(120), serve_asgi(application, listener), ClientSession() as client:
            yield lambda number=0: client.ws_connect(f"{url}?camera={number}")


async def request_frame(socket, width=640, regions=False):
    await socket.send_json({"width": width, "regions": regions})
    return await socket.receive_bytes()


def test_a_frame_is_encoded_only_when_asked_for_and_once_for_all():
    async def scenario():
        async with serving(lambda: camera) as connect:
            first, second = await connect(), await connect()
            assert await request_frame(first) == await request_frame(second) != b""
            assert await request_frame(first) == b""
            camera.advance().advance()
            assert await request_frame(first)

    camera = FakeCamera()
    asyncio.run(scenario())
    assert len(camera.encodings) == 2


@pytest.mark.parametrize(("wanted", "sent"), [(4000, 640), (600, 640), (300, 320), (1, 91)])
def test_a_small_screen_gets_a_small_image(wanted, sent):
    async def scenario():
        async with serving(FakeCamera) as connect:
            return read_live_image(await request_frame(await connect(), wanted))

    description, jpeg = asyncio.run(scenario())
    assert description["aspect"] == 640 / 480
    assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).shape[1] == sent


@pytest.mark.parametrize("pixel_aspect", [1, 2])
def test_boxes_and_regions_come_as_fractions_and_only_with_their_own_frame(pixel_aspect):
    camera = FakeCamera(pixel_aspect)
    in_source_pixels = [{"label": "person", "score": 0.9, "box": [64, 48, 320, 500]}]
    in_square_pixels = np.array([[0, 120, 160 * pixel_aspect, 240, 50, 60]], np.float32)
    boxes = [{"label": "person", "score": 0.9, "box": [0.1, 0.1, 0.5, 1]}]

    async def overlay(connect, regions):
        description, _ = read_live_image(await request_frame(await connect(), regions=regions))
        assert description["aspect"] == pytest.approx(pixel_aspect * 640 / 480)
        return description["detections"], description["regions"]

    async def scenario():
        async with serving(lambda: camera) as connect:
            camera.process(in_source_pixels, {0: in_square_pixels})
            assert await overlay(connect, True) == (boxes, [[0, 0.25, 0.25, 0.5]])
            assert await overlay(connect, False) == (boxes, [])
            camera.advance(at=5)
            assert await overlay(connect, True) == ([], [])

    asyncio.run(scenario())


def test_a_browser_that_stops_reading_delays_nobody_and_encoding_keeps_to_its_limit():
    async def scenario():
        async with serving(stalled.advance, busy.advance) as connect:
            blocked, reading = await connect(0), await connect(1)
            # The client library would go on reading by itself.
            blocked._response.connection.transport.pause_reading()
            for _ in range(1000):
                await blocked.send_json({"width": 640})
            while True:
                before = len(stalled.encodings)
                for _ in range(5):
                    assert await request_frame(reading, 80)
                if len(stalled.encodings) == before:
                    return

    stalled, busy = FakeCamera(), FakeCamera()
    asyncio.run(scenario())
    assert 0 < len(stalled.encodings) < 200  # what the sockets' buffers hold
    starts, ends = np.array(sorted(stalled.encodings + busy.encodings)).T
    assert (ends - starts)[:-1].sum() <= MAX_CORE_FRACTION * (starts[-1] - starts[0])


@pytest.mark.parametrize("message", ["", "[]", '{"width": 0}'])
def test_a_bad_request_ends_the_stream(message):
    async def scenario():
        async with serving(FakeCamera) as connect:
            socket = await connect()
            await socket.send_str(message)
            return (await socket.receive()).data

    assert asyncio.run(scenario()) == WSCloseCode.UNSUPPORTED_DATA
