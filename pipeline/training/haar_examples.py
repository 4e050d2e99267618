"""The windows that a Haar cascade learns from: copies of the objects, and hard negatives."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from sightd.models.errors import SightdError
from sightd.models.haar.model import Feature, HaarCascade, Node, Rectangle, Stage
from sightd.pipeline.datasets.dataset import Sample
from sightd.pipeline.detection.cascade.kernels.candidates import crop_transforms
from sightd.pipeline.detection.cascade.pyramid import Pyramid
from sightd.pipeline.detection.haar.compile import pack_haar
from sightd.pipeline.detection.haar.kernels.features import FLAT
from sightd.pipeline.detection.haar.kernels.integrals import integrate
from sightd.pipeline.detection.haar.kernels.scan import scan
from sightd.pipeline.detection.haar.search import read_only
from sightd.pipeline.detection.haar.tiles import SCALE_FACTOR, plan_tiles
from sightd.pipeline.detections import Boxes
from sightd.pipeline.training.augmentation import degraded, jittered, mirrored, with_aspect
from sightd.pipeline.training.haar_stage import Crops
from sightd.pipeline.training.image_cache import LabelledImage, zoomed
from sightd.pipeline.training.sampling import Sampler, overlaps_labels

MAX_IMAGE_VISITS = 800
"""The images searched for one stage's negatives. An image may come up again, augmented differently."""

_COPIES = 6
_POSITIVES_RANGE = (5000, 12000)
_JITTER = 1.0
"""In pixels and in levels: an object counts only if several neighbouring windows pass."""
_MAX_PER_LEVEL = 5
_MAX_PER_IMAGE = 20


def untrained(label: str, width: int, height: int) -> HaarCascade:
    """A cascade that passes every window but the flat ones."""
    constant = Node(Feature((Rectangle(0, 0, 1, 1, 1),)), split=0, below=0, above=0)
    return HaarCascade(label, width, height, (Stage((constant,), threshold=-1),))


def copy_objects(sampler: Sampler, samples: Sequence[Sample], cascade: HaarCascade) -> Crops:
    window = cascade.width, cascade.height
    octaves = _JITTER * math.log2(SCALE_FACTOR)

    def extract(context: Pyramid, box: Boxes, random: np.random.Generator) -> Crops:
        box = jittered(with_aspect(box, cascade.aspect), _JITTER / cascade.height, octaves, random)
        return context.crops(crop_transforms(box, cascade.height, *window), *window)

    objects = sum(len(sample.boxes) for sample in samples)
    crops = np.concatenate(sampler.copies(samples, np.clip(_COPIES * objects, *_POSITIVES_RANGE), extract))
    usable: Crops = crops[crops[:, 1:-1, 1:-1].std(axis=(1, 2)) > FLAT]
    if len(usable) < len(crops) / 10:
        raise SightdError(f"the objects vary by under {FLAT} grey levels, too little for a Haar cascade")
    return usable


def mine(sampler: Sampler, samples: Sequence[Sample], cascade: HaarCascade, wanted: int) -> Crops:
    """About `wanted` false positives, with exactly the pixels that the cascade saw; fewer if it has few."""
    program = pack_haar(cascade)
    width, height = cascade.width, cascade.height

    def work(image: LabelledImage, random: np.random.Generator) -> list[Crops]:
        image = zoomed(mirrored(image) if random.random() < 0.5 else image, random.uniform(0.85, 1.15))
        grey = read_only(degraded(image.grey, random))
        crops = []
        tiles = plan_tiles(cascade, grey.shape, 0, None)
        for level, box, columns, rows in (tiles[index] for index in random.permutation(len(tiles))):
            integrals = integrate(grey, level.size, box, level.step, False)
            if not len(hits := scan(program, integrals, columns, rows, (0, 0), 1.0)):
                continue
            hits = random.choice(hits, min(len(hits), 100), replace=False)
            boxes = np.c_[hits[:, :2], hits[:, :2] + hits[:, 2:]] * level.scale
            if len(negatives := hits[~overlaps_labels(boxes, image, cascade.aspect)][:_MAX_PER_LEVEL]):
                pixels = cv2.resize(grey, level.size, interpolation=cv2.INTER_LINEAR_EXACT)
                crops += [pixels[y : y + height, x : x + width].astype(np.uint8) for x, y, _, _ in negatives]
            if len(crops) >= _MAX_PER_IMAGE:
                break
        return crops

    order = np.resize(sampler.random.permutation(len(samples)), MAX_IMAGE_VISITS).tolist()
    found = []
    for crops in sampler.map_images("mining negatives", [samples[index] for index in order], work):
        found += crops
        if len(found) >= wanted:
            break
    return np.array(found, np.uint8).reshape(-1, height, width)
