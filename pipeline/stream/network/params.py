"""The parameters of the network stage. A look is one run of the network on one crop."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class LookParams:
    """Sizes are in pixels of the network's input. An object's size is the square root of its area."""

    # Crops
    object_size: float = 64
    """A crop is zoomed to show its object at this size."""
    min_object_size: float = 40
    """Finding nothing says nothing about an object that was shown smaller than this."""
    context: float = 40
    """The margin around an object."""
    max_zoom: float = 2
    max_frame_zoom: float = 1
    """The limit for a look at the whole frame."""
    min_relative_zoom: float = 0.7
    """Relative to the whole frame's zoom. Large objects are found more surely with more pixels."""
    call_overhead: float = 5000
    """The fixed cost of a look, as a number of pixels."""

    # Budget, in units of the network's full input
    inputs_per_core_s: float = 11
    """What a budget of one core allows per second."""
    burst_s: float = 6
    """Unused budget is saved for new activity, up to this many seconds' worth."""
    reserve: float = 0.5
    """Checks of known objects leave this much for a new one."""

    # Schedule
    min_interval_s: float = 0.15
    moving_interval_s: tuple[float, float] = 0.7, 1.8
    """Between checks of a moving object that only optical flow follows: at first, and later."""
    still_interval_s: float = 20
    sweep_interval_s: float = 30
    """Between looks at the whole frame, which find still objects."""
    active_sweep_interval_s: float = 0.3
    """The same while there is new motion and budget to spare, or while the camera moves."""
    crowd_sweep_interval_s: float = 10
    """Replaces that among distant moving objects: new motion is probably another, and needs a crop."""
    min_crowd: int = 2
    """How many such objects make a crowd."""
    backoff_factor: float = 0.3
    """Motion is looked at again after this fraction of the time for which it has yielded no object."""
    max_backoff_s: float = 5
    productive_s: float = 3
    """There is no backoff for this long after the network has found a new moving object."""


@dataclass(frozen=True, slots=True)
class VerdictParams:
    """How the network's scores count. A verdict is the logit of a score, minus that of the threshold."""

    min_score: float = 0.1
    """Lower scores count as nothing found, with a verdict of `miss`."""
    miss: float = -1.7
    vehicle_offset: float = 0.7
    """Added for vehicles, about which the network is underconfident."""
    animal_penalty: float = 1.5
    """Subtracted for people while an animal has been seen recently: the network confuses the two."""
    animal_memory_s: float = 60
    min_animal_score: float = 0.25
    same_object_iou: float = 0.5
    nested_overlap: float = 0.85
    """A box with this fraction inside a better one is a part of it, unless it scores `separate_score`."""
    separate_score: float = 0.6
    min_start: float = -1.2
    """The least verdict that starts a track."""
    min_vote_fraction: float = 0.25
    """A track is confirmed only if the labels that the user asked for have this fraction of its votes."""
    label_hysteresis: float = 1.5
    """An object's label changes when another has this many times its votes."""

    # Confirmation. The evidence is the mean verdict, the track's prior, and these weighted terms.
    hit_weight: float = 0.4
    max_hits: int = 5
    foreground_weight: float = 0.5
    moved_weight: float = 0.3
    cascade_weight: float = 0.3
    cascade_floor: float = -4
    """The cascade's logit counts from here up."""
    min_cascade_support: float = 0.5
    """This far over the floor, the cascade's hits count as one more detection."""
    confirm_evidence: float = 0.4
    min_mean: float = -1.1
    """The least mean verdict of repeated detections, unless the cascade alone is over its threshold."""
    min_background_mean: float = 0.4
    """The same for a track that has never moved or differed from the background."""
    max_wait_s: float = 1.5
    """Without a verdict by then, the cascade's evidence decides alone."""

    # Deletion
    max_misses: int = 3
    """An object ends when this many looks in a row have had a clear view and found nothing."""
    certain: float = 0.7
    """After such a verdict, a miss doesn't count against a person who still has a silhouette."""
    recent_weight: float = 0.4
    """The weight of the newest verdict in the running average."""
    min_doubt_rest_s: float = 3
    doubt: float = -0.6
    """An object at rest for `min_doubt_rest_s` ends when its mean and its recent verdicts are under this."""
    unmoved_doubt: float = 0.0
    """The same for a person who has never moved."""


LOOK = LookParams()
VERDICT = VerdictParams()
