"""One connection to a source of any kind: its packets, and why they stopped."""

import errno
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from typing import Any, Self

import av
from av.container import InputContainer

from sightd.daemon.cameras.http_client import STALLED
from sightd.daemon.cameras.http_video import HttpVideo
from sightd.daemon.cameras.rtsp import open_rtsp
from sightd.daemon.cameras.sources import Source
from sightd.daemon.cameras.timing import CLOCK_JUMP_S
from sightd.daemon.cameras.webcam import copied_packets, open_webcam
from sightd.daemon.limits import check_frame_size
from sightd.models.errors import SightdError
from sightd.pipeline.video import VideoDecoder, demux, open_container

STALL_TIMEOUT_S = 5.75
"""With the watchdog's interval, a stalled camera is offline within 6 s."""
MAX_UNCOUNTED_OPEN_S = 4.0
"""Opening for longer counts as waiting for video, so a camera that sends none is offline within 10 s."""
RTSP_START_DELAY_S = 3.5
"""FFmpeg returns an RTSP frame only when the next has begun, so the second can take two intervals."""
DEFAULT_POLL_FPS = 2.0
NO_VIDEO = "it connects, but sends no video"

TimedPackets = Generator[tuple["av.Packet[Any]", float, float], None, None]


class StreamLostError(SightdError):
    """An open connection has stalled, closed or broken."""


class Connection:
    """A context manager. Raises SightdError, with a reason that holds no secret, for all that a source does.

    One thread opens, reads and closes it. Others may call `stop`, and read the attributes that say how it
    is doing.
    """

    container: InputContainer
    decoder: VideoDecoder

    def __init__(
        self,
        source: Source,
        *,
        audio: bool = False,
        fps: Callable[[], float | None] = lambda: None,
        stall_timeout: float = STALL_TIMEOUT_S,
    ) -> None:
        self.source, self.stall_timeout = source, stall_timeout
        self.stopping = threading.Event()
        self.delivery_lock = threading.Lock()
        """Hold it to check `stopping` and hand on a frame, so that none follows `stop`."""
        self.waiting_since: float | None = time.monotonic()
        """Since when it has waited for video; None while a packet is being used."""
        self.opened_at: float | None = None
        self.video_packets = 0
        self._audio, self._fps = audio, fps
        self._http: HttpVideo | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        started_at = time.monotonic()
        with ExitStack() as cleanup:
            try:
                self.container = cleanup.enter_context(self._open(cleanup))
            except av.FFmpegError as error:
                reason = "not a video" if isinstance(error, av.InvalidDataError) else str(error.strerror)
                raise SightdError(reason[:1].lower() + reason[1:]) from None
            self.decoder = VideoDecoder(self.container, "it")
            check_frame_size(self.decoder.codec.width, self.decoder.codec.height)
            self._cleanup = cleanup.pop_all()
        self.opened_at = time.monotonic()
        self.waiting_since = min(self.opened_at, started_at + MAX_UNCOUNTED_OPEN_S)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def stop(self) -> None:
        """`packets` ends when its read returns."""
        with self.delivery_lock:
            self.stopping.set()

    @property
    def has_timestamps(self) -> bool:
        """FFmpeg makes them up for MJPEG over HTTP."""
        return self.container.format.name != "mpjpeg"

    @property
    def expected_delay(self) -> float:
        """Seconds that the next packet may take on top of the stall timeout."""
        if self._http and self._http.is_polled:
            return self._poll_interval()
        return RTSP_START_DELAY_S if self.source.kind == "rtsp" and self.video_packets == 1 else 0.0

    def stall_error(self) -> StreamLostError:
        return StreamLostError(STALLED if self.video_packets else NO_VIDEO)

    def packets(self, *, real_time: bool = True) -> TimedPackets:
        """Each packet of any track, when it was read, and how long video has been waited for.

        Only a file's end, or `stop`, is not an error. A file is paced like a camera if `real_time`.
        """
        is_file, video = self.source.kind == "file", self.decoder.stream
        packets: Iterator[av.Packet[Any]]
        if self.source.kind == "webcam":
            packets = self._cleanup.enter_context(closing(copied_packets(self.container)))
        else:
            packets = demux(self.container)
        waiting_since = time.monotonic()
        try:
            for packet in self._paced(packets) if is_file and real_time else packets:
                now = time.monotonic()
                if self.stopping.is_set():
                    return
                if packet.stream is not video:
                    yield packet, now, now - waiting_since
                elif packet.size or is_file:  # an empty packet flushes the decoder
                    self.waiting_since = None
                    self.video_packets += 1
                    yield packet, now, now - waiting_since
                    self.waiting_since = waiting_since = time.monotonic()
        except av.FFmpegError as error:
            if isinstance(error, av.ExitError | TimeoutError):
                raise self.stall_error() from None
            if error.errno == errno.ENODEV:
                raise StreamLostError("the webcam was unplugged") from None
            if is_file or error.errno != errno.EIO:  # which is also how a hang-up is reported
                raise StreamLostError(f"the stream broke: {error.strerror}") from None
        except SightdError as error:  # from the HTTP client
            raise StreamLostError(str(error)) from None
        if not is_file and not self.stopping.is_set():
            raise StreamLostError("the camera closed the stream")

    def _open(self, cleanup: ExitStack) -> InputContainer:
        match self.source.kind:
            case "rtsp":
                return open_rtsp(self.source, self.stall_timeout + RTSP_START_DELAY_S, audio=self._audio)
            case "http":
                self._http = HttpVideo(self.source, self.stall_timeout, self._poll_interval, self.stopping)
                return self._http.open(cleanup)
            case "webcam":
                return open_webcam(self.source)
        return open_container(self.source.url)

    def _poll_interval(self) -> float:
        return 1 / (self._fps() or DEFAULT_POLL_FPS)

    def _paced(self, packets: Iterator["av.Packet[Any]"]) -> Iterator["av.Packet[Any]"]:
        """Each video packet no sooner than a camera would have sent it."""
        video = self.decoder.stream
        due, previous, tick = time.monotonic(), None, float(video.time_base or 0)
        for packet in packets:
            if packet.stream is video:
                gap = 0 if previous is None or packet.dts is None else (packet.dts - previous) * tick
                due += gap if 0 < gap < CLOCK_JUMP_S else self.decoder.frame_interval
                previous = packet.dts
                self.stopping.wait(due - time.monotonic())
            yield packet
