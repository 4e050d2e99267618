"""Flow control and overload, on a simulated clock."""

from itertools import pairwise

import pytest

from sightd.daemon.workers import backlog
from sightd.daemon.workers.backlog import PacketBacklog
from sightd.daemon.workers.overload import OverloadMonitor
from sightd.daemon.workers.protocol import Packet, PacketHeader


def packet(number, gop=10, size=1000):
    """Ten a second."""
    header = PacketHeader(number, size, number % gop == 1, None, number / 10, number / 10)
    return Packet(header, b"data", (1, None))


def numbers(packets):
    return [each.header.number for each in packets]


def filled(count, **options):
    packets = PacketBacklog()
    for number in range(1, count + 1):
        packets.add(packet(number, **options))
    return packets


def test_the_next_worker_gets_all_from_the_keyframe_before_the_checkpoint():
    packets = filled(35)
    for acknowledged in 20, 28:
        packets.take()
        packets.acknowledge(acknowledged)
    packets.release(25)
    packets.rewind()
    assert numbers(packets.take()) == list(range(21, 36))
    assert packets.delay(3.5) == pytest.approx(0.6)


def test_a_long_delay_drops_nothing_until_there_is_a_keyframe_to_go_on_from():
    packets = filled(450, gop=450)
    assert (packets.dropped, numbers(packets.take())[0]) == (0, 1)
    packets.add(packet(451, gop=450))
    packets.acknowledge(450)
    assert numbers(packets.take()) == [451]
    assert packets.dropped > 400


def test_a_link_at_a_third_of_the_bit_rate_bounds_every_queue_and_resumes_at_keyframes():
    packets, link, delivered, ages = PacketBacklog(), [], [], []
    for number in range(1, 3000):
        packets.add(packet(number))
        link += numbers(packets.take())
        if number % 3 == 0 and link:
            delivered.append(link.pop(0))
            ages.append((number - delivered[-1]) / 10)
            packets.acknowledge(delivered[-1])
            packets.release(delivered[-1])
        assert len(link) <= 10 * backlog.WINDOW_S + 1
        assert packets.size < 150 * 1400
    assert all(later % 10 == 1 for earlier, later in pairwise(delivered) if later > earlier + 1)
    assert len(delivered) > 950
    assert max(ages[200:]) < 10


def test_memory_is_bounded_even_without_a_keyframe():
    packets = filled(1000, gop=1000, size=1 << 20)
    assert packets.size <= backlog.MAX_BYTES
    assert packets.dropped == 1000
    packets.add(packet(1001, gop=1000))
    assert numbers(packets.take()) == [1001]


def test_an_idle_worker_is_woken_once_for_each_keyframe_or_when_that_is_overdue():
    packets, batches = PacketBacklog(), []
    for number in range(1, 36):
        packets.add(packet(number, gop=10 if number < 25 else 1000))
        batches.append(numbers(packets.take(idle_interval=1.25)))
        packets.acknowledge(number)
    assert [each[-1] for each in batches if each] == [1, 11, 21, 34, 35]
    assert sum(batches, []) == list(range(1, 36))  # noqa: RUF017


def drops(speed, seconds=10):
    """Whether a worker that is behind, and does this many seconds of video each second, ever drops frames."""
    monitor = OverloadMonitor()
    return any(
        monitor.should_drop(n / 10, speed * n / 10, is_behind=True, rested_at=0) for n in range(10 * seconds)
    )


def test_frames_are_dropped_only_under_lasting_overload():
    assert not drops(1.5)
    assert not drops(0.5, seconds=2)
    assert drops(0.9)


def test_an_overload_ends_when_the_worker_has_time_to_spare():
    monitor = OverloadMonitor()
    answers = [
        monitor.should_drop(now, 0, is_behind=True, rested_at=at) for now, at in ((1, 0), (3, 0), (3.5, 3.2))
    ]
    assert answers == [False, True, False]
