"""The shipped models on photos, beside their peers; several models at once; and two threads against one."""

import time
from functools import partial
from itertools import chain
from subprocess import DEVNULL, PIPE, Popen

from tests.benchmarks.harness import AVX2_ONLY, FIGURES, SIGHTD, detect, mean_ms, ratio, spread, table


def run(bench):
    people = bench.photos("inria/test", 100, "person", quick_count=20)
    faces = bench.photos("fddb/test", 40, "face")
    compare(bench, "person", people, ["opencv-hog", "opencv-hog-coarse", "yolox-nano"], "miss_rate")
    compare(bench, "face", faces, ["opencv-haar", "dlib-hog", "yunet"], "recall_at_0.1_fppi")
    several_models(bench, people)
    threads(bench, bench.photos("inria/test", 100, "person", quick_count=140))


def compare(bench, model, task, peers, figure):
    def ours(share, env=None):
        return detect(share, "--model", model, "--threshold", 0, env=env)

    contenders = {"sightd": ours, "sightd, AVX2 only": partial(ours, env=AVX2_ONLY)}
    results = bench.race(contenders | {peer: partial(bench.peer, peer) for peer in peers}, task)
    times = {name: list(map(mean_ms, runs)) for name, runs in results.items()}
    rows = []
    for name, runs in results.items():
        scores = bench.score(task, list(chain(*runs)))
        ratios = [ratio(times[name], times[ours]) if name in peers else "" for ours in contenders]
        rows.append([name, scores[figure], scores["ap"], spread(times[name]), *ratios])
    header = ["Detector", FIGURES[figure], "AP", "ms a photo", "sightd is", "with AVX2 only"]
    count = sum(map(len, results["sightd"]))
    table(f"`{model}` on {count} photos, dealt out among the rounds; min size {task.min_size}", header, rows)


def several_models(bench, task):
    def together(names, share):
        return detect(share, *(f"--model={name}" for name in names))

    sets = [("person",), ("face",), ("person", "face")]
    results = bench.race({names: partial(together, names) for names in sets}, task)
    times = {names: list(map(mean_ms, runs)) for names, runs in results.items()}
    apart = list(map(sum, zip(times[sets[0]], times[sets[1]], strict=True)))
    rows = [
        [" and ".join(names), spread(times[names]), ratio(apart, times[names]) if len(names) > 1 else ""]
        for names in sets
    ]
    table(f"One model and several, min size {task.min_size}", ["Models", "ms a photo", "Against apart"], rows)


def threads(bench, task):
    def seconds(count):
        """From the first line to the last, and for the whole command."""
        command = [*SIGHTD, "detect", task.source, f"--min-size={task.min_size}", f"--threads={count}"]
        start = time.perf_counter()
        with Popen(command, stdout=PIPE, stderr=DEVNULL) as process:
            stamps = [time.perf_counter() for _ in process.stdout]
        assert process.returncode == 0
        return stamps[-1] - stamps[0], time.perf_counter() - start

    results = bench.race({count: partial(seconds, count) for count in (1, 2)})
    one, two = (zip(*results[count], strict=True) for count in (1, 2))
    spans = zip(["First line to last", "With start-up"], one, two, strict=True)
    rows = [
        [span, spread(alone, " s"), spread(pair, " s"), ratio(alone, pair)] for span, alone, pair in spans
    ]
    table("`detect` on a folder, decoding included", ["Span", "One thread", "Two threads", "Gain"], rows)
