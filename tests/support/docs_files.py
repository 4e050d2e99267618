"""Stand-ins for the photos, videos, datasets and models that the docs' examples name."""

import re
import shutil
from pathlib import Path

import cv2
import numpy as np

from sightd.models.catalog import SHIPPED, save_model
from tests.support import toy_dataset
from tests.support.clips import pacing, write_clip
from tests.support.commands import invoke
from tests.support.haar_samples import random_cascade
from tests.support.label_files import write, write_coco
from tests.support.toy_gallery import portrait
from tests.support.toy_network import write_toy_network

CONFIG = """
[cameras.door]
source = "rtsp://192.0.2.10/stream"
lines.entrance = [[0.5, 0], [0.5, 1]]

[cameras.drive]
source = "rtsp://192.0.2.11/stream"
"""
_RELATIVE_PATH = re.compile(r"\w[\w./-]*")


def write_photo(path):
    """A face, a little different for each name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list(str(path).encode())).normal(0, 4, portrait().shape)
    cv2.imwrite(path, (portrait() + noise).clip(0, 255).astype(np.uint8))


def write_people(folder, names=("Ann", "Bo")):
    for name in names:
        for number in (1, 2):
            write_photo(folder / name / f"{number}.jpg")


def write_dataset(folder, label):
    folder.mkdir(parents=True)
    labels = {}
    for seed in range(6):
        sample = toy_dataset.photo(seed)
        cv2.imwrite(folder / f"{seed}.png", sample.load())
        x1, y1, x2, y2 = sample.boxes[0].tolist()
        labels[f"{seed}.png"] = [(label, x1, y1, x2 - x1, y2 - y1)]
    write_coco(folder / "labels.json", labels, toy_dataset.SIZE)


def _write_gallery(path):
    write_people(people := path.with_suffix(".people"))
    invoke("gallery", "build", people, "--out", path)


def _write_key(path):
    invoke("keys", "example", "--role", "worker", "--dir", path.with_suffix(".keys"))
    shutil.copy(path.with_suffix(".keys") / "daemon.key", path)


# A network called parcels.onnx also knows the class "parcel".
_WRITERS = {
    ".jpg": write_photo,
    ".png": write_photo,
    ".mp4": lambda path: write_clip(path, list(pacing())),
    ".sightd": lambda path: shutil.copy(SHIPPED["face"], path),
    ".xml": lambda path: save_model(random_cascade(24, 24), path),
    ".onnx": lambda path: write_toy_network(
        path, "ultralytics", classes=("person", path.stem.removesuffix("s"), "car")
    ),
    ".toml": lambda path: write(path, CONFIG),
    ".gallery": _write_gallery,
    ".key": _write_key,
}


def provide(name):
    """Create the file of this name in the current folder, if it is missing and its suffix says what it is."""
    path = Path(name)
    if _RELATIVE_PATH.fullmatch(name) and path.suffix in _WRITERS and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        _WRITERS[path.suffix](path)
