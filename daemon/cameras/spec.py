"""A camera's config together with the files that it names, loaded."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from sightd.daemon.cameras.settings import CameraConfig
from sightd.models.gallery import parse_gallery
from sightd.models.model import Model


@dataclass(frozen=True)
class LoadedModel:
    """A model without what only fine-tuning needs, and the file that workers fetch it as."""

    digest: str
    name: str = field(compare=False)
    data: bytes = field(compare=False, repr=False)
    model: Model = field(compare=False, repr=False)


@dataclass(frozen=True)
class CameraSpec:
    """Everything that one camera runs with. Two are equal if a reload between them changes nothing."""

    config: CameraConfig
    base_models: tuple[LoadedModel, ...]
    """The models that the config names."""
    active_models: tuple[LoadedModel, ...]
    """Parallel to `base_models`: the model that was fine-tuned for this camera, or else the base model."""
    galleries: tuple[bytes, ...] = field(repr=False)
    """Their files."""
    warnings: tuple[str, ...]
    """Files that could not be used, and what is used instead."""

    @cached_property
    def models(self) -> tuple[Model, ...]:
        return tuple(each.model for each in self.active_models)

    @cached_property
    def digests(self) -> tuple[str, ...]:
        return tuple(each.digest for each in self.active_models)

    @property
    def network(self) -> str | None:
        """The name of its neural network, if it uses one."""
        return next((each.name for each in self.active_models if each.model.role == "network"), None)

    @cached_property
    def names_by_label(self) -> dict[str, list[str]]:
        """Those that its galleries know."""
        return {str(gallery.settings.label): gallery.names for gallery in map(parse_gallery, self.galleries)}

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(label for model in self.models for label in model.labels))


def model_files(specs: Iterable[CameraSpec]) -> dict[str, tuple[str, bytes]]:
    return {each.digest: (each.name, each.data) for spec in specs for each in spec.active_models}
