"""The tamper detector on real camera scenes: looped as they are, with harmless changes, and tampered with."""

import json
import statistics
import time
from collections import Counter, defaultdict
from zlib import crc32

import cv2
import numpy as np

from sightd.pipeline.tamper.detector import TamperDetector
from sightd.pipeline.video import read_video
from tests.benchmarks.harness import table
from tests.support.tampering import HARMLESS, TAMPERING, dusk, with_caption

TUNED_FOLDS = 2
WIDTH = 320
LOOPED_S, LEAD_IN_S, CHANGE_S, DUSK_S, AFTER_S = 180, 10, 44, 330, 10
INTERVAL_S = 1.7
"""Between the pictures of a simulated case; `DUSK_INTERVAL_S` for dusk. Looped clips get one a second."""
DUSK_INTERVAL_S = 5


def run(bench):
    cv2.setNumThreads(1)
    folder = bench.data / "cameras"
    folds = json.loads((folder / "folds.json").read_text())
    parts = {"Tuning": sum(folds[:TUNED_FOLDS], []), "Other": sum(folds[TUNED_FOLDS:], [])}  # noqa: RUF017
    tallies, costs = defaultdict(Counter), []
    for part, names in parts.items():
        for name in names[:: 8 if bench.quick else 1]:
            clip = Clip(folder / name)
            alarms, seconds = watch(clip, LOOPED_S)
            tallies["looped", part].update(clips=1, alarms=bool(alarms))
            costs.append(seconds / LOOPED_S)
            for change in (*HARMLESS, *TAMPERING):
                tallies[change.__name__, part].update(simulate(clip, change, name))

    def cells(case, *keys):
        return [
            f"{tallies[case, part][key]} of {tallies[case, part]['clips']}" for key in keys for part in parts
        ]

    harmless = ["looped", *(change.__name__ for change in HARMLESS)]
    rows = [[case.replace("_", " "), *cells(case, "alarms")] for case in harmless]
    table("False alarms", ["Case", "Tuning clips", "Other clips"], rows)
    for part in parts:
        tallies["all", part] = sum((tallies[change.__name__, part] for change in TAMPERING), Counter())
    cases = [*(change.__name__ for change in TAMPERING), "all"]
    rows = [[case.replace("_", " "), *cells(case, "alarms", "named", "cleared")] for case in cases]
    figures = ("Found", "Rightly named", "Cleared")
    table("Tampering", ["Case", *(f"{figure}, {part.lower()}" for figure in figures for part in parts)], rows)
    print(f"\nA picture costs the detector {1e3 * statistics.median(costs):.2f} ms of CPU.")


class Clip:
    """A video that repeats, at about the size at which the daemon looks at it."""

    def __init__(self, path):
        frames = [(frame.time, frame) for frame in read_video(path) if frame.number % 5 == 0]
        self._times = [moment for moment, _ in frames]
        self._pictures = [
            cv2.cvtColor(frame.colour(max(round(frame.size[0] / WIDTH), 1)), cv2.COLOR_BGR2GRAY)
            for _, frame in frames
        ]
        self.shape = self._pictures[0].shape

    def at(self, seconds):
        return self._pictures[np.searchsorted(self._times, seconds % (self._times[-1] + 0.5), "right") - 1]


def simulate(clip, change, name):
    """A lead-in, the change, and the scene as it was, all under a caption."""
    alter = change(np.random.default_rng(crc32(f"{name} {change.__name__}".encode())), clip.shape)
    length, interval = (DUSK_S, DUSK_INTERVAL_S) if change is dusk else (CHANGE_S, INTERVAL_S)

    def altered(picture, seconds):
        is_changed = 0 <= seconds - LEAD_IN_S < length
        return with_caption(alter(picture, seconds - LEAD_IN_S) if is_changed else picture, seconds)

    states, _ = watch(clip, LEAD_IN_S + length + AFTER_S, interval, altered)
    is_named = states[:1] == [TAMPERING.get(change)]
    return Counter(
        clips=1, alarms=int(bool(states)), named=int(is_named), cleared=int(states[1:] == ["clear"])
    )


def watch(clip, length, interval=1, alter=lambda picture, _: picture):
    """The states that it reports, with a keyframe each second, and the CPU seconds that it takes."""
    detector, states, cost = TamperDetector(), [], 0
    for seconds in np.arange(0, length, interval).tolist():
        jpeg = cv2.imencode(".jpg", alter(clip.at(seconds), seconds), [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
        grey, started = cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), time.thread_time()
        if change := detector.update(grey, seconds, int(seconds)):
            states.append(change.state)
        cost += time.thread_time() - started
    return states, cost
