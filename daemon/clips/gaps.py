"""The times at which a camera has no video, each with its reason."""

import time
from bisect import bisect_left
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from sightd.daemon.clips.history import HEARTBEAT_S, CameraHistory, Period, read_history
from sightd.daemon.clips.library import MAX_WRITE_DELAY_S, ClipLibrary, Span, camera_of
from sightd.models.errors import SightdError

CLIPS_OFF = "clips are off; turn them on with [clips] in the config, or with `sightd run --clips`"
MAX_NOTICE_DELAY_S = 15
"""Video ends up to this long before its camera is known to be offline."""

Reason = Literal["offline", "stopped", "not_recorded", "expired", "failed", "clock", "deleted", "unknown"]

_SENTENCES: dict[Reason, str] = {
    "offline": "the camera was offline",
    "stopped": "sightd was stopped, or was not using this camera",
    "not_recorded": "it was not recorded",
    "expired": "video of that age has expired",
    "failed": "the video could not be stored",
    "clock": "the clock jumped over that time",
    "deleted": "its files are missing, and sightd did not delete them",
    "unknown": "sightd has no record of that time",
}
_NOT_RECORDED = {"events": "the camera is recorded only around objects", "never": "recording was off"}
_NO_CAUSE = {_NOT_RECORDED["events"], _SENTENCES["stopped"], _SENTENCES["deleted"], _SENTENCES["unknown"]}


class RecordingGap(NamedTuple):
    start: float
    end: float
    reason: Reason
    detail: str | None = None

    def describe(self) -> str:
        if self.reason == "not_recorded" and self.detail:
            return self.detail
        return _SENTENCES[self.reason] + (f" ({self.detail})" if self.detail else "")


def find_gaps(
    library: ClipLibrary, camera: str, spans: list[Span], since: float, until: float
) -> list[RecordingGap]:
    """All of the time up to now that `spans`, the camera's video in that period, leave out."""
    now = time.time()
    until = min(until, now)
    try:
        history = read_history(library.folder, camera, since - MAX_NOTICE_DELAY_S, until)
    except SightdError:
        history = CameraHistory([])
    edges, states = _partition(history, since, until, now)
    gaps: list[RecordingGap] = []
    for (_, start), (end, _) in pairwise([(since, since), *spans, (until, until)]):
        if start < (end := min(end, until)):
            first, last = max(bisect_left(edges, start) - 1, 0), bisect_left(edges, end)
            pieces = [
                RecordingGap(
                    max(edges[i], start), min(edges[i + 1], end), *_reason(history, states[i], edges[i + 1])
                )
                for i in range(first, last)
                if edges[i + 1] > start
            ]
            gaps += _merged(pieces)
    # The newest video has not reached its file yet.
    is_pending = gaps and gaps[-1].reason == "deleted" and gaps[-1].start > now - MAX_NOTICE_DELAY_S
    return gaps[:-1] if is_pending else gaps


def why_no_video(library: ClipLibrary, camera: str, since: float, until: float) -> str:
    """For a period that has none, the reason that covers most of it."""
    gaps = find_gaps(library, camera, [], since, until)
    known = [gap for gap in gaps if gap.reason != "unknown"]
    longest = max(known or gaps, key=lambda gap: gap.end - gap.start, default=None)
    return longest.describe() if longest else "that time has not been recorded yet"


def why_no_clip(library: ClipLibrary, event: Mapping[str, Any]) -> str:
    """For an object that has none. `event` is its latest."""
    if not library.folder.exists():
        return CLIPS_OFF
    since = event["start_time"]
    until = max(event.get("end_time") or event["time"], since + 1)
    reason = why_no_video(library, camera_of(event), since, until)
    if not event.get("clip"):
        return "its camera was not recording" if reason in _NO_CAUSE else reason
    if event.get("interrupted") and reason != _SENTENCES["expired"] and until - since < 2 * MAX_WRITE_DELAY_S:
        return "sightd was killed before it could write the video"
    if event.get("end_time") is None and time.time() - since < MAX_NOTICE_DELAY_S:
        return "its video is about to be written"
    return _SENTENCES["deleted"] if reason == _NOT_RECORDED["events"] else reason


def _partition(
    history: CameraHistory, since: float, until: float, now: float
) -> tuple[list[float], list[Period | None]]:
    """The moments at which a reason may change, and the period that holds between each two."""
    periods = [period for period in history.periods if period.state != "object"]
    latest = next((period for period in reversed(periods) if period.state != "clock"), None)
    if latest and now - 2 * HEARTBEAT_S < latest.until < now:  # it goes on, as far as is known
        periods[periods.index(latest)] = latest._replace(until=now)
    moments = {since, until, *history[1:], *(moment for period in periods for moment in period[2:])}
    edges = sorted(moment for moment in moments if since <= moment <= until)
    states: list[Period | None] = [None] * max(len(edges) - 1, 0)
    for period in periods:
        first, last = bisect_left(edges, period.since), min(bisect_left(edges, period.until), len(states))
        states[first:last] = [period] * (last - first)
    return edges, states


def _reason(history: CameraHistory, period: Period | None, end: float) -> tuple[Reason, str | None]:
    all_expired = end <= history.objects_expired_until
    if period is None:
        return "stopped" if end > history.first_seen else "expired" if all_expired else "unknown", None
    match period.state:
        case "offline" | "failed" | "clock":
            return period.state, period.detail
        case "always":
            return "expired" if all_expired or end <= history.continuous_expired_until else "deleted", None
        case "events" if all_expired:
            return "expired", None
        case "never" if period.detail:
            return "not_recorded", f"the camera was {period.detail}"
    return "not_recorded", _NOT_RECORDED[period.state]


def _merged(pieces: list[RecordingGap]) -> list[RecordingGap]:
    """One gap's pieces. A period is noticed a little late, so a short piece takes its neighbour's reason."""
    merged: list[RecordingGap] = []
    for piece in pieces:
        if merged and (merged[-1][2:] == piece[2:] or _is_margin(piece)):
            merged[-1] = merged[-1]._replace(end=piece.end)
        elif merged and _is_margin(merged[-1]):
            merged[-1] = piece._replace(start=merged[-1].start)
        else:
            merged.append(piece)
    return merged


def _is_margin(piece: RecordingGap) -> bool:
    return piece.reason == "deleted" and piece.end - piece.start < MAX_NOTICE_DELAY_S
