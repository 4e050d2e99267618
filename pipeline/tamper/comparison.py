"""Whether one picture shows a camera's known view, and if not, what has happened to it.

The thresholds were chosen on two of the five folds of the benchmark's cameras.
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.tamper.appearance import Appearance

Tampering = Literal["covered", "blinded", "blurred", "turned", "frozen"]

_MIN_DETAIL = 1.5
"""A cell with less `coarse` detail is blank."""
_MIN_STRUCTURE = 0.1
_MIN_LANDMARKS = 6
_DARK = 25
_MIN_SIMILARITY = 0.07
"""Of the landmarks on average. An infrared switch can leave little more, and chance gives about 0.03."""
_CERTAIN_SIMILARITY = 0.4
_MIN_COVERED = 0.6
"""The fraction of the landmarks that must be blank, though lit."""
_MAX_NUDGE = 3.5
"""In pixels of `Appearance.edges`: about 5% of the width."""
_MAX_BLURRED_SHARPNESS = 0.45
_MIN_BLINDING_GLARE = 0.4


class Comparison(NamedTuple):
    tampering: Tampering | None
    similarity: float
    """From about 0 for another view to 1 for the same in the same light."""


def landmarks(view: Appearance) -> NDArray[np.bool_]:
    """The cells by which a view can be recognised."""
    return (view.coarse > _MIN_DETAIL) & (view.structure > _MIN_STRUCTURE)


def is_recognisable(view: Appearance) -> bool:
    return bool(landmarks(view).sum() >= _MIN_LANDMARKS)


def is_dim(picture: Appearance) -> bool:
    return bool(picture.brightness.mean() < _DARK)


def is_black(picture: Appearance) -> bool:
    return is_dim(picture) and not is_recognisable(picture)


def compare(view: Appearance, picture: Appearance) -> Comparison:
    """`view` must be recognisable."""
    cells = landmarks(view)
    is_blank = (picture.coarse < _MIN_DETAIL) & (picture.brightness > _DARK)
    similarity = float(view.similarity(picture)[cells].mean())
    has_moved = False
    if similarity < _CERTAIN_SIMILARITY:
        shift = view.shift_to(picture)
        shifted = float(view.similarity(picture, shift)[cells].mean())
        if np.hypot(*shift) <= _MAX_NUDGE:
            similarity = max(similarity, shifted)
        else:  # Long straight edges still match where they were, but all else matches where it went.
            has_moved = shifted > 2 * max(similarity, _MIN_SIMILARITY)

    is_hidden = is_blank[cells].mean() >= _MIN_COVERED
    if similarity >= _MIN_SIMILARITY and not is_hidden and not has_moved:
        if not _is_blurred(view, picture, cells):
            return Comparison(None, similarity)
        cause: Tampering = "blurred"
    elif has_moved or not (is_hidden or is_black(picture) or _is_blurred(view, picture, cells)):
        cause = "turned"
    else:
        cause = "covered"
    return Comparison("blinded" if picture.glare >= _MIN_BLINDING_GLARE + view.glare else cause, similarity)


def _is_blurred(view: Appearance, picture: Appearance, cells: NDArray[np.bool_]) -> bool:
    """Less light costs detail too, since cameras then smooth their noise."""
    is_dimmer = picture.brightness.mean() < 0.6 * view.brightness.mean()
    sharpness = np.median(picture.sharpness[cells] / view.sharpness[cells])
    return bool(not is_dimmer and sharpness < _MAX_BLURRED_SHARPNESS)
