"""What the pixels of a track's box say, without any detector."""

from dataclasses import dataclass

from sightd.pipeline.stream.motion.silhouette import Silhouette

_SPAN_S = 1.0
"""Of the running means of change: about one stride."""
_RATE = 0.25
"""Of the running means of the silhouette, per measurement."""


@dataclass(slots=True)
class MotionEvidence:
    foreground: float = 0
    surroundings: float = 0
    outline: float = 0
    occlusion: float = 0
    """These four are of its last `Silhouette`."""
    best_occlusion: float = 0
    mean_contrast: float = 0
    best_contrast: float = 0
    """A running mean of `foreground` less `surroundings`, and its highest value."""
    fit: float = 0
    """A running mean of the IoU of its box with that of the moving foreground there."""

    change: float = 0
    change_around: float = 0
    """Running means of the fractions of its box, and of a ring around it, that differ between frames."""
    best_change: float = 0
    """The most by which the first has exceeded the second."""
    own_change_s: float = 0
    """The integral of that excess over time. Rain and noise change the ring as much as the box."""
    differenced_age_s: float = 0

    def add_silhouette(self, now: Silhouette, age_s: float) -> None:
        self.foreground = now.inside * min(max(1 + 2 * now.outline, 0), 1)  # A ghost doesn't count.
        self.surroundings, self.outline, self.occlusion = now.around, now.outline, now.occlusion
        self.best_occlusion = max(self.best_occlusion, now.occlusion)
        rate = _RATE if age_s else 1
        self.mean_contrast += rate * (self.foreground - now.around - self.mean_contrast)
        self.best_contrast = max(self.best_contrast, self.mean_contrast)

    def add_fit(self, iou: float) -> None:
        self.fit += _RATE * (iou - self.fit)

    def add_change(self, inside: float, around: float, age_s: float, covered: float) -> None:
        """Where another object covers the box, that may be the cause."""
        seconds, self.differenced_age_s = age_s - self.differenced_age_s, age_s
        rate = min(seconds / min(age_s, _SPAN_S), 1) if age_s else 1
        self.own_change_s += min(seconds, _SPAN_S) * (1 - covered) * max(inside - around, 0)
        self.change += rate * (1 - covered) * (inside - self.change)
        self.change_around += rate * (1 - covered) * (around - self.change_around)
        self.best_change = max(self.best_change, self.change - self.change_around)
