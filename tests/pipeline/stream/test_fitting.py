"""The fit of the tracker's weights, and the memory of rejected tracks."""

import numpy as np

from recipes.tracker import FEATURES, fit
from recipes.tracker_samples import BoxSample, TrackSample
from sightd.pipeline.stream.tracking.features import Features
from sightd.pipeline.stream.tracking.kalman import edges_of
from sightd.pipeline.stream.tracking.recurrence import RejectedTracks
from sightd.pipeline.stream.tracking.track import Track

ZERO = Features._make([1] + [0] * (len(Features._fields) - 1))


def _sample(kind, is_right, contrasts):
    rows = [ZERO._replace(mean_contrast=each, duplicate=float(is_right)) for each in contrasts]
    return TrackSample(kind, 0, 1, [BoxSample(rows[0], is_right, 1)], rows, [is_right] * 2)


def test_a_start_is_fitted_on_each_tracks_best_frame_and_no_weight_has_the_wrong_sign():
    random = np.random.default_rng(0)
    samples = [
        _sample(kind, is_right, random.normal(4, 1, 3) if is_right else random.normal(0, 1, 100))
        for kind in FEATURES
        for is_right in [True, False] * 100
    ]
    for weights in fit(samples).values():
        box, start = (-weights[each]["bias"] / weights[each]["mean_contrast"] for each in ("box", "start"))
        assert 1.5 < box < 2.5
        assert start > 3.5  # The best of 100 false frames is near 2.5.
        assert "duplicate" not in weights["box"] | weights["start"]


def _track(level, height):
    track = Track.start(edges_of((0, 0, height / 2, height), [0.1] * 4), 0, 0, is_rigid=False)
    track.appearance = np.full(24, level, np.float32)
    return track


def test_only_rejected_tracks_of_the_same_look_and_size_count_and_old_ones_are_forgotten():
    rejected = RejectedTracks()
    assert rejected.similar_to(_track(50, 60)) == 0
    for _ in range(3):
        rejected.add(_track(50, 60))
    assert rejected.similar_to(_track(52, 62)) > 2.5
    assert rejected.similar_to(_track(100, 60)) + rejected.similar_to(_track(50, 150)) < 0.01
    for _ in range(1000):
        rejected.add(_track(200, 60))
    assert rejected.similar_to(_track(50, 60)) < 0.01
