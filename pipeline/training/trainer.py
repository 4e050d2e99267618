"""From labelled photos to a model."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import JsonValue

from sightd.models.errors import SightdError
from sightd.models.model import Model
from sightd.pipeline.datasets.dataset import Dataset, Photo
from sightd.pipeline.descriptors import describe
from sightd.pipeline.pyramid import Pyramid
from sightd.pipeline.training.album import Album, Picture, hold_out
from sightd.pipeline.training.augmentation import in_shape, mirrored
from sightd.pipeline.training.calibration import GUESS, calibrate
from sightd.pipeline.training.cascade import train_cascade
from sightd.pipeline.training.recipe import Options, Progress, choose_recipe
from sightd.pipeline.training.sampling import Sampler
from sightd.pipeline.training.scenery import clutter, surrounded
from sightd.pipeline.training.verifier import collect_evidence, fit_verifier

log = logging.getLogger(__name__)

_ENOUGH_SCENES = 60
_HANDED = 0.9  # The share of objects that must be told from their mirror images for those to be no examples.


def train(dataset: Dataset, backgrounds: Sequence[Photo], options: Options, progress: Progress) -> Model:
    """The same photos and options give the same model, on any number of cores."""
    sampler, learn, judge = prepare(dataset, backgrounds, options, progress)
    grown = train_cascade(sampler, learn, judge)
    evidence = collect_evidence(sampler, learn, grown)
    progress("fitting the verifier", 0, 1)
    verifier = fit_verifier(evidence, sampler.recipe.descriptor, sampler.recipe.hinges, options.seed)
    del evidence
    about: dict[str, JsonValue] = {
        "data": options.credit or dataset.origin,
        "photos": len(dataset.photos),
        "objects": sum(len(photo.boxes) for photo in dataset.photos),
        "backgrounds": len(backgrounds),
        "mirrored": sampler.mirror,
        "seed": options.seed,
        "stopped": grown.stopped,
    }
    model = Model(dataset.label, grown.cascade, GUESS, GUESS, verifier, moves=options.moves, about=about)
    return calibrate(sampler, judge, model)


def prepare(
    dataset: Dataset, backgrounds: Sequence[Photo], options: Options, progress: Progress
) -> tuple[Sampler, list[Photo], list[Photo]]:
    """A sampler with a recipe that suits the data, the photos to learn from, and those to judge by."""
    if not any(len(photo.boxes) for photo in dataset.photos):
        raise SightdError(f"no {dataset.label!r} is labelled, so there is nothing to learn")
    recipe = choose_recipe(np.concatenate([photo.boxes for photo in dataset.photos]), options, dataset.cropped)
    photos = [surrounded(photo) for photo in dataset.photos] if dataset.cropped else dataset.photos
    random = np.random.default_rng(options.seed)
    learn, judge = hold_out([*photos, *backgrounds], dataset.consecutive, random)
    if not any(len(photo.boxes) for photo in judge):
        log.warning("only one photo has a %s, so none is held out and the scores will flatter", dataset.label)
        judge += learn
    if (scenes := len(backgrounds) + (0 if dataset.cropped else len(photos))) < _ENOUGH_SCENES:
        log.warning("there is little scenery to learn from, so some is made up; --backgrounds would do better")
        made_up = clutter(_ENOUGH_SCENES - scenes)
        learn, judge = learn + made_up[len(made_up) // 5 :], judge + made_up[: len(made_up) // 5]
    album = Album(1.5 * max(recipe.window.height, recipe.descriptor.height))
    sampler = Sampler(recipe, album, True, random, progress)
    return replace(sampler, mirror=not _handed(sampler, learn)), learn, judge


def _handed(sampler: Sampler, photos: Sequence[Photo]) -> bool:
    """Whether the objects all differ from their mirror images in the same way, as text and arrows do."""
    window, descriptor = sampler.recipe.window, sampler.recipe.descriptor

    def lean(picture: Picture, _: np.random.Generator) -> np.ndarray[tuple[int, ...], np.dtype[np.float32]]:
        original, image = (
            describe(Pyramid(side.grey), in_shape(side.boxes, window.width / window.height), descriptor)
            for side in (picture, mirrored(picture))
        )
        return original - image

    leans = np.concatenate(list(sampler.visit("reading photos", [p for p in photos if len(p.boxes)][:200], lean)))
    agreements = (leans * (leans.sum(axis=0) - leans)).sum(axis=1)
    return len(leans) >= 8 and float((agreements > 0).mean()) >= _HANDED
