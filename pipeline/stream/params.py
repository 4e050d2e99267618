"""The hand-set parameters of a scene. What makes a track an object is fitted instead: see `existence.py`.

Lengths are in object sizes (the square root of a box's area) and times in seconds, so that they suit any
resolution and frame rate. An active second is one in which a track's pixels keep changing.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class BackgroundParams:
    """A cell is one pixel of the thumbnail that is modelled."""

    cells_per_object: int = 14
    """Cells in the height of the smallest object: enough for a silhouette and a template."""
    max_cells: int = 130_000
    """Cells in the thumbnail. It bounds the cost of a small `min_size` on a large frame."""
    scene_change_fraction: float = 0.5
    """Of the frame. More foreground than this is a change of light, and resets the model."""
    motion_check_interval_s: float = 0.75
    """Between tests for camera motion, each of which costs as much as several frames."""
    reference_age_s: float = 1.4
    """Of the frame against which camera motion is measured, so that a slow pan adds up."""
    settling_s: float = 1.0
    """The foreground is not used for this long after the camera has moved."""
    moving_s: float = 0.45
    """Foreground that has changed within this time is moving: a foot rests that long in a step."""
    clutter_cells: int = 12
    """Along each side of the clutter map: about one cell for the smallest object."""
    clutter_memory_s: float = 600
    """The time constant of the clutter map. Wind and rain last about this long."""


@dataclass(frozen=True, slots=True)
class FilterParams:
    """Standard deviations of the Kalman filter and of its measurements."""

    initial_speed: float = 2.0
    """Sizes per second: a brisk walk."""
    acceleration: float = 0.6
    """The change of speed in one second, in sizes per second: a walker can turn within a second."""
    growth: float = 0.08
    """The change of the rate of growth in one second, per second. Distance changes smoothly."""
    deformation: float = 0.04
    """How far each edge moves by itself in one second, in sizes: limbs and changes of pose."""
    max_stiffness_s: float = 30
    """A rigid object's process noise falls with its time at rest, up to this. People get a tenth of it."""
    detection: float = 0.07
    """Of a detection's edge, in sizes."""
    silhouette: float = 0.2
    """The same for an edge that is inferred, from the foreground or from a head and shoulders."""
    hidden_factor: float = 12
    """On the error of the flow of a box that is behind another object, or beyond the frame."""
    flow: float = 0.1
    """Of a shift, in sizes, at `max_residual`. It falls with the square of the residual."""
    max_residual: float = 20
    """Grey levels. A template that matches worse than this is hidden or gone."""
    template_s: float = 0.1
    """The time constant with which a moving object's template follows its appearance."""
    gate: float = 12
    """Nats by which a detection may be less likely than a perfect one, and still continue a track."""
    levels_per_nat: float = 7
    """Grey levels of difference in appearance that cost one nat."""


@dataclass(frozen=True, slots=True)
class ExistenceParams:
    start_probability: float = 0.5
    """That an alert would be right, at which a track becomes an object. The fit weighs false ones more."""
    network_start_probability: float = 0.4
    """The same for people with a network, whose false tracks near this probability are fewer."""
    other_start_probability: float = 0.2
    """The same for a network's other classes, for which a miss costs more and a false object less."""
    min_hits: int = 4
    """Detections before a track is an object, since one score may be a chance peak. A network needs fewer."""
    show_probability: float = 0.3
    """At which an object's box is reported. A calibrated score is best cut near half the F1."""
    end_probability: float = 0.15
    """An object ends when it has been under this for `max_missing_s`."""
    min_probability: float = 0.03
    """A tentative track under this is not worth its cost."""
    max_gap_s: float = 0.15
    """The longest gap between two detections that counts as none."""
    max_missing_s: float = 3.0
    """How long an id is kept for an object that may be hidden. Beyond it, a prediction is too vague."""
    max_undetected_s: float = 30
    """Active seconds for which an object lasts without a detection, and seconds without a box."""
    novelty_s: float = 0.5
    """Active seconds after which a view of a track is new evidence. After twice that it is stale."""
    still_activity: float = 0.03
    """Active seconds per second while nothing changes: light and noise still do."""
    memory_views: float = 5
    """The number of new views over which a detector's scores are averaged."""
    animal_memory_s: float = 6
    """The time constant with which a detected animal counts against a person there. Animals linger."""
    duplicate_iou: float = 0.5
    """Detections of one class that overlap by more are of one object, as in non-maximum suppression."""
    same_object_distance: float = 0.6
    """Box heights from a missing object within which a new track continues it: one stride."""
    motion_travel: float = 0.7
    """Sizes that a blob must travel to be an object of the `motion` model. Clutter raises it."""
    min_vote_fraction: float = 0.25
    """Of the network's votes. With less for the labels that were asked for, a cat is not a `dog`."""


@dataclass(frozen=True, slots=True)
class ReportParams:
    stationary_after_s: float = 2.0
    """Longer than the pause in a walk. A whole scene is still after the same time."""
    rest_distance: float = 0.25
    """Sizes that an object at rest may shift, since boxes jitter."""
    max_time_to_contact_s: float = 8
    """An object is approaching under this, and stops at twice it."""
    best_shot_margin: float = 0.7
    """Log-odds by which a view must beat the snapshot, each of which costs a JPEG."""


@dataclass(frozen=True, slots=True)
class SearchParams:
    interval_s: float = 0.075
    """Between searches. An object moves less than its width in this time."""
    scale_range: float = 1.19
    """The factor of height that a cascade searches each way around a track: two steps of its pyramid."""
    foreground_rate: float = 450
    """Object areas of foreground that a cascade searches per second: about 3 ms."""
    secondary_rate: float = 0.15
    """The fraction of that in places that have yielded nothing, and wherever a network looks too."""
    tile_side: float = 4
    """Object heights. The whole frame is scanned in such tiles, so that no frame is slow."""
    scan_period_s: float = 15
    """Of the whole frame, for objects that arrived too slowly to be foreground."""
    moving_camera_interval_s: float = 0.28
    """Between searches of the whole frame while the camera moves, and there is no foreground to go by."""
    idle_interval_s: float = 0.28
    """Between the frames that are read of a still scene. A walker is noticed within a step."""


@dataclass(frozen=True, slots=True)
class NetworkParams:
    """A gain of 1 is that of deciding a track whose probability is one half."""

    interval_s: float = 0.26
    """Between plans. Waiting lets one crop serve several targets."""
    object_size: float = 88
    """Input pixels. Scores stop rising beyond this size."""
    max_zoom: float = 1.5
    """Input pixels per frame pixel. Scores fall on a blurrier enlargement."""
    context: float = 36
    """Input pixels around an object, which is recognised partly by its surroundings."""
    inputs_per_core_s: float = 9
    """Full inputs per second that a `network_budget` of 1 allows."""
    burst_s: float = 10
    """Unused budget is saved for new activity, up to this many seconds' worth."""
    price: float = 0.6
    """The least gain per full input while the savings are whole. It rises as they run out."""
    motion_gain: float = 0.7
    """Of viewing motion that no track explains, in a place that has not been viewed lately."""


BACKGROUND = BackgroundParams()
FILTER = FilterParams()
EXISTENCE = ExistenceParams()
REPORT = ReportParams()
SEARCH = SearchParams()
NETWORK = NetworkParams()
