"""Generated scenes whose truth is known, and a detector that reads it, to test rules on exact scores."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace

import cv2
import numpy as np

from sightd.models.network.model import COCO_CLASSES, NetworkModel
from sightd.pipeline.detections import Detections
from sightd.pipeline.stream.scene import Scene
from sightd.pipeline.stream.settings import SceneSettings

WIDTH, HEIGHT, ASPECT = 480, 270, 0.4
STRONG, WEAK, FAINT = 0.99, 0.7, 0.2
"""Against a threshold of 0.5."""


def model(label="person", is_mobile=True, threshold=0.5, role="object"):
    return SimpleNamespace(
        labels=(label,),
        role=role,
        threshold=threshold,
        is_mobile=is_mobile,
        aspect=0.9 if role == "part" else ASPECT,
        height=24,
        smallest_size=lambda min_size, frame_height: max(min_size or 0.09 * frame_height, 24),
    )


def network(*labels, is_fixed_size=False):
    return NetworkModel("stand-in", b"", "yolox", (416, 416), is_fixed_size, COCO_CLASSES, labels)


def background(seed=0, width=WIDTH, height=HEIGHT):
    patches = np.random.default_rng(seed).integers(110, 200, (height // 10, width // 10), np.uint8)
    return cv2.resize(patches, (width, height), interpolation=cv2.INTER_CUBIC)


_LEAVES = (background(5) // 2 - 40) * 3


def _trees(image, time):
    image[:200, :200] = np.roll(_LEAVES, round(6 * np.sin(5 * time) + 3 * np.sin(13 * time)), 1)[:200, :200]
    return image


def _rain(image, time):
    for x, y in np.random.default_rng(round(10 * time)).integers(0, image.shape[::-1], (150, 2)).tolist():
        cv2.line(image, (x, y), (x + 2, y + 14), 240)
    return image


def _noise(image, time):
    grain = np.random.default_rng(round(10 * time)).standard_normal(image.shape, np.float32)
    return (image + 12 * grain).clip(0, 255).astype(np.uint8)


def _clock(image, time):
    image[:18, :200] = 0
    return cv2.putText(image, f"2031-05-04 12:00:{time:04.1f}", (2, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)


NUISANCES = [_trees, _rain, _noise, _clock]


def route(*stops):
    """Straight lines between stops of (time, x, y of the feet, height); nowhere before or after."""
    times, *values = zip(*stops, strict=True)
    return lambda t: [np.interp(t, times, each) for each in values] if times[0] <= t <= times[-1] else None


def standing(x, y, height=60, start=0, end=1e6):
    return route((start, x, y, height), (end, x, y, height))


@dataclass
class SimObject:
    position: Callable
    score: float | Callable = STRONG
    shade: int | None = 30
    """None is invisible to all but the detector."""
    label: str = "person"
    aspect: float = ASPECT
    part_score: float = 0
    network_scores: dict | Callable = field(default_factory=dict)
    """By label."""
    is_textured: bool = False

    def box(self, time):
        if position := self.position(time):
            x, y, height = position
            return np.array([x - self.aspect * height / 2, y - height, x + self.aspect * height / 2, y])
        return None


@dataclass
class Simulation:
    objects: list
    fps: float = 10
    models: list = field(default_factory=lambda: [model()])
    settings: dict = field(default_factory=dict)
    effect: Callable = lambda image, time: image
    """Changes the image after the objects are drawn."""
    camera: Callable = lambda time: (0, 0)
    """How far the camera has turned, in pixels."""
    jitter: float = 0.02
    source_scale: tuple = (1, 1)

    def __post_init__(self):
        self.scene = Scene(self.models, SceneSettings(**{"min_size": 36} | self.settings))
        self.plans, self.results, self.changes = [], [], []
        self._background, self._random = background(), np.random.default_rng(1)

    def until(self, end):
        while (time := len(self.plans) / self.fps) < end:
            self.step(time)
        return self

    def step(self, time):
        x, y = map(round, self.camera(time))
        image = np.roll(self._background, (-y, -x), (0, 1))
        seen = [(each, box - (x, y, x, y)) for each in self.objects if (box := each.box(time)) is not None]
        for each, box in seen:
            if each.shade is not None:
                x1, y1, x2, y2 = box.round().astype(int).tolist()
                cv2.rectangle(image, (x1 + 3, y1), (x2 - 3, y2), each.shade, cv2.FILLED)
                if each.is_textured:
                    for third in 1, 2:
                        corner = x1 + third * (x2 - x1) // 3, y1 + third * (y2 - y1) // 3
                        cv2.circle(image, corner, (y2 - y1) // 8, each.shade + 45, cv2.FILLED)
        image = self.effect(image, time)
        plan = self.scene.plan(image, time, source_scale=self.source_scale)
        result = self.scene.update(plan, self._detect(seen, plan, time, len(image) / HEIGHT))
        self.plans.append(plan)
        self.results.append(result)
        self.changes += [(time, *change) for change in result.changes]

    def states(self, kind):
        return [state for _, each, state in self.changes if each == kind]

    def times(self, kind):
        return [time for time, each, _ in self.changes if each == kind]

    def history(self, key):
        """The values that events gave a field, without repeats."""
        values = [state[key] for *_, state in self.changes]
        return [value for index, value in enumerate(values) if not index or value != values[index - 1]]

    def network_cost(self, start, end):
        """The pixels that the network is shown per second, in units of its full input."""
        plans = self.plans[round(start * self.fps) : round(end * self.fps)]
        crops = [row for plan in plans if plan.network is not None for row in plan.regions[plan.network]]
        pixels = sum((x2 - x1) * (y2 - y1) * (32 / height) ** 2 for x1, y1, x2, y2, height, _ in crops)
        return pixels / 416**2 / (end - start)

    def cost(self, start=0, end=math.inf):
        """The windows searched, as a fraction of those in whole frames."""
        whole = _windows(np.array([[0, 0, WIDTH, HEIGHT, 36, HEIGHT]]))
        plans = self.plans[round(start * self.fps) : round(min(end * self.fps, len(self.plans)))]
        searched = [min(sum(map(_windows, plan.regions.values())), whole) for plan in plans]
        return np.mean(searched) / whole

    def _detect(self, seen, plan, time, zoom):
        found = []
        for each, box in seen:
            score = each.score(time) if callable(each.score) else each.score
            x, y, height = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[3] - box[1]
            for index, regions in plan.regions.items():
                role = self.models[index].role
                is_visible = score and 0 < x < WIDTH and each.label in self.models[index].labels
                if role == "network":
                    found += [(*row, index) for row in _network_rows(each, box, regions, time)]
                elif role == "part":
                    side = 0.3 * height
                    if each.part_score and _is_searched(regions, x, box[1] + side / 2, side):
                        part = x - 0.45 * side, box[1], x + 0.45 * side, box[1] + side
                        found.append((part, each.part_score, each.label, index))
                elif is_visible and _is_searched(regions, x * zoom, y * zoom, height * zoom):
                    dx, dy, taller = self._random.normal(0, self.jitter * height, 3)
                    error = dx, dy - taller / 2, dx, dy + taller / 2
                    found.append((zoom * (box + error), score, each.label, index))
        return detections_of(found)


def _network_rows(sim_object, box, crops, time):
    """The object's box in each crop that shows at least half of it."""
    scores = sim_object.network_scores
    for crop in crops:
        shown = np.r_[np.maximum(box[:2], crop[:2]), np.minimum(box[2:], crop[2:4])]
        if (shown[2:] - shown[:2]).clip(0).prod() > (box[2:] - box[:2]).prod() / 2:
            for label, score in (scores(time) if callable(scores) else scores).items():
                yield shown, score, label


def detections_of(rows):
    """From rows of box, score, label and model index."""
    if not rows:
        return Detections()
    boxes, scores, labels, models = zip(*rows, strict=True)
    return Detections(np.float32(boxes), np.float32(scores), np.array(labels), np.array(models))


def is_full_frame(plan):
    return any((rows[:, 5] == 2 * HEIGHT).any() for rows in plan.regions.values())


def _is_searched(regions, x, y, height):
    near = 0.04 * height  # A real detector also fires one step away from the object.
    return any(
        x1 - near <= x <= x2 + near
        and y1 - near <= y <= y2 + near
        and shortest - near <= height <= tallest + near
        for x1, y1, x2, y2, shortest, tallest in regions
    )


def _windows(regions):
    x1, y1, x2, y2, shortest, tallest = regions.T
    return ((x2 - x1) * (y2 - y1) * (shortest**-2.0 - tallest**-2.0)).sum()
