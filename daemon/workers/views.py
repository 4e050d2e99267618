"""Answers the daemon's requests for a camera's current picture."""

import time
from collections.abc import Callable, Iterator

import cv2

from sightd.daemon.workers.protocol import GetView, View
from sightd.pipeline.detections import Boxes
from sightd.pipeline.tracking import FrameOutcome
from sightd.pipeline.video import Frame

MIN_SIDE_PX = 64
SHRUNK_QUALITY, FULL_QUALITY = 80, 95
MAX_DETECTION_LAG_S = 1.0
"""When detection is further behind decoding, the newest frame is shown, without boxes."""
WATCHED_FOR_S = 3.0


class ViewServer:
    """Nothing is encoded until it is asked for, and then once however many ask."""

    def __init__(self, occupied: Callable[[], Boxes]) -> None:
        self.processed: tuple[Frame, FrameOutcome] | None = None
        """The last frame that was, which is shown because its boxes fit it exactly."""
        self.requests: list[GetView] = []
        self._occupied = occupied
        self._watched_until = 0.0
        self._images: dict[tuple[object, ...], bytes] = {}
        self._encoded_frame: Frame | None = None

    @property
    def is_watched(self) -> bool:
        """Whether someone has live video open."""
        return time.monotonic() < self._watched_until

    def add(self, request: GetView) -> None:
        self.requests.append(request)
        if request.after is not None:
            self._watched_until = time.monotonic() + WATCHED_FOR_S

    def answer(self, decoded: Frame, unix_offset: float) -> Iterator[View]:
        """The views for all requests but those that wait for a later frame."""
        frame, outcome = self.processed or (decoded, None)
        if decoded.time - frame.time > MAX_DETECTION_LAG_S:
            frame, outcome = decoded, None
        due = [request for request in self.requests if request.after != frame.number]
        self.requests = [request for request in self.requests if request.after == frame.number]
        regions = outcome.plan.regions.values() if outcome else ()
        for request in due:
            started_at = time.monotonic()
            yield View(
                request.stream,
                request.request,
                frame.number,
                frame.time + unix_offset,
                self._encode(frame, request),
                frame.size,
                frame.source_size,
                detections=outcome.result.detections if outcome else (),
                regions=[row[:4] for rows in regions for row in rows.tolist()],
                occupied=self._occupied().tolist(),
                seconds=time.monotonic() - started_at,
            )

    def _encode(self, frame: Frame, request: GetView) -> bytes:
        if frame is not self._encoded_frame:
            self._encoded_frame, self._images = frame, {}
        # Whole factors, so that screens of similar sizes share an image.
        nearest = round(frame.size[0] / request.width) if request.width else 1
        shrink = max(1, min(nearest, min(frame.size) // MIN_SIDE_PX))
        quality = SHRUNK_QUALITY if request.width else FULL_QUALITY
        key = request.format, shrink, quality
        if key not in self._images:
            image = frame.luma if request.format == "luma" else frame.colour(shrink)
            suffix, options = (
                (".png", []) if request.format == "png" else (".jpg", [cv2.IMWRITE_JPEG_QUALITY, quality])
            )
            self._images[key] = cv2.imencode(suffix, image, options)[1].tobytes()
        return self._images[key]
