"""Six visits over RTSP, as alerts, clips and a count; and delivery through an outage and a crash.

Unlike the other sections it also checks its results, and fails if one is wrong.
"""

import json
import time
import zlib

import cv2
import numpy as np

from recipes.tracker_samples import INDOOR_VISITS
from sightd.pipeline.video import read_video
from tests.benchmarks.harness import execute, spread, table
from tests.daemon.sinks.alerts.scenarios import (
    alerts_in_mails,
    is_outlined,
    outage_and_crash,
    snapshot_of,
    stored_events,
)
from tests.support.receivers import HttpReceiver, SmtpReceiver
from tests.support.servers import DaemonProcess, RtspServer

FPS = 10
BEFORE_S = 5
LEAD_IN_S = 5
OUTAGE_S = 60
THUMBNAIL = (96, 54)


def with_lead_in(video, folder):
    """Its empty first seconds are played three times, so that the daemon has time to connect."""
    opening, playlist, joined = folder / "opening.mp4", folder / "playlist.txt", folder / "visits.mp4"
    execute("ffmpeg", "-nostdin", "-i", video, "-an", "-frames:v", LEAD_IN_S * FPS, "-c", "copy", opening)
    playlist.write_text("".join(f"file '{path}'\n" for path in (opening, opening, video)))
    execute("ffmpeg", "-nostdin", "-f", "concat", "-safe", 0, "-i", playlist, "-an", "-c", "copy", joined)
    return joined


def thumbnail(grey):
    return cv2.resize(grey, THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)


def checksum(frame):
    return zlib.crc32(frame.luma.tobytes())


def watch_visits(video, frames, folder, receivers):
    """Play the video once through mediamtx. Returns the daemon, stopped."""
    webhook, ntfy, smtp = receivers
    with RtspServer(folder).start() as server:
        config = f"""
            [clips]
            [cameras.shop]
            source = "{server.url()}"
            lines.door = [[0.7, 0], [0.7, 1]]
            [alerts.visitor]
            labels = ["person"]
            cooldown = 0
            notify = ["{ntfy.ntfy_url}", "{smtp.url}"]
            webhook = "{webhook.url}"
        """
        with DaemonProcess(folder, config=config).start() as daemon:
            daemon.wait_until(lambda: daemon.ask("health").returncode == 0, "a worker", timeout=180)
            daemon.ask("pause", "shop")
            server.publish(with_lead_in(video, folder))
            # The video loops, and its first visit comes again after another lead-in.
            ends_at = time.monotonic() + frames / FPS + 4 * LEAD_IN_S
            daemon.ask("resume", "shop")
            time.sleep(ends_at - time.monotonic())
            daemon.stop()
    return daemon


def six_visits(bench):
    video, folder = bench.data / "video/indoor-one-by-one.mp4", bench.scratch / "visits"
    folder.mkdir()
    thumbnails, checksums = [], []
    for frame in read_video(video):
        thumbnails.append(thumbnail(cv2.cvtColor(frame.colour(), cv2.COLOR_BGR2GRAY)))
        checksums.append(checksum(frame))
    with HttpReceiver() as webhook, HttpReceiver() as ntfy, SmtpReceiver() as smtp:
        daemon = watch_visits(video, len(checksums), folder, (webhook, ntfy, smtp))

    rows, are_right = [], []
    for request, push in zip(webhook.requests, ntfy.requests, strict=True):
        payload = request.json
        image = snapshot_of(payload)
        differences = np.abs(np.array(thumbnails) - thumbnail(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)))
        shown = int(differences.mean(axis=(1, 2)).argmin())
        first, last = INDOOR_VISITS[min(len(rows), len(INDOOR_VISITS) - 1)]
        has_image = first <= shown <= last and is_outlined(image, payload["object"]["box"])

        clip = folder / f"visit-{len(rows) + 1}.mp4"
        daemon.ask("events", "clip", payload["object"]["id"], "--out", clip)
        recorded = set(map(checksum, read_video(clip)))
        missing = sum(each not in recorded for each in checksums[first - BEFORE_S * FPS : last + 1])

        delays = [each.received_at - payload["time"] for each in (request, push)]
        are_right.append(has_image and not missing and max(delays) < 1)
        rows.append([f"{first}-{last}", shown, *(spread([1000 * each], " ms") for each in delays), missing])
    header = ["Visit's frames", "Frame in the alert", "To the webhook", "To ntfy", "Frames not in the clip"]
    table("Six visits over RTSP; delays are from decoding the frame", header, rows)

    counts = {row["direction"]: row["count"] for row in totals(daemon)}
    alerts = stored_events(daemon, "alert")
    print(f"\n{len(alerts)} alerts, {len(smtp.messages)} e-mails; crossings of the line: {counts}")
    return all(are_right) and {len(rows), len(alerts), len(smtp.messages), max(counts.values())} == {6}


def totals(daemon):
    return map(json.loads, daemon.ask("counts", "--by", "day", "--json").stdout.splitlines())


def outage(bench):
    folder = bench.scratch / "outage"
    folder.mkdir()
    with RtspServer(folder).start() as server:
        server.publish()
        alerts, payloads, mails = outage_and_crash(folder, server.url(), OUTAGE_S)
    received = {payload["seq"] for payload in payloads}
    received |= {earlier["seq"] for payload in payloads for earlier in payload.get("backlog", ())}
    rows = [
        ["Webhook", len(alerts), len(received), len(payloads)],
        ["E-mail", len(alerts), alerts_in_mails(mails), len(mails)],
    ]
    title = f"Receivers down for {OUTAGE_S} s, and the daemon killed half way"
    table(title, ["Target", "Alerts fired", "Delivered", "Messages"], rows)
    return received == {alert["seq"] for alert in alerts} and alerts_in_mails(mails) == len(alerts)


def run(bench):
    failed = [check.__name__ for check in (six_visits, outage) if not check(bench)]
    assert not failed, f"wrong results in {failed}"
