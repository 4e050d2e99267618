"""All that is known of a track but its filter and its pixels."""

from dataclasses import dataclass, field

from sightd.pipeline.stream.geometry import Box
from sightd.pipeline.stream.tracking.evidence import Evidence
from sightd.pipeline.stream.tracking.measurements import Source
from sightd.pipeline.stream.tracking.motion_evidence import MotionEvidence


@dataclass(slots=True)
class History:
    """Times that end in `_at` are on the scene's clock. A stamp is the time that events show."""

    rest_box: Box
    first_box: Box
    first_stamp: float
    first_seen_at: float
    """These three are from after its creation if it was on the background until something came there."""
    created_at: float
    detected_at: float
    at_rest_since: float
    changed_at: float
    """When its pixels last changed."""
    missing_s: float = 0
    """Since its box was last probable enough to report. Time at which it was only doubtful counts less."""
    doubtful_s: float = 0
    """Its age until it became an object, and since then the active seconds in which it was unconvincing."""
    active_s: float = 0
    """A clock that runs while its pixels change. A still object gives no new evidence, for or against."""
    detected_active_s: float = 0
    detected_by: Source = "cascade"

    cascade: Evidence = field(default_factory=Evidence)
    part: Evidence = field(default_factory=Evidence)
    network: Evidence = field(default_factory=Evidence)
    blob: Evidence = field(default_factory=Evidence)
    motion: MotionEvidence = field(default_factory=MotionEvidence)
    votes: dict[str, float] = field(default_factory=dict)
    """The sum of the network's scores, by label."""
    animal_score: float = 0
    """Of the network's recent detections of animals in its place."""

    has_moved: bool = False
    flow_x: float = 0
    flow_y: float = 0
    flow_path: float = 0
    """The net displacement by optical flow and the length of its path, in sizes."""
    speed: float = 0
    """A running mean, in sizes per second."""
    residual: float = 0
    """Of the template's last match, over `max_residual`."""

    is_initial: bool = False
    """It was found before there was a background, and so may be part of that."""
    recurrence: float = 0
    """How many tracks that looked like it had come to nothing when it began."""
    clutter_s: float = 0
    """Of the place where it began, before its own motion could add to that."""

    def start_over(self, box: Box, stamp: float, time: float) -> None:
        """Whatever makes it an object has not come yet."""
        self.first_box, self.first_stamp, self.first_seen_at = box, stamp, time
