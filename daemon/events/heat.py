"""Where objects stood: the seconds spent in each cell of a grid over the frame, by hour, kept for ever."""

import sqlite3
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import numpy.typing as npt
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from sightd.daemon.events.layout import events_database
from sightd.daemon.events.naming import read_identities

COLUMNS, ROWS = 64, 48
HOUR_S = 3600

HeatKey = tuple[int, str, str]
"""The hour's start, the camera and the label."""


class HeatMap(TypedDict):
    camera: str
    label: str
    seconds: list[list[int]]
    """Rows from the top, each from the left. The grid spans the frame, whatever its shape."""


def cell_of(box: Sequence[float], frame_size: tuple[int, int]) -> int:
    """Where an object touches the ground: the middle of its box's bottom edge."""
    column = int((box[0] + box[2]) / 2 / frame_size[0] * COLUMNS)
    row = int(box[3] / frame_size[1] * ROWS)
    return min(max(row, 0), ROWS - 1) * COLUMNS + min(max(column, 0), COLUMNS - 1)


def add_heat(db: sqlite3.Connection, seconds_by_cell: Mapping[HeatKey, Counter[int]]) -> None:
    for key, seconds in seconds_by_cell.items():
        grid = _sum(db, "SELECT cells FROM heat WHERE period = ? AND camera = ? AND label = ?", key)
        grid[list(seconds)] += list(seconds.values())
        cells = zlib.compress(grid.astype("<u4").tobytes())
        db.execute("REPLACE INTO heat VALUES (?, ?, ?, ?)", [*key, cells])


def read_heat(state_dir: Path, camera: str, label: str, since: float, until: float) -> HeatMap:
    """An hour that `since` or `until` cuts is counted whole."""
    query = "SELECT cells FROM heat WHERE period > ? AND period < ? AND camera = ? AND label = ?"
    camera_id = read_identities(state_dir).camera_id(camera)
    with events_database(state_dir).reading() as db:
        grid = _sum(db, query, (since - HOUR_S, until, camera_id, label))
    return HeatMap(camera=camera, label=label, seconds=grid.reshape(ROWS, COLUMNS).tolist())


def _sum(db: sqlite3.Connection, query: str, values: Sequence[object]) -> npt.NDArray[np.int64]:
    grid = np.zeros(ROWS * COLUMNS, np.int64)
    for (cells,) in db.execute(query, values):
        with suppress(zlib.error):  # a damaged hour must not hide the others
            grid += np.frombuffer(zlib.decompress(cells), "<u4")
    return grid
