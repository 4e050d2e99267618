"""Tells a backlog that a worker can catch up on from lasting overload."""

import math

CATCH_UP_S = 2.0
MIN_CATCH_UP_SPEED = 1.1
"""Seconds of video for each second."""


class OverloadMonitor:
    """A camera is overloaded once it has been behind for `CATCH_UP_S` without gaining on its stream.

    That lasts until its worker next has nothing to do.
    """

    def __init__(self) -> None:
        self._overloaded_at = -math.inf
        self._behind_since: tuple[float, float] | None = None
        """Our time, and the stream's."""

    def should_drop(self, now: float, stream_time: float, is_behind: bool, rested_at: float) -> bool:
        """Whether to process only the newest of the frames that wait, the oldest of which has this time."""
        if not is_behind:
            self._behind_since = None
            return False
        since, since_in_stream = self._behind_since = self._behind_since or (now, stream_time)
        if now - since >= CATCH_UP_S:
            self._behind_since = now, stream_time
            if stream_time - since_in_stream < MIN_CATCH_UP_SPEED * (now - since):
                self._overloaded_at = now
        return self._overloaded_at > rested_at
