"""A scene's objects without pixels, so that another scene can go on with them."""

from typing import Annotated, Self

import msgspec
import numpy as np

from sightd.models.errors import SightdError
from sightd.pipeline.stream.geometry import area
from sightd.pipeline.stream.reporting.objects import ObjectReport
from sightd.pipeline.stream.tracking.history import History
from sightd.pipeline.stream.tracking.kalman import STATES, BoxFilter
from sightd.pipeline.stream.tracking.track import Track

_State = Annotated[list[float], msgspec.Meta(min_length=STATES, max_length=STATES)]
_Side = Annotated[int, msgspec.Meta(gt=0)]


class SavedTrack(msgspec.Struct):
    class_name: str
    record: ObjectReport | None
    """None for a tentative track."""
    history: History
    probability: float
    is_rigid: bool
    state: _State
    covariance: Annotated[list[_State], msgspec.Meta(min_length=STATES, max_length=STATES)]

    @classmethod
    def of(cls, class_name: str, track: Track, record: ObjectReport | None) -> Self:
        state, covariance = track.filter.state.tolist(), track.filter.covariance.tolist()
        return cls(class_name, record, track.history, track.probability, track.is_rigid, state, covariance)

    def __post_init__(self) -> None:
        x1, y1, x2, y2 = self.state[:4]
        boxes = (x1, y1, x2, y2), self.history.first_box, self.history.rest_box
        if not all(area(box) > 0 and box[2] > box[0] for box in boxes) or min(np.diag(self.covariance)) < 0:
            raise ValueError("a box is empty, or a variance is negative")

    def to_track(self, time: float) -> Track:
        track = Track(BoxFilter(np.array(self.state), np.array(self.covariance)), self.history, self.is_rigid)
        track.id = self.record.id if self.record else None
        track.probability, track.time = self.probability, time
        return track


class SceneCheckpoint(msgspec.Struct):
    time: float
    clock_offset: float
    shape: tuple[_Side, _Side]
    source_scale: tuple[float, float]
    crossings: list[tuple[str, str, int]]
    tracks: list[SavedTrack]

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        try:
            return msgspec.json.decode(data, type=cls)
        except msgspec.DecodeError as error:
            raise SightdError(f"the scene's checkpoint is damaged: {error}") from None
