"""What `sightd status`, the log and the metrics say of one camera."""

import logging
import math
import time
import traceback
from typing import Any, Literal

from sightd.daemon.cameras.setup import keyframe_advice
from sightd.daemon.cameras.spec import CameraSpec
from sightd.daemon.metrics import CameraMetrics
from sightd.daemon.workers.protocol import Progress, VideoInfo
from sightd.pipeline.aspect import aspect_advice
from sightd.pipeline.video_damage import FileDamage

log = logging.getLogger(__name__)

RECOVERY_S = 10.0
"""An overload is over when no frame has been dropped for this long."""
NO_WORKER_GRACE_S = 5.0
OVERLOAD_LOG_INTERVAL_S = 600

NO_WORKER = "no worker is ready, so nothing is detected"
DROPPING = "detection cannot keep up, so only some frames are searched"
SKIPPING = "detection has fallen behind, so parts of the video are skipped"

CameraState = Literal["connecting", "online", "offline", "paused", "ended"]


class CameraHealth:
    def __init__(self, spec: CameraSpec, metrics: CameraMetrics) -> None:
        self.state: CameraState = "connecting"
        self.reason: str | None = None
        """Why it is not online."""
        self.overload: str | None = None
        """Why its frames are not all being searched."""
        self._name, self._spec, self._metrics = metrics.camera, spec, metrics
        self._since = time.time()
        self._overloaded_since: float | None = None
        self._lost_frames_at = dict.fromkeys([SKIPPING, DROPPING], -math.inf)
        self._size: tuple[int, int] | None = None
        self._keyframe_interval: float | None = None
        self._rejected_packets = self._corrupt_packets = 0
        self._logged_at: dict[object, float] = {}
        self._logged_reasons: set[str] = set()
        self._has_logged_overload = False

    def summary(self) -> dict[str, Any]:
        spec, is_online = self._spec, self.state == "online"
        keyframe_interval = self._keyframe_interval if is_online else None
        return {
            "name": self._name,
            "source": str(spec.config.video),
            "state": self.state,
            "since": round(self._since, 3),
            "reason": self.reason,
            "overload": self.overload,
            "overloaded_since": self._overloaded_since,
            "size": list(self._size) if self._size and is_online else None,
            "labels": spec.labels,
            "learned": spec.active_models != spec.base_models,
            "network": spec.network,
            "warnings": spec.warnings,
            "keyframe_interval": keyframe_interval and round(keyframe_interval, 2),
            "keyframe_advice": keyframe_advice(spec, keyframe_interval),
            **self._metrics.summary(),
        }

    def set_state(self, state: CameraState, reason: str | None = None, *, is_logged: bool = True) -> None:
        """However long an outage lasts, the log has one line for each cause."""
        if reason and is_logged and reason not in self._logged_reasons:
            if state == "offline":
                log.warning("%s: offline: %s; retrying %s", self._name, reason, self._spec.config.video)
            else:
                log.info("%s: %s", self._name, reason)
        self._logged_reasons = self._logged_reasons | {reason} if reason else set()
        if state != self.state:
            self._since = time.time()
        self.state, self.reason = state, reason
        self._metrics.up.set(state == "online")
        self._metrics.paused.set(state == "paused")

    def set_spec(self, spec: CameraSpec) -> None:
        self._spec = spec
        self._log_sizes()

    def note_video(self, video: VideoInfo) -> None:
        if video.source_size != self._size:
            self._size = video.source_size
            self._log_sizes()
        if video.likely_aspect and not self._spec.config.aspect and self._is_news(video.likely_aspect):
            log.warning("%s: %s", self._name, aspect_advice(video.likely_aspect))

    def note_progress(self, progress: Progress) -> None:
        self._metrics.worked(progress.seconds, progress.windows)
        self._metrics.count("skipped", progress.skipped)
        self._keyframe_interval = progress.keyframe_interval
        self._rejected_packets += progress.rejected_packets
        self._corrupt_packets += progress.corrupt_packets
        if progress.failed_images:
            self._metrics.snapshot_errors.inc(progress.failed_images)
        if progress.dropped:
            self.note_dropped(progress.dropped, DROPPING)
            self._metrics.network_skips.inc(progress.dropped if self._spec.network else 0)

    def note_dropped(self, frames: int, reason: str = SKIPPING) -> None:
        self._metrics.count("dropped", frames)
        self._lost_frames_at[reason] = time.monotonic()

    def update_overload(self, seconds_without_worker: float) -> None:
        recent = (each for each, at in self._lost_frames_at.items() if time.monotonic() - at < RECOVERY_S)
        reason = NO_WORKER if seconds_without_worker > NO_WORKER_GRACE_S else next(recent, None)
        if reason and reason != self.overload and self._is_news(reason, OVERLOAD_LOG_INTERVAL_S):
            self._has_logged_overload = True
            log.warning("%s: %s", self._name, reason)
        elif not reason and self._has_logged_overload:
            self._has_logged_overload = False
            log.info("%s: no more frames are being lost", self._name)
        self.overload, self._overloaded_since = (
            reason,
            (self._overloaded_since or time.time()) if reason else None,
        )
        self._metrics.overloaded.set(bool(reason))

    def log_damage(self, damage: FileDamage) -> None:
        if self._is_news("damage"):
            damage.note_errors(self._rejected_packets, self._corrupt_packets)
            if losses := damage.describe():
                log.warning("%s is damaged: %s", self._spec.config.video, losses)

    def log_error(self, error: BaseException | str) -> None:
        """Count an exception or a worker's traceback. Log it the first time that it comes from its line."""
        self._metrics.errors.inc()
        text = error if isinstance(error, str) else "".join(traceback.format_exception(error)).rstrip()
        origins = [line for line in text.splitlines() if line.startswith('  File "')]
        if self._is_news((text.rpartition("\n")[2].partition(":")[0], *origins[-1:])):
            for source in filter(None, (self._spec.config.video, self._spec.config.record_video)):
                text = source.hide_secrets(text)
            log.error("%s: internal error, which affects only this camera:\n%s", self._name, text)

    def _log_sizes(self) -> None:
        if not self._size:
            return
        spec, smallest = self._spec, dict[str, float]()
        for model in reversed(spec.models):
            smallest |= dict.fromkeys(model.labels, model.smallest_size(spec.config.min_size, self._size[1]))
        sizes = ", ".join(f"{label} from {smallest[label]:.0f} px tall" for label in spec.labels)
        network = f", with the network {spec.network}" if spec.network else ""
        log.info("%s: looking for %s, in frames of %dx%d%s", self._name, sizes, *self._size, network)

    def _is_news(self, key: object, after_s: float = math.inf) -> bool:
        """True the first time, and again once that long has passed."""
        if is_news := time.monotonic() - self._logged_at.get(key, -math.inf) >= after_s:
            self._logged_at[key] = time.monotonic()
        return is_news
