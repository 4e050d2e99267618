"""One camera's tamper state, from about a picture a second."""

import math
from collections import Counter, deque
from typing import Literal, NamedTuple

from sightd.pipeline.detections import Image
from sightd.pipeline.tamper.appearance import SceneAppearance, thumbnail_of
from sightd.pipeline.tamper.comparison import (
    Comparison,
    Tampering,
    compare,
    is_black,
    is_dim,
    is_recognisable,
)
from sightd.pipeline.tamper.freezing import FreezeDetector

ALARM_AFTER_S = 30.0
CLEAR_AFTER_S = 5.0
ADOPT_AFTER_S = 900.0
"""A camera that stays turned for this long was probably aimed anew, and is guarded again from there."""

_DOUBT_ENDS_AFTER_S, _DOUBT_ENDS_AFTER_TOTAL_S = 2.5, 8.0
"""Of good pictures in a row, or in all: a view that keeps coming back is not lost."""
_WARM_UP_S = 4.0
"""In one picture, what moves can't be told from what stays."""
_MAX_STEP_S = 10.0
"""A longer time between pictures is an outage, and doesn't count in full."""
_LEARNING_TIME_S = 60.0
_HOUR_S = 3600.0
_PAST_VIEWS = 24
_PAST_SIMILARITY = 0.3
_DARKNESS_IS_NORMAL_FOR_S = 48 * _HOUR_S
_GOOD_PICTURE = 0.7
"""Of the usual similarity. A picture with less may already be half covered."""


class TamperChange(NamedTuple):
    state: Tampering | Literal["clear", "adopted"]
    """`adopted` is like `clear`, but with the view that it was turned to."""
    seconds: float
    """For how long it has been so."""


class TamperDetector:
    """It learns the camera's view, and follows slow changes such as dusk. It does no I/O."""

    def __init__(self) -> None:
        self.tampering: Tampering | None = None
        self.is_good_picture = False
        """Whether the last picture showed the view plainly."""
        self._clock = 0.0
        """Seconds of watching, which leave out outages."""
        self._last_time: float | None = None
        self._view: SceneAppearance | None = None
        self._learned_s = 0.0
        self._usual_similarity = 0.0
        self._past_views: deque[SceneAppearance] = deque(maxlen=_PAST_VIEWS)
        """One for each hour, so that a view that was covered by day is recognised at night."""
        self._archived_at = 0.0
        self._dark_is_normal_until = -math.inf
        self._freezing = FreezeDetector()
        self._causes: Counter[Tampering] = Counter()
        self._doubt_since: float | None = None
        self._good_s = self._good_in_doubt_s = self._turned_s = self._black_s = 0.0

    @classmethod
    def resume(cls, tampering: Tampering, last_good: Image) -> "TamperDetector":
        """For a camera that was tampered with before a restart."""
        detector = cls()
        detector.tampering, detector._view = tampering, SceneAppearance.of(thumbnail_of(last_good))
        return detector

    def update(self, grey: Image, time: float, keyframes: int) -> TamperChange | None:
        """Take a new frame of any size. `keyframes` is how many the stream has had so far."""
        step = 0.0 if self._last_time is None else min(max(time - self._last_time, 0), _MAX_STEP_S)
        self._last_time, self._clock = time, self._clock + step
        thumbnail = thumbnail_of(grey)
        picture = SceneAppearance.of(thumbnail)
        cause, similarity = self._compare(picture)
        self.is_good_picture = not cause and similarity >= _GOOD_PICTURE * self._usual_similarity

        is_frozen = self._freezing.update(thumbnail, self._clock, keyframes)
        # Darkness has no noise either. And a camera that was frozen stays so until it has shown a change.
        if not cause and not is_black(picture):
            if is_frozen:
                cause, self._doubt_since = "frozen", self._freezing.still_since
            elif self.tampering == "frozen" and self._freezing.still_since == math.inf:
                cause = "frozen"
        return self._on_bad(cause, picture, step) if cause else self._on_good(picture, similarity, step)

    def _compare(self, picture: SceneAppearance) -> Comparison:
        is_warming_up = self._learned_s < _WARM_UP_S and not self.tampering
        if self._view is None or is_warming_up or not is_recognisable(self._view):
            return Comparison(None, 1)
        comparison = compare(self._view, picture, is_strict=bool(self.tampering))
        if comparison.tampering is None:
            return comparison
        if is_black(picture):
            # A black cover and no light at all look alike. Only what came before can tell them apart.
            is_normal = is_dim(self._view) or self._clock < self._dark_is_normal_until
            return Comparison(None, 0) if is_normal and not self.tampering else comparison
        # Among so many views one would match by chance, so it must match well.
        if comparison.tampering != "blurred" or self.tampering:
            for view in self._past_views:
                if (
                    view.similarity(picture).mean() > _PAST_SIMILARITY
                    and not compare(view, picture, is_strict=True).tampering
                ):
                    return Comparison(None, 0)
        return comparison

    def _on_bad(self, cause: Tampering, picture: SceneAppearance, step: float) -> TamperChange | None:
        self._good_s = 0.0
        self._black_s += step * is_black(picture)
        if self.tampering:
            self._turned_s = self._turned_s + step if cause == "turned" else 0.0
            if self._turned_s < ADOPT_AFTER_S:
                return None
            self._past_views.extend(filter(None, [self._view]))
            self._view, self._learned_s = picture, 0.0
            return self._clear(TamperChange("adopted", self._turned_s))
        if self._doubt_since is None:
            self._doubt_since = self._clock
        self._causes[cause] += 1
        if self._clock - self._doubt_since < ALARM_AFTER_S:
            return None
        self.tampering = self._causes.most_common(1)[0][0]
        return TamperChange(self.tampering, self._clock - self._doubt_since)

    def _on_good(self, picture: SceneAppearance, similarity: float, step: float) -> TamperChange | None:
        self._good_s += step
        if self.tampering:
            return self._clear(TamperChange("clear", self._good_s)) if self._good_s >= CLEAR_AFTER_S else None
        if self._doubt_since is None:
            self._learn(picture, similarity, step)
            return None
        self._good_in_doubt_s += step
        if self._good_s >= _DOUBT_ENDS_AFTER_S or self._good_in_doubt_s >= _DOUBT_ENDS_AFTER_TOTAL_S:
            self._clear(None)
        return None

    def _clear(self, change: TamperChange | None) -> TamperChange | None:
        if self._black_s >= _HOUR_S:  # It was probably a night with no lamp and no infrared.
            self._dark_is_normal_until = self._clock + _DARKNESS_IS_NORMAL_FOR_S
        self.tampering = self._doubt_since = None
        self._good_in_doubt_s = self._turned_s = self._black_s = 0.0
        self._causes.clear()
        return change

    def _learn(self, picture: SceneAppearance, similarity: float, step: float) -> None:
        self._learned_s = min(self._learned_s + step, _LEARNING_TIME_S)
        fraction = step / (self._learned_s + step) if step else 0.0
        self._view = self._view.towards(picture, fraction) if self._view else picture
        self._usual_similarity += fraction * (similarity - self._usual_similarity)
        if not is_recognisable(self._view):
            if is_black(self._view):
                self._dark_is_normal_until = self._clock + _DARKNESS_IS_NORMAL_FOR_S
        elif self._clock - self._archived_at >= _HOUR_S:
            self._past_views.append(self._view)
            self._archived_at = self._clock
