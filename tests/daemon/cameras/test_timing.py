import pytest

from sightd.daemon.cameras.timing import CorruptionDetector, StreamClock


def play(arrivals, decoding, step=0.1, gop=10):
    """Take `decoding` seconds over each packet. Returns each one's age, or None if it was skipped."""
    clock, now, ages = StreamClock(), 0.0, []
    for number, arrival in enumerate(arrivals):
        waited = max(arrival - now, 0)
        now += waited
        clock.update(number * step, now, waited)
        skipped = clock.should_skip(number % gop == 0)
        assert skipped or not ages or ages[-1] is not None or number % gop == 0, "resumed between keyframes"
        ages.append(None if skipped else now - arrival)
        now += 0.0001 if skipped else decoding
    return ages


@pytest.mark.parametrize("decoding", [0.11, 0.3])
def test_slow_decoding_skips_to_keyframes_and_stays_within_seconds(decoding):
    decoded = [age for age in play([n / 10 for n in range(3000)], decoding) if age is not None]
    assert max(decoded) < 4
    assert len(decoded) * decoding > 0.4 * 300


@pytest.mark.parametrize(
    "arrivals",
    [
        pytest.param([n * 0.1001 for n in range(30_000)], id="drift"),
        pytest.param([n // 5 * 0.5002 for n in range(30_000)], id="drift, in bursts"),
        pytest.param([n * 0.25 for n in range(300)], id="slower than it claims"),
        pytest.param([n * 0.05 for n in range(300)], id="faster than it claims"),
    ],
)
def test_a_bad_clock_is_not_lag(arrivals):
    assert None not in play(arrivals, 0.002)


def test_after_a_pause_of_the_link_decoding_catches_up():
    assert None not in play([max(n / 10, 7) if n > 50 else n / 10 for n in range(200)], 0.05, gop=450)


def test_after_a_pause_that_is_never_made_up_decoding_resumes():
    ages = play([n // 2 * 0.2 + 3 * (n > 50) for n in range(200)], 0.002)
    assert ages.count(None) <= 20


def damaged(times, corrupt=()):
    detector = CorruptionDetector()
    return [n for n in times if detector.check(n / 10, keyframe=n % 20 == 0, corrupt=n in corrupt)]


def test_damage_lasts_until_the_next_keyframe():
    assert damaged(range(40), corrupt=[17]) == [17, 18, 19]
    assert damaged([n for n in range(40) if n != 16]) == [17, 18, 19]


def test_a_variable_frame_rate_is_not_damage():
    assert damaged([0, 1, 2, 5, 6, 9, 13, 14, 15, 19]) == []
