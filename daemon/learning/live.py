"""A camera in a running daemon, as `sightd learn` sees it from outside."""

import base64
import time
from pathlib import Path

import cv2
import numpy as np

from sightd.daemon.control import ask
from sightd.daemon.events import pictures
from sightd.daemon.events.marks import Marks
from sightd.models.catalog import parse_model
from sightd.models.model import Model
from sightd.models.model_file import pack_model
from sightd.pipeline.training.album import Picture
from sightd.pipeline.training.lessons import Mark

GLIMPSES, SECONDS_BETWEEN_GLIMPSES = 7, 0.7
MOST_MARKS = 300
"""Of each label. Older marks have been learned from before."""


class LiveCamera:
    def __init__(self, name: str, state_dir: Path | None) -> None:
        pupil = ask(state_dir, "pupil", camera=name)
        self.name, self.min_size = name, pupil["min_size"]
        self._state_dir, self._source = Path(pupil["state_dir"]), pupil["source"]
        self._digests = {
            parse_model(base64.b64decode(data), name): key for key, data in pupil["models"].items()
        }
        self.models = list(self._digests)

    def marks(self, label: str) -> list[Mark]:
        examples = [each for each in Marks(self._state_dir).examples(self._source) if each.label == label]
        return [Mark(each.id, list(map(_grey, each.pictures)), each.right) for each in examples[-MOST_MARKS:]]

    def background(self) -> Picture | None:
        """The median of a few seconds, which drops all that moves. Every box that a track had is ignored."""
        greys, occupied = [], []
        for number in range(GLIMPSES):
            time.sleep(SECONDS_BETWEEN_GLIMPSES if number else 0)
            if not (glimpse := ask(self._state_dir, "glimpse", camera=self.name)):
                return None
            jpeg = np.frombuffer(base64.b64decode(glimpse["jpeg"]), np.uint8)
            greys.append(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), np.uint8))
            occupied += glimpse["occupied"]
        if len({grey.shape for grey in greys}) > 1:
            return None
        boxes = np.array(occupied, np.float32).reshape(-1, 4)
        return Picture(np.median(greys, axis=0).astype(np.uint8), boxes[:0], boxes)

    def adopt(self, old: Model, new: Model) -> None:
        data = base64.b64encode(pack_model(new)).decode()
        ask(self._state_dir, "adopt", timeout=120, camera=self.name, replaces=self._digests[old], model=data)


def _grey(picture: pictures.Picture) -> Picture:
    grey = np.asarray(cv2.cvtColor(picture.decode(), cv2.COLOR_BGR2GRAY), np.uint8)
    box = np.array([picture.box], np.float32)
    return Picture(grey, box, box[:0])
