"""A worker's decoder for one camera, which decodes only keyframes while the scene is still."""

import math
from collections import deque
from collections.abc import Iterable
from time import perf_counter
from typing import NamedTuple

import av
from av.video.frame import PictureType

from sightd.daemon.workers.protocol import Packet, PacketHeader, Progress
from sightd.models.errors import SightdError
from sightd.pipeline.stream.scene import Scene
from sightd.pipeline.video import Frame, PacketDecoder
from sightd.pipeline.video_damage import CorruptionDetector
from sightd.pipeline.video_settings import FrameRateLimit, VideoSettings

MAX_UNDECODED_S = 60
TICKS_PER_S = 1_000_000


class DecodedFrame(NamedTuple):
    frame: Frame
    packet: PacketHeader
    """The one that completed it."""
    is_damaged: bool


class StreamDecoder:
    """Turns the packets in `queue` into the frames that are to be processed.

    While the scene is still, it is *idle*: it decodes each keyframe, and holds the other packets. If a
    keyframe differs from the background, the held packets return to the queue, so that the scene sees every
    frame since the keyframe before. Frames up to the time `resume_after` are decoded, but not returned.
    """

    def __init__(self, scene: Scene, resume_after: float = -math.inf) -> None:
        self.queue: deque[Packet] = deque()
        self.progress = Progress()
        """Counts and times are added to this."""
        self.latest: Frame | None = None
        """The last frame decoded, wanted or not."""
        self.connection = 0
        self.keyframe_interval: float | None = None
        """The last one, or the time since the last keyframe if that is longer."""
        self.may_idle = True
        self._scene = scene
        self._held: list[Packet] = []
        self._rate_limit = FrameRateLimit(None)
        self._time = self._resume_after = resume_after
        self._number = self._previous_packet = self._newest_packet = 0
        self._keyframe_time: float | None = None
        self._clock_offset: float | None = None
        self._has_whole_keyframes = False

    @property
    def is_idle(self) -> bool:
        return bool(self._held)

    def configure(self, settings: VideoSettings, idle_interval: float) -> None:
        self._settings, self._idle_interval = settings, idle_interval
        self._rate_limit.fps = settings.fps

    def wake(self, cause: Packet | None = None) -> None:
        """Decode the held packets next, and then `cause`. They count as having arrived with it."""
        if not self._held:
            return
        packets, self._held = [*self._held, cause] if cause else self._held, []
        last = packets[-1]
        for header, data, connection, _ in reversed(packets):
            late = header._replace(arrived_at=last.header.arrived_at)
            self.queue.appendleft(Packet(late, data, connection, last.received_at))
        self._resume_after = self._time

    def next_frames(self) -> list[DecodedFrame]:
        """Take one packet from the queue."""
        packet = self.queue.popleft()
        header = packet.header
        if self._held:
            return self._take_while_idle(packet)
        is_new = header.number > self._newest_packet
        if packet.connection[0] != self.connection:
            self._open(packet)
        elif header.number > self._previous_packet + 1:  # the daemon has skipped to a keyframe
            self._decoder.flush()
            self._keyframe_time, self._last_picture_at = None, header.time
        if header.number != self._previous_packet + 1:
            self._number = header.number - 1
        self._previous_packet = header.number
        if not header.size:
            return self._frames(self._decoder.flush(), header)
        if is_new:
            self._note_new(header)
            if header.is_keyframe and self._can_idle():
                delayed = self._frames(self._decoder.flush(), header)
                self._held = [packet]
                return delayed + self._compare_keyframe(packet, is_first=True)
        return self._decode(packet)

    def _open(self, packet: Packet) -> None:
        (self.connection, video_format), self.latest = packet.connection, None
        self._decoder = PacketDecoder.for_format(video_format)
        self._is_intra_only = self._decoder.codec.codec.intra_only
        self._corruption = CorruptionDetector()
        self._joining_until = packet.header.time + MAX_UNDECODED_S
        self._keyframe_time, self._last_picture_at = None, packet.header.time

    def _note_new(self, header: PacketHeader) -> None:
        self._newest_packet = header.number
        if self._keyframe_time is not None:
            elapsed = max(header.time - self._keyframe_time, 0)
            if header.is_keyframe or elapsed > max(self.keyframe_interval or 0, self._idle_interval):
                self.keyframe_interval = elapsed
        if header.is_keyframe:
            self._keyframe_time = header.time

    def _can_idle(self) -> bool:
        return (
            self.may_idle
            and self._has_whole_keyframes
            and not self._is_intra_only
            and 0 < (self.keyframe_interval or 0) <= self._idle_interval
            and self._time > self._resume_after
            and self._scene.is_still
        )

    def _take_while_idle(self, packet: Packet) -> list[DecodedFrame]:
        header, first = packet.header, self._held[0]
        follows = packet.connection == first.connection and header.number == self._previous_packet + 1
        if follows and header.size:
            self._previous_packet = header.number
            self._note_new(header)
            if header.is_keyframe and self._can_idle():
                return self._compare_keyframe(packet, is_first=False)
            if not header.is_keyframe and header.time - first.header.time <= self._idle_interval:
                self._held.append(packet)
                return []
        self.wake(packet)
        return []

    def _compare_keyframe(self, packet: Packet, *, is_first: bool) -> list[DecodedFrame]:
        """The keyframe, if the scene is as it was. Otherwise it is queued behind the held packets."""
        pictures = self._pictures(packet) + self._decoder.flush()
        is_whole = len(pictures) == 1 and not pictures[0].is_corrupt
        if not is_whole or self._scene.has_changed(self._frame(pictures[0], 0).luma):
            self.wake(None if is_first else packet)
            return []
        self.progress.skipped += len(self._held) - 1
        self._held, self._number = [packet], packet.header.number - 1
        return self._frames(pictures, packet.header)

    def _decode(self, packet: Packet) -> list[DecodedFrame]:
        """A frame that will be discarded needs decoding only if other frames refer to it."""
        header = packet.header
        is_unwanted = not self._rate_limit.is_due(header.time)
        if self._is_intra_only and (is_unwanted or not self._scene.wants(header.time)):
            is_unwanted, pictures = True, []
        else:
            pictures = self._pictures(packet, skip_if_possible=is_unwanted)
        if pictures:
            return self._frames(pictures, header)
        if is_unwanted:
            self._number += 1
            self.progress.skipped += header.time > self._resume_after
        elif header.time - self._last_picture_at > MAX_UNDECODED_S:
            raise SightdError(f"nothing could be decoded for {MAX_UNDECODED_S} s")
        return []

    def _pictures(self, queued: Packet, *, skip_if_possible: bool = False) -> list[av.VideoFrame]:
        started = perf_counter()
        header = queued.header
        self._clock_offset = None if header.pts is None else header.time - header.pts
        packet = av.Packet(header.size)  # with the padding that decoders need
        packet.update(queued.data)
        packet.is_keyframe = header.is_keyframe
        packet.pts = None if header.pts is None else round(header.pts * TICKS_PER_S)
        self._decoder.codec.skip_frame = "NONREF" if skip_if_possible else "DEFAULT"
        pictures = self._decoder.decode(packet)
        self.progress.observe("decode", perf_counter() - started)
        self.progress.rejected_packets += pictures is None
        return pictures or []

    def _frames(self, pictures: Iterable[av.VideoFrame], header: PacketHeader) -> list[DecodedFrame]:
        frames = []
        for picture in pictures:
            self._last_picture_at, self._number = header.time, self._number + 1
            # Joined between keyframes, a stream starts with grey pictures, which would become the background.
            if picture.is_corrupt and header.time < self._joining_until:
                self.progress.skipped += 1
                continue
            self._joining_until = -math.inf
            pts = header.pts if picture.pts is None else picture.pts / TICKS_PER_S
            time = self._time_of(pts, header)
            is_damaged = self._corruption.check(pts or 0, picture.key_frame, picture.is_corrupt)
            self.progress.corrupt_packets += picture.is_corrupt
            if picture.key_frame:  # with intra refresh, what is marked so is only a strip of a picture
                self._has_whole_keyframes = picture.pict_type == PictureType.I
            if time <= self._resume_after + 0.001:
                self.latest = self.latest or self._frame(picture, time)
                continue
            self._time = max(time, self._time + 0.001)
            self.latest = frame = self._frame(picture, self._time)
            if self._scene.wants(frame.time) and self._rate_limit.take(frame.time):
                frames.append(DecodedFrame(frame, header, is_damaged))
            else:
                self.progress.skipped += 1
        return frames

    def _time_of(self, pts: float | None, header: PacketHeader) -> float:
        """With B-frames, a packet completes another packet's picture."""
        if pts is None or self._clock_offset is None:
            return header.time
        return min(pts + self._clock_offset, header.arrived_at)

    def _frame(self, picture: av.VideoFrame, time: float) -> Frame:
        self._decoder.aspect, self._decoder.rotate = self._settings.aspect, self._settings.rotate
        return self._decoder.frame(self._number - 1, time, picture)
