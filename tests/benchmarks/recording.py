"""What continuous recording adds to the cost of a camera, and whether real encoders' streams come out whole.

Three processes read the same streams over the same seconds: one only reads, one records, and one decodes.
"""

import math
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from sightd.daemon.clips.export import export_clip
from sightd.daemon.clips.library import ClipLibrary
from sightd.pipeline.video import read_video
from tests.benchmarks.daemon import DECODE_ONLY
from tests.benchmarks.harness import execute, table
from tests.support.clips import assert_plays, store_clip
from tests.support.servers import Process, RtspServer, need

READ = """
import asyncio, pathlib, sys
from sightd.daemon.cameras.reader import SourceReader
from sightd.daemon.cameras.recording import Recording
from sightd.daemon.cameras.settings import CameraConfig
from sightd.daemon.clips.service import ClipService
from sightd.daemon.clips.settings import ClipSettings
from sightd.daemon.identities import CameraIdentity

def discard(connection):
    for _ in connection.packets():
        pass

async def main(folder, *urls):
    configs = [
        CameraConfig(source=url, record="always").identified_as(CameraIdentity(id=str(n), name=str(n)))
        for n, url in enumerate(urls)
    ]
    if not folder:
        await asyncio.gather(*(SourceReader(each.video, discard, print).run() for each in configs))
    async with ClipService(pathlib.Path(folder), ClipSettings(), lambda days: None) as service:
        readers = [Recording(service, each, str, print).reader(each.video, repeat=False) for each in configs]
        await asyncio.gather(*(reader.run() for reader in readers))

asyncio.run(main(*sys.argv[1:]))
"""
ENCODING = "-t 10 -c:v libx264 -preset veryfast -tune zerolatency"
MAIN, SUB = "-vf scale=1920:1080,fps=20 -b:v 4M -g 40", "-vf scale=640:360,fps=10 -b:v 512k -g 20"
G711 = "-f lavfi -i anoisesrc=r=8000:a=0.1:n=320 -af arealtime -c:v copy -c:a pcm_alaw"
STREAMS = {
    "1080p20 at 4 Mbit/s": (MAIN, "-c copy", 1),
    "The same with G.711 sound": (MAIN, G711, 1),
    "640x360 at 10 fps and 512 kbit/s, four cameras": (SUB, "-c copy", 4),
    "The same four with G.711 sound": (SUB, G711, 4),
}
SETTLING_S = 4


def run(bench):
    seconds = 12 if bench.quick else 20
    rows = [
        [name, *cost(bench, index, *stream, seconds)] for index, (name, stream) in enumerate(STREAMS.items())
    ]
    header = ["Stream", "Decoding", "Reading", "Reading and recording", "Added, over decoding"]
    table(f"Recording over RTSP: share of a core for each camera, {seconds} s", header, rows)
    rows = [[path.name, *round_trip(bench, path)] for path in sorted((bench.data / "encoders").iterdir())]
    table("Camera encoders, recorded and exported", ["Stream", "Frames", "Exported", "Identical"], rows)


def cost(bench, index, encoding, publishing, cameras, seconds):
    folder = bench.scratch / f"recording-{index}"
    folder.mkdir()
    clip = bench.scratch / f"{len(encoding)}-{cameras}.mp4"
    if not clip.exists():
        source = bench.data / "video/pets09-s2l1.mp4"
        execute(need("ffmpeg"), "-v", "error", "-i", source, *ENCODING.split(), *encoding.split(), clip)
    with RtspServer(folder).start() as server, ExitStack() as stack:
        server.publish(clip, options=publishing.split())
        processes = [
            stack.enter_context(
                Process([sys.executable, "-c", *program, *[server.url()] * cameras], folder / "log")
            )
            for program in ([DECODE_ONLY], [READ, ""], [READ, folder])
        ]
        for process in processes:
            process.start()
        library = ClipLibrary(folder)
        processes[-1].wait_until(lambda: len(library.cameras()) == cameras)
        time.sleep(SETTLING_S)
        before = [cpu_seconds(each) for each in processes]
        time.sleep(seconds)
        decoding, reading, recording = (
            (cpu_seconds(each) - start) / seconds / cameras
            for each, start in zip(processes, before, strict=True)
        )
    # A low cost means nothing unless the video was written.
    segments = [each for camera in library.cameras() for each in library.segments(camera)]
    assert sum(each.end - each.start for each in segments) >= seconds * cameras
    assert len(assert_plays(segments[0].path)) == 1 + (publishing == G711)
    return *(
        f"{each:.2%}" for each in (decoding, reading, recording)
    ), f"{(recording - reading) / decoding:.2f}"


def cpu_seconds(process):
    """From the scheduler, since the usual counters are in hundredths of a second."""
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(each.read_text().split()[0]) for each in threads) / 1e9


def round_trip(bench, path):
    folder = bench.scratch / path.stem
    store_clip(folder, "camera", path, time.time() - 600)
    exported = export_clip(ClipLibrary(folder).find("camera", 0, math.inf), folder / "exported.mp4")
    original, copy = (
        [hash(frame.luma.tobytes()) for frame in read_video(each, on_damage=lambda _: None)]
        for each in (path, exported.path)
    )
    return len(original), len(copy), sum(a == b for a, b in zip(original, copy, strict=False))
