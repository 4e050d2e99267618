"""Whether one picture shows a camera's known view, and if not, what has happened to it.

The thresholds were chosen on two of the five folds of the benchmark's cameras.
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.pipeline.tamper.appearance import SceneAppearance

Tampering = Literal["covered", "blinded", "blurred", "turned", "frozen"]

_MIN_DETAIL = 1.5
"""A cell with less `coarse` detail is blank."""
_MIN_DETAIL_KEPT = 0.15
"""So is one with a smaller fraction of what it should have in this light."""
_MIN_STRUCTURE = 0.1
_MIN_LANDMARKS = 6
_DARK = 25
_CERTAIN_SIMILARITY = 0.4
_MAX_NUDGE = 3.5
"""In pixels of `SceneAppearance.edges`: about 5% of the width."""
_MIN_BLINDING_GLARE = 0.4


class _Limits(NamedTuple):
    similarity: float
    """The least, of the landmarks on average. Infrared rarely leaves under 0.2, and chance gives 0.03."""
    hidden: float
    """The greatest fraction of the landmarks that may be blank, though lit."""
    sharpness: float
    """The least, as a fraction of the view's."""
    relighting: float
    """The cells' mean change of brightness, in stops, beyond which a picture may be soft: cameras smooth
    their noise in the dark, and infrared shifts the focus."""


_LENIENT = _Limits(similarity=0.1, hidden=0.6, sharpness=0.5, relighting=0.5)
_STRICT = _Limits(similarity=0.2, hidden=0.4, sharpness=0.6, relighting=np.inf)


class Comparison(NamedTuple):
    tampering: Tampering | None
    similarity: float
    """From about 0 for another view to 1 for the same in the same light."""


def landmarks(view: SceneAppearance) -> NDArray[np.bool_]:
    """The cells by which a view can be recognised."""
    return (view.coarse > _MIN_DETAIL) & (view.structure > _MIN_STRUCTURE)


def is_recognisable(view: SceneAppearance) -> bool:
    return bool(landmarks(view).sum() >= _MIN_LANDMARKS)


def is_dim(picture: SceneAppearance) -> bool:
    return bool(picture.brightness.mean() < _DARK)


def is_black(picture: SceneAppearance) -> bool:
    return is_dim(picture) and not is_recognisable(picture)


def compare(view: SceneAppearance, picture: SceneAppearance, is_strict: bool = False) -> Comparison:
    """`view` must be recognisable. It takes a strict match to end an alarm, or a doubtful case would flap."""
    limits = _STRICT if is_strict else _LENIENT
    cells = landmarks(view)
    expected_detail = view.coarse * np.minimum(picture.brightness / (view.brightness + 1), 1)
    is_blank = picture.coarse < np.maximum(_MIN_DETAIL, _MIN_DETAIL_KEPT * expected_detail)
    is_blank &= picture.brightness > _DARK
    weights = view.structure**2 * cells
    similarity = float(np.average(view.similarity(picture), weights=weights))
    has_moved = False
    if similarity < _CERTAIN_SIMILARITY:
        shift = view.shift_to(picture)
        shifted = float(np.average(view.similarity(picture, shift), weights=weights))
        if np.hypot(*shift) <= _MAX_NUDGE:
            similarity = max(similarity, shifted)
        else:  # Long straight edges still match where they were, but all else matches where it went.
            has_moved = shifted > 2 * max(similarity, _LENIENT.similarity)

    is_hidden = is_blank[cells].mean() >= limits.hidden
    is_soft = np.median(picture.sharpness[cells] / view.sharpness[cells]) < limits.sharpness
    if similarity >= limits.similarity and not is_hidden and not has_moved:
        relighting = np.abs(np.log2((picture.brightness + 1) / (view.brightness + 1))).mean()
        if not is_soft or relighting > limits.relighting:
            return Comparison(None, similarity)
        cause: Tampering = "blurred"
    elif _is_a_scene(picture) and not is_hidden and (has_moved or not is_soft):
        cause = "turned"
    else:
        cause = "covered"
    return Comparison("blinded" if picture.glare >= _MIN_BLINDING_GLARE + view.glare else cause, similarity)


def _is_a_scene(picture: SceneAppearance) -> bool:
    """Noise alone can give a cover a few landmarks."""
    return is_recognisable(picture) and bool(np.median(picture.coarse) > 2 * _MIN_DETAIL)
