"""`sightd demo`: the real daemon on the bundled video, with an alert rule, clips and a real subscriber."""

import asyncio
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import zmq
import zmq.asyncio

from sightd.daemon.app import Daemon
from sightd.daemon.cli.ephemeral import ANY_PORT, temporary_daemon
from sightd.daemon.cli.event_format import describe
from sightd.daemon.clips.export import export_clip
from sightd.daemon.clips.library import ClipLibrary
from sightd.daemon.commands import annotate
from sightd.daemon.events.types import ObjectEvent
from sightd.daemon.workers.protocol import View
from sightd.pipeline.stream.types import TrackedDetection

VIDEO = Path(__file__).parents[1] / "assets/demo.mp4"
POLL_INTERVAL_MS = 200
CLIP_MARGIN_S = 2
CLIP_WRITE_DELAY_S = 1


def _settings(web: bool) -> dict[str, Any]:
    junction = [[0.3, 0.3], [0.8, 0.3], [0.8, 0.62], [0.3, 0.62]]
    camera = {
        "source": str(VIDEO),
        "loop": web,
        "zones": {"junction": junction},
        "lines": {"road": [[0.62, 0.15], [0.62, 0.75]]},
    }
    return {
        "cameras": {"demo": camera},
        "alerts": {"junction": {"zones": ["junction"], "cooldown": 10}},
        "clips": {"before": CLIP_MARGIN_S, "after": CLIP_MARGIN_S, "retention_gb": 0.2},
        "web": ANY_PORT if web else None,
    }


async def run_demo(web: bool) -> None:
    print("Watching a video of PETS 2009 (University of Reading) as if it were a camera.", flush=True)
    with temporary_daemon(_settings(web)) as daemon:
        subscriber = _DemoSubscriber(daemon)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(subscriber.print_events())
            if web:
                tasks.create_task(subscriber.save_clip_when_recorded())
            await daemon.run()
            subscriber.daemon_has_stopped = True
        subscriber.print_summary()


class _DemoSubscriber:
    def __init__(self, daemon: Daemon) -> None:
        self.daemon_has_stopped = False
        self._daemon = daemon
        self._people = 0
        self._first_ended: asyncio.Future[ObjectEvent] = asyncio.get_running_loop().create_future()
        self._busiest: View | None = None

    async def print_events(self) -> None:
        await self._daemon.listening.wait()
        with zmq.asyncio.Context() as context, context.socket(zmq.SUB) as socket:
            for topic in "camera/", "object/", "alert/", "frame/":
                socket.subscribe(topic)
            socket.connect(self._daemon.addresses["events"])
            while (has_event := await socket.poll(POLL_INTERVAL_MS)) or not self.daemon_has_stopped:
                if has_event:
                    _, body = await socket.recv_multipart()
                    await self._on_event(json.loads(body))

    async def save_clip_when_recorded(self) -> None:
        await self._first_ended
        await asyncio.sleep(CLIP_MARGIN_S + CLIP_WRITE_DELAY_S)
        await asyncio.to_thread(self._save_clip)

    def print_summary(self) -> None:
        status = self._daemon.cameras["demo"].status()
        frames, latency = status["frames"], status["latency_ms"]
        print(f"\n{self._people} people in {frames['processed']} frames; {frames['dropped']} frames dropped.")
        print(f"From a frame's arrival to its event: median {latency['p50']} ms, p99 {latency['p99']} ms.")
        if self._first_ended.done():
            self._save_clip()
        if self._busiest:
            self._save_annotated(self._busiest)

    async def _on_event(self, event: Any) -> None:
        if event["type"] == "frame":
            await self._keep_view_if_busiest(event["detections"])
            return
        print(describe(event), flush=True)
        if event["type"] == "new":
            self._people += 1
        if event["type"] == "end" and not self._first_ended.done():
            self._first_ended.set_result(event)

    async def _keep_view_if_busiest(self, detections: Sequence[TrackedDetection]) -> None:
        if _count_tracked(detections) > _count_tracked(self._busiest.detections if self._busiest else ()):
            self._busiest = await self._daemon.cameras["demo"].view() or self._busiest

    def _save_clip(self) -> None:
        event = self._first_ended.result()
        if clip := ClipLibrary(self._daemon.config.state_dir).for_object(event):
            saved = export_clip(clip, _temporary_file(".mp4"))
            print(f"Clip of {event['label']} {event['id']}, {saved.duration:.0f} s: {saved.path}", flush=True)

    def _save_annotated(self, view: View) -> None:
        path = _temporary_file(".jpg")
        path.write_bytes(annotate(view, self._daemon.config.cameras["demo"], ".jpg"))
        print(f"Annotated image: {path}", flush=True)


def _count_tracked(detections: Sequence[TrackedDetection]) -> int:
    return sum("track" in detection for detection in detections)


def _temporary_file(suffix: str) -> Path:
    """It is kept, for the user to open."""
    descriptor, path = tempfile.mkstemp(suffix, "sightd-demo-")
    os.close(descriptor)
    return Path(path)
