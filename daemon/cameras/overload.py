"""Says when a camera's frames are not all being searched, and why."""

import logging
import math
import time

log = logging.getLogger(__name__)

RECOVERY_S = 10.0
"""An overload is over when no frame has been dropped for this long."""
NO_WORKER_GRACE_S = 5.0
LOG_INTERVAL_S = 600

NO_WORKER = "no worker is ready, so nothing is detected"
DROPPING = "detection cannot keep up, so only some frames are searched"
SKIPPING = "detection has fallen behind, so parts of the video are skipped"


class OverloadStatus:
    def __init__(self, camera: str) -> None:
        self.reason: str | None = None
        self.since: float | None = None
        """Unix time."""
        self._camera = camera
        self._noted_at = dict.fromkeys([SKIPPING, DROPPING], -math.inf)
        self._logged_at: dict[str, float] = {}
        self._owes_log_line = False

    def note(self, reason: str) -> None:
        """Frames were lost just now."""
        self._noted_at[reason] = time.monotonic()

    def update(self, seconds_without_worker: float) -> None:
        now = time.monotonic()
        recent = (reason for reason, at in self._noted_at.items() if now - at < RECOVERY_S)
        reason = NO_WORKER if seconds_without_worker > NO_WORKER_GRACE_S else next(recent, None)
        if reason and reason != self.reason and now - self._logged_at.get(reason, -math.inf) > LOG_INTERVAL_S:
            self._logged_at[reason], self._owes_log_line = now, True
            log.warning("%s: %s", self._camera, reason)
        elif not reason and self._owes_log_line:
            self._owes_log_line = False
            log.info("%s: no more frames are being lost", self._camera)
        self.reason, self.since = reason, (self.since or time.time()) if reason else None
