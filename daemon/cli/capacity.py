"""`sightd bench`: what one camera costs the real daemon, and so how many of them this machine can carry."""

import asyncio
import math
import sys
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

from sightd.daemon.app import Daemon
from sightd.daemon.cli.ephemeral import temporary_daemon
from sightd.daemon.limits import MAX_CAMERAS
from sightd.daemon.metrics import OUTCOMES
from sightd.models.errors import SightdError
from sightd.pipeline.threads import CORES

SETTLING_S = 4
"""A new camera costs more at first, while its whole frame is searched."""
USABLE_FRACTION = 0.8
"""Of a core. Frames arrive unevenly, and above this load they begin to queue."""


async def measure(camera: dict[str, Any], seconds: float) -> dict[str, Any]:
    """`camera` is its table of a config. Every frame is decoded, as at a busy time. The report is JSON."""
    with temporary_daemon({"cameras": {"bench": camera | {"loop": True, "idle_interval": 0}}}) as daemon:
        async with asyncio.TaskGroup() as tasks:
            running = tasks.create_task(daemon.run())
            await daemon.listening.wait()
            while not _camera_status(daemon)["frames"]["processed"]:
                await asyncio.sleep(0.1)
            print(f"Measuring for {SETTLING_S + seconds:g} s...", file=sys.stderr)
            await asyncio.sleep(SETTLING_S)
            before = _totals(daemon)
            await asyncio.sleep(seconds)
            spent = Counter(_totals(daemon))
            spent.subtract(before)
            status = _camera_status(daemon)
            running.cancel()
    description = {key: status[key] for key in ("source", "size", "labels", "network")}
    return description | estimate_capacity(spent, _working_stages(daemon.metrics.stages), CORES)


def estimate_capacity(spent: Counter[str], stages: Iterable[str], cores: int) -> dict[str, Any]:
    """`spent` is the change in `_totals` over the measurement."""
    frames = sum(spent[outcome] for outcome in OUTCOMES)
    if not spent["processed"]:
        raise SightdError("no frame was processed in that time; give more --seconds")
    # A camera that is too much for one worker would cost more if none of its frames were dropped.
    demand = (frames - spent["skipped"]) / spent["processed"]
    load = (spent["main"] + demand * spent["workers"]) / spent["seconds"]
    limits = {
        "cores": USABLE_FRACTION * cores / load,
        "main process": USABLE_FRACTION * spent["seconds"] / spent["main"],  # its threads share one lock
        "cameras": MAX_CAMERAS,
    }
    limit = min(limits, key=limits.__getitem__)
    cpu_s = spent["main"] + spent["workers"]
    by_stage = {stage: spent[stage] for stage in stages}
    by_stage["other"] = max(cpu_s - sum(by_stage.values()), 0)
    return {
        "fps": round(frames / spent["seconds"], 1),
        "dropped": round(1 - 1 / demand, 3),
        "ms_a_frame": {stage: round(1000 * taken / frames, 3) for stage, taken in by_stage.items()},
        # Stages are timed by the wall clock, so they include the time given to other programs.
        "disturbed": sum(by_stage.values()) > 1.1 * cpu_s,
        "cores_a_camera": round(load, 4),
        "ratio_to_decoding": round(load * spent["seconds"] / spent["decode"], 2),
        "cores": cores,
        "cameras": math.floor(limits[limit]),
        "limit": limit,
    }


def _working_stages(stages: Iterable[str]) -> list[str]:
    """Those that take CPU time, in the order in which a frame passes them."""
    last = ["track", "publish"]
    return [stage for stage in stages if stage not in ("queue", *last)] + last


def _camera_status(daemon: Daemon) -> dict[str, Any]:
    (status,) = daemon.cameras.status()
    if status["reconnects"] or status["state"] in ("offline", "ended"):
        raise SightdError(f"{status['source']}: {status['reason'] or 'the stream broke off'}")
    return status


def _totals(daemon: Daemon) -> dict[str, Any]:
    """So far: frames by outcome, and seconds by stage and by process."""
    read = daemon.metrics.registry.get_sample_value
    return {
        **_camera_status(daemon)["frames"],
        **{stage: read("sightd_stage_seconds_sum", {"stage": stage}) for stage in daemon.metrics.stages},
        "workers": read("sightd_process_cpu_seconds_total", {"process": "workers"}),
        "main": time.process_time(),
        "seconds": time.monotonic(),
    }
