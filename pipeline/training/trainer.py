"""From labelled photos to a model."""

from collections.abc import Sequence

from sightd.models.model import Model
from sightd.pipeline.datasets.dataset import Dataset, Photo
from sightd.pipeline.training.calibration import GUESS, calibrate
from sightd.pipeline.training.cascade import train_cascade
from sightd.pipeline.training.preparation import prepare, provenance
from sightd.pipeline.training.recipe import Options, Progress
from sightd.pipeline.training.verifier import collect_evidence, fit_verifier


def train(dataset: Dataset, backgrounds: Sequence[Photo], options: Options, progress: Progress) -> Model:
    """The same photos and options give the same model, on any number of cores."""
    sampler, learn, judge = prepare(dataset, backgrounds, options, progress)
    grown = train_cascade(sampler, learn, judge)
    evidence = collect_evidence(sampler, learn, grown)
    progress("fitting the verifier", 0, 1)
    verifier = fit_verifier(evidence, sampler.recipe.descriptor, sampler.recipe.hinges, options.seed)
    del evidence
    about = provenance(dataset, backgrounds, options, sampler) | {"stopped": grown.stopped}
    model = Model(dataset.label, grown.cascade, GUESS, GUESS, verifier, moves=options.moves, about=about)
    return calibrate(sampler, judge, model)
