"""The tables of `events.db` and `marks.db`, in every version that was released."""

import re
import sqlite3
from pathlib import Path

from sightd.daemon.events.database import Database

COUNT_PERIOD_S = 900
"""Crossings are summed by quarter of an hour, of which every time zone's offset is a multiple."""

LATEST_SEQ = "SELECT coalesce(max(seq), 0) FROM main.sqlite_sequence WHERE name = 'events'"

_EVENTS_1 = """
    CREATE TABLE log (id TEXT NOT NULL);
    INSERT INTO log VALUES (lower(hex(randomblob(8))));

    CREATE TABLE events (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, type TEXT NOT NULL, camera TEXT NOT NULL,
        label TEXT, zones TEXT, topic TEXT NOT NULL, body TEXT NOT NULL
    );
    CREATE INDEX events_searched ON events (time, camera, label, zones, type);

    -- Each object's latest event. The copy outlives the event while the object is open.
    CREATE TABLE objects (
        id INTEGER PRIMARY KEY, source TEXT NOT NULL, camera TEXT NOT NULL, open INTEGER NOT NULL,
        seq INTEGER NOT NULL, body TEXT NOT NULL
    );
    CREATE INDEX objects_by_age ON objects (open, seq);
    CREATE INDEX objects_by_camera ON objects (camera);

    -- Snapshots. Each one of an object is better than those before it.
    CREATE TABLE pictures (
        number INTEGER PRIMARY KEY, object INTEGER NOT NULL, box TEXT NOT NULL, jpeg BLOB NOT NULL
    );
    CREATE INDEX pictures_by_object ON pictures (object);
    CREATE TRIGGER object_removed AFTER DELETE ON objects
    BEGIN DELETE FROM pictures WHERE object = old.id; END
"""

# What the tables of layout 2 hold, computed from layout 1: for the migration, and for readers until then.
_SUMMARIES_FROM_1 = """
    SELECT id, camera, json_extract(body, '$.label') AS label,
        json_extract(body, '$.start_time') AS start_time, json_extract(body, '$.end_time') AS end_time,
        (SELECT json_group_array(key) FROM json_each(body, '$.dwell')) AS zones, NULL AS rules
    FROM objects WHERE json_valid(body)
"""
_CROSSINGS_FROM_1 = """
    SELECT CAST(time / 900 AS INTEGER) * 900 AS period, camera, json_extract(value, '$.line') AS line, label,
        json_extract(value, '$.direction') AS direction, count(*) AS count
    FROM events, json_each(body, '$.crossed') WHERE instr(body, '"direction"') AND json_valid(body)
    GROUP BY 1, 2, 3, 4, 5
"""
_NAMES_FROM_1 = """
    SELECT DISTINCT 'camera' AS kind, camera AS name FROM events
    UNION SELECT 'label', label FROM object_summaries WHERE label NOTNULL
    UNION SELECT 'zone', value FROM object_summaries, json_each(zones)
"""
_SCENES = """
    scenes (
        number INTEGER PRIMARY KEY AUTOINCREMENT, object INTEGER NOT NULL, kind TEXT NOT NULL,
        box TEXT NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL, jpeg BLOB NOT NULL,
        UNIQUE (object, kind)
    )
"""

_EVENTS_2 = f"""
    -- What objects are searched by, in rows so narrow that scanning them all is quick. `end_time` is null
    -- while the object is open. `zones` lists those that it has visited, and `rules` its alerts, as JSON.
    CREATE TABLE object_summaries (
        id INTEGER PRIMARY KEY, camera TEXT NOT NULL, label TEXT NOT NULL, start_time REAL NOT NULL,
        end_time REAL, zones TEXT NOT NULL, rules TEXT
    );
    INSERT OR IGNORE INTO object_summaries {_SUMMARIES_FROM_1};
    DROP INDEX objects_by_camera;
    CREATE INDEX objects_by_source ON objects (source);

    -- Whole frames. `box`, `width` and `height` are in source pixels.
    CREATE TABLE {_SCENES};
    CREATE INDEX scene_sizes ON scenes (length(jpeg));

    DROP TRIGGER object_removed;
    CREATE TRIGGER object_removed AFTER DELETE ON objects BEGIN
        DELETE FROM object_summaries WHERE id = old.id;
        DELETE FROM pictures WHERE object = old.id;
        DELETE FROM scenes WHERE object = old.id;
    END;

    -- Retention never touches the next two tables.
    CREATE TABLE crossings (
        period INTEGER NOT NULL, camera TEXT NOT NULL, line TEXT NOT NULL, label TEXT NOT NULL,
        direction TEXT NOT NULL, count INTEGER NOT NULL, UNIQUE (period, camera, line, label, direction)
    );
    INSERT OR IGNORE INTO crossings {_CROSSINGS_FROM_1};

    -- Every camera, label, zone and rule that an event has named.
    CREATE TABLE names (kind TEXT NOT NULL, name TEXT NOT NULL, UNIQUE (kind, name));
    INSERT OR IGNORE INTO names {_NAMES_FROM_1};

    -- At most one row: see `retention.ClockState`.
    CREATE TABLE clock (last_seen REAL NOT NULL, jump_s REAL NOT NULL, wait_s REAL NOT NULL);
    INSERT INTO clock SELECT time, 0, 0 FROM events ORDER BY seq DESC LIMIT 1
"""
_EVENTS_1_AS_2 = f"""
    CREATE TEMP VIEW object_summaries AS {_SUMMARIES_FROM_1};
    CREATE TEMP VIEW crossings AS {_CROSSINGS_FROM_1};
    CREATE TEMP VIEW names AS {_NAMES_FROM_1};
    CREATE TEMP TABLE {_SCENES}
"""

# From here on, columns hold the ids of cameras, zones and lines, which are the names that they had so far.
# Retention touches none of these tables but `alert_images`.
_ADDED_IN_3 = [
    """
    -- See `coverage.py`. Of the time before this table, it is not known whether a camera was watched.
    CREATE TABLE coverage (
        camera TEXT NOT NULL, since REAL NOT NULL, state TEXT NOT NULL, until REAL NOT NULL,
        UNIQUE (camera, since, state)
    );
    INSERT INTO coverage SELECT name, 0, 'unknown', (julianday('now') - 2440587.5) * 86400
    FROM names WHERE kind = 'camera'
    """,
    """
    -- See `zones.py`. `dwells` has the seconds of each visit that began in that quarter of an hour.
    CREATE TABLE zone_figures (
        period INTEGER NOT NULL, camera TEXT NOT NULL, zone TEXT NOT NULL, label TEXT NOT NULL,
        peak INTEGER NOT NULL, dwells BLOB NOT NULL, UNIQUE (period, camera, zone, label)
    );
    -- `inside_since` is null while the object is outside. `dwell` is as of `updated`.
    CREATE TABLE open_visits (
        object INTEGER NOT NULL, camera TEXT NOT NULL, zone TEXT NOT NULL, label TEXT NOT NULL,
        entered REAL NOT NULL, inside_since REAL, dwell REAL NOT NULL, updated REAL NOT NULL,
        UNIQUE (object, zone)
    );
    -- See `heat.py`.
    CREATE TABLE heat (
        period INTEGER NOT NULL, camera TEXT NOT NULL, label TEXT NOT NULL, cells BLOB NOT NULL,
        UNIQUE (period, camera, label)
    )
    """,
    """
    -- The picture of the moment at which rules fired, which goes with the last of their alerts, `seq`.
    CREATE TABLE alert_images (moment TEXT NOT NULL UNIQUE, seq INTEGER NOT NULL, jpeg BLOB NOT NULL);
    CREATE INDEX alert_image_sizes ON alert_images (seq, length(jpeg))
    """,
    "CREATE TABLE kept (id INTEGER PRIMARY KEY)",
    """
    -- See `visits.py`. `rules` are those that had fired for the object when the user saw it.
    CREATE TABLE seen (object INTEGER PRIMARY KEY, rules TEXT);
    CREATE TRIGGER seen_removed AFTER DELETE ON objects BEGIN DELETE FROM seen WHERE object = old.id; END
    """,
]
_EVENTS_3 = ";".join(_ADDED_IN_3)
_EVENTS_2_AS_3 = ";".join(
    statement.replace("CREATE TABLE", "CREATE TEMP TABLE")
    for statement in re.findall(r"(?:CREATE TABLE|INSERT INTO coverage) [^;]*", _EVENTS_3)
)

_MARKS_1 = """
    CREATE TABLE marks (
        id INTEGER PRIMARY KEY, source TEXT NOT NULL, is_right INTEGER NOT NULL, body TEXT NOT NULL
    );
    CREATE TABLE pictures (
        number INTEGER PRIMARY KEY, object INTEGER NOT NULL, box TEXT NOT NULL, jpeg BLOB NOT NULL
    );
    CREATE INDEX pictures_by_object ON pictures (object)
"""
_MARKS_2 = f"CREATE TABLE {_SCENES}"
_MARKS_1_AS_2 = f"CREATE TEMP TABLE {_SCENES}"


def events_database(state_dir: Path) -> Database:
    remedy = "start or restart the daemon, which sets the file aside and keeps what is readable"
    views = {1: f"{_EVENTS_1_AS_2}; {_EVENTS_2_AS_3}", 2: _EVENTS_2_AS_3}
    return Database(state_dir / "events.db", [_EVENTS_1, _EVENTS_2, _EVENTS_3], views, remedy)


def prepare_crossings(db: sqlite3.Connection) -> None:
    """For many queries of `crossings`: as a view of layout 1, each would read the whole log."""
    if db.execute("SELECT 1 FROM sqlite_temp_master WHERE name = 'crossings'").fetchone():
        db.execute("DROP VIEW temp.crossings")
        db.execute(f"CREATE TEMP TABLE crossings AS {_CROSSINGS_FROM_1}")
        db.execute("CREATE INDEX temp.crossings_by_period ON crossings (period)")


def reconcile_objects(db: sqlite3.Connection) -> None:
    """After rows were lost: give each object its summary, and remove what belongs to no object."""
    db.execute(f"INSERT OR IGNORE INTO object_summaries {_SUMMARIES_FROM_1}")
    for table, column in ("object_summaries", "id"), ("pictures", "object"), ("scenes", "object"):
        db.execute(f"DELETE FROM {table} WHERE {column} NOT IN (SELECT id FROM objects)")
    db.execute("DELETE FROM open_visits WHERE object NOT IN (SELECT id FROM objects WHERE open)")


def marks_database(state_dir: Path) -> Database:
    remedy = "restore it from a backup, or move it away to go on without the marks made so far"
    return Database(state_dir / "marks.db", [_MARKS_1, _MARKS_2], {1: _MARKS_1_AS_2}, remedy)
