"""The page: what live video costs the daemon, and how quickly it searches a large event log."""

import asyncio
import time
from contextlib import ExitStack, closing
from statistics import median, quantiles
from urllib.parse import urlencode

import aiohttp
import psutil

from sightd.daemon.events.protocol import alert_event
from sightd.daemon.events.store import EventStore, PendingEvent
from tests.benchmarks.harness import spread, table
from tests.support.event_bus import object_event
from tests.support.page_client import fetch, link_of
from tests.support.servers import DEMO_CLIP, DaemonProcess, Subscriber

CLIP_S = 10
DAY_S = 86400
CAMERAS = 32
LOG_DAYS = 7
EVENT_TYPES = ("new", "update", "update", "end")
OBJECTS_PER_WRITE = 2500
REPEATS = 5


def run(bench):
    live_cost(bench)
    search_times(bench)


def live_cost(bench):
    """Three daemons play the demo clip side by side."""
    page = ["--web", "127.0.0.1:0"]
    options = {"No page": [], "A page whose browser has left": page, "One browser": page}
    with ExitStack() as stack:
        daemons = [
            stack.enter_context(DaemonProcess(bench.scratch / f"page-{number}", DEMO_CLIP, "--loop", *more))
            for number, more in enumerate(options.values())
        ]
        for daemon in daemons:
            start_detecting(daemon)
        _, abandoned, watched = daemons
        for daemon in abandoned, watched:
            asyncio.run(browse(link_of(daemon), 1))
        rounds = []
        rates = []
        for _ in range(bench.rounds):
            before = cpu_seconds(daemons)
            rates.append(asyncio.run(browse(link_of(watched), CLIP_S)))
            rounds.append([100 * (b - a) / CLIP_S for a, b in zip(before, cpu_seconds(daemons), strict=True)])
    rows = [
        [
            name,
            spread([percents[number] for percents in rounds], "%", 1),
            spread([percents[number] - percents[0] for percents in rounds], "%", 1) if number else "",
        ]
        for number, name in enumerate(options)
    ]
    rows[-1][0] += f", {min(rates):.0f} images per second"
    table("The live page, on the demo clip", ["", "Main process, of a core", "Added by the page"], rows)


def start_detecting(daemon):
    with Subscriber(daemon.start().events, "frame/") as subscriber:
        subscriber.wait_for(timeout=180, type="frame")


async def browse(link, seconds):
    """Request what the Live view requests, as often as it does. Returns the images per second."""
    end = time.monotonic() + seconds
    images = 0
    link += "api/v1/"

    async def poll(path, pause):
        while time.monotonic() + pause < end:
            await (await session.get(link + path, raise_for_status=True)).read()
            await asyncio.sleep(pause)

    async with aiohttp.ClientSession() as session, session.ws_connect(f"{link}cameras/cam1/live") as stream:
        polls = asyncio.gather(poll("status", 1), poll("objects?limit=12", 2))
        while time.monotonic() < end:
            await stream.send_json({"width": 1000})
            images += bool(await stream.receive_bytes())
        await polls
    return images / seconds


def cpu_seconds(daemons):
    return [sum(psutil.Process(daemon.pid).cpu_times()[:2]) for daemon in daemons]


def search_times(bench):
    """The daemon plays the demo clip meanwhile, to show whether searches delay detection."""
    event_count = 100_000 if bench.quick else 1_000_000
    options = [DEMO_CLIP, "--loop", "--web", "127.0.0.1:0"]
    config = "events.retention_gb = 10"
    with DaemonProcess(bench.scratch / "page-search", *options, config=config) as daemon:
        daemon.state_dir.mkdir()
        fill_log(daemon.state_dir, event_count // len(EVENT_TYPES))
        start_detecting(daemon)
        urls = {name: f"{link_of(daemon)}api/v1/{path}" for name, path in searches().items()}
        rows = []
        for name, url in urls.items():
            times = [milliseconds_for(url) for _ in range(REPEATS)]
            rows.append([name, f"{median(times):.0f} ms", f"{max(times):.0f} ms"])
        table(
            f"The page's searches of {event_count:,} events from {CAMERAS} cameras",
            ["", "Median", "Slowest"],
            rows,
        )
        rows = [
            ["No requests", *asyncio.run(detection_latency(daemon, []))],
            ["These searches, without a pause", *asyncio.run(detection_latency(daemon, list(urls.values())))],
        ]
        table("From decoded frame to subscriber, meanwhile", ["", "Median", "p99", "Frames"], rows)


def fill_log(state_dir, object_count):
    start = time.time() - LOG_DAYS * DAY_S
    step_s = (LOG_DAYS * DAY_S - 60) / object_count
    with closing(EventStore(state_dir)) as store:
        for first in range(1, object_count + 1, OBJECTS_PER_WRITE):
            object_ids = range(first, first + OBJECTS_PER_WRITE)
            store.append(
                PendingEvent(event) for n in object_ids for event in events_of(n, start + n * step_s)
            )


def events_of(object_id, start):
    camera = f"cam{object_id % CAMERAS + 1}"
    label = "person" if object_id % 7 else "car"
    zones = ["rare"] if object_id % 10_001 == 0 else ["drive"] * (object_id % 3 == 0)
    events = [
        object_event(kind, object_id, camera, start + 5 * step, start_time=start, label=label, zones=zones)
        for step, kind in enumerate(EVENT_TYPES)
    ]
    if object_id % 5 == 0:
        events[-1]["crossed"] = [{"line": "door", "direction": "in", "count": 1}]
    if object_id % 1001 == 0:
        events.append(alert_event("night", camera, events[-1]["time"], "A person", events[-1]))
    return events


def searches():
    now = time.time()
    day = {"since": now - 2 * DAY_S, "until": now - DAY_S}
    oldest_hour = {"since": now - LOG_DAYS * DAY_S, "until": now - LOG_DAYS * DAY_S + 3600}
    lists = {
        "List: newest": {},
        "List: camera and label": {"camera": "cam7", "label": "car"},
        "List: a rare zone": {"zone": "rare"},
        "List: alerts": {"alert": "*"},
        "List: unmarked": {"mark": "none"},
        "List: the oldest hour": oldest_hour,
        "List: nothing matches": {"label": "dog"},
    }
    return {name: f"objects?{urlencode(query | {'limit': 49})}" for name, query in lists.items()} | {
        "A day's timeline": f"timeline?{urlencode(day)}&bin_s=600",
        "A day's timeline, of one zone": f"timeline?{urlencode(day)}&bin_s=600&zone=drive",
        "A day's visits": f"visits?{urlencode(day)}&limit=36",
        "New visits, with none seen": "visits?new=true&limit=36",
        "A day's counts by hour": f"counts?{urlencode(day)}&by=hour",
    }


def milliseconds_for(url):
    started_at = time.perf_counter()
    fetch(url).json()
    return 1000 * (time.perf_counter() - started_at)


async def detection_latency(daemon, urls):
    """Over one pass of the clip, while the URLs are requested in turn."""
    end = time.monotonic() + CLIP_S

    def measure():
        with Subscriber(daemon.events, "frame/") as subscriber:
            events = iter(lambda: time.monotonic() < end and subscriber.receive(1), False)
            return [1000 * (time.time() - event["time"]) for event in events if event]

    measuring = asyncio.create_task(asyncio.to_thread(measure))
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        while urls and time.monotonic() < end:
            for url in urls:
                await (await session.get(url)).read()
    latencies = await measuring
    p99 = quantiles(latencies, n=100, method="inclusive")[-1]
    return f"{median(latencies):.1f} ms", f"{p99:.1f} ms", str(len(latencies))
