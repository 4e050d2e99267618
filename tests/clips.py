"""Short videos for the daemon's tests, made from the demo clip."""

from functools import cache
from itertools import islice

import av
import cv2
import numpy as np

from sightd.pipeline import Detector
from sightd.pipeline.video import read_video
from tests.servers import DEMO_CLIP

ENCODER_OPTIONS = {
    "libx264": {"preset": "ultrafast", "x264-params": "scenecut=0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:scenecut=0:bframes=0:pools=none"},
    "mjpeg": {"huffman": "default", "force_duplicated_matrix": "1"},
}


@cache
def person():
    """The clearest person of the demo clip, with some surroundings, 96x160."""
    detector, sightings = Detector.load(min_size=70), []
    for frame in islice(read_video(DEMO_CLIP), 0, None, 25):
        found = detector.detect(frame.luma)
        sightings += [(score, box, frame) for score, box in zip(found.scores, found.boxes, strict=True)]
    _, (x1, y1, x2, y2), frame = max(sightings, key=lambda sighting: sighting[0])
    size = round(0.9 * (y2 - y1)), round(1.5 * (y2 - y1))
    return cv2.resize(
        cv2.getRectSubPix(frame.colour(), size, (float(x1 + x2) / 2, float(y1 + y2) / 2)), (96, 160)
    )


def scene(left=None, size=(320, 240)):
    """Bare ground, with the person `left` pixels from the left edge of a picture 320 wide."""
    picture = np.full((240, 320, 3), np.median(person()[:, [0, -1]], axis=(0, 1)), np.uint8)
    if left is not None:
        picture[40:200, left : left + 96] = person()
    return cv2.resize(picture, size)


def pacing(size=(320, 240)):
    """Four seconds of walking to and fro, which loop without a jump."""
    return [scene(60 + 5 * abs(20 - step), size) for step in range(40)]


def write_clip(path, pictures, codec="libx264", gop=10, lose=(), garble=()):
    """At 10 frames a second. The packets numbered in `lose` are left out, and those in `garble` spoilt."""
    height, width = pictures[0].shape[:2]
    with av.open(path, "w") as container:
        layout = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream = container.add_stream(
            codec, 10, dict(ENCODER_OPTIONS[codec]), width=width, height=height, pix_fmt=layout
        )
        stream.gop_size = gop
        frames = [av.VideoFrame.from_ndarray(picture, "bgr24") for picture in pictures]
        for number, packet in enumerate([each for frame in [*frames, None] for each in stream.encode(frame)]):
            if number in garble:
                middle, data = packet.size // 2, bytes(packet)
                packet.update(data[:middle] + data[middle:][::-1])
            if number not in lose:
                container.mux(packet)
    return path
