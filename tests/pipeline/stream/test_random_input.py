"""Whatever the frames, times and detections, a scene's events are well formed."""

import json
from itertools import count

import numpy as np
import pytest

from sightd.models.motion import MotionModel
from sightd.pipeline.stream.false_positives import FalsePositive
from sightd.pipeline.stream.scene import Scene
from sightd.pipeline.stream.settings import SceneSettings
from tests.support.synthetic_scene import background, detections_of, model, network

SHAPES = [(1, 1), (2, 300), (300, 2), (17, 19), (90, 160), (270, 480), (480, 270)]
MODELS = [
    [model(), model(role="part"), MotionModel()],
    [model(), network("person", "car", "dog"), MotionModel()],
    [network("car", is_fixed_size=True)],
    [MotionModel()],
]


def _detections(random, plan, models, boxes):
    rows = []
    for index in plan.regions:
        for box in boxes[random.random(len(boxes)) < 0.7]:
            rows.append((box, random.random(), random.choice(models[index].labels), index))
    return detections_of(rows)


@pytest.mark.parametrize("seed", range(12))
def test_every_object_starts_once_and_ends_once(seed):
    random, models = np.random.default_rng(seed), MODELS[seed % len(MODELS)]
    settings = SceneSettings(lines={"gate": [(0.5, 0), (0.5, 1)]}, motion=seed % 5 > 0)
    scene, time, changes = Scene(models, settings), 0, []
    scene.set_false_positives([FalsePositive("person", (0, 0, 50, 90), background()[:9, :5])])
    for step in range(300):
        if step % 60 == 0:
            height, width = SHAPES[random.integers(len(SHAPES))]
            corners = random.uniform(-0.2, 1, (5, 2)) * (width, height)
            boxes = np.c_[corners, corners + 1 + random.random((5, 2)) ** 2 * (width, height)]
            speeds = np.tile(random.normal(0, 2, (5, 2)), 2)
        boxes = boxes + speeds
        image = background(width=480, height=480)[:height, :width].copy()
        for shade, (x1, y1, x2, y2) in enumerate(boxes.clip(0).astype(int)):
            image[y1:y2, x1:x2] = 20 * shade
        time += random.choice([0.04, 0.1, 0.3, 0, 30, -5], p=[0.3, 0.6, 0.07, 0.01, 0.01, 0.01])
        plan = scene.plan(image, time, damaged=random.random() < 0.05)
        assert all(np.isfinite(rows).all() for rows in plan.regions.values())
        if step % 37 == 0:  # Another scene takes over, and this frame is lost.
            saved, scene = scene.checkpoint(), Scene(models, settings, ids=count(1000 * step + 1))
            scene.restore(saved)
            continue
        result = scene.update(plan, _detections(random, plan, models, boxes))
        json.dumps([result.detections, result.changes], allow_nan=False)
        changes += result.changes
    changes += scene.finish()
    started, ended = ([state["id"] for each, state in changes if each == kind] for kind in ("new", "end"))
    assert sorted(ended) == sorted(set(started)) == sorted(started)
