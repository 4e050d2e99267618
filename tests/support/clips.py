"""Short videos for the daemon's tests, made from the demo clip."""

import json
import math
import subprocess
import time
from functools import cache
from itertools import islice

import av
import cv2
import numpy as np

from sightd.daemon.cameras.connection import Connection
from sightd.daemon.cameras.sources import Source
from sightd.daemon.clips.library import ClipLibrary
from sightd.daemon.clips.packets import PacketCopier
from sightd.daemon.clips.recorder import ClipRecorder
from sightd.daemon.clips.segments import SegmentWriter
from sightd.daemon.clips.settings import ClipSettings
from sightd.pipeline.video import read_video
from tests.support.servers import DEMO_CLIP, ROOT, need

VIDEO_FIXTURES = ROOT / "tests/fixtures/video"
ENCODER_OPTIONS = {
    "libx264": {"preset": "ultrafast", "x264-params": "scenecut=0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:scenecut=0:bframes=0:pools=none"},
    "mjpeg": {"huffman": "default", "force_duplicated_matrix": "1", "qmax": "4", "threads": "1"},
}
B_FRAMES = {"preset": "veryfast", "x264-params": "scenecut=0:bframes=3:b-adapt=0:b-pyramid=normal"}
OPEN_GOP = {"preset": "ultrafast", "x265-params": "log-level=none:scenecut=0:bframes=3:pools=none"}


@cache
def _person():
    frame = next(islice(read_video(DEMO_CLIP), 70, None))
    return cv2.resize(frame.colour()[155:273, 463:534], (96, 160))[22:138, 26:70]


def stand(image, x, y):
    """A copy of the image, with someone from the demo clip, 100 pixels tall, centred at this point."""
    image, figure = image.copy(), _person().mean(axis=2) < 130
    image[y - 58 : y + 58, x - 22 : x + 22][figure] = _person()[figure]
    return image


def scene(x=None, size=(320, 240)):
    """Textured ground, with the person `x` pixels from the left edge of an image 320 wide."""
    patches = np.random.default_rng(0).integers(140, 190, (12, 16), np.uint8)
    ground = cv2.cvtColor(cv2.resize(patches, (320, 240), interpolation=cv2.INTER_CUBIC), cv2.COLOR_GRAY2BGR)
    return cv2.resize(ground if x is None else stand(ground, x, 120), size)


def pacing(size=(320, 240)):
    """Four seconds of walking to and fro, which loop without a jump."""
    return [scene(110 + 5 * abs(20 - step), size) for step in range(40)]


def leaving():
    """From the end of `pacing` out of the frame."""
    return [scene(x) for x in range(210, 298, 8)]


def counting(count, first=0, size=(64, 48)):
    """Images of eight bars, which give their number in binary."""
    rows = 255 * np.unpackbits(np.arange(first, first + count, dtype=np.uint8)[:, None], axis=1)
    return [cv2.resize(np.dstack([row] * 3), size, interpolation=cv2.INTER_NEAREST) for row in rows]


def numbers(path):
    return [int(np.packbits(cv2.resize(frame.luma, (8, 1)) > 128)[0]) for frame in read_video(path)]


def write_clip(
    path, images, codec="libx264", gop=10, lose=(), garble=(), options=None, keyframes=(), rate=10
):
    """The packets numbered in `lose` are left out, those in `garble` corrupted."""
    height, width = images[0].shape[:2]
    with av.open(path, "w") as container:
        layout = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream = container.add_stream(
            codec, rate, dict(options or ENCODER_OPTIONS[codec]), width=width, height=height, pix_fmt=layout
        )
        stream.codec_context.gop_size = gop
        frames = [av.VideoFrame.from_ndarray(image, "bgr24") for image in images]
        for number in keyframes:
            frames[number].pict_type = av.video.frame.PictureType.I
        for number, packet in enumerate([each for frame in [*frames, None] for each in stream.encode(frame)]):
            if number in garble:
                middle, data = packet.size // 2, bytes(packet)
                packet.update(data[:middle] + data[middle:][::-1])
            if number not in lose:
                container.mux(packet)
    return path


def read_packets(path, recorder, started_at=None, aspect=None):
    """Give a recorder a file's packets at once, as if they had arrived from `started_at` (monotonic) on."""
    started_at = time.monotonic() if started_at is None else started_at
    with Connection(Source.parse(str(path))) as connection:
        copier = PacketCopier(connection.container, connection.decoder, aspect, has_timestamps=True)
        arrived_at = started_at
        for packet, _, _ in connection.packets(real_time=False):
            recorder.add(copier, packet, arrived_at)
            if packet.stream is connection.decoder.stream:
                arrived_at += connection.decoder.frame_interval


def store_clip(state_dir, camera, video_file, start_time, rotate=0, **options):
    """Put a file's video into the clips folder, as if it had been recorded from this Unix time on."""
    recorder = ClipRecorder(camera, ClipSettings())
    recorder.buffer.want(-math.inf, math.inf)
    read_packets(video_file, recorder, start_time - time.time() + time.monotonic(), **options)
    writer = SegmentWriter(camera, ClipLibrary(state_dir), set())
    writer.rotate = rotate
    assert writer.write(recorder.buffer.take()) == 0
    writer.close()
    return recorder


def assert_plays(path):
    """Debian's ffmpeg decodes the file without an error. Returns what ffprobe says of its tracks."""
    result = subprocess.run(
        [need("ffprobe"), "-v", "error", "-count_frames", "-show_streams", "-of", "json", path],
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["streams"]


def shows_the_person(event):
    """Whether a frame event of `scene` or `pacing` has a box around the person, whatever the frame's size."""
    scale = event["height"] / 240
    return any(
        abs((y1 + y2) / 2 / scale - 120) < 15 and 80 < (y2 - y1) / scale < 135
        for _, y1, _, y2 in (detection["box"] for detection in event["detections"])
    )
