"""The timeline with 16 cameras and 30 days of video, in Chromium.

Every segment is a link to one minute of 1080p at 4 Mbit/s, so its bytes come from the page cache.
"""

import os
import random
import shutil
import time
from contextlib import closing

import psutil
from playwright.sync_api import sync_playwright

from sightd.daemon.clips.history import HistoryWriter, Period
from sightd.daemon.clips.library import ClipLibrary, segment_name
from sightd.daemon.events.store import EventStore, PendingEvent
from tests.benchmarks.harness import execute, spread, table
from tests.support.clips import store_clip
from tests.support.event_bus import object_event
from tests.support.page_client import Api, link_of
from tests.support.servers import DaemonProcess, free_port, need

CAMERAS = [f"cam{number}" for number in range(16)]
DAY_S = 86_400
OBJECTS_PER_DAY = 100
"""For each camera."""
TRIALS = 12
ENCODING = "-t 6 -vf scale=1920:1080,fps=20 -c:v libx264 -preset veryfast -tune zerolatency -b:v 4M -g 40"
SEEK = """async ([camera, time]) => {
    const screen = document.querySelector(".screen");
    const until = (isMet) => new Promise(function poll(resolve) {
        isMet() ? resolve(performance.now()) : setTimeout(poll, 5, resolve);
    });
    const start = performance.now();
    location.hash = `#timeline?camera=${camera}&time=${time}`;
    await until(() => screen.dataset.state === "loading");
    const ends = await Promise.all([
        until(() => !document.querySelector(".load-state").textContent),
        until(() => screen.dataset.state === "video" && document.querySelector("video").readyState >= 2),
    ]);
    return ends.map((end) => end - start);
}"""


def run(bench):
    days = 3 if bench.quick else 30
    start = (time.time() // DAY_S - days) * DAY_S
    config = "clips = { retention_gb = 1e6, retention_days = 99, continuous_days = 99 }\n"
    config += "events.retention_days = 99\n"
    config += "".join(f'cameras.{name}.source = "rtsp://127.0.0.1:{free_port()}/"\n' for name in CAMERAS)
    options = "--web", "127.0.0.1:0", "--workers", 0
    with DaemonProcess(bench.scratch / "timeline", *options, config=config) as daemon:
        store_days(bench, daemon.state_dir, start, days)
        link = link_of(daemon.start())
        daemon.wait_until(lambda: daemon.metric("sightd_clips_bytes"), "the inventory", 600)
        process = psutil.Process(daemon.pid)
        start_up = f"{sum(process.cpu_times()[:2]):.1f} s, {process.memory_info().rss / 1e6:.0f} MB"
        draw = random.Random(0)
        moments = [(CAMERAS[trial], start + draw.uniform(0, days * DAY_S - 600)) for trial in range(TRIALS)]
        answers = [request_ms(Api(link), camera, moment // DAY_S * DAY_S) for camera, moment in moments]
        timelines, pictures, work = zip(*browse(link, moments), strict=True)
    rows = [
        ["The API's answer for a camera's day", spread(answers, " ms")],
        ["Another camera and day: its timeline is drawn", spread(timelines, " ms")],
        ["The same: its picture shows", spread(pictures, " ms")],
        ["The same: CPU time of the daemon and the browser together", spread(work, " ms")],
        ["The daemon's CPU time and memory once it has read the folder", start_up],
    ]
    table(
        f"The timeline: {len(CAMERAS) * days * 1440:,} segments, {TRIALS} seeks", ["Step", "Measured"], rows
    )


def store_days(bench, state_dir, start, days):
    part, minute = bench.scratch / "part.mp4", bench.scratch / "minute.mp4"
    source = bench.data / "video/pets09-s2l1.mp4"
    execute(need("ffmpeg"), "-v", "error", "-i", source, *ENCODING.split(), part)
    execute(need("ffmpeg"), "-v", "error", "-stream_loop", 9, "-i", part, "-c", "copy", minute)
    store_clip(bench.scratch / "one", "camera", minute, start)
    [segment] = ClipLibrary(bench.scratch / "one").segments("camera")
    library = ClipLibrary(state_dir)
    for camera in CAMERAS:
        copy = shutil.copy(
            segment.path, bench.scratch / f"{camera}.mp4"
        )  # a file can have only so many links
        for day in range(round(start), round(start) + days * DAY_S, DAY_S):
            folder = library.new_segment(camera, day).path.parent
            for at in range(day, day + DAY_S, 60):
                os.link(copy, f"{folder}/{segment_name(at, at + 60)}")
    times = [start + DAY_S * step / OBJECTS_PER_DAY for step in range(days * OBJECTS_PER_DAY)]
    seen = [(at, camera) for at in times for camera in CAMERAS]
    with closing(HistoryWriter(library.folder)) as history, closing(EventStore(state_dir)) as store:
        for camera in CAMERAS:
            history.add(camera, Period("always", None, start, start + days * DAY_S))
        store.append(
            PendingEvent(object_event("end", number, camera, at + 20, start_time=at))
            for number, (at, camera) in enumerate(seen, 1)
        )


def request_ms(api, camera, day):
    started_at = time.perf_counter()
    timeline = api.get(f"cameras/{camera}/timeline?since={day}&until={day + DAY_S}")
    assert timeline["video"] == [[day, day + DAY_S]]
    assert len(timeline["objects"]) == OBJECTS_PER_DAY
    return 1000 * (time.perf_counter() - started_at)


def browse(link, moments):
    with sync_playwright() as playwright:
        executable = shutil.which("chromium-headless-shell") or need("chromium")
        page = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"]).new_page()
        page.goto(f"{link}#timeline?camera={CAMERAS[-1]}&time={moments[0][1]}")
        page.locator(".screen[data-state=video]").wait_for()
        page.get_by_role("button", name="Pause").click()
        for moment in moments:
            time.sleep(1)  # the player fills its buffer
            before = cpu_ms()
            yield *page.evaluate(SEEK, list(moment)), cpu_ms() - before


def cpu_ms():
    return 1000 * sum(sum(each.cpu_times()[:2]) for each in psutil.Process().children(recursive=True))
