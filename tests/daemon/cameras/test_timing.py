import numpy as np
import pytest

from sightd.daemon.cameras.timing import StreamClock


def times_of(arrivals, step=0.1):
    """Of packets that claim to be `step` apart."""
    clock = StreamClock()
    waits = np.diff(arrivals, prepend=arrivals[0])
    return np.array([clock.time_of(n * step, 100 + at, waits[n]) - 100 for n, at in enumerate(arrivals)])


def test_the_burst_after_a_pause_of_the_link_keeps_its_timing():
    sent = np.arange(200) / 10
    assert times_of(np.where(sent > 5, np.maximum(sent, 7), sent)) == pytest.approx(sent, abs=0.01)


@pytest.mark.parametrize(
    "arrivals",
    [
        pytest.param([n * 0.1001 for n in range(10_000)], id="drift"),
        pytest.param([n // 5 * 0.5002 for n in range(10_000)], id="drift, in bursts"),
        pytest.param([n * 0.25 for n in range(300)], id="slower than it claims"),
        pytest.param([float(n) for n in range(300)], id="far slower than it claims"),
        pytest.param([n * 0.05 for n in range(300)], id="faster than it claims"),
        pytest.param([n // 2 * 0.2 + 3 * (n > 51) for n in range(200)], id="a pause that is never made up"),
    ],
)
def test_a_bad_clock_does_not_leave_frames_in_the_past(arrivals):
    assert np.abs(times_of(arrivals) - arrivals)[100:].max() < 0.5
