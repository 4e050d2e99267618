"""From what one camera cost to how many fit."""

from collections import Counter

import pytest

from sightd.daemon.cli.capacity import estimate_capacity
from sightd.models.errors import SightdError

TEN_SECONDS = {"seconds": 10, "processed": 100, "main": 0.125, "workers": 0.375, "decode": 0.1}


def estimate(spent, cores):
    return estimate_capacity(Counter(spent), ["decode"], cores)


@pytest.mark.parametrize(
    ("changes", "cores", "cameras", "limit"),
    [
        ({}, 2, 32, "cores"),
        ({}, 16, 64, "main process"),
        ({"main": 0.01}, 64, 256, "cameras"),
        ({"processed": 50, "skipped": 50}, 2, 32, "cores"),
        ({"processed": 25, "dropped": 75}, 2, 9, "cores"),
    ],
)
def test_the_scarcest_resource_sets_the_answer(changes, cores, cameras, limit):
    report = estimate(TEN_SECONDS | changes, cores)
    assert (report["cameras"], report["limit"]) == (cameras, limit)


def test_stages_add_up_to_the_cpu_time_unless_the_machine_was_busy():
    report = estimate(TEN_SECONDS, 2)
    assert (sum(report["ms_a_frame"].values()), report["disturbed"]) == (5, False)
    assert report["ratio_to_decoding"] == 5
    assert estimate(TEN_SECONDS | {"decode": 1}, 2)["disturbed"]


def test_no_answer_is_given_without_a_frame():
    with pytest.raises(SightdError, match="more --seconds"):
        estimate({"seconds": 1, "skipped": 10}, 2)
