"""Arrays in, detections out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sightd.pipeline.detections import Detections
    from sightd.pipeline.detector import Detector

__all__ = ["Detections", "Detector"]


def __getattr__(name: str) -> Any:
    # On demand, so that a process which needs only a light submodule doesn't load Numba.
    if name in __all__:
        return getattr(import_module(f"{__name__}.{name.lower()}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
