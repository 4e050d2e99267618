"""The times whose video belongs to kept objects. The event log says which objects those are."""

from collections import defaultdict
from pathlib import Path

from sightd.daemon.clips.library import ClipLibrary, Span
from sightd.daemon.events.layout import events_database

_QUERY = """
    SELECT object_summaries.camera, start_time, end_time, instr(body, '"interrupted":true') > 0
    FROM kept JOIN object_summaries USING (id) JOIN objects USING (id) ORDER BY id
"""


class KeptVideo:
    def __init__(self, state_dir: Path) -> None:
        self._log, self._library = events_database(state_dir), ClipLibrary(state_dir)
        self._key: object = None
        self._spans: dict[str, list[Span]] = {}

    def spans(self) -> dict[str, list[Span]]:
        """By camera id. Raises SightdError if the log can't be read. Quick while nothing changes."""
        if not (self._log.path.exists() and self._log.path.stat().st_size):
            return {}
        with self._log.reading() as db:
            rows = db.execute(_QUERY).fetchall()
        key = rows, self._library.with_margins(0, 0)
        if key != self._key:
            spans = defaultdict(list)
            for camera, start, end, is_interrupted in rows:
                event = {
                    "camera": camera,
                    "start_time": start,
                    "end_time": end,
                    "interrupted": is_interrupted,
                }
                spans[camera].append(self._library.object_span(event))
            self._key, self._spans = key, dict(spans)
        return self._spans
