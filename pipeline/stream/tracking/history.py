"""All that is known of a track but its filter and its pixels."""

from dataclasses import dataclass, field

from sightd.pipeline.stream.geometry import Box
from sightd.pipeline.stream.tracking.evidence import Evidence
from sightd.pipeline.stream.tracking.measurements import Source


@dataclass(slots=True)
class History:
    """Times that end in `_at` are on the scene's clock. A stamp is the time that events show."""

    first_box: Box
    rest_box: Box
    first_stamp: float
    created_at: float
    detected_at: float
    at_rest_since: float
    changed_at: float
    """When its pixels last changed."""
    credible_at: float
    """When its probability was last over the threshold at which an object ends."""
    shown_at: float
    """The same for the threshold at which its box is reported."""
    active_s: float = 0
    """A clock that runs while its pixels change. A still object gives no new evidence, for or against."""
    detected_active_s: float = 0
    detected_by: Source = "cascade"

    cascade: Evidence = field(default_factory=Evidence)
    part: Evidence = field(default_factory=Evidence)
    network: Evidence = field(default_factory=Evidence)
    blob: Evidence = field(default_factory=Evidence)
    votes: dict[str, float] = field(default_factory=dict)
    """The sum of the network's scores, by label."""

    supporting_views: int = 0
    """Views in a row after which it was probable enough to be an object."""

    has_moved: bool = False
    flow_x: float = 0
    flow_y: float = 0
    flow_path: float = 0
    """The net displacement by optical flow and the length of its path, in sizes."""
    speed: float = 0
    """A running mean, in sizes per second."""
    residual: float = 0
    """Of the template's last match, over `max_residual`."""

    foreground: float = 0
    surroundings: float = 0
    outline: float = 0
    """These three are of its last `Silhouette`."""
    mean_contrast: float = 0
    best_contrast: float = 0
    """A running mean of `foreground` less `surroundings`, and its highest value."""
    clutter_s: float = 0
    """Of the place where it began, before its own motion could add to that."""
