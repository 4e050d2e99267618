"""Many RTSP cameras from one thread, which leaves the cores to the daemon and knows when each frame left."""

import heapq
import threading
import time
from contextlib import ExitStack
from fractions import Fraction

import av

RATE = 10


class Cameras(threading.Thread):
    """Each loops an H.264 clip that has no B-frames. They are out of step, as real cameras are."""

    def __init__(self, server, clip, count):
        super().__init__(daemon=True)
        self.urls = [server.url(f"{clip.stem}-{number}") for number in range(count)]
        self.sent = [{} for _ in self.urls]
        """For each camera, when each frame of the clip was last sent, in Unix seconds."""
        self._clip, self._stack, self._stopping = clip, ExitStack(), threading.Event()

    def __enter__(self):
        source = self._stack.enter_context(av.open(self._clip))
        self._rate = round(source.streams.video[0].average_rate)
        self._packets = [(bytes(each), each.is_keyframe) for each in source.demux(video=0) if each.size]
        self._streams = []
        for url in self.urls:
            output = self._stack.enter_context(av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}))
            self._streams.append(output.add_stream_from_template(source.streams.video[0]))
            output.start_encoding()
        self.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self.join()
        self._stack.close()

    def run(self):
        count, length = len(self._streams), len(self._packets)
        turns = [(time.monotonic() + camera / count / self._rate, camera, 0) for camera in range(count)]
        while not self._stopping.wait(turns[0][0] - time.monotonic()):
            due, camera, number = turns[0]
            heapq.heapreplace(turns, (due + 1 / self._rate, camera, number + 1))
            frame = (number + camera * length // count) % length
            data, keyframe = self._packets[frame]
            packet = av.Packet(data)
            packet.stream, packet.is_keyframe = self._streams[camera], keyframe
            packet.time_base, packet.pts, packet.dts = Fraction(1, self._rate), number, number
            self.sent[camera][frame] = time.time()
            packet.stream.container.mux_one(packet)
