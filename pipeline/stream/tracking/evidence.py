"""What one detector has said about one track."""

from dataclasses import dataclass

from sightd.pipeline.stream.params import EXISTENCE

CASCADE_FLOOR = -6.0
"""The least log-odds over a cascade's threshold that counts as a detection."""
NETWORK_FLOOR = -3.0
"""The least log-odds that a network reports."""
_PRIOR_MISSES = 0.5
_MIN_WEIGHT = 0.3
"""Of a view of unchanged pixels. Its crop or window differs, so it still improves the mean."""


@dataclass(slots=True)
class Evidence:
    """A strength is a detection's log-odds over the least that its detector reports, and 0 for a miss."""

    views: float = 0
    total: float = 0
    recent_hits: float = 0
    """The weight of the recent views, their weighted strength, and the weight of the detections."""
    best: float = 0
    second_best: float = 0
    """Both fade as new views come."""
    last: float = 0
    hits: int = 0
    misses: int = 0
    """In a row."""
    viewed_at: float = -1e9
    """On the track's clock of active seconds."""
    height: float = 0
    """Of the last detection, in the detector's own box."""

    @property
    def mean(self) -> float:
        """Shrunk towards a miss while there are few views."""
        return self.total / (self.views + _PRIOR_MISSES)

    @property
    def hit_rate(self) -> float:
        """Shrunk likewise."""
        return self.recent_hits / (self.views + _PRIOR_MISSES)

    def add(self, strength: float, active_s: float, visibility: float = 1) -> None:
        """`visibility` is how well the detector could have seen the track, from 0 to 1."""
        novelty = min((active_s - self.viewed_at) / EXISTENCE.novelty_s, 1)
        weight = visibility * max(novelty, _MIN_WEIGHT)
        kept = 1 - weight / EXISTENCE.memory_views
        self.views = kept * self.views + weight
        self.total = kept * self.total + weight * strength
        self.recent_hits = kept * self.recent_hits + weight * (strength > 0)
        fading = kept**0.5
        _, self.second_best, self.best = sorted((strength, fading * self.second_best, fading * self.best))
        self.last += visibility * (strength - self.last)
        self.viewed_at = active_s
        self.hits += strength > 0
        self.misses = 0 if strength else self.misses + 1
