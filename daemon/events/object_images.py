"""The images of a camera's objects, which a worker sends with their changes."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sightd.daemon.events.snapshots import ImageRequest, ObjectImage, encode_images, needs_scene
from sightd.pipeline.stream.types import FrameResult, ObjectState
from sightd.pipeline.video import Frame

log = logging.getLogger(__name__)

BEST_SHOT_DELAY_S = 1.0
"""A better shot waits this long before it is encoded, in case a still better one follows."""


class ObjectImages:
    """Chooses the frames that show a camera's objects, and encodes them. `objects` are those in view."""

    def __init__(self, objects: Sequence[ObjectState]) -> None:
        self.failures = 0
        self._states = {state["id"]: state for state in objects}
        self._best_shots: dict[int, tuple[Frame, ImageRequest]] = {}
        """Those that have not been encoded yet."""
        self._best_shots_due = math.inf
        self._has_logged = False

    def of_frame(self, frame: Frame, result: FrameResult) -> list[ObjectImage]:
        """The images that go with a frame's changes, and the best shots that are due."""
        for shot in result.best_shots:
            self._best_shots[shot.id] = frame, ImageRequest(shot.id, "best", shot.box)
            self._best_shots_due = min(self._best_shots_due, frame.time + BEST_SHOT_DELAY_S)
        wanted = []
        for kind, state in result.changes:
            object_id = state["id"]
            previous = self._states.pop(object_id, None)
            if kind != "end":
                self._states[object_id] = state
            if kind != "update" and object_id in self._best_shots:
                wanted.append(self._best_shots.pop(object_id))
            elif kind != "end" and needs_scene(previous, state):
                box = (np.reshape(state["box"], (2, 2)) / frame.source_scale).ravel().tolist()
                wanted.append((frame, ImageRequest(object_id, "entry", box)))
        return self._encode(wanted) + (self.best_shots() if frame.time >= self._best_shots_due else [])

    def best_shots(self) -> list[ObjectImage]:
        """All that are waiting."""
        wanted = list(self._best_shots.values())
        self._best_shots.clear()
        self._best_shots_due = math.inf
        return self._encode(wanted)

    def _encode(self, wanted: Sequence[tuple[Frame, ImageRequest]]) -> list[ObjectImage]:
        by_frame: defaultdict[Frame, list[ImageRequest]] = defaultdict(list)
        for frame, request in wanted:
            by_frame[frame].append(request)
        try:
            return [image for frame, requests in by_frame.items() for image in encode_images(frame, requests)]
        except Exception:
            self.failures += 1
            if not self._has_logged:
                self._has_logged = True
                log.exception("cannot make a snapshot; events go on without it")
            return []
