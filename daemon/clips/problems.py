"""What is wrong with recording, for the log, the status, the metrics and the page alike."""

import logging
import math
import threading
import time
from collections.abc import Callable
from pathlib import Path

import av

from sightd.models.errors import SightdError

log = logging.getLogger(__name__)

LOG_INTERVAL_S = 600
CONDITION_SHOWN_S = 12
"""A condition is reported in each pass for as long as it lasts, and so goes soon after it has ended."""
LOSS_SHOWN_S = 3600


class Problems:
    """For any thread."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._shown_until: dict[str, float] = {}
        self._logged_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def current(self) -> list[str]:
        with self._lock:
            now = time.monotonic()
            self._shown_until = {text: until for text, until in self._shown_until.items() if until > now}
            return list(self._shown_until)

    def report(self, message: str, shown_s: float = CONDITION_SHOWN_S) -> None:
        with self._lock:
            self._shown_until[message] = time.monotonic() + shown_s
        self.log(message)

    def log(self, message: str, error: Exception | None = None) -> str:
        if time.monotonic() >= self._logged_at.get(message, -math.inf) + LOG_INTERVAL_S:
            self._logged_at[message] = time.monotonic()
            log.warning("clips: %s", message, exc_info=error)
        return message

    def attempt(self, step: Callable[[], object]) -> str | None:
        """Run a step. If it fails, log why and return that. No failure may end a thread."""
        try:
            step()
        except OSError as error:
            return self.log(f"cannot write to {self._folder}: {error.strerror}")
        except av.FFmpegError as error:
            return self.log(f"the stream cannot be stored as MP4: {error.strerror}")
        except SightdError as error:
            return self.log(str(error))
        except Exception as error:  # noqa: BLE001
            return self.log(f"internal error ({type(error).__name__})", error)
        return None
