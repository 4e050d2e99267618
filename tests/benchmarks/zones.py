"""Zone figures: querying a year of a busy shop, and the visits and dwell found in the indoor clip."""

import time
from collections import Counter
from contextlib import closing

import numpy as np

from recipes.tracker_samples import INDOOR_VISITS
from sightd.daemon.events.counts import read_counts
from sightd.daemon.events.coverage import Interval, save_intervals
from sightd.daemon.events.heat import COLUMNS, HOUR_S, ROWS, add_heat, read_heat
from sightd.daemon.events.layout import COUNT_PERIOD_S
from sightd.daemon.events.protocol import header
from sightd.daemon.events.retention import DAY_S
from sightd.daemon.events.store import EventStore, PendingEvent
from sightd.daemon.events.zones import DWELL_TYPE, read_zones
from tests.benchmarks.harness import SIGHTD, execute, json_lines, spread, table

ZONES = ("entrance", "aisle", "till", "window")
OPEN_HOURS = range(8, 20)
VISITS_PER_QUARTER = 42
"""Of each zone, which makes about 2,000 a day."""
INDOOR_FPS = 10


def fill(folder, days):
    """Straight into the tables of figures: these outlast their events. Each day has a short outage."""
    random, first_day = np.random.default_rng(0), (int(time.time()) // DAY_S - days) * DAY_S
    visits = 0
    with closing(EventStore(folder)) as store, store.db as db:
        for day in range(first_day, first_day + days * DAY_S, DAY_S):
            save_intervals(db, "shop", [Interval(day + 60, day + DAY_S, "watched")])
            for hour in (day + HOUR_S * each for each in OPEN_HOURS):
                cells = Counter(random.integers(ROWS * COLUMNS // 2, size=2000).tolist())
                add_heat(db, {(hour, "shop", "person"): cells})
                for quarter in range(hour, hour + HOUR_S, COUNT_PERIOD_S):
                    for zone in ZONES:
                        dwells = random.exponential(60, random.poisson(VISITS_PER_QUARTER)).astype(DWELL_TYPE)
                        visits += len(dwells)
                        row = [quarter, zone, dwells.tobytes()]
                        db.execute("INSERT INTO zone_figures VALUES (?, 'shop', ?, 'person', 5, ?)", row)
                    for way in "in", "out":
                        db.execute(
                            "INSERT INTO crossings VALUES (?, 'shop', 'door', 'person', ?, 42)",
                            [quarter, way],
                        )
    return visits


def cpu_ms(function):
    started = time.process_time()
    function()
    return 1000 * (time.process_time() - started)


def time_queries(bench):
    days, folder = 30 if bench.quick else 365, bench.scratch / "shop"
    folder.mkdir()
    visits = fill(folder, days)
    queries = {f"Zones by {by}": lambda by=by: read_zones(folder, by) for by in ("week", "day", "hour")}
    queries["Counts by week"] = lambda: read_counts(folder, "week")
    queries["The heat map"] = lambda: read_heat(folder, "shop", "person", 0, time.time())
    results = bench.race({name: lambda name=name: cpu_ms(queries[name]) for name in queries})
    rows = [[name, spread(runs, " ms")] for name, runs in results.items()]
    for by in "day", "hour":
        runs = [
            execute(*SIGHTD, "zones", "--by", by, "--state-dir", folder).seconds for _ in range(bench.rounds)
        ]
        rows.append([f"`sightd zones --by {by}`, wall time", spread(runs, " s")])
    size = (folder / "events.db").stat().st_size
    table(
        f"{days} days of a shop: {visits:,} visits to {len(ZONES)} zones ({size / 1e6:.0f} MB)",
        ["Work", "CPU time"],
        rows,
    )


def measure_indoor_clip(bench):
    """The zone is the whole picture, and each visit gets a day of its own, so that its dwell can be read."""
    folder = bench.scratch / "indoor"
    folder.mkdir()
    video = bench.data / "video/indoor-one-by-one.mp4"
    config = folder / "sightd.toml"
    config.write_text(f'[cameras.room]\nsource = "{video}"\nzones.room = [[0, 0], [1, 0], [1, 1], [0, 1]]\n')
    options = "--config", config, "--camera", "room", "--format", "events", "--network", "none"
    events = json_lines(*SIGHTD, "detect", video, *options)
    days = {object_id: day for day, object_id in enumerate(dict.fromkeys(each["id"] for each in events), 1)}
    with closing(EventStore(folder)) as store:
        for event in events:
            moment = days[event["id"]] * DAY_S + event["time"]
            store.append(
                [PendingEvent(event | header("room", moment) | {"end_time": event["end_time"] and moment})]
            )
    found = [row["longest_dwell"] for row in read_zones(folder) if row["visits"]]
    labelled = [(last - first + 1) / INDOOR_FPS for first, last in INDOOR_VISITS]
    rows = [
        [name, len(dwells), ", ".join(map(str, dwells))]
        for name, dwells in (("Labelled", labelled), ("Found", found))
    ]
    table("The indoor clip", ["", "Visits", "Dwell in seconds"], rows)


def run(bench):
    time_queries(bench)
    measure_indoor_clip(bench)
