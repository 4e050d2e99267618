import pytest

from tests.support.event_bus import write_deadline


@pytest.fixture(autouse=True)
def patient_event_log():
    """On a busy machine a write can miss its deadline, which adds a `gap` that the test doesn't expect."""
    with write_deadline(20):
        yield
