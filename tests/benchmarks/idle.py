"""Whether idle decoding loses anybody: a worker's own loop on the camera scenes, with and without it.

Each clip gets a still lead-in, and a keyframe each second. The lead-ins differ in length, so that clips start
at any moment between two keyframes. A second encoding shows how much the results vary by themselves.
"""

import json
import runpy
from collections import Counter
from itertools import chain, repeat
from unittest.mock import patch

import av
import cv2
import numpy as np

from sightd.daemon.cameras.setup import DEFAULT_IDLE_INTERVAL_S
from sightd.pipeline.stream.scene import Scene
from tests.benchmarks.harness import table
from tests.support.worker_rig import Rig, packets_of

LEAD_IN_S = 6
LINES = {"across": [[0, 0.6], [1, 0.6]], "down": [[0.5, 0], [0.5, 1]]}
RUNS = {
    "Every frame": (22, 0),
    "Every frame, another encoding": (23, 0),
    "Idle decoding": (22, DEFAULT_IDLE_INTERVAL_S),
}
"""x264's quality setting, and `idle_interval`."""


def run(bench):
    built_in(bench)
    network(bench)


def built_in(bench):
    compare(bench, "built in", "none")


def network(bench):
    compare(bench, "with the network", str(bench.shared / "peers/yolox_nano.onnx"))


def encode(source, target, quality, phase):
    """Returns how many frames the lead-in has."""
    with av.open(source) as original:
        rate = round(original.streams.video[0].average_rate)
        lead_in = LEAD_IN_S * rate + phase % rate
        if target.exists():
            return lead_in
        pictures = original.decode(video=0)
        first = next(pictures)
        options = {"preset": "superfast", "crf": str(quality), "bf": "0", "g": str(rate), "sc_threshold": "0"}
        with av.open(unfinished := target.with_suffix(".part"), "w", "mp4") as output:
            stream = output.add_stream("libx264", rate, options, width=first.width, height=first.height)
            stream.codec_context.thread_count = 1
            for number, picture in enumerate(chain(repeat(first, lead_in + 1), pictures)):
                picture.pts, picture.time_base, picture.pict_type = number, 1 / stream.codec_context.rate, 0
                output.mux(stream.encode(picture))
            output.mux(stream.encode())
    unfinished.rename(target)
    return lead_in


def compare(bench, title, network):
    cv2.setNumThreads(1)
    folder, cache = bench.data / "cameras", bench.cache / "idle"
    cache.mkdir(parents=True, exist_ok=True)
    labels = json.loads((folder / "labels.json").read_text())
    labels = dict(list(labels.items())[:: 8 if bench.quick else 1])
    lines, counts = {name: [] for name in RUNS}, {name: Counter() for name in RUNS}
    per_clip = {name: {} for name in RUNS}
    for phase, clip in enumerate(labels):
        for name, (quality, idle_interval) in RUNS.items():
            video = cache / f"{quality}-{phase}-{clip}"
            lead_in, packets = encode(folder / clip, video, quality, phase), packets_of(video)
            with patch.object(Scene, "spend"):  # as in `sightd detect`, so that load doesn't change results
                rig = Rig(("person",), network, idle_interval, lines=LINES).play(packets)
            frames = [report.frame for report in rig.reports if report.frame]
            lines[name] += [
                {"source": clip, "frame": each.number - lead_in, "ms": 0, "detections": each.detections}
                for each in frames
            ]
            lines[name] += [{"source": clip, "frame": -1, "ms": 0, "detections": []}] * 100
            per_clip[name][clip] = outcome = summarise(rig)
            counts[name].update(outcome["counts"], packets=len(packets), decoded=rig.decoded_packets)
    score = runpy.run_path(str(bench.shared / "score_cameras.py"))["score"]
    reference, rows = per_clip["Every frame"], []
    for name, total in counts.items():
        figures, _ = score(labels, lines[name])
        own = per_clip[name]
        both = [clip for clip in labels if own[clip]["first"] and reference[clip]["first"]]
        delays = [own[clip]["first"] - reference[clip]["first"] for clip in both]
        rows.append(
            [
                name,
                *(f"{figures['person'][key]:.3f}" for key in ("noticed", "f1")),
                figures["false_people"],
                total["objects"],
                total["crossings"],
                sum(own[clip]["counts"] != reference[clip]["counts"] for clip in labels),
                sum(bool(reference[clip]["first"]) and not own[clip]["first"] for clip in labels),
                f"{np.median(delays):.1f} s, {sum(delay > 1.001 for delay in delays)} of {len(delays)}",
                f"{total['decoded'] / total['packets']:.0%}",
            ]
        )
    header = ["", "Noticed", "F1", "False people", "Objects", "Crossings", "Clips that differ"]
    header += ["Clips that lose all objects", "First object: median delay, and over 1 s", "Packets decoded"]
    table(f"Idle decoding on {len(labels)} camera scenes, {title}", header, rows)
    (cache / f"{title}.json").write_text(json.dumps(per_clip))


def summarise(rig):
    """Objects and crossings, and when the first object was reported, by the arrival of packets."""
    counts = {
        "objects": sum(change.type == "new" for change in rig.changes),
        "crossings": sum(len(change.state["crossed"]) for change in rig.changes),
    }
    starts = (at for at, message in zip(rig.sent_at, rig.messages, strict=True) if message.changes)
    return {"counts": counts, "first": next(starts, None)}
