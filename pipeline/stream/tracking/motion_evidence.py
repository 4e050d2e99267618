"""What the pixels of a track's box say, without any detector."""

from dataclasses import dataclass

from sightd.pipeline.stream.motion.silhouette import Silhouette

_SPAN_S = 1.0
"""Of the running means of change: about one stride."""
_CONTRAST_RATE = 0.25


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

    change: float = 0
    change_around: float = 0
    """Running means of the fractions of its box, and of a ring around it, that differ between frames."""
    best_change: float = 0
    """The most by which the first has exceeded the second."""
    differenced_age_s: float = 0

    def add_silhouette(self, now: Silhouette, age_s: float) -> None:
        self.foreground = now.inside * min(max(1 + 2 * now.outline, 0), 1)  # A ghost doesn't count.
        self.surroundings, self.outline, self.occlusion = now.around, now.outline, now.occlusion
        self.best_occlusion = max(self.best_occlusion, now.occlusion)
        rate = _CONTRAST_RATE if age_s else 1
        self.mean_contrast += rate * (self.foreground - now.around - self.mean_contrast)
        self.best_contrast = max(self.best_contrast, self.mean_contrast)

    def add_change(self, inside: float, around: float, age_s: float, covered: float) -> None:
        """Where another object covers the box, that may be the cause."""
        rate = min((age_s - self.differenced_age_s) / min(age_s, _SPAN_S), 1) if age_s else 1
        self.differenced_age_s = age_s
        self.change += rate * (1 - covered) * (inside - self.change)
        self.change_around += rate * (1 - covered) * (around - self.change_around)
        self.best_change = max(self.best_change, self.change - self.change_around)
